"""One row of a table as a space to search: its candidates' frames, and how close each is to real rows."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.inputs.table.derived.formula import encode
from unmask.workflows.counterfactuals.candidates import Space
from unmask.workflows.counterfactuals.category_column import display_value
from unmask.workflows.counterfactuals.number_column import NumberColumn
from unmask.workflows.counterfactuals.result import Change
from unmask.workflows.counterfactuals.table_data import Cells, TableData, exact_cell
from unmask.workflows.counterfactuals.unread import beside

CHANGE_PENALTY = 1.5  # in choosing among answers, one more changed column weighs as much as this many MADs


class Table:
    """The row at `position` among `data.rows`. If `rounded`, numbers take round values only."""

    def __init__(self, data: TableData, position: int, max_changes: int | None, rounded: bool) -> None:
        self.data, self.position, self.notes, self.rounded = data, position, data.notes, rounded
        self._place = data.size + position
        self._index = None if data.index_use.index is None else data.rows.index[[position]]
        self.choices = [column.choices(self._place, rounded) for column in data.columns]
        if forced := [name for name, choice in zip(data.names, self.choices, strict=True) if choice.present < 0]:
            self.notes += (f"The present value of {listing(forced)} is outside its range, so it has to change.",)
            if max_changes is not None:
                raise InputError(f"max_changes does not go with a range that excludes the present {listing(forced)}.")
        batch = int(np.clip(2**21 // len(data.arrays), 1, 2**13)) if data.index_use.allows_repeats else 1
        self.space = Space([choice.domain for choice in self.choices], self.final, batch, max_changes, CHANGE_PENALTY)
        self.space.examples = np.column_stack([choice.nearest for choice in self.choices]).astype(np.int32)
        sources = {
            place: (part, np.asarray(cells) if isinstance(cells, pd.arrays.NumpyExtensionArray) else cells)
            for part, (choice, places) in enumerate(zip(self.choices, data.members.values(), strict=True))
            for place, cells in zip(places, choice.cells, strict=True)
        }
        #: For each column, its part and its value on each level.
        self._sources = [sources[place] for place in range(len(data.arrays))]
        #: For each derived column of categories, those that it may take.
        self._bands = {part: column.choices(self._place, rounded) for part, column in data.bands.items()}
        if data.formulas:
            self.space.feasible = lambda rows: self._derive(self._frame(rows))[1]
        #: The derived parts whose formula gives no value for this row, though it has one.
        self._unexplained = [part for part, now in self._derived_now.items() if np.isnan(now).tolist() == [False, True]]
        if self._unexplained:
            self.notes += (
                f"The data does not show how {listing(data.names[part] for part in self._unexplained)} is computed "
                "for a row like this, so its sources change only to values for which it does. To free them, declare "
                "the whole formula with derived (--derived).",
            )

    def cells(self, rows: np.ndarray) -> Cells:
        """These candidates' columns, with the derived ones as they are in the input."""
        index = None if self._index is None else self._index.repeat(len(rows))
        return [values[rows[:, part]] for part, values in self._sources], index

    def _frame(self, rows: np.ndarray) -> pd.DataFrame:
        return self.data.frame([self.cells(rows)])

    def _widened(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A copy, with the row's unread columns."""
        return beside(frame.copy(), self.data.unread.iloc[[self.position] * len(frame)])

    @cached_property
    def _derived_now(self) -> dict[int, tuple[float, float]]:
        """For each derived part, the row's own value and what its formula gives. They may differ by rounding."""
        row = self.data.rows.iloc[[self.position]]
        formulas = self.data.formulas.items()
        return {part: (f.actual(row)[0], f(self._widened(row))[0]) for part, f in formulas}

    def _derive(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """The frame with its derived columns computed anew, and whether each row keeps these within their limits."""
        feasible = np.ones(len(frame), bool)
        for part, formula in self.data.formulas.items():
            (present, computed), values = self._derived_now[part], formula(self._widened(frame))
            moved = (values != computed) & ~(np.isnan(values) & np.isnan(computed))
            if part in self._bands:
                levels, band = self._band_levels(part, values), self._bands[part]
                allowed, may_stay = (levels >= 0) & ~np.isnan(values), band.present >= 0
                new = band.cells[0][levels[moved & allowed]]
            else:
                (low, high), limit = self._derived_range(part), self.data.limits[part]
                allowed = (values >= low) & (values <= high) & (not limit.fixed)
                allowed &= limit.direction * (values - present) >= 0 if limit.direction else True
                may_stay = not (present < low or present > high)
                new = pd.Series(values[moved & allowed]).astype(frame.dtypes.iloc[formula.place]).array
            cells = frame.iloc[:, formula.place].array.copy()
            cells[moved & allowed] = new
            frame.isetitem(formula.place, cast(Any, pd.Series(cells, frame.index, frame.dtypes.iloc[formula.place])))
            feasible &= np.where(moved, allowed, may_stay)
            if part in self._unexplained:
                for place in (place for place in formula.sources if place < frame.shape[1]):
                    now, before = frame.iloc[:, place], self.data.rows.iloc[[self.position], place]
                    feasible &= moved | now.isin(before).to_numpy()
        return frame, feasible

    def _derived_range(self, part: int) -> np.ndarray:
        """The user's ends, or else those of the data and the row."""
        column = self.data.columns[part]
        assert isinstance(column, NumberColumn)
        seen = np.concatenate([column.sorted[:1], column.sorted[-1:], self._derived_now[part][:1]])
        return np.where(np.isfinite(column.range), column.range, [np.nanmin(seen), np.nanmax(seen)])

    def _describe_derived(self, part: int) -> str:
        """Its formula, and the values that it must keep to."""
        limit = self.data.limits[part]
        if part in self._bands:
            values = self._bands[part].description
        else:
            values = "{:.6g} to {:.6g}".format(*self._derived_range(part))
            values = "fixed" if limit.fixed else values + {0: "", 1: ", only up", -1: ", only down"}[limit.direction]
        return f"= {self.data.formulas[part].text}; {values}"

    def _band_levels(self, part: int, values: np.ndarray) -> np.ndarray:
        """The position of each of a formula's values among the categories that its column may take, or -1."""
        allowed = encode(self._bands[part].cells[0], self.data.formulas[part].levels)
        return pd.Index(allowed).get_indexer(pd.Index(values))

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        return self._derive(self._frame(rows))[0]

    def final(self, rows: np.ndarray) -> Any:
        """These candidates as the model takes them."""
        return self.data.convert(self.frame(rows))

    def typical(self, rows: np.ndarray) -> np.ndarray:
        """Whether each candidate is at most twice as far from a real row as an isolated one, or as the input, is."""
        rows, isolation = np.vstack([self.space.origin, rows]), self.data.isolation
        positions = np.column_stack([c.positions[levels] for c, levels in zip(self.choices, rows.T, strict=True)])
        derived = self.frame(rows) if self.data.formulas else pd.DataFrame()
        for part, formula in self.data.formulas.items():
            values, band = formula.actual(derived), self._bands.get(part)
            positions[:, part] = values if band is None else band.positions[self._band_levels(part, values)]
        distances = self.data.nearest_distance(positions.astype(float))
        return distances[1:] <= isolation + max(isolation, distances[0])

    def options(self, rows: np.ndarray, trends: np.ndarray) -> list[dict[str, Any]]:
        """The fields of each row's Option. `trends` gives the direction in which each part helps overall."""
        data, options = self.data, []
        derived = self.frame(rows) if data.formulas else None
        for number, (row, typical) in enumerate(zip(rows, self.typical(rows).tolist(), strict=True)):
            changes, against = [], trends * self.space.directions(row) < 0
            cells = [exact_cell(values[row[part]]) for part, values in self._sources]
            for part, ((name, places), choice) in enumerate(zip(data.members.items(), self.choices, strict=True)):
                if (level := int(row[part])) != choice.present:
                    columns = data.rows.columns[places].tolist()
                    before = display_value(name, columns, [data.arrays[place] for place in places], self._place)
                    after, cost = display_value(name, columns, choice.cells, level), float(choice.domain.costs[level])
                    changes.append(Change(name, before, after, cost, against_trend=bool(against[part])))
            for part, formula in data.formulas.items():
                assert derived is not None
                before, after = cells[formula.place], exact_cell(derived.iloc[number, formula.place])
                if before != after and not pd.isna(after):
                    changes.append(
                        Change(data.names[part], None if pd.isna(before) else before, after, 0, derived=True)
                    )
                    cells[formula.place] = after
            options.append({"changes": changes, "cells": cells, "typical": typical})
        return options

    def describe(self) -> dict[str, Any]:
        """The fields of Counterfactuals that describe the row and its limits."""
        data, allowed, fixed = self.data, [], []
        for part, (name, choice) in enumerate(zip(data.names, self.choices, strict=True)):
            formula, limit = data.formulas.get(part), data.limits[part]
            scale = data.columns[part].scale if self.space.ordered[part] else None
            allowed.append((name, self._describe_derived(part) if formula else choice.description, scale, limit.cost))
            if limit.fixed if formula else choice.is_fixed:
                fixed.append(name)
        fields = data.fields | {"allowed": allowed, "fixed": fixed}
        if self._index is not None:
            levels = map(self._index.get_level_values, range(self._index.nlevels))
            fields["index"] = [(exact_cell(level.name), str(level.dtype), exact_cell(level[0])) for level in levels]
        return fields
