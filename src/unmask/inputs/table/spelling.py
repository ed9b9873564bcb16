"""Give categories the spelling that the model was trained on."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.schema import Column, is_respelling, match_categories, unknown_category
from unmask.inputs.table.unseen import Unseen


@dataclass
class CategoryMatcher:
    """Respells columns that hold the background and then the rows, and records what changed or was unknown."""

    background_rows: int
    model: Model
    respelt: dict[Hashable, tuple[Any, Any]] = field(default_factory=dict)
    unseen: dict[Hashable, list[Any]] = field(default_factory=dict)
    #: Those of the unseen values on which the model may fail.
    untried: list[Unseen] = field(default_factory=list)
    #: The error for a column in which no row has a known category.
    foreign: InputError | None = None

    def respell(self, values: pd.Series, column: Column, complete: bool = True) -> pd.Series:
        if self.model.verbatim == "rows":
            background = values.iloc[: self.background_rows].dropna().unique()
            values = self._apply(values, match_categories(background, column.categories or ()), self.background_rows)
        distinct = list(values.dropna().unique())
        if not distinct and any(isinstance(known, str) for known in column.categories or ()):
            return values.astype(object)  # an empty column of text looks like one of floats
        spelling = match_categories(distinct, column.categories or ())
        if not column.closed:
            spelling = self._allowed(values, spelling)
        if unknown := [value for value in distinct if value not in spelling]:
            self._record_unseen(values, column, unknown, complete)
        return self._apply(values, spelling)

    def _record_unseen(self, values: pd.Series, column: Column, unknown: list[Any], complete: bool) -> None:
        """A column in which no row has a known category is misspelt, or is another column."""
        self.unseen[column.name] = unknown
        is_new, start = values.isin(unknown).to_numpy(), self.background_rows
        if (
            complete
            and not (self.model.allow_unseen or self.model.verbatim == "all")
            and start
            and is_new[:start].all()
        ):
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
        return self._apply(values, self._allowed(values, spelling))

    def _allowed(self, values: pd.Series, spelling: dict[Any, Any]) -> dict[Any, Any]:
        """For a `verbatim` model, without the changes from one text to another that it does not want."""
        if not self.model.verbatim or values.name in self.model.strict_columns:
            return spelling
        return {value: known for value, known in spelling.items() if not is_respelling(value, known)}

    def _apply(self, values: pd.Series, spelling: dict[Any, Any], stop: int | None = None) -> pd.Series:
        """Respell the values before position `stop`."""
        if not (changed := {value: known for value, known in spelling.items() if value != known}):
            return values
        self.respelt[values.name] = next(iter(changed.items()))
        matched, kept = values.astype(object).map(lambda value: changed.get(value, value)), []
        if stop is not None:
            matched = matched.astype(object).where(np.arange(len(values)) < stop, values.astype(object)).infer_objects()
            kept = list(values.iloc[stop:].dropna().unique())
        if isinstance(values.dtype, pd.CategoricalDtype):
            categories = dict.fromkeys([*(changed.get(value, value) for value in values.cat.categories), *kept])
            return matched.astype(pd.CategoricalDtype(list(categories), values.cat.ordered))
        return matched.astype(object) if values.dtype == object else matched

    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.unseen:
            places = (f"{listing(values, 3)} in {listing([name])}" for name, values in self.unseen.items())
            notes.append(f"The data has values that the model never saw, or ignores: {'; '.join(places)}.")
        if self.respelt:
            old, new = next(iter(self.respelt.values()))
            example = f" ({listing([old])} was read as {listing([new])})" if str(old) != str(new) else ""
            notes.append(f"Values in {listing(self.respelt)} were matched to the model's spelling{example}.")
        return tuple(notes)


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
