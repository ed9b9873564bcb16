"""Give cells the types that the model expects."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from unmask.core import progress
from unmask.core.errors import InputError, listing
from unmask.core.markers import is_missing, marked_missing
from unmask.core.schema import TYPED, Column, is_respelling, match_categories
from unmask.readers import dates, numbers
from unmask.readers.cells import Cells, CellsError
from unmask.readers.grid import Grid
from unmask.readers.options import ReadOptions

_BOOLEANS = {"true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_DIGITS = re.compile(r"[-0-9]*")
PADDED_CODE = re.compile(r"^ *0[0-9]+ *$", re.MULTILINE)
_WHOLE_NUMBER = re.compile(r"^ *[0-9]+ *$", re.MULTILINE)
_MAX_AMBIGUOUS = 0.05  # the share of a column up to which ambiguous cells are faults of their rows
_NUMBER = (int, float, Decimal, np.number, np.bool_)


@dataclass
class ColumnRule:
    """How one column is read. A field that is None is set from the first cells that determine it, and then stays."""

    position: int
    column: Column
    #: For a column of which the model reveals nothing: "number", "date" or "words".
    inferred: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    currency: str | None = None
    zoned: bool | None = None
    #: Whether the model reads the column, which a label or a sensitive attribute does not.
    is_input: bool = False


class _AmbiguousError(CellsError):
    """A number or date that its own column leaves ambiguous, though the table's other columns may not."""


@dataclass
class Converter:
    """Converts a file's rows, whole or chunk after chunk."""

    rules: Sequence[ColumnRule]
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    _fitted: bool = False
    #: The markers found in each column of text.
    _markers: dict[str, list[str]] = field(default_factory=dict)

    def __call__(self, grid: Grid) -> pd.DataFrame:
        columns = self.fit([grid] * len(self.rules))
        return _frame({rule.column.name: column for rule, column in zip(self.rules, columns, strict=True)}, grid)

    def fit(self, grids: Sequence[Grid], lenient: bool = False) -> list[pd.Series]:
        """Complete the rules, and return each one's column from its grid. If `lenient`, drop unreadable cells.

        A column that is ambiguous is tried a second time, with the decimal mark and date order of the others.
        """
        converted: dict[int, pd.Series] = {}

        def convert(index: int, last_try: bool) -> None:
            grid, rule = grids[index], self.rules[index]
            if lenient:
                converted[index] = self._convert_valid(grid, rule, last_try, _MAX_AMBIGUOUS if last_try else 0, {})
            else:
                converted[index] = self._convert(grid, rule, last_try)

        for index in range(len(self.rules)):
            with suppress(_AmbiguousError):
                convert(index, last_try=False)
            progress.report("Matching columns", len(converted), len(self.rules))
        marks = {rule.decimal for rule in self.rules} - {None}
        if grids[0].separator == "," and "," in marks:  # "1,5" may be a list there: too weak to carry over
            marks.clear()
        orders = {rule.day_first for rule in self.rules} - {None}
        for index, rule in enumerate(self.rules):
            if index not in converted:
                rule.decimal = next(iter(marks)) if len(marks) == 1 else None
                rule.day_first = next(iter(orders)) if len(orders) == 1 else None
                convert(index, last_try=True)
        self._fitted = True
        return [converted[index] for index in range(len(self.rules))]

    def convert_valid(self, grid: Grid) -> tuple[pd.DataFrame, dict[int, str]]:
        """Apply complete rules. Return the rows that can be read and the errors of the others, both by line."""
        bad: dict[int, str] = {}
        columns = {rule.column.name: self._convert_valid(grid, replace(rule), False, 1, bad) for rule in self.rules}
        if bad:
            columns = {name: column[~column.index.isin(bad)] for name, column in columns.items()}
        return _frame(columns, grid), bad

    def _convert_valid(
        self, grid: Grid, rule: ColumnRule, last_try: bool, ambiguous: float, bad: dict[int, str]
    ) -> pd.Series:
        """Convert a column, moving unreadable cells to `bad`. Raise if more than the share `ambiguous` are so."""
        while len(grid.lines):
            try:
                return self._convert(grid, rule, last_try).set_axis(grid.lines)
            except CellsError as error:
                if isinstance(error, _AmbiguousError) and len(error.rows) > ambiguous * len(grid.lines):
                    raise
                bad.update(error.causes())
                grid = grid.only(rule.position).take(np.delete(np.arange(len(grid.lines)), error.rows))
        return pd.Series(index=grid.lines, dtype=object)

    def all_notes(self, source: str) -> list[str]:
        """The notes on the choices made so far."""
        notes = list(dict.fromkeys(self.notes))
        if places := [f"{listing(markers, 3)} in {listing([name])}" for name, markers in self._markers.items()]:
            more = f", and in {len(places) - 4:,} more columns" if places[4:] else ""
            notes.append(
                f"In {source}, these count as missing markers: {'; '.join(places[:4])}{more}. To keep them as text, "
                "pass --verbatim."
            )
        return notes

    def _convert(self, grid: Grid, rule: ColumnRule, last_try: bool) -> pd.Series:
        raw, column = grid.columns[rule.position], rule.column
        may_be_number = rule.inferred == "number" or (rule.inferred is None and not grid.typed)
        if column.kind is None and rule.is_input and may_be_number and not (self._fitted or is_numeric_dtype(raw)):
            self._check_codes(grid, rule)
        if column.categories is None and (converted := self._fast_path(grid, raw, rule)) is not None:
            return converted
        cells = Cells(grid, rule.position)
        if column.categories is not None:
            return self._categories(cells, rule, last_try)
        if column.kind == "text":
            exact = self.options.verbatim or grid.typed
            return cells.expand([str(value) for value in cells.values] if exact else cells.texts)
        if column.kind != "number" and rule.inferred is None and cells.present.any():
            rule.inferred = self._infer(cells, rule)
        if column.kind == "number" or rule.inferred == "number":
            return self._numbers(cells, rule, last_try)
        return self._dates(cells, rule) if rule.inferred == "date" else self._words(cells, rule)

    def _check_codes(self, grid: Grid, rule: ColumnRule) -> None:
        """Refuse to guess whether the model takes text or a number: for 01046, or for a "1" that is marked as text."""
        written = grid.columns[rule.position].tolist()
        is_stored = grid.separator is None and all(isinstance(cell, str) or pd.isna(cell) is True for cell in written)
        code = _WHOLE_NUMBER if is_stored or grid.names[rule.position] in grid.quoted else PADDED_CODE
        if not code.search("\n".join(map(str, written))):
            return
        cells = Cells(grid, rule.position)
        if not numbers.are_numbers(cells.texts)[cells.present].all():
            return
        if self.options.verbatim and rule.inferred is None:
            rule.inferred = "words"
        elif not self.options.decimal:
            first = cells.describe_first(np.array([bool(code.search(text)) for text in cells.texts]))
            raise InputError(
                f"{first}, and the model does not say whether it takes text or a number there. For text, pass "
                "--verbatim, with a background that has it as text too. For a number, name the mark: --decimal ."
            )

    def _fast_path(self, grid: Grid, raw: Any, rule: ColumnRule) -> pd.Series | None:
        """Convert a Parquet column of the right type, or a column of plain decimals. None for any other."""
        kind = rule.column.kind
        if kind == "category" and grid.typed and raw.dtype.kind == "f":  # codes, which a gap made floats
            return None
        is_boolean = grid.typed and raw.dtype == object and pd.api.types.infer_dtype(raw) == "boolean"
        if grid.typed and (is_boolean or raw.dtype != object) and kind != "text" and rule.inferred != "words":
            stored = (
                "number" if is_boolean or raw.dtype.kind in "biuf" else "date" if raw.dtype.kind == "M" else "words"
            )
            if stored == (rule.inferred or stored) and (kind != "number" or stored == "number"):
                rule.inferred = stored
                has_gaps = kind == "number" and raw.dtype.kind != "f" and raw.hasnans
                return raw.astype(float) if has_gaps else raw
        if grid.separator is None or not (kind == "number" or (kind is None and rule.inferred in (None, "number"))):
            return None
        maybe_dates = self.options.date_format and kind is None and rule.inferred is None
        with suppress(ValueError, OverflowError):
            if not maybe_dates and _DIGITS.fullmatch(raw[0]) and _DIGITS.fullmatch("".join(raw.tolist())):
                integers = raw.astype(np.int64)
                rule.inferred = "number"
                return pd.Series(integers)
        mark = rule.decimal or self.options.decimal
        if rule.decimal == "." or (mark != "," and any(numbers.proves_point(text.strip()) for text in raw[:50])):
            with suppress(ValueError):
                values = np.where(raw == "", "nan", raw).astype(float)
                if "_" not in "".join(raw.tolist()):  # which Python alone reads in a number
                    rule.inferred, rule.decimal = "number", "."
                    return pd.Series(values)
        return None

    def _infer(self, cells: Cells, rule: ColumnRule) -> str:
        texts = [text for text, present in zip(cells.texts, cells.present, strict=True) if present]
        written = filter(None, cells.texts) if rule.column.kind == "category" else texts  # "None" is a category
        if all(text.lower() in _BOOLEANS for text in written):
            return "number"
        if rule.column.kind == "category":  # codes such as 007 stay text, as do those that a gap would make floats
            return "number" if all(map(_INTEGER.fullmatch, cells.texts)) else "words"
        dated = sum(map(dates.looks_like_date, self._formatted(texts[:200])))
        native = any(isinstance(value, date) for value in cells.values[:200])
        if 2 * dated > len(texts[:200]) and (native or not self.options.verbatim):
            return "date"
        if cells.grid.typed and any(isinstance(value, str) and value for value in cells.values):
            return "words"
        fits = numbers.are_numbers(cells.texts)
        if (cells.present & ~fits).any() and cells.share(fits) >= 0.5 and not self.options.verbatim:
            # An amount among plain numbers. A model may well have been trained on a whole column of "$5".
            fits = numbers.are_numbers(cells.texts, numbers.currency(cells.texts, np.bincount(cells.codes)))
        if not (non_numeric := cells.present & ~fits).any():
            return "number"
        if cells.share(fits) >= 0.8:
            self.notes.append(
                f"{cells.describe_first(non_numeric)}, so the model got that column as text, not as numbers."
            )
        return "words"

    def _numbers(self, cells: Cells, rule: ColumnRule, last_try: bool) -> pd.Series:
        values: list[Any] = [
            (float(value) if isinstance(value, Decimal) else value)
            if isinstance(value, _NUMBER)
            else _BOOLEANS.get(text.lower(), np.nan)
            for value, text in zip(cells.values, cells.texts, strict=True)
        ]
        spelled = cells.present & np.array([value is np.nan for value in values], dtype=bool)
        if rule.currency is None:
            rule.currency = numbers.currency(cells.texts, np.bincount(cells.codes))
        normalised = numbers.normalise(cells.texts, rule.currency)
        decimal = self._decimal(cells, normalised, spelled, rule, last_try)
        positions = np.flatnonzero(spelled).tolist()
        for position, number in zip(positions, numbers.parse([normalised[i] for i in positions], decimal), strict=True):
            values[position] = number
        column = cells.expand(values)
        # As pandas reads them, booleans with gaps stay booleans: to a model that reads text, True is not 1.0.
        stays = rule.column.kind != "number" and pd.api.types.infer_dtype(column) == "boolean"
        return column.astype(float) if column.dtype == object and not stays else column

    def _decimal(
        self, cells: Cells, normalised: list[str], spelled: np.ndarray, rule: ColumnRule, last_try: bool
    ) -> str:
        """The column's decimal mark; every spelled value is a number under it."""
        point, comma = (numbers.spelled_with(normalised, mark) & spelled for mark in numbers.MARKS)
        cells.reject(
            spelled & ~point & ~comma,
            "where the model needs a number. Write a plain number, or leave the cell empty if it is missing.",
        )
        rule.decimal = rule.decimal or self.options.decimal
        if rule.decimal is None and (point != comma).any():
            rule.decimal = "." if cells.share(point) >= cells.share(comma) else ","
        if rule.decimal is not None:
            cells.reject(
                spelled & ~(point if rule.decimal == "." else comma),
                f"which is no number when the decimal mark is {rule.decimal!r}. Use one mark throughout, "
                "and name it with --decimal.",
            )
            return rule.decimal
        dotted, commas = (np.array([mark in text for text in normalised]) & spelled for mark in numbers.MARKS)
        either = dotted | commas
        if not either.any():
            return "."
        # 1.234 is a decimal, unless the file looks European or its neighbours are whole numbers such as 950.
        if last_try and not commas.any() and cells.grid.separator != ";" and (either == spelled).all():
            rule.decimal = "."
            return "."
        raise _AmbiguousError(
            cells,
            either,
            "where the mark could be a decimal mark or separate thousands. "
            "Name the decimal mark: --decimal . or --decimal ,",
        )

    def _formatted(self, texts: list[str]) -> list[str]:
        if not self.options.date_format:
            return texts
        try:
            return dates.in_format(texts, self.options.date_format)
        except (ValueError, re.error) as error:
            raise InputError(f"--date-format cannot be used ({error}). Use codes such as %d/%m/%Y.") from error

    def _dates(self, cells: Cells, rule: ColumnRule) -> pd.Series:
        texts = self._formatted(cells.texts)
        fix = "Write it as 2024-01-31, give its format with --date-format, or keep it as text with --verbatim."
        if self.options.date_format:
            loose = np.array([dates.is_ambiguous(text, False) for text in texts])
            cells.reject(loose, f"which does not have the format {self.options.date_format}. {fix}")
        if rule.day_first is None:
            rule.day_first = dates.day_first(texts)
        unclear = np.array([dates.is_ambiguous(text, rule.day_first is not None) for text in texts])
        if unclear.any():
            raise _AmbiguousError(
                cells,
                unclear,
                "a date that can be read in two ways. Give its format, such "
                "as --date-format %d/%m/%Y or --date-format %m/%d/%y, or keep it as text with --verbatim.",
            )
        zoned = np.array([bool(dates.zone(text)) for text in texts])
        if rule.zoned is None and cells.present.any():
            rule.zoned = cells.share(zoned) >= 0.5
        if rule.zoned:
            cells.reject(cells.present & ~zoned, "which has no time zone though others do. Give it one.")
        else:
            cells.reject(zoned, "which has a time zone though others do not. Give one to all, or to none.")
        parsed, shifted = dates.parse(texts, bool(rule.day_first))
        cells.reject(cells.present & parsed.isna(), f"which is not a date like the others there. {fix}")
        if shifted:
            self.notes.append(f"Column {listing([cells.name])} mixes time zones, so the model got it in UTC.")
        return pd.Series(parsed.take(cells.codes))

    def _words(self, cells: Cells, rule: ColumnRule) -> pd.Series:
        written = [str(value) for value in cells.values]
        if self.options.verbatim or cells.grid.typed:
            return cells.expand([text if text else np.nan for text in written])
        if rule.column.kind == "category":  # matching asks the model about spaces, and "?" is a category to it
            return cells.expand([raw if text else np.nan for raw, text in zip(written, cells.texts, strict=True)])
        if not rule.is_input:
            return cells.expand([np.nan if is_missing(text) else text for text in cells.texts])
        # Matching asks the model about spaces and markers, and says what became of them.
        values: list[Any] = [raw if text else np.nan for raw, text in zip(written, cells.texts, strict=True)]
        if not (markers := [text for text in written if is_missing(text) and "" != text == text.strip()]):
            return cells.expand(values)
        return cells.expand([marked_missing(value) if value in markers else value for value in values], object)

    def _categories(self, cells: Cells, rule: ColumnRule, last_try: bool) -> pd.Series:
        known = rule.column.categories or ()
        if known and all(isinstance(category, date | np.datetime64) for category in known):
            return self._dates(cells, rule)
        matches = match_categories(cells.values, known)
        words = zip(cells.values, map(str.lower, cells.texts), strict=True)
        truths = {value: _BOOLEANS[word] for value, word in words if word in _BOOLEANS}
        matches = {value: known[known.index(truth)] for value, truth in truths.items() if truth in known} | matches
        # Text keeps its spelling, which matching the rows to the model decides on.
        matches = {old: old if is_respelling(old, new) else new for old, new in matches.items()}
        markers = {v for v, present in zip(cells.values, cells.present, strict=True) if not (present or v in matches)}
        if written := {marker for marker in markers if str(marker).strip()}:
            if self.options.verbatim and any(isinstance(category, str) for category in known):
                markers -= written
            else:
                self._markers[cells.name] = sorted(map(str, written))
        values = [np.nan if value in markers else matches.get(value, value) for value in cells.values]
        unmatched = cells.present & np.array([value not in matches for value in cells.values], dtype=bool)
        if unmatched.any() and known and all(isinstance(category, _NUMBER) for category in known):
            normalised = numbers.normalise(cells.texts)
            unmatched &= np.array([isinstance(value, str) for value in cells.values])
            unmatched &= numbers.spelled_with(normalised, ".") | numbers.spelled_with(normalised, ",")
            decimal = self._decimal(cells, normalised, unmatched, rule, last_try)
            positions = np.flatnonzero(unmatched).tolist()
            parsed = numbers.parse([normalised[i] for i in positions], decimal)
            matches = match_categories(parsed, known)
            for position, number in zip(positions, parsed, strict=True):
                values[position] = matches.get(number, number)
        return cells.expand(values)


def _frame(columns: dict[Any, pd.Series], grid: Grid) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    if grid.typed:
        frame.attrs[TYPED] = True
    return frame
