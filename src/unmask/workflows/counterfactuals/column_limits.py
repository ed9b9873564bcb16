"""The values that one column, or one group of columns, may take, and what each costs."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, match_categories
from unmask.inputs.table.parts import group_value, json_cell
from unmask.workflows.counterfactuals.candidates import Domain
from unmask.workflows.counterfactuals.goal import bounds
from unmask.workflows.counterfactuals.missing_values import missing_markers, names_missing

_FEW = 12  # a column of numbers with no more distinct values than this takes only those
_FINEST = 1000  # steps in one MAD, at least, for a column with many decimals
_MOST_CATEGORIES = 1000
_PROBE_STEPS = np.outer([1, 2, 0.5, 4, 0.25, 1.5, 3, 0.1, 0.75, 6, 8, 0.02], [1, -1]).ravel()  # in MADs


@dataclass(frozen=True)
class Limit:
    fixed: bool = False
    #: (low, high) for numbers and dates, or the allowed categories.
    allowed: Any = None
    #: 1 if the value may only rise, -1 if it may only fall.
    direction: int = 0
    cost: float = 1.0


@dataclass(frozen=True)
class Choices:
    """A part's domain, with the cells that its levels stand for."""

    domain: Domain
    #: For each of the part's columns, its value on each level.
    cells: list[ExtensionArray]
    #: The level of the input's own value; -1 if a limit forbids it.
    present: int
    #: For each sampled row of the data, the nearest level.
    nearest: np.ndarray
    #: Where the sampled rows and the levels lie, as numbers or as category codes.
    data_positions: np.ndarray
    level_positions: np.ndarray
    #: What the column may do, in words.
    description: str
    scale: float = 1.0
    middle: float = 0.0

    def in_mads(self, places: np.ndarray) -> np.ndarray:
        return ((places - self.middle) / self.scale).astype(np.float32)


def choices(
    name: str, columns: list[pd.Series], limit: Limit, read: list[Column], sample: np.ndarray, max_levels: int
) -> Choices:
    """`columns` hold the data, with the input last. `read` is how the model reads each."""
    markers = [missing_markers(column, schema.missing) for column, schema in zip(columns, read, strict=True)]
    known = read[0].categories if len(columns) == 1 else None
    if len(columns) == 1 and columns[0].dtype.kind in "fiuM" and read[0].kind != "category" and known is None:
        return _numeric_choices(name, columns[0], limit, markers[0], sample, max_levels)
    return _categorical_choices(name, columns, limit, known, markers, sample)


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


def _as_numbers(cells: Any) -> np.ndarray:
    if cells.dtype.kind == "M":
        cells = pd.Series(cells)
        cells = (cells - pd.Timestamp(0, tz=cells.dt.tz)) / pd.Timedelta(days=1)
    return cells.to_numpy(float, na_value=np.nan)


def _numeric_choices(
    name: str, column: pd.Series, limit: Limit, markers: list[Any], sample: np.ndarray, max_levels: int
) -> Choices:
    low, high = _range(name, column, limit.allowed)
    markers = [value for value in markers if isinstance(value, Real) and not low == value == high]
    everything = _as_numbers(column.array)
    everything = np.where(np.isfinite(everything) & ~np.isin(everything, markers), everything, np.nan)
    present, data = everything[-1], np.sort(everything[:-1][~np.isnan(everything[:-1])])
    middle = float(_quantiles(data, 0.5)) if len(data) else 0.0
    scale, missing = _mad(data, middle), bool(np.isnan(present))
    anchor = middle if missing else present
    forced = limit.allowed is not None and not missing and not low <= present <= high
    if limit.fixed or (missing and limit.direction) or (not len(data) and limit.allowed is None):
        cells, step = column.array[:0], ""
    else:
        seen = [value for value in (*data[:1], *data[-1:], present, low, high) if np.isfinite(value)] or [0.0]
        low, high = low if np.isfinite(low) else min(seen), high if np.isfinite(high) else max(seen)
        if limit.direction > 0:
            low = max(low, present)
        elif limit.direction < 0:
            high = min(high, present)
        cells, step = _grid(column, data, anchor, low, high, scale, max_levels)
    numbers = _as_numbers(cells)
    keep = (numbers >= low) & (numbers <= high) & (numbers != present) & ~np.isin(numbers, markers)
    keep[1:] &= numbers[1:] != numbers[:-1]
    cells, numbers = cells[keep], numbers[keep]
    if forced and not len(numbers):
        raise _no_value(name, column.iloc[-1])
    present_level = -1 if forced else len(numbers) if missing else int(np.searchsorted(numbers, present))
    if not forced:
        cells = cells._concat_same_type([cells[:present_level], column.array[-1:], cells[present_level:]])
        numbers = np.insert(numbers, present_level, present)
    filled = numbers[:-1] if missing else numbers
    costs = np.abs(numbers - anchor) / (scale / limit.cost)
    pivot = origin = int(costs[: len(filled)].argmin()) if len(filled) else 0
    if missing:
        costs, origin = np.r_[costs[:-1] + limit.cost, 0], present_level

    def level_of(values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), origin, np.minimum(np.searchsorted(filled, values), max(len(filled) - 1, 0)))

    # The ends first, then steps of growing size, then where the data lies.
    common = _quantiles(data, np.linspace(0.04, 0.96, 12)) if len(data) else data
    others = data[data != anchor]
    rare = _quantiles(others, np.linspace(0.05, 0.95, 8)) if len(others) else others
    probes = pd.unique(level_of(np.concatenate([[np.inf, -np.inf], anchor + scale * _PROBE_STEPS, rare, common])))
    domain = Domain(costs, probes[probes != origin], numbers, pivot, origin)
    ends = [json_cell(cells[i]) for i in (0, len(filled) - 1)]
    description = "fixed" if len(numbers) == 1 and not forced else f"{ends[0]} to {ends[1]}, {step}"
    sampled = everything[sample]
    return Choices(domain, [cells], present_level, level_of(sampled), sampled, numbers, description, scale, middle)


def _range(name: str, column: pd.Series, allowed: Any) -> tuple[float, float]:
    if allowed is not None and column.dtype.kind == "M":
        try:
            ends = [None if end is None else pd.array([pd.Timestamp(end)]) for end in allowed]
            allowed = [None if end is None else _as_numbers(end)[0] for end in ends]
        except (TypeError, ValueError):
            allowed = str(allowed)
    return bounds((None, None) if allowed is None else allowed, f"The range of {listing([name])}")


def _grid(
    column: pd.Series, data: np.ndarray, centre: float, low: float, high: float, scale: float, max_levels: int
) -> tuple[Any, str]:
    """Rising values with the data's own decimals. Past `max_levels` of them, the steps grow with the distance."""
    distinct = data[np.diff(data, prepend=np.nan) != 0]
    few = 1 < len(distinct) <= min(_FEW, len(data) // 10) and distinct.min() <= low <= high <= distinct.max()
    if column.dtype.kind == "M" or (few and ((distinct >= low) & (distinct <= high)).any()):
        return column.dropna().drop_duplicates().sort_values().array, "as in the data"
    finest = max(0, int(np.ceil(np.log10(_FINEST / scale))))
    tolerance = 1e-7 if getattr(column.dtype, "itemsize", 8) < 8 else 1e-13
    exact = (d for d in range(finest) if np.allclose(distinct.round(d), distinct, rtol=tolerance, atol=0))
    decimals = 0 if column.dtype.kind != "f" else next(exact, finest) if len(distinct) > 1 else finest
    centre, grids = float(min(max(centre, low), high)), []
    reach = max_levels if (high - low) * 10.0**decimals <= max_levels else max_levels // 8
    for digits in range(decimals, -309, -1):
        step = 10.0**-digits
        first, last = max(low, centre - reach * step), min(high, centre + reach * step)
        counts = np.floor(first / step) + np.arange(max(0, int((last - first) / step) + 3))
        grids.append(counts / 10.0**digits if digits > 0 else counts * step)
        if first <= low and last >= high:
            break
    values = grids[0] if len(grids) == 1 else np.unique(np.concatenate(grids))
    values = values[np.searchsorted(values, low) : np.searchsorted(values, high, "right")] + 0.0
    if column.dtype.kind != "f":
        limits = np.iinfo(str(column.dtype).lower().removesuffix("[pyarrow]"))
        values = values[slice(*np.searchsorted(values, [float(limits.min), float(limits.max + 1)]))]
    description = f"in steps of {10.0**-decimals:g}"
    if len(grids) > 1:
        description += ", larger far from the present value"
    return pd.Series(values, copy=False).astype(column.dtype).array, description


def display_value(name: str, columns: list[Any], cells: list[Any], level: int) -> Any:
    """One level's value, as a reader sees it."""
    return group_value(name, columns, [json_cell(column[level]) for column in cells])


def _categorical_choices(
    name: str,
    columns: list[pd.Series],
    limit: Limit,
    known: tuple[Any, ...] | None,
    markers: list[list[Any]],
    sample: np.ndarray,
) -> Choices:
    single, names = len(columns) == 1, [column.name for column in columns]
    codes = pd.factorize(pd.factorize(columns[0].array)[0])[0]  # the second time, a missing value gets a code too
    for column in columns[1:]:
        codes = pd.factorize(codes * (len(codes) + 1) + pd.factorize(column.array)[0])[0]
    counts, present = np.bincount(codes), codes[-1]
    order, last = np.argsort(-counts, kind="stable"), np.zeros(len(counts), int)
    order = np.append(present, order[order != present][:_MOST_CATEGORIES])
    np.maximum.at(last, codes, np.arange(len(codes)))
    cells = [column.array[last[order]] for column in columns]
    if single:
        values = cells[0].astype(object).tolist()
    else:
        values = [display_value(name, names, cells, level) for level in range(len(order))]
    absent = np.any([column.isna() for column in cells], axis=0)
    keep = ~absent
    if known is not None:
        matches = match_categories(values, known)
        keep &= [value in matches for value in values]
    is_identifier = single and len(counts) > 50 and len(counts) > len(codes) / 2
    forced = False
    if limit.allowed is None:
        marked = [list(map(names_missing, values))]  # for dummy columns, the category that they spell
        for column, marks in zip(cells, markers, strict=True):
            marked.append([names_missing(cell) or cell in marks for cell in column.to_numpy(object, na_value=None)])
        keep = keep & ~np.any(marked, axis=0) & (not is_identifier)
    else:
        wanted = list(limit.allowed) if isinstance(limit.allowed, list | tuple | set | np.ndarray) else [limit.allowed]
        absent = absent & pd.isna(wanted).any()
        wanted = [value for value in wanted if not pd.isna(value)]
        matches = match_categories(wanted, values)
        if unknown := [value for value in wanted if value not in matches]:
            raise InputError(
                f"{listing([name])} holds categories, so its range lists those allowed. The data has no "
                f"{listing(unknown)} there; it has {listing(values)}."
            )
        listed = np.array([value in matches.values() for value in pd.Series(values, dtype=object).fillna("")])
        keep, forced = keep & listed | absent, not (listed[0] or absent[0])
    if limit.direction:
        ranks = _ranks(name, cells)
        keep = keep & (limit.direction * (ranks - ranks[0]) > 0)
    keep = keep & (not limit.fixed)
    keep[0] = not forced
    if not keep.any():
        raise _no_value(name, values[0])
    size, levels = int(keep.sum()), np.zeros(len(counts), int)
    levels[order[keep]] = np.arange(size)
    domain = Domain(limit.cost * ((np.arange(size) > 0) | forced), np.arange(1, size))
    if size > 1 or forced:
        description = f"{size:,} categories"
    else:
        description = "fixed, as most rows differ in it" if is_identifier else "fixed"
    cells, codes = [column[keep] for column in cells], codes[sample]
    return Choices(domain, cells, -1 if forced else 0, levels[codes], codes, order[keep], description)


def _ranks(name: str, cells: list[Any]) -> np.ndarray:
    if len(cells) == 1 and getattr(cells[0].dtype, "ordered", False):
        return np.where(cells[0].isna(), np.nan, cells[0].codes)
    if len(cells) == 1 and cells[0].dtype.kind in "fiub":
        return _as_numbers(cells[0])
    raise InputError(
        f"{listing([name])} holds categories without an order, so it cannot only rise or only fall. "
        "List the allowed ones as its range, or make it an ordered categorical."
    )


def _no_value(name: str, present: Any) -> InputError:
    return InputError(
        f"The limits leave {listing([name])} no value: it is {json_cell(present)!r} now, outside its range, and cannot "
        "move into it. Widen the range, or let the column move."
    )
