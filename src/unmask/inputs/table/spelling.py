"""Give categories the spelling that the model was trained on."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from unmask.core.errors import listing
from unmask.core.schema import Column, match_categories, unknown_category


@dataclass
class CategoryMatcher:
    """Respells columns that hold the background and then the rows, and records what changed or was unknown."""

    background_rows: int
    allow_unseen: bool
    respelt: dict[Hashable, tuple[Any, Any]] = field(default_factory=dict)
    unseen: dict[Hashable, list[Any]] = field(default_factory=dict)

    def respell(self, values: pd.Series, column: Column, complete: bool = True) -> pd.Series:
        distinct = list(values.dropna().unique())
        if not distinct and any(isinstance(known, str) for known in column.categories or ()):
            return values.astype(object)  # an empty column of text looks like one of floats
        spelling = match_categories(distinct, column.categories or ())
        if unknown := [value for value in distinct if value not in spelling]:
            others, asked = values.iloc[: self.background_rows], values.iloc[self.background_rows :]
            if complete and not self.allow_unseen and asked.isin(unknown).any():
                raise unknown_category(column, asked[asked.isin(unknown)].iloc[0], "The row")
            if complete and not self.allow_unseen and len(others) and others.isin(unknown).all():
                raise unknown_category(column, unknown[0], "The background")
            self.unseen[column.name] = unknown
        return self._apply(values, spelling)

    def follow_background(self, values: pd.Series) -> pd.Series:
        """For a column of which the model reveals nothing: respell the rows' values that the background lacks."""
        known = list(values.iloc[: self.background_rows].dropna().unique())
        return self._apply(values, match_categories(values.iloc[self.background_rows :].dropna().unique(), known))

    def _apply(self, values: pd.Series, spelling: dict[Any, Any]) -> pd.Series:
        if not (changed := {value: known for value, known in spelling.items() if value != known}):
            return values
        self.respelt[values.name] = next(iter(changed.items()))
        matched = values.astype(object).map(lambda value: changed.get(value, value))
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
