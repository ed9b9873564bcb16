"""A row of a table as a space to search: its limits, its frames, and how close a candidate is to real rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.schema import Column, fold_name
from unmask.inputs.table.grouping import group_columns
from unmask.inputs.table.matching import as_frame, match_table
from unmask.inputs.table.own_call import IndexUse, compare_with_own_call
from unmask.inputs.table.parts import json_cell
from unmask.workflows.counterfactuals.candidates import Space
from unmask.workflows.counterfactuals.column_limits import Limit, choices, display_value
from unmask.workflows.counterfactuals.result import Change

MAX_COLUMNS = 10_000
CHANGE_PENALTY = 1.5  # in choosing among answers, one more changed column weighs as much as this many MADs
_SAMPLE, _CALIBRATION_ROWS = 1500, 100
_INDEXED = 7  # rows of the data on which the index is tried: a week of days


@dataclass(frozen=True)
class Limits:
    fixed: Any = ()
    ranges: Any = None
    increase_only: Any = ()
    decrease_only: Any = ()
    costs: Any = None

    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None and len(listed(value))]

    def per_part(self, members: dict[str, list[int]], columns: pd.Index) -> list[Limit]:
        """The limit on each part. A part goes by its own name, and by that of any of its columns."""
        exact = {str(columns[i]): part for part, positions in enumerate(members.values()) for i in positions}
        exact |= {name: part for part, name in enumerate(members)}
        loose = {fold_name(name): part for name, part in exact.items()}

        def find(name: Any, argument: str) -> int:
            if (part := exact.get(str(name), loose.get(fold_name(name)))) is None:
                close = get_close_matches(str(name)[:200], exact, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(members, 20)}."
                raise InputError(f"{argument} names {listing([name])}, which is no column that the model reads. {hint}")
            return part

        def by_part(argument: str) -> dict[int, Any]:
            if not isinstance(given := getattr(self, argument), Mapping | pd.Series | None):
                raise InputError(f"{argument} is a dict with an entry for a column, not a {type(given).__name__}.")
            return {find(name, argument): value for name, value in ({} if given is None else given).items()}

        fixed, up, down = (
            {find(name, argument) for name in listed(getattr(self, argument))}
            for argument in ("fixed", "increase_only", "decrease_only")
        )
        ranges, costs = by_part("ranges"), by_part("costs")
        if wrong := [cost for cost in costs.values() if not isinstance(cost, Real) or not 0 < float(cost) < np.inf]:
            raise InputError(f"A cost is a positive number, not {wrong[0]!r}. To rule a column out, list it as fixed.")
        return [
            Limit(i in fixed or i in up & down, ranges.get(i), (i in up) - (i in down), float(costs.get(i, 1)))
            for i in range(len(members))
        ]


def listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


class Table:
    def __init__(
        self,
        model: Model,
        row: Any,
        data: Any,
        groups: Any,
        limits: Limits,
        max_changes: int | None,
        convert: Callable[[pd.DataFrame], Any],
        rng: np.random.Generator,
    ) -> None:
        if data is None:
            raise InputError(
                "A row needs data: rows of real data, such as the training set, show which values each column "
                "can take and how large a change is. Pass data=..."
            )
        table, size, notes = match_table(model, row, data)
        if len(table) - size != 1:
            raise InputError(f"Pass one row to change, not {len(table) - size:,}.")
        if table.shape[1] > MAX_COLUMNS:
            raise InputError(f"The row has {table.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}.")
        self.members, group_notes = group_columns(table, groups)
        self.index_use = _index_use(model, row, data, table, bool(notes))
        index = self.index_use.index
        self.notes = notes + group_notes
        self.row = table.iloc[-1:].set_axis(pd.RangeIndex(1) if index is None else index)
        if index is not None:
            self.notes += ("The model reads the row's index, which is held as it is.",)
        self.original, self.names = convert(self.row.copy()), list(self.members)
        self.limits = limits.per_part(self.members, table.columns)
        max_levels = int(np.clip(2**22 // len(self.members), 2**9, 2**17))
        sample = rng.permutation(size)[: max(200, min(_SAMPLE, 2**20 // len(self.names)))]
        columns = [column for _, column in table.items()]
        read = model.schema.columns if model.schema else [Column(name) for name in table.columns]
        self.choices = []
        for (name, positions), limit in zip(self.members.items(), self.limits, strict=True):
            series, schemas = [columns[i] for i in positions], [read[i] for i in positions]
            self.choices.append(choices(name, series, limit, schemas, sample, max_levels))
        if forced := [name for name, choice in zip(self.names, self.choices, strict=True) if choice.present < 0]:
            self.notes += (f"The present value of {listing(forced)} is outside its range, so it has to change.",)
            if max_changes is not None:
                raise InputError(f"max_changes does not go with a range that excludes the present {listing(forced)}.")
        batch = int(np.clip(2**21 // table.shape[1], 1, 2**13)) if self.index_use.allows_repeats else 1
        domains = [choice.domain for choice in self.choices]
        self.space = Space(domains, lambda rows: convert(self.frame(rows)), batch, max_changes, CHANGE_PENALTY)
        self.space.examples = np.column_stack([choice.nearest for choice in self.choices]).astype(np.int32)
        sources = {
            place: (part, cells)
            for part, (choice, places) in enumerate(zip(self.choices, self.members.values(), strict=True))
            for place, cells in zip(places, choice.cells, strict=True)
        }
        #: For each column, its part and its value on each level.
        self._sources = [sources[place] for place in range(len(columns))]
        self._present = [column.array[-1:] for column in columns]
        dtype, *others = set(self.row.dtypes)
        self._uniform = isinstance(dtype, np.dtype) and dtype.kind in "fiu" and not others

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        index = pd.RangeIndex(len(rows)) if self.index_use.index is None else self.row.index.repeat(len(rows))
        if self._uniform:
            block = np.array([np.asarray(cells)[rows[:, part]] for part, cells in self._sources]).T
            return pd.DataFrame(block, index, self.row.columns, copy=False)
        columns = [pd.Series(cells[rows[:, part]], index, cells.dtype, copy=False) for part, cells in self._sources]
        return pd.DataFrame(dict(enumerate(columns)), index, copy=False).set_axis(self.row.columns, axis=1)

    def _distances(self, places: list[np.ndarray]) -> np.ndarray:
        """(rows, sample): the distance to real rows. A category, or a missing number, that differs counts 1."""
        distances = np.zeros((len(places[0]), len(self.space.examples)), np.float32)
        for candidates, choice, ordered in zip(places, self.choices, self.space.ordered, strict=True):
            candidates, real = choice.in_mads(candidates)[:, None], choice.in_mads(choice.data_positions)
            gap = np.abs(candidates - real) if ordered else candidates != real
            if np.isnan(candidates.sum() + real.sum()):
                gap = np.where(np.isnan(gap), np.isnan(candidates) != np.isnan(real), gap)
            distances += gap
        return distances

    def _nearest_distance(self, rows: np.ndarray) -> np.ndarray:
        places = [choice.level_positions[levels] for choice, levels in zip(self.choices, rows.T, strict=True)]
        blocks = ([values[start : start + 128] for values in places] for start in range(0, len(rows), 128))
        return np.concatenate([self._distances(block).min(axis=1) for block in blocks])

    @cached_property
    def _max_distance(self) -> float:
        """Twice the distance from an isolated real row to its neighbour; more for an input that is itself isolated."""
        if len(self.space.examples) < _CALIBRATION_ROWS:
            return np.inf
        distances = self._distances([choice.data_positions[:_CALIBRATION_ROWS] for choice in self.choices])
        np.fill_diagonal(distances, np.inf)
        isolated = float(np.quantile(distances.min(axis=1), 0.99))
        return max(isolated, 0.5) + max(isolated, 0.5, float(self._nearest_distance(self.space.origin[None])[0]))

    def typical(self, rows: np.ndarray) -> np.ndarray:
        """Whether each candidate lies near a real row."""
        return self._nearest_distance(rows) <= self._max_distance if len(rows) else np.zeros(0, bool)

    def final(self, rows: np.ndarray) -> Any:
        return self.space.build(rows)

    def option(self, row: np.ndarray) -> dict[str, Any]:
        changes = []
        for (name, places), choice, level in zip(self.members.items(), self.choices, row.tolist(), strict=True):
            if level != choice.present:
                columns, present = self.row.columns[places].tolist(), [self._present[place] for place in places]
                before = display_value(name, columns, present, 0)
                after = display_value(name, columns, choice.cells, level)
                changes.append(Change(name, before, after, float(choice.domain.costs[level])))
        cells = [_exact(values[row[part]]) for part, values in self._sources]
        return {"changes": changes, "cells": cells, "typical": bool(self.typical(row[None])[0])}

    def describe(self) -> dict[str, Any]:
        allowed = [
            (name, choice.description, choice.scale if choice.domain.numbers is not None else None, limit.cost)
            for name, choice, limit in zip(self.names, self.choices, self.limits, strict=True)
        ]
        categories = {
            str(place): {"categories": list(map(_exact, dtype.categories)), "ordered": bool(dtype.ordered)}
            for place, dtype in enumerate(self.row.dtypes)
            if isinstance(dtype, pd.CategoricalDtype)
        }
        columns = [(_exact(name), str(dtype)) for name, dtype in self.row.dtypes.items()]
        fields = {"form": "table", "unit": "column", "columns": columns, "levels": categories, "allowed": allowed}
        if (index := self.index_use.index) is not None:
            levels = map(index.get_level_values, range(index.nlevels))
            fields["index"] = [(_exact(level.name), str(level.dtype), _exact(level[0])) for level in levels]
        return fields


def _index_use(model: Model, row: Any, data: Any, table: pd.DataFrame, adjusted: bool) -> IndexUse:
    """Whether the model reads the index. One row's answer may hide that, so a few of the data are tried too."""
    use = compare_with_own_call(model, row, data, table.iloc[-1:], adjusted)
    labelled = isinstance(row, pd.DataFrame) or getattr(row, "name", None) is not None
    if use.index is not None or not labelled or not isinstance(data, pd.DataFrame):
        return use
    others = compare_with_own_call(model, data.iloc[:_INDEXED], None, table.iloc[:-1].iloc[:_INDEXED], adjusted=True)
    index = None if others.index is None else as_frame(row, "The row")[0].index
    return IndexUse(index, others.allows_repeats, use.calls + others.calls)


def _exact(cell: Any) -> Any:
    """As `json_cell`, but spaces and the kind of gap stay, because the model can tell."""
    if isinstance(cell, float | np.floating) and not np.isfinite(cell):
        return float(cell)
    return str(cell) if isinstance(cell, str | pd.Timestamp) else json_cell(cell)
