"""The values that a column is set to, and where the inputs lie among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.schema import match_categories
from unmask.inputs.table.dataset import TableDataset
from unmask.inputs.table.parts import json_cell
from unmask.workflows.effects.result import Axis, Measure

MOST_POINTS = 1000
_MOST_CATEGORIES, _BINS = 48, 30


@dataclass(frozen=True)
class Grid:
    part: int
    name: str
    measure: Measure
    #: Whether the order of `x` means something.
    ordered: bool
    #: Each input's place on the column's axis: its number, its day, or its category's position. NaN is missing.
    inputs: np.ndarray
    #: For each point: its place, its value as the user knows it, and the part's columns as the model takes them.
    x: np.ndarray
    values: np.ndarray
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def examples(self) -> np.ndarray:
        """For each point, an input that has its value, or -1."""
        places, rows = np.unique(self.inputs, return_index=True)
        return np.append(rows, -1)[pd.Index(places).get_indexer(pd.Index(self.x))]

    def take(self, points: np.ndarray) -> "Grid":
        return replace(self, x=self.x[points], values=self.values[points], frame=self.frame.take(points))

    def rising(self) -> "Grid":
        """In the order of the axis, with any missing value last."""
        return self.take(np.argsort(self.x, kind="stable"))

    def known(self) -> "Grid":
        return self.take(np.flatnonzero(~np.isnan(self.x)))

    def nearest(self) -> np.ndarray:
        """Each input's nearest point; -1 where the grid lacks its category, or its missing value."""
        found = pd.Index(self.x).get_indexer(pd.Index(self.inputs))
        order = np.argsort(self.x)[: np.sum(~np.isnan(self.x))]
        if self.measure == "category" or not len(order):
            return found
        middles = (self.x[order][1:] + self.x[order][:-1]) / 2
        return np.where(np.isnan(self.inputs), found, order[np.searchsorted(middles, self.inputs)])

    def axis(self) -> Axis:
        nearest, known = self.nearest(), self.x[~np.isnan(self.x)]
        counts, edges = np.bincount(nearest[nearest >= 0], minlength=len(self)), np.arange(len(self) + 1) - 0.5
        shares, measure = counts / len(nearest), self.measure if len(known) > 1 else "category"
        if measure != "category":
            inside = pd.unique(self.inputs[(self.inputs >= known.min()) & (self.inputs <= known.max())])
            edges = np.linspace(known.min(), known.max(), _BINS + 1)
            if (step := np.diff(np.sort(inside)).min(initial=np.inf)) < np.inf:  # as many whole steps to each bin
                width = step * np.ceil(np.ptp(known) / _BINS / step)
                edges = np.arange(known.min() - step / 2, known.max() + width, width)
            counts = np.histogram(self.inputs[~np.isnan(self.inputs)], edges)[0]
        x = tuple(None if np.isnan(place) else place for place in self.x.tolist())
        return Axis(self.name, measure, self.ordered, tuple(self.values), x, shares, counts, edges)


def make_grid(table: TableDataset, model: Model, part: int, given: Any, points: int, tails: float = 0.01) -> Grid:
    """The `given` values, or else about `points` of the inputs' own, between the `tails` on each side."""
    columns, known = table.frame.iloc[: table.size, table.members[part]], table.categories[part]
    inputs, dtype = table.cells[: table.size, part], columns.dtypes.iloc[0]
    stated = [column for column in (model.schema.columns if model.schema else ()) if column.name == columns.columns[0]]
    measure: Measure = "number" if known is None else "date" if table.ordered[part] else "category"
    ordered = measure != "category" or (columns.shape[1] == 1 and dtype.kind == "b")
    if measure == "number" and stated and stated[0].kind == "category":
        measure = "category"
    if measure == "date":
        inputs = np.append(_days(known), np.nan)[np.nan_to_num(inputs, nan=-1).astype(int)]
    elif isinstance(dtype, pd.CategoricalDtype):
        inputs = np.where(np.isnan(inputs), np.nan, columns.iloc[:, 0].cat.codes)
        ordered = bool(dtype.ordered) or dtype.categories.dtype.kind in "fiu"
        if not dtype.ordered and ordered:
            inputs = columns.iloc[:, 0].to_numpy(float, na_value=np.nan)

    def of_rows(rows: np.ndarray) -> Grid:
        cells, values = table.cells[rows, part], np.empty(len(rows), object)
        if known is None:
            values[:] = [json_cell(cell) for cell in columns.iloc[rows, 0].array]
        else:
            values[:] = [None if np.isnan(cell) else known[int(cell)] for cell in cells]
        return Grid(part, table.names[part], measure, ordered, inputs, inputs[rows], values, columns.take(rows))

    codes, distinct = pd.factorize(inputs, sort=True)
    examples = np.empty(len(distinct) + 1, int)  # a row with each value; the last is for missing ones
    examples[codes] = np.arange(len(codes))
    missing = examples[-1:] if np.isnan(inputs).any() else examples[:0]
    if known is None:  # an infinite number has no place on the axis, and is not a missing one
        missing = np.flatnonzero(columns.iloc[:, 0].isna())[:1]
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    if given is None and measure == "category":
        commonest = np.argsort(-counts, kind="stable")[: _MOST_CATEGORIES if points > 16 else points]
        return of_rows(np.r_[examples[np.sort(commonest)], missing])
    if given is None:
        return of_rows(np.r_[examples[_spread(distinct, counts, points, tails)], missing])
    values = _listed(given, table.names[part])
    if measure == "date" or known is None:
        return _of_values(of_rows(examples[:0]), values)
    known_to_model = stated[0].categories if stated and columns.shape[1] == 1 else None
    return _of_categories(of_rows(np.r_[examples[:-1], missing]), values, known_to_model or ())


def _of_categories(seen: Grid, values: list[Any], known_to_model: tuple[Any, ...]) -> Grid:
    """A grid of categories that the inputs have or the model knows. Their order is the axis."""
    frame, offered = seen.frame, seen.values.tolist()
    if absent := [category for category in known_to_model if json_cell(category) not in offered]:
        frame = pd.concat([frame, pd.DataFrame({frame.columns[0]: absent}, dtype=frame.dtypes.iloc[0])])
        offered += map(json_cell, absent)
    wanted = list(map(json_cell, values))
    matches = match_categories(wanted, offered)
    if unknown := [value for value in wanted if value not in matches]:
        raise InputError(
            f"The grid for {listing([seen.name])} has {listing(unknown)}, which no input has. "
            f"Choose from {listing(offered, 20)}."
        )
    points = pd.unique(np.array([offered.index(matches[value]) for value in wanted]))
    chosen, places = np.array(offered, object)[points], np.full(len(offered) + 1, -1.0)
    places[points] = np.where(pd.isna(chosen), np.nan, np.arange(len(points)))
    inputs = places[seen.nearest()]
    return replace(seen, ordered=True, inputs=inputs, x=places[points], values=chosen, frame=frame.take(points))


def _spread(distinct: np.ndarray, counts: np.ndarray, points: int, tails: float) -> np.ndarray:
    """Positions in `distinct`. Equal shares alone would skip a thin tail, and even steps would blur a crowd."""
    if len(distinct) <= points:
        return np.arange(len(distinct))
    shares = np.cumsum(counts) / counts.sum()
    low, high = np.searchsorted(shares, [tails, 1 - tails]).clip(max=len(distinct) - 1)
    inside = np.arange(low, high + 1) if low < high else np.arange(len(distinct))
    gaps, crowds = np.diff(distinct[inside]), counts[inside[1:]]
    places = np.r_[0, np.cumsum(gaps / gaps.sum() + crowds / crowds.sum())]
    return np.unique(inside[np.searchsorted(places, np.linspace(0, places[-1], points))])


def _days(dates: Any) -> np.ndarray:
    stamps = pd.to_datetime(pd.Series(dates), format="ISO8601", utc=True, errors="coerce")
    return ((stamps - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)


def _listed(given: Any, name: str) -> list[Any]:
    values = list(given) if np.ndim(given) == 1 else []
    if not 0 < len(values) <= MOST_POINTS:
        raise InputError(f"The grid for {listing([name])} must be a list of 1 to {MOST_POINTS:,} values.")
    return values


def _of_values(empty: Grid, values: list[Any]) -> Grid:
    """A grid of numbers or dates that need not occur in the inputs. They take the column's type if it can hold them."""
    column, dtype = pd.Series(values, dtype=object), empty.frame.dtypes.iloc[0]
    is_date = empty.measure == "date"
    x = _days(column.map(json_cell)) if is_date else pd.to_numeric(column, errors="coerce").to_numpy(float)
    if (wrong := ~np.isfinite(x) & column.notna().to_numpy()).any():
        needed = "a date such as 2024-01-31" if is_date else "a finite number"
        raise InputError(f"The grid for {listing([empty.name])} has {listing(column[wrong])}, which is not {needed}.")
    first = ~pd.Series(x).duplicated().to_numpy()
    x, column = x[first], column[first]
    if is_date:
        shown, column = column.map(json_cell), (column if dtype.kind == "M" else column.map(json_cell)).astype(dtype)
    else:
        shown = column = pd.Series(x)
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype)) if dtype.kind in "iu" else None
        if limits and ((x % 1 == 0) & (x >= limits.min) & (x <= limits.max)).all():
            shown = column = column.astype(dtype)
        elif not limits:
            column = column.astype(dtype)
    cells = np.array([json_cell(cell) for cell in shown], object)
    return replace(empty, x=x, values=cells, frame=column.to_frame(empty.frame.columns[0]))
