"""The values that a column of numbers or dates may take, and what each costs."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import listing
from unmask.inputs.table.parts import json_cell
from unmask.workflows.counterfactuals.candidates import Domain, fractions
from unmask.workflows.counterfactuals.column_limits import Choices, Limit, no_value
from unmask.workflows.counterfactuals.goal import bounds

_FEW = 12  # a column of numbers with no more distinct values than this takes only those
_FINEST, _ROUND, _SMALL = 1000, 8, 3  # the fewest steps in one MAD: of fine values, of round ones, of a small change
_ROUND_LEVELS = 512
_PROBE_STEPS = np.outer([1, 2, 0.5, 4, 0.25, 1.5, 3, 0.1, 0.75, 6, 8, 0.02], [1, -1]).ravel()  # in MADs


class NumberColumn:
    """`column` holds `size` rows of data, and below them the rows to change. `markers` stand for a missing value."""

    def __init__(
        self, name: str, column: pd.Series, size: int, limit: Limit, markers: list[Any], sample: np.ndarray, levels: int
    ) -> None:
        self._name, self._column, self._size, self._limit, self._most_levels = name, column, size, limit, levels
        self.range = low, high = _range(name, column, limit.allowed)
        self._markers: list[Any] = [value for value in markers if isinstance(value, Real) and not low == value == high]
        values = as_numbers(column.array)
        self._values = np.where(np.isfinite(values) & ~np.isin(values, self._markers), values, np.nan)
        self.sorted = data = np.sort(self._values[:size][~np.isnan(self._values[:size])])
        self._distinct = data[np.diff(data, prepend=np.nan) != 0]
        self.middle = float(_quantiles(data, 0.5)) if len(data) else 0.0
        self.scale = _mad(data, self.middle)
        #: Where the sampled rows of the data lie.
        self.sampled = self._values[sample]

    def choices(self, row: int, rounded: bool) -> Choices:
        column, limit, data, scale, (low, high) = self._column, self._limit, self.sorted, self.scale, self.range
        present = self._values[row]
        missing = bool(np.isnan(present))
        anchor = self.middle if missing else present
        forced = limit.allowed is not None and not missing and not low <= present <= high
        if limit.fixed or (missing and limit.direction) or (not len(data) and limit.allowed is None):
            cells, step, spacing = column.array[:0], np.inf, ""
        else:
            seen = [value for value in (*data[:1], *data[-1:], present, low, high) if np.isfinite(value)] or [0.0]
            low, high = low if np.isfinite(low) else min(seen), high if np.isfinite(high) else max(seen)
            if limit.direction > 0:
                low = max(low, present)
            elif limit.direction < 0:
                high = min(high, present)
            cells, step, spacing = self._grid(anchor, low, high, rounded)
        numbers = as_numbers(cells)
        keep = (numbers >= low) & (numbers <= high) & (numbers != present) & ~np.isin(numbers, self._markers)
        keep[1:] &= numbers[1:] != numbers[:-1]
        cells, numbers = cells[keep], numbers[keep]
        if forced and not len(numbers):
            raise no_value(self._name, column.iloc[row])
        present_level = -1 if forced else len(numbers) if missing else int(np.searchsorted(numbers, present))
        if not forced:
            cells = cells._concat_same_type([cells[:present_level], column.array[row : row + 1], cells[present_level:]])
            numbers = np.concatenate([numbers[:present_level], [present], numbers[present_level:]])
        filled = numbers[:-1] if missing else numbers
        costs = np.abs(numbers - anchor) / (scale / limit.cost)
        pivot = origin = int(costs[: len(filled)].argmin()) if len(filled) else 0
        if missing:
            costs, origin = np.r_[costs[:-1] + limit.cost, 0], present_level

        def level_of(values: np.ndarray) -> np.ndarray:
            levels = np.minimum(np.searchsorted(filled, values), max(len(filled) - 1, 0))
            return np.where(np.isnan(values), origin, levels)

        # The ends first, then steps of growing size, then where the data lies.
        common = _quantiles(data, 0.04 + 0.92 * fractions(12)) if len(data) else data
        others = data[data != anchor]
        rare = _quantiles(others, 0.05 + 0.9 * fractions(8)) if len(others) else others
        probes = pd.unique(level_of(np.concatenate([[np.inf, -np.inf], anchor + scale * _PROBE_STEPS, rare, common])))
        domain = Domain(costs, probes[probes != origin], numbers, pivot, origin, step * _SMALL <= scale)
        ends = [json_cell(cells[i]) for i in (0, len(filled) - 1)]
        description = "fixed" if len(numbers) == 1 and not forced else f"{ends[0]} to {ends[1]}, {spacing}"
        return Choices(domain, [cells], present_level, level_of(self.sampled), numbers, description)

    def _has_decimals(self, decimals: int) -> bool:
        """Whether the data needs no more decimals than these. Tens are -1."""
        tolerance = 1e-7 if getattr(self._column.dtype, "itemsize", 8) < 8 else 1e-13
        values = self._distinct
        return len(values) > 1 and bool((np.abs(values.round(decimals) - values) <= tolerance * np.abs(values)).all())

    @cached_property
    def _fine_step(self) -> tuple[int, int]:
        """A step, as a digit and its decimal place: the data's own, down to a thousandth of a MAD."""
        finest = max(0, int(np.ceil(np.log10(_FINEST / self.scale)))) if self._column.dtype.kind == "f" else 0
        return 1, next(filter(self._has_decimals, range(finest)), finest)

    @cached_property
    def _round_step(self) -> tuple[int, int]:
        """The largest of 1, 5, 10, 50, ... that is small beside the MAD, unless the data is rounder still."""
        decimals = int(np.ceil(np.log10(_ROUND / self.scale)))
        digit = 5 if 5 * _ROUND * 10.0**-decimals <= self.scale else 1
        if decimals > 0 and self._column.dtype.kind != "f":
            digit, decimals = 1, 0
        while self._has_decimals(decimals - 1):
            digit, decimals = 1, decimals - 1
        return digit, decimals

    @cached_property
    def _seen(self) -> Any:
        return self._column.iloc[: self._size].dropna().drop_duplicates().sort_values().array

    def _grid(self, centre: float, low: float, high: float, rounded: bool) -> tuple[Any, float, str]:
        """Rising values, their step, and that in words. Where they would be too many, steps grow with the distance."""
        distinct, dtype = self._distinct, self._column.dtype
        few = 1 < len(distinct) <= min(_FEW, len(self.sorted) // 10) and distinct[0] <= low <= high <= distinct[-1]
        if dtype.kind == "M" or (few and ((distinct >= low) & (distinct <= high)).any()):
            return self._seen, np.inf, "as in the data"
        digit, decimals = self._round_step if rounded else self._fine_step
        most, finest = _ROUND_LEVELS if rounded else self._most_levels, digit * 10.0**-decimals
        centre, grids = float(min(max(centre, low), high)), []
        reach = most if (high - low) / finest < most - 1 else most // 8
        for digits in range(decimals, -309, -1):
            step = digit * 10.0**-digits
            first, last = max(low, centre - reach * step), min(high, centre + reach * step)
            counts = np.floor(first / step) + np.arange(max(0, int((last - first) / step) + 3))
            grids.append(counts * digit / 10.0**digits if digits > 0 else counts * step)
            if first <= low and last >= high:
                break
        values = grids[0] if len(grids) == 1 else np.unique(np.concatenate(grids))
        values = values[np.searchsorted(values, low) : np.searchsorted(values, high, "right")] + 0.0
        if rounded and not len(values):
            return self._grid(centre, low, high, rounded=False)
        if dtype.kind != "f":
            limits = np.iinfo(str(dtype).lower().removesuffix("[pyarrow]"))
            values = values[slice(*np.searchsorted(values, [float(limits.min), float(limits.max + 1)]))]
        spacing = f"in steps of {finest:g}" + (", larger far from the present value" if len(grids) > 1 else "")
        return pd.Series(values, dtype=float, copy=False).astype(dtype).array, finest, spacing


def _quantiles(ordered: np.ndarray, shares: Any) -> np.ndarray:
    at = np.multiply(shares, len(ordered) - 1)
    below = ordered[np.floor(at).astype(int)]
    return below + (ordered[np.ceil(at).astype(int)] - below) * (at % 1)


def _mad(ordered: np.ndarray, middle: float) -> float:
    """The median absolute deviation. Where most values are the same it is zero, and the mean one stands in."""
    if not (deviations := np.sort(np.abs(ordered - middle))).any():
        return 1.0
    two_values = np.count_nonzero(np.diff(ordered)) == 1
    return float(_quantiles(deviations, 0.5) or (np.ptp(ordered) if two_values else deviations.mean()))


def as_numbers(cells: Any) -> np.ndarray:
    if cells.dtype.kind == "M":
        cells = pd.Series(cells)
        cells = (cells - pd.Timestamp(0, tz=cells.dt.tz)) / pd.Timedelta(days=1)
    return cells.to_numpy(float, na_value=np.nan)


def _range(name: str, column: pd.Series, allowed: Any) -> tuple[float, float]:
    if allowed is not None and column.dtype.kind == "M":
        try:
            ends = [None if end is None else pd.array([pd.Timestamp(end)]) for end in allowed]
            allowed = [None if end is None else as_numbers(end)[0] for end in ends]
        except (TypeError, ValueError):
            allowed = str(allowed)
    return bounds((None, None) if allowed is None else allowed, f"The range of {listing([name])}")
