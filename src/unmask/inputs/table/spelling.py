"""Match categories to the spelling that the model was trained on, and find out whether it needs that."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.schema import Column, is_respelling, match_categories, unknown_category
from unmask.inputs.table.probing import try_untouched
from unmask.inputs.table.unseen import Unseen


@dataclass
class CategoryMatcher:
    """Respells columns that hold the background and then the rows, and records what changed or was unknown."""

    background_rows: int
    model: Model
    #: For each column, the values that were changed, and what each became.
    respelt: dict[Hashable, dict[Any, Any]] = field(default_factory=dict)
    #: The columns whose spelling is the background's, because the model reveals none.
    followed: set[Hashable] = field(default_factory=set)
    #: The same as `respelt`, for the changes that were taken back.
    kept: dict[Hashable, dict[Any, Any]] = field(default_factory=dict)
    unseen: dict[Hashable, list[Any]] = field(default_factory=dict)
    #: Those of the unseen values on which the model may fail.
    untried: list[Unseen] = field(default_factory=list)
    #: The text that a file's empty cells became, by column.
    filled: dict[Hashable, str] = field(default_factory=dict)
    #: The error for a column in which no row has a known category.
    foreign: InputError | None = None

    def respell(self, values: pd.Series, column: Column, complete: bool = True) -> pd.Series:
        distinct = list(values.dropna().unique())
        if not distinct and any(isinstance(known, str) for known in column.categories or ()):
            return values.astype(object)  # an empty column of text looks like one of floats
        spelling = match_categories(distinct, column.categories or ())
        if unknown := [value for value in distinct if value not in spelling]:
            self._record_unseen(values, column, unknown, complete)
        return self._apply(values, spelling)

    def _record_unseen(self, values: pd.Series, column: Column, unknown: list[Any], complete: bool) -> None:
        """A column in which no row has a known category is misspelt, or is another column."""
        self.unseen[column.name] = unknown
        is_new, start = values.isin(unknown).to_numpy(), self.background_rows
        if complete and not (self.model.allow_unseen or self.model.verbatim) and start and is_new[:start].all():
            raise unknown_category(column, unknown[0], "The background")
        in_rows = bool(is_new[start:].any())
        if complete and not (self.model.allow_unseen or self.model.piecewise) and in_rows and is_new[start:].all():
            where = "The row" if len(values) == start + 1 else "In one column, no row has a known category. The first"
            self.foreign = unknown_category(column, values.iloc[start], where)
        if not column.categorical or (column.closed and in_rows and not self.model.allow_unseen):  # else missing
            position = start + int(is_new[start:].argmax()) if in_rows else int(is_new.argmax())
            self.untried.append(Unseen(column, unknown, values.iloc[position], position))

    def follow_background(self, values: pd.Series) -> pd.Series:
        """For a column of which the model reveals nothing: respell the rows' values that the background lacks."""
        known = list(values.iloc[: self.background_rows].dropna().unique())
        spelling = match_categories(values.iloc[self.background_rows :].dropna().unique(), known)
        self.followed.add(values.name)
        return self._apply(values, spelling)

    def keeps_spelling(self, table: pd.DataFrame, column: Column, given: Sequence[pd.Series]) -> bool:
        """Whether a respelt column is to get back the values that were `given`: the background's, then the rows'."""
        changed = self.respelt[column.name]
        only_text = all(is_respelling(*change) for change in changed.items())
        # A spelling that every file has throughout, such as a space after each comma, is the files' own.
        is_throughout = not any(values.isin(list(changed.values())).any() for values in given)
        if column.closed or (self.model.from_file and (is_throughout or not (self.model.verbatim and only_text))):
            return False
        for start, values in zip((0, self.background_rows), given, strict=True):
            if not len(tried := np.flatnonzero(values.isin(list(changed)) & ~values.duplicated())):
                continue
            cells = values.iloc[tried].reset_index(drop=True)
            if column.categorical and only_text:
                cells = cells.astype("category")  # as any caller of such a model must
            trial = table.iloc[start + tried].reset_index(drop=True)
            trial[column.name] = cells
            if try_untouched(self.model, trial) is None:
                return False
        return True

    def _apply(self, values: pd.Series, spelling: dict[Any, Any]) -> pd.Series:
        if not (changed := {value: known for value, known in spelling.items() if value != known}):
            return values
        self.respelt[values.name] = changed
        matched = values.astype(object).map(lambda value: changed.get(value, value))
        if isinstance(values.dtype, pd.CategoricalDtype):
            categories = dict.fromkeys(changed.get(value, value) for value in values.cat.categories)
            return matched.astype(pd.CategoricalDtype(list(categories), values.cat.ordered))
        return matched.astype(object) if values.dtype == object else matched

    def notes(self) -> tuple[str, ...]:
        notes = []
        for text in dict.fromkeys(self.filled.values()):
            names = listing(name for name, own in self.filled.items() if own == text)
            notes.append(
                f"Empty cells in {names} were passed as {repr(text) if text else 'empty text'}, as in training."
            )
        if self.unseen:
            places = (f"{listing(values, 3)} in {listing([name])}" for name, values in self.unseen.items())
            notes.append(f"The data has values that the model never saw, or ignores: {'; '.join(places)}.")
        if self.respelt:
            old, new = _first_change(self.respelt)
            example = f" ({listing([old])} was read as {listing([new])})" if str(old) != str(new) else ""
            whose = "background" if next(iter(self.respelt)) in self.followed else "model"
            notes.append(f"Values in {listing(self.respelt)} were matched to the {whose}'s spelling{example}.")
        if self.kept:
            old, new = (listing([value]) if str(value) == value else str(value) for value in _first_change(self.kept))
            notes.append(
                f"Values in {listing(self.kept)} have another spelling than the known one ({old} for {new}). As in "
                "your own call, the model got them unchanged, and may take them for new categories."
            )
        return tuple(notes)


def _first_change(changes: dict[Hashable, dict[Any, Any]]) -> tuple[Any, Any]:
    return next(change for column in changes.values() for change in column.items())


def respellings(given: pd.DataFrame, matched: pd.DataFrame) -> list[str | None]:
    """For each row, the texts that matching changed; None if it changed none."""
    found: dict[int, list[str]] = {}
    names = [name for name, dtype in matched.dtypes.items() if dtype.kind == "O"]
    if given.columns.tolist() == list(range(matched.shape[1])) and not set(names) <= set(given.columns):
        given = given.set_axis(matched.columns, axis=1)
    for name in (name for name in names if name in given):
        old, new = (frame[name].to_numpy(object, na_value=np.nan) for frame in (given, matched))
        for row in np.flatnonzero(old != new).tolist():
            if is_respelling(old[row], new[row]):
                found.setdefault(row, []).append(f"{name}: {listing([old[row]])} was read as {listing([new[row]])}")
    return ["; ".join(found[row]) if row in found else None for row in range(len(matched))]
