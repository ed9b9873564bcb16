"""The values that one column, or one group of columns, may take, and what each costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import fold, match_categories
from unmask.parts.table import group_value, plain
from unmask.workflows.altering.goal import bounds
from unmask.workflows.altering.space import Ladder

_FEW = 12  # a column of numbers with no more distinct values than this takes only those
_FINEST = 1000  # steps in one MAD, at least, for a column with many decimals
_MOST_CATEGORIES = 1000
_BLANKS = ("", "?", "nan", "n/a", "null")  # never proposed: nobody can make a fact unknown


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
    ladder: Ladder
    #: A row for each rung.
    cells: pd.DataFrame
    #: The rung of the input's own value; -1 if a limit forbids it.
    home: int
    #: For each row of the data, the nearest rung.
    nearest: np.ndarray
    #: Where the data's rows and the rungs lie, in units of `scale` or as category codes.
    data_places: np.ndarray
    rung_places: np.ndarray
    #: What the column may do, in words.
    told: str
    scale: float = 1.0


def choices(name: str, table: pd.DataFrame, limit: Limit, known: tuple[Any, ...] | None, room: int) -> Choices:
    """`table` holds the data, with the input last. `known` are the categories that the model knows."""
    kind = table.dtypes.iloc[0].kind
    if table.shape[1] == 1 and kind in "fiuM" and known is None:
        return _numbers(name, table.iloc[:, 0], limit, room)
    return _categories(name, table, limit, known)


def spread(numbers: np.ndarray) -> float:
    """The median absolute deviation. Where most values are the same it is zero, and the mean one stands in."""
    if not len(numbers) or not (deviations := np.abs(numbers - np.median(numbers))).any():
        return 1.0
    two_values = len(np.unique(numbers[:1000])) <= 2 and len(np.unique(numbers)) == 2
    return float(np.median(deviations) or (np.ptp(numbers) if two_values else deviations.mean()))


def _as_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1)
    numbers = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _numbers(name: str, column: pd.Series, limit: Limit, room: int) -> Choices:
    everything = _as_numbers(column)
    own, data = everything[-1], everything[:-1][~np.isnan(everything[:-1])]
    scale, missing = spread(data), bool(np.isnan(own))
    low, high = _range(name, column, limit.allowed)
    forced = limit.allowed is not None and not missing and not low <= own <= high
    if limit.fixed or (missing and limit.direction) or (not len(data) and limit.allowed is None):
        cells, step = column.iloc[:0], ""
    else:
        seen = np.r_[data, [] if missing else [own], [end for end in (low, high) if np.isfinite(end)]]
        seen = seen if len(seen) else np.zeros(1)
        low, high = low if np.isfinite(low) else seen.min(), high if np.isfinite(high) else seen.max()
        low, high = max(low, own) if limit.direction > 0 else low, min(high, own) if limit.direction < 0 else high
        cells, step = _steps(column, data, np.median(data) if missing and len(data) else own, low, high, scale, room)
    numbers = _as_numbers(cells)
    keep = (numbers >= low) & (numbers <= high) & (numbers != own) & (np.diff(numbers, prepend=np.nan) != 0)
    cells, numbers = cells[keep], numbers[keep]
    if forced and not len(numbers):
        raise _no_value(name, column.iloc[-1])
    home = -1 if forced else len(numbers) if missing else int(np.searchsorted(numbers, own))
    if not forced:
        cells = pd.concat([cells.iloc[:home], column.iloc[-1:], cells.iloc[home:]])
        numbers = np.insert(numbers, home, own)
    anchor = own if not missing else np.median(data) if len(data) else 0.0
    costs = limit.cost * np.nan_to_num(missing + np.abs(numbers - anchor) / scale)
    filled = numbers[: len(numbers) - missing]
    pivot, rest = int(costs[: len(filled)].argmin()) if len(filled) else 0, int(costs.argmin())

    def rung(values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), rest, np.searchsorted(filled, values).clip(0, max(len(filled) - 1, 0)))

    # The ends first, then steps of growing size, then where the data lies.
    sizes = np.outer([1, 2, 0.5, 4, 0.25, 1.5, 3, 0.1, 0.75, 6, 8, 0.02], [1, -1]).ravel()
    lying = np.quantile(data, np.linspace(0.04, 0.96, 12)) if len(data) else []
    rare = np.quantile(data[data != anchor], np.linspace(0.05, 0.95, 8)) if (data != anchor).any() else []
    probes = pd.unique(rung(np.r_[np.inf, -np.inf, anchor + scale * sizes, rare, lying]))
    ladder = Ladder(costs, probes[probes != rest], numbers, pivot, rest)
    ends = [plain(cells.iloc[i]) for i in (0, len(filled) - 1)]
    told = "fixed" if len(numbers) == 1 and not forced else f"{ends[0]} to {ends[1]}, {step}"
    places = everything[:-1] / scale, numbers / scale
    return Choices(ladder, cells.to_frame().reset_index(drop=True), home, rung(everything[:-1]), *places, told, scale)


def _range(name: str, column: pd.Series, allowed: Any) -> tuple[float, float]:
    if allowed is not None and column.dtype.kind == "M":
        try:
            ends = [None if end is None else pd.Series([pd.Timestamp(end)]) for end in allowed]
            allowed = [None if end is None else _as_numbers(end)[0] for end in ends]
        except (TypeError, ValueError):
            allowed = str(allowed)
    return bounds((None, None) if allowed is None else allowed, f"The range of {listing([name])}")


def _steps(
    column: pd.Series, data: np.ndarray, centre: float, low: float, high: float, scale: float, room: int
) -> tuple[pd.Series, str]:
    """Rising values with the data's own decimals. Past `room` of them, the steps grow with the distance."""
    distinct = pd.unique(data)
    few = 1 < len(distinct) <= min(_FEW, len(data) // 10) and distinct.min() <= low <= high <= distinct.max()
    if column.dtype.kind == "M" or (few and ((distinct >= low) & (distinct <= high)).any()):
        return column.dropna().drop_duplicates().sort_values(), "as in the data"
    finest = max(0, int(np.ceil(np.log10(_FINEST / scale))))
    tolerance = 1e-7 if getattr(column.dtype, "itemsize", 8) < 8 else 1e-13
    exact = (d for d in range(finest) if np.allclose(distinct.round(d), distinct, rtol=tolerance, atol=0))
    decimals = 0 if column.dtype.kind != "f" else next(exact, finest) if len(distinct) > 1 else finest
    centre, levels = float(np.clip(np.nan_to_num(centre), low, high)), []
    reach = room if (high - low) * 10.0**decimals <= room else room // 8
    for digits in range(decimals, -309, -1):
        step = 10.0**-digits
        first, last = max(low, centre - reach * step), min(high, centre + reach * step)
        counts = np.floor(first / step) + np.arange(max(0, int((last - first) / step) + 3))
        levels.append(counts / 10.0**digits if digits > 0 else counts * step)
        if first <= low and last >= high:
            break
    values = levels[0] if len(levels) == 1 else np.unique(np.concatenate(levels))
    values = values[(values >= low) & (values <= high)] + 0.0
    if column.dtype.kind != "f":
        limits = np.iinfo(str(column.dtype).lower().removesuffix("[pyarrow]"))
        values = values[(values >= limits.min) & (values < limits.max + 1)]
    told = f"in steps of {10.0**-decimals:g}" + ", larger far from the present value" * (len(levels) > 1)
    return pd.Series(values, name=column.name).astype(column.dtype), told


def shown(name: str, cells: pd.DataFrame, row: int) -> Any:
    """One rung's value, as a reader sees it."""
    return group_value(name, list(cells.columns), [plain(column.iloc[row]) for _, column in cells.items()])


def _categories(name: str, table: pd.DataFrame, limit: Limit, known: tuple[Any, ...] | None) -> Choices:
    single, column = table.shape[1] == 1, table.iloc[:, 0]
    codes: np.ndarray
    if single:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
    else:
        codes = table.groupby(list(table.columns), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    counts, own = np.bincount(codes), codes[-1]
    order = np.argsort(-counts, kind="stable")
    order = np.r_[own, order[order != own][:_MOST_CATEGORIES]]
    cells = table.iloc[np.unique(codes, return_index=True)[1][order]].reset_index(drop=True)
    values = cells.iloc[:, 0].tolist() if single else [shown(name, cells, i) for i in range(len(cells))]
    keep = cells.notna().all(axis=1).to_numpy() & [known is None or value in known for value in values]
    names_rows = single and len(counts) > 50 and len(counts) > len(table) / 2
    forced = False
    if limit.allowed is None:
        keep = keep & [fold(value) not in _BLANKS for value in values] & (not names_rows)
    else:
        wanted = list(limit.allowed) if isinstance(limit.allowed, list | tuple | set | np.ndarray) else [limit.allowed]
        matches = match_categories(wanted, values)
        if unknown := [value for value in wanted if value not in matches]:
            raise InputError(
                f"{listing([name])} holds categories, so its range lists those allowed. The data has no "
                f"{listing(unknown)} there; it has {listing(values)}."
            )
        listed = np.array([value in matches.values() for value in pd.Series(values, dtype=object).fillna("")])
        keep, forced = keep & listed, not listed[0]
    if limit.direction:
        ranks = _ranks(name, cells)
        keep = keep & (limit.direction * (ranks - ranks[0]) > 0)
    keep = keep & (not limit.fixed)
    keep[0] = not forced
    if not keep.any():
        raise _no_value(name, values[0])
    size, rungs = int(keep.sum()), np.zeros(len(counts), int)
    rungs[order[keep]] = np.arange(size)
    ladder = Ladder(limit.cost * ((np.arange(size) > 0) | forced), np.arange(1, size))
    told = f"{size:,} categories" if size > 1 or forced else "fixed" + ", as most rows differ in it" * names_rows
    return Choices(
        ladder, cells[keep].reset_index(drop=True), -forced, rungs[codes[:-1]], codes[:-1], order[keep], told
    )


def _ranks(name: str, cells: pd.DataFrame) -> np.ndarray:
    column = cells.iloc[:, 0]
    if cells.shape[1] == 1 and getattr(column.dtype, "ordered", False):
        return np.where(column.isna(), np.nan, column.cat.codes)
    if cells.shape[1] == 1 and column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    raise InputError(
        f"{listing([name])} holds categories without an order, so it cannot only rise or only fall. "
        "List the allowed ones as its range, or make it an ordered categorical."
    )


def _no_value(name: str, own: Any) -> InputError:
    return InputError(
        f"The limits leave {listing([name])} no value: it is {plain(own)!r} now, outside its range, and cannot "
        "move into it. Widen the range, or let the column move."
    )
