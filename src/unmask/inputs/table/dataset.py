"""Rows of a table. A column is changed by taking it from another real row."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.inputs.array.conversion import without_torch
from unmask.inputs.dataset import Cue, Dataset, Preview, Removal, quoted
from unmask.inputs.table.matching import match_table
from unmask.inputs.table.own_call import require_own_answers
from unmask.inputs.table.parts import TableRows, json_cell
from unmask.numerics.association import ValueRange, association_scores, best_range, contingency_table
from unmask.numerics.near_duplicates import near_duplicate_rows
from unmask.report.words import cell_text, label

_IDENTIFIER = re.compile(
    r"(^|_)(id|uu?id|guid|idx|serial|filename|batch)(_|$)|^(index|row|key|row_?num\w*|unnamed_\d+)$"
)
_DATE = re.compile(r"\d{4}([-/])[01]\d\1[0-3]\d([ T]\d.*)?")  # year first, so that the texts sort as the dates do
_MANY_VALUES, _MAX_CATEGORIES, _STEP = 12, 200, 0.01


class TableDataset(Dataset):
    unit, max_calls = "row", 300_000
    removal = "the column is taken from another row"
    no_perturbation_reason = "No column is a measurement with many values, so there is no small change to make."

    def __init__(self, model: Model, inputs: Any, train: Any) -> None:
        self._tensor = inputs.new_tensor if hasattr(inputs, "new_tensor") else None
        table, trained, self.notes = match_table(model, without_torch(inputs), without_torch(train))
        self.size = len(table) - trained
        if not self.size:
            raise InputError("There are no inputs.")
        calls = sum(
            require_own_answers(model, given, matched, bool(self.notes))
            for given, matched in ((inputs, table.iloc[trained:]), (train, table.iloc[:trained]))
        )
        table = table.take(np.roll(np.arange(len(table)), -trained))
        if isinstance(inputs, pd.DataFrame):
            index = inputs.index.append(train.index if isinstance(train, pd.DataFrame) else pd.RangeIndex(trained))
            table = table.set_axis(index if trained else inputs.index)
        rows = TableRows(model, table, None, None)
        self.frame, self.calls = rows.frame, calls + rows.index_use.calls
        self.reads_index = rows.index_use.index is not None
        #: The positions in `frame` of each part's columns.
        self.parts = rows.members
        self.names, self.members = list(rows.members), list(rows.members.values())
        described = rows.describe()
        #: (rows, columns) numbers, or positions in the column's `categories`. One-hot columns count as one.
        self.cells: np.ndarray = np.where(np.isfinite(described["data"]), described["data"], np.nan)
        self.categories = described["categories"]
        self.numeric = np.array([known is None for known in self.categories])
        self._dates = np.array([self._holds_dates(column) for column in range(len(self.names))])
        #: Whether the order of a column's cells means something.
        self.ordered = self.numeric | self._dates
        self.identifiers = np.array([self._identifies(column) for column in range(len(self.names))])
        self.max_rows = 100_000
        self.batch_size = int(np.clip(2**22 // self.frame.shape[1], 1, 2**15))

    def __len__(self) -> int:
        return len(self.frame)

    def _holds_dates(self, column: int) -> bool:
        known = self.categories[column]
        written = bool(known) and all(_DATE.fullmatch(str(category)) for category in known)
        return written or self.frame.dtypes.iloc[self.members[column][0]].kind == "M"

    def _identifies(self, column: int) -> bool:
        """By its name, or because it numbers the rows: whole numbers that never repeat and leave few gaps."""
        words = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", self.names[column]).lower()
        values = self.cells[: self.size, column]
        if _IDENTIFIER.search(words):
            return True
        if self._dates[column] or self.size < 50 or len(np.unique(values)) < self.size:
            return False
        if not self.numeric[column]:
            return not any(" " in str(category) for category in self.categories[column][:50])
        return bool((values == values.round()).all() and np.ptp(values) < 20 * len(self))

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        items = self.frame.take(rows)
        return items if self.reads_index else items.reset_index(drop=True)

    def batches(self, items: pd.DataFrame) -> Iterator[tuple[np.ndarray, Any]]:
        yield np.arange(len(items)), self._tensor(items.to_numpy()) if self._tensor else items

    def swap(self, columns: list[int], rows: np.ndarray, donors: np.ndarray) -> pd.DataFrame:
        items = self.take(rows)
        for place in columns:
            items.isetitem(place, cast(Any, self.frame.iloc[donors, place].set_axis(items.index)))
        return items

    def mix(self, members: list[list[int]], rows: np.ndarray, donors: np.ndarray, masks: np.ndarray) -> pd.DataFrame:
        """The rows, with the columns of each part that its (rows, parts) mask leaves out taken from its donor."""
        sources = np.empty((self.frame.shape[1], len(rows)), int)
        for kept, columns in zip(masks.T, members, strict=True):
            sources[columns] = np.where(kept, rows, donors)
        taken = (self.frame.iloc[:, place].take(source) for place, source in enumerate(sources))
        items = pd.concat([column.reset_index(drop=True) for column in taken], axis=1)
        items = items.set_axis(self.frame.columns, axis=1)
        return items.set_axis(self.frame.index[rows]) if self.reads_index else items

    def codes_of(self, columns: list[int]) -> np.ndarray:
        """For each row, a number from 0 that it shares with the rows that hold the same in these columns."""
        codes = np.zeros(len(self), int)
        for _, column in self.frame.iloc[:, columns].items():
            own, known = pd.factorize(column)
            if column.dtype == object:  # an encoder may tell None from NaN
                own[own < 0] = len(known) + pd.factorize(column[own < 0].map(str))[0]
            codes = pd.factorize(codes * (own.max() + 2) + own + 1)[0]
        return codes

    def differs(self, members: list[list[int]], rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(rows, parts): where each row differs from its other."""
        return np.column_stack([codes[rows] != codes[others] for codes in map(self.codes_of, members)])

    def cues(self, rows: np.ndarray, labels: np.ndarray, classes: int) -> list[Cue]:
        cues = []
        for column in range(len(self.names)):
            if self.ordered[column] or self._mostly_unique(column, rows):
                best = best_range(self.cells[rows, column], labels, classes)
                cue = self._cue(column, best.strength, best.label, self._range(column, best), best.holds)
            else:
                cue = self._categories(column, rows, labels, classes)
            if self.identifiers[column] or self._dates[column]:
                kind = "an identifier" if self.identifiers[column] else "a date"
                named = bool(self.identifiers[column])
                code = named and len(np.unique(self.cells[:, column])) <= _MANY_VALUES  # of a category, perhaps
                cue = replace(cue, suspicion=kind, always_suspect=named and not code, by_spelling=code)
            cues.append(cue)
        return cues

    def _mostly_unique(self, column: int, rows: np.ndarray) -> bool:
        """Such values can only be tied to a class by their order, as when they share a prefix."""
        return len(np.unique(self.cells[rows, column])) > max(0.8 * len(rows), _MANY_VALUES)

    def _cue(self, column: int, strength: float, favoured: int, words: str, holds: Callable[..., np.ndarray]) -> Cue:
        name, swap = self.names[column], partial(self.swap, self.members[column])
        return Cue(
            name, f"{quoted(name)} {words}", favoured, strength, lambda r: holds(self.cells[r, column]), swap, swap
        )

    def _range(self, column: int, best: ValueRange) -> str:
        values = self.cells[:, column]
        inside = values[best.holds(values)]
        if np.isnan(best.low) or not len(inside):
            return "missing"
        low, high = self.value(column, inside.min()), self.value(column, inside.max())
        if low == high:
            return f"= {low}"
        if np.isinf(best.low) and np.isinf(best.high):
            return "present"
        return (
            f"up to {high}" if np.isinf(best.low) else f"from {low} " + ("up" if np.isinf(best.high) else f"to {high}")
        )

    def value(self, column: int, cell: float) -> str:
        if np.isnan(cell):
            return "missing"
        value = float(cell) if self.numeric[column] else self.categories[column][int(cell)]
        return cell_text(value, 30, column=self.names[column], beside=self.categories[column] or ())

    def _categories(self, column: int, rows: np.ndarray, labels: np.ndarray, classes: int) -> Cue:
        size = len(self.categories[column]) + 1

        def coded(cells: np.ndarray) -> np.ndarray:
            return np.nan_to_num(cells, nan=size - 1).astype(int)

        codes, totals = coded(self.cells[rows, column]), np.bincount(labels, minlength=classes)
        scores = association_scores(contingency_table(codes, size, labels, classes), totals)
        code, favoured = np.unravel_index(scores.argmax(), scores.shape)
        strength, chosen = float(scores[code, favoured]), np.arange(size) == code
        words = "missing" if code == size - 1 else f"= {self.value(column, int(code))}"
        # The tie may be spread over many values. A set fits by chance, so half the rows choose it and half score it.
        counts = contingency_table(codes[::2], size, labels[::2], classes)
        sets = (counts > 1.3 * counts.sum(axis=1, keepdims=True) * totals / totals.sum()).T  # (classes, values)
        later = contingency_table(codes[1::2], size, labels[1::2], classes)
        scored = np.sqrt(2) * association_scores(sets @ later, later.sum(axis=0)).diagonal()
        if scored.max() > 1.25 * strength and sets[scored.argmax()].sum() > 1:
            favoured, strength, chosen = scored.argmax(), float(scored.max()), sets[scored.argmax()]
            common = [i for i in np.argsort(-counts[:, favoured], kind="stable") if chosen[i]]
            shown = ", ".join(self.value(column, np.nan if i == size - 1 else i) for i in common[:3])
            words = f"among {shown} and {len(common) - 3:,} more" if len(common) > 3 else f"among {shown}"
        return self._cue(column, strength, int(favoured), words, lambda cells: chosen[coded(cells)])

    def perturbations(self, rng: np.random.Generator) -> dict[str, Callable[[np.ndarray], Any]]:
        measured = [
            i for i in np.flatnonzero(self.numeric & ~self.identifiers) if len(np.unique(self.cells[:, i])) > 20
        ]

        def move_numbers(rows: np.ndarray) -> pd.DataFrame:
            items = self.take(rows)
            for column in measured:
                values, place = self.cells[:, column], self.members[column][0]
                old, kind = items.iloc[:, place], items.dtypes.iloc[place]
                spread = np.subtract(*np.nanquantile(values, [0.84, 0.16])) / 2 or np.nanstd(values)
                steps = _STEP * spread * rng.choice([-1, 1], len(rows)) * (values[rows] != 0)  # zero often means none
                new = np.clip(values[rows] + steps, np.nanmin(values), np.nanmax(values))
                whole = (np.nan_to_num(values) % 1 == 0).all()
                new = pd.Series(new.round() if whole else new, items.index).astype(kind)
                items.isetitem(place, cast(Any, old.where(np.isnan(values[rows]), new)))
            return items

        return {"moving each number by 1% of its spread": move_numbers} if measured else {}

    def attributes(self) -> pd.DataFrame:
        def column(cells: np.ndarray, known: Any, ordered: bool) -> Any:
            if known is None:
                return cells
            return pd.Categorical.from_codes(np.nan_to_num(cells, nan=-1).astype(int), pd.Index(known), bool(ordered))

        columns = map(column, self.cells[: self.size].T, self.categories, self.ordered)
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def removals(self, rows: np.ndarray) -> dict[str, Removal]:
        return {name: Removal(partial(self.swap, columns)) for name, columns in self.parts.items()}

    def near_duplicates(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        kept = ~self.identifiers | self.identifiers.all()  # a copy usually gets a new identifier
        inputs, others, numeric = self.cells[: self.size, kept], self.cells[self.size :, kept], self.numeric[kept]
        matches = near_duplicate_rows(inputs, others, numeric)
        # Rows still match by chance once their most varied column has been shuffled.
        shuffled = inputs[rng.permutation(self.size)[:4000]]
        varied = int(np.argmax([len(np.unique(column)) for column in shuffled.T]))
        shuffled[:, varied] = rng.permutation(shuffled[:, varied])
        chance_matches = near_duplicate_rows(shuffled, others, numeric)
        gaps = np.abs(np.nan_to_num(shuffled[:, varied] - others[chance_matches, varied]))
        chance = np.mean((chance_matches >= 0) & (gaps <= 0.05 * np.nanstd(others[:, varied]) * numeric[varied]))
        return np.arange(self.size), np.where(matches < 0, -1, matches + self.size), float(chance)

    def features(self, rows: np.ndarray) -> tuple[Any, str]:
        numbers = pd.DataFrame(self.cells[rows][:, self.ordered])
        gaps = numbers.isna().loc[:, numbers.isna().any()].to_numpy(float)
        blocks: list[Any] = [((numbers - numbers.mean()) / numbers.std()).fillna(0).clip(-10, 10).to_numpy(), gaps]
        for column in np.flatnonzero(~self.ordered):
            values = pd.Series(self.cells[rows, column]).fillna(-1)
            codes = values.value_counts().index[:_MAX_CATEGORIES].get_indexer(pd.Index(values)) + 1
            blocks.append(sparse.csr_matrix((np.ones(len(rows)), (np.arange(len(rows)), codes))))
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr"), "the columns"

    def show(self, first: pd.DataFrame, second: pd.DataFrame | None = None) -> Preview:
        def cells(item: pd.DataFrame) -> list[str]:
            texts = (cell_text(json_cell(values.iloc[0]), 24, column=name) for name, values in item.items())
            return [f"{label(name, 24)} = {text}" for name, text in zip(item.columns, texts, strict=True)]

        def brief(cells: list[str]) -> str:
            return ", ".join([*cells[:4], "…"] if len(cells) > 4 else cells)

        if second is None:
            return brief(cells(first)), "", None
        changed = [(old, new) for old, new in zip(cells(first), cells(second), strict=True) if old != new]
        if not changed:
            return brief(cells(first)), "the same", None
        return brief([old for old, _ in changed]), brief([new for _, new in changed]), None
