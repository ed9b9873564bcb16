"""What all the rows of one call share: the matched table, each column's statistics, and a sample of real rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.core.schema import Column
from unmask.inputs.array.conversion import without_torch
from unmask.inputs.table.derived.declared import declared_formulas
from unmask.inputs.table.derived.dependencies import dependents, recodings
from unmask.inputs.table.derived.discovery import find_formulas
from unmask.inputs.table.grouping import group_columns
from unmask.inputs.table.matching import as_frame, match_table
from unmask.inputs.table.own_call import IndexUse, compare_with_own_call
from unmask.inputs.table.parts import json_cell
from unmask.workflows.counterfactuals.category_column import CategoryColumn
from unmask.workflows.counterfactuals.column_limits import Limits, listed
from unmask.workflows.counterfactuals.missing_values import missing_markers
from unmask.workflows.counterfactuals.number_column import NumberColumn, as_numbers
from unmask.workflows.counterfactuals.unread import WideTable

MAX_COLUMNS = 10_000
_SAMPLE, _CALIBRATION_ROWS = 1500, 100
_INDEXED = 7  # rows of the data on which the index is tried: a week of days
_BATCH_TEST = 4
_TRIED = 30  # rows of the data on which a column is tested for being the label
#: Each column's values, and the index if the model reads it.
Cells = tuple[list[Any], Any]


class TableData:
    def __init__(
        self,
        model: Model,
        rows: Any,
        data: Any,
        groups: Any,
        limits: Limits,
        derived: Mapping[Any, Any] | bool,
        rng: np.random.Generator,
    ) -> None:
        if data is None:
            raise InputError(
                "A row needs data: rows of real data, such as the training set, show which values each column "
                "can take and how large a change is. Pass data=..."
            )
        self._tensor = rows if hasattr(rows, "new_tensor") and not model.schema else None
        rows, data = without_torch(rows), without_torch(data)
        table, size, notes = match_table(model, rows, data)
        if len(table) == size:
            raise InputError("There is no row to change. Pass at least one.")
        if table.shape[1] > MAX_COLUMNS:
            raise InputError(f"The row has {table.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}.")
        self.members, group_notes = group_columns(table, groups, size)
        self.index_use = _index_use(model, rows, data, table, size, bool(notes))
        index, self.notes, self.size = self.index_use.index, notes + group_notes, size
        self.rows = table.iloc[size:].set_axis(pd.RangeIndex(len(table) - size) if index is None else index)
        if index is not None:
            self.notes += ("The model reads the row's index, which is held as it is.",)
        self._predictor, self._tried = Predictor(model), table.iloc[np.linspace(0, size - 1, _TRIED).astype(int)]
        wide = WideTable(table, size, rows, data)
        unread_fixed = wide.places(listed(limits.fixed))
        limits = replace(limits, fixed=[name for name in listed(limits.fixed) if not wide.places([name])])
        self.names, self.limits = list(self.members), limits.per_part(self.members, table.columns)
        levels = int(np.clip(2**22 // len(self.members), 2**9, 2**17))
        sample = rng.permutation(size)[: max(200, min(_SAMPLE, 2**20 // len(self.names)))]
        trial = table.iloc[[size, *sample[: _BATCH_TEST - 1]]].reset_index(drop=True)
        #: A few different rows, on which to see whether an answer depends on its batch.
        self.trial_rows = trial if index is None else trial.set_axis(index[:1].repeat(len(trial)))
        series = [column for _, column in table.items()]
        self.arrays = [column.array for column in series]
        read = model.schema.columns if model.schema else [Column(name) for name in table.columns]
        #: The parts that are one column of numbers, dates or booleans, each with its position in the table.
        places = {
            part: place
            for part, (place, *others) in enumerate(self.members.values())
            if not others and series[place].dtype.kind in "fiuMb"
            if read[place].kind != "category" and read[place].categories is None
        }
        singles = {
            part: own[0]
            for part, own in enumerate(self.members.values())
            if not own[1:] and series[own[0]].dtype.kind != "M"
        }
        categories = {place for part, place in singles.items() if part not in places}
        shared = wide.frame.drop(columns=wide.absent)
        formulas = declared_formulas(shared, size, singles, categories, {} if isinstance(derived, bool) else derived)
        if derived is not False:
            rest = {part: place for part, place in singles.items() if part not in formulas}
            fixed = {part for part in rest if self.limits[part].fixed}
            found = find_formulas(table, size, rest, fixed, categories)
            fixed_places = {rest[part] for part in fixed} | unread_fixed
            formulas = wide.formulas(found, rest, categories, fixed_places, self._is_label) | formulas
            named = wide.frame.iloc[:size, [*range(table.shape[1]), *sorted(unread_fixed)]]
            held = self._hold_dependents(named, set(formulas)) | set(formulas)
            single = [own[0] for part, own in enumerate(self.members.values()) if not (own[1:] or part in held)]
            self.notes += tuple(
                f"In the data, {listing([one])} and {listing([other])} always go together, but an option may change "
                "one alone. To move them as one, group them with parts (--group)."
                for one, other in recodings(table.iloc[:size], single)
            )
        #: The derived parts, each after those that it is computed from.
        self.formulas = formulas
        #: The rows' other columns, which formulas may read.
        self.unread = wide.frame.iloc[size:, table.shape[1] :]
        #: The derived columns of categories, under the user's limits. In `columns` they are fixed.
        self.bands: dict[int, CategoryColumn] = {}
        self.columns: list[NumberColumn | CategoryColumn] = []
        for part, ((name, members), limit) in enumerate(zip(self.members.items(), self.limits, strict=True)):
            markers = [missing_markers(series[i], read[i].missing) for i in members]
            if part in places and (part in formulas or series[members[0]].dtype.kind != "b"):
                limit = replace(limit, fixed=True) if part in formulas else limit
                self.columns.append(NumberColumn(name, series[members[0]], size, limit, markers[0], sample, levels))
            else:
                known = read[members[0]].categories if len(members) == 1 else None
                own = [series[i] for i in members]
                if part in formulas:
                    self.bands[part] = CategoryColumn(name, own, size, limit, known, markers, sample)
                    limit = replace(limit, fixed=True, allowed=None)
                self.columns.append(CategoryColumn(name, own, size, limit, known, markers, sample))
        if formulas:
            rules = [f"{self.names[part]} = {formula.text}" for part, formula in formulas.items()]
            self.notes += (
                f"Derived columns follow the others: {listing(rules, width=200)}. Each must stay within its range, by "
                "default the data's. No other column follows: declare any further one with derived (--derived).",
            )
        self._ordered = np.array([isinstance(column, NumberColumn) for column in self.columns])
        self._middles, self._scales = np.array([[column.middle, column.scale] for column in self.columns]).T
        self._sampled = self._in_mads(np.column_stack([column.sampled for column in self.columns]))
        dtype, *others = set(self.rows.dtypes)
        self._is_uniform = isinstance(dtype, np.dtype) and dtype.kind in "fiu" and not others

    @cached_property
    def _predictions(self) -> np.ndarray:
        self.index_use = replace(self.index_use, calls=self.index_use.calls + _TRIED)
        return self._predictor.outputs(self.convert(self._tried.reset_index(drop=True)), _TRIED)

    def _is_label(self, column: pd.Series) -> bool:
        """Whether a regressor's output predicts this column of the data, with an R² over a half."""
        if self._predictor.model.output not in (None, "raw") or self.index_use.index is not None:
            return False
        values = as_numbers(column[self._tried.index])
        return bool((np.nanmean((self._predictions - values[:, None]) ** 2, axis=0) < np.nanvar(values) / 2).any())

    def _hold_dependents(self, data: pd.DataFrame, derived: set[int]) -> set[int]:
        """Fix and return the parts that a fixed column determines. One with a range of its own stays free.

        `data` ends with the fixed columns that the model does not read.
        """
        members = list(self.members.values())
        free = {
            place: part
            for part, limit in enumerate(self.limits)
            if not (limit.fixed or part in derived) and limit.allowed is None
            for place in members[part]
        }
        fixed = [place for own, limit in zip(members, self.limits, strict=True) if limit.fixed for place in own]
        found = dependents(data, [*fixed, *range(self.rows.shape[1], data.shape[1])], list(free))
        held = {free[place]: source for place, source in found.items() if found.keys() >= set(members[free[place]])}
        for part, source in held.items():
            self.limits[part] = replace(self.limits[part], fixed=True)
            name, cause = listing([self.names[part]]), listing([data.columns[source]])
            self.notes += (f"In the data, {name} follows from {cause}, so it is held too.",)
        return set(held)

    def convert(self, frame: pd.DataFrame) -> Any:
        """A function that was handed a tensor is called with tensors."""
        return frame if self._tensor is None else self._tensor.new_tensor(frame.to_numpy())

    def frame(self, pieces: list[Cells]) -> pd.DataFrame:
        """One or several rows' candidates as one batch."""
        (columns, index), *others = pieces
        if others:
            columns = [_join(arrays) for arrays in zip(*(piece[0] for piece in pieces), strict=True)]
            index = None if index is None else index.append([piece[1] for piece in others])
        index, names = pd.RangeIndex(len(columns[0])) if index is None else index, self.rows.columns
        if self._is_uniform:
            return pd.DataFrame(np.array(columns).T, index, names, copy=False)
        series = [pd.Series(cells, index, cells.dtype, copy=False) for cells in columns]
        return pd.DataFrame(dict(enumerate(series)), index, copy=False).set_axis(names, axis=1)

    def _in_mads(self, positions: np.ndarray) -> np.ndarray:
        """(parts, rows), from (rows, parts)."""
        return np.ascontiguousarray(((positions - self._middles) / self._scales).T, np.float32)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        """(points, sample): the distance to real rows. A category, or a missing number, that differs counts 1."""
        distances = np.zeros((points.shape[1], self._sampled.shape[1]), np.float32)
        has_gaps = np.isnan(points.sum(axis=1) + self._sampled.sum(axis=1))
        for given, real, ordered, gaps in zip(points[..., None], self._sampled, self._ordered, has_gaps, strict=True):
            gap = np.abs(given - real) if ordered else given != real
            distances += np.where(np.isnan(gap), np.isnan(given) != np.isnan(real), gap) if gaps else gap
        return distances

    def nearest_distance(self, positions: np.ndarray) -> np.ndarray:
        """From each of these (rows, parts) to the nearest sampled row."""
        points = self._in_mads(positions)
        blocks = (points[:, start : start + 128] for start in range(0, len(positions), 128))
        return np.concatenate([self._distances(block).min(axis=1) for block in blocks])

    @cached_property
    def isolation(self) -> float:
        """The distance from an isolated real row to its neighbour; infinite if the data is too small to tell."""
        if self._sampled.shape[1] < _CALIBRATION_ROWS:
            return np.inf
        distances = self._distances(self._sampled[:, :_CALIBRATION_ROWS])
        np.fill_diagonal(distances, np.inf)
        return max(0.5, float(np.quantile(distances.min(axis=1), 0.99)))

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The fields of Counterfactuals that are the same for every row."""
        dtypes = self.rows.dtypes
        categories = {
            str(place): {"categories": list(map(exact_cell, dtype.categories)), "ordered": bool(dtype.ordered)}
            for place, dtype in enumerate(dtypes)
            if isinstance(dtype, pd.CategoricalDtype)
        }
        columns = [(exact_cell(name), str(dtype)) for name, dtype in dtypes.items()]
        return {"form": "table", "unit": "column", "columns": columns, "levels": categories}


def _join(arrays: tuple[Any, ...]) -> Any:
    return np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else arrays[0]._concat_same_type(arrays)


def _index_use(model: Model, rows: Any, data: Any, table: pd.DataFrame, size: int, adjusted: bool) -> IndexUse:
    """Whether the model reads the index. One row's answer may hide that, so a few of the data are tried too."""
    use = compare_with_own_call(model, rows, data, table.iloc[size:], adjusted)
    labelled = isinstance(rows, pd.DataFrame) or getattr(rows, "name", None) is not None
    if use.index is not None or not labelled or not isinstance(data, pd.DataFrame):
        return use
    others = compare_with_own_call(model, data.iloc[:_INDEXED], None, table.iloc[: min(size, _INDEXED)], adjusted)
    index = None if others.index is None else as_frame(rows, "The row")[0].index
    return IndexUse(index, others.allows_repeats, use.calls + others.calls)


def exact_cell(cell: Any) -> Any:
    """As `json_cell`, but spaces and the kind of gap stay, because the model can tell."""
    if isinstance(cell, float | np.floating) and not np.isfinite(cell):
        return float(cell)
    return str(cell) if isinstance(cell, str | pd.Timestamp) else json_cell(cell)
