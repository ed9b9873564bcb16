"""Learn what a derived column holds where its plain formula does not apply: past a cap, over 0, or without a source."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from unmask.inputs.table.derived.formula import Formula, floats, matches

FEWEST_CASES = 3  # rows that must show what stands for a missing value
_DIGITS = range(1, 13)


def caps_of(values: np.ndarray) -> tuple[float, float]:
    """A column's least and greatest value if they are round or repeated, as after `clip`; otherwise infinite."""
    low, high = np.nanmin(values), np.nanmax(values)
    has_low, has_high = ((values == end).sum() > 1 or np.isclose(end, float(f"{end:.2g}")) for end in (low, high))
    return low if has_low else -np.inf, high if has_high else np.inf


def variants(formula: Formula, data: pd.DataFrame, caps: tuple[float, float] | None) -> Iterator[Formula]:
    """The formula, with any fill for a division by 0; then with the `caps` that it passes, before or after the fill."""
    yield (filled := _with_fill(formula, data))
    if caps:
        yield _with_fill(_with_caps(formula, data, caps), data)
        yield _with_caps(filled, data, caps)


def _with_fill(formula: Formula, data: pd.DataFrame) -> Formula:
    values = formula.actual(data)
    fills = values[np.isfinite(values) & ~np.isfinite(formula(data)) & ~formula.lacks_source(data)]
    if not len(fills):
        return formula

    def compute(rows: pd.DataFrame) -> np.ndarray:
        values = formula.compute(rows)
        return np.where(np.isfinite(values) | formula.lacks_source(rows), values, fills[0])

    return replace(formula, text=f"{formula.text} (else {fills[0]:g})", compute=compute)


def _with_caps(formula: Formula, data: pd.DataFrame, caps: tuple[float, float]) -> Formula:
    computed = formula(data)
    differing = computed[~matches(computed, formula.actual(data), formula.decimals)]
    low, high = np.where([(differing < caps[0]).any(), (differing > caps[1]).any()], caps, [-np.inf, np.inf])
    text = "".join(f", at {word} {cap:g}" for word, cap in (("least", low), ("most", high)) if np.isfinite(cap))
    return replace(formula, text=formula.text + text, compute=lambda rows: np.clip(formula.compute(rows), low, high))


def with_missing_sources(formula: Formula, data: pd.DataFrame) -> Formula:
    """The formula, with the constant that stands for its result or for each missing source, if the data shows one."""
    rows = data[formula.lacks_source(data) & np.isnan(formula(data)) & data.iloc[:, formula.place].notna().to_numpy()]
    values = formula.actual(rows)
    gaps = [place for place in formula.sources if rows.iloc[:, place].isna().any()]
    if len(rows) < FEWEST_CASES * max(len(gaps), 1):
        return formula
    if (values == values[0]).all():
        fill = f"{values[0]:g}" if formula.levels is None else formula.levels[int(values[0])]
        text = f"{formula.text} ({fill} if a source is missing)"
        return replace(formula, text=text, compute=partial(_or_constant, formula, values[0]))

    def imputed(fills: Any) -> Callable[[pd.DataFrame], Any]:
        return partial(_imputed, formula, dict(zip(gaps, fills, strict=True)))

    def misses(fills: Any) -> np.ndarray:
        return np.nan_to_num(imputed(fills)(rows) - values, posinf=0, neginf=0)

    with np.errstate(all="ignore"):
        start = np.array([np.nanmean(floats(data.iloc[:, place])) for place in gaps])
        fitted = least_squares(misses, start, x_scale="jac", gtol=None, xtol=1e-12, ftol=1e-12).x
        fitted[np.abs(fitted) < 1e-6 * np.abs(start)] = 0
        for fills in ([float(f"{fill:.{digits}g}") for fill in fitted] for digits in _DIGITS):
            if matches(np.asarray(imputed(fills)(rows)), values, formula.decimals).all():
                said = (f"missing {data.columns[i]} as {fill:g}" for i, fill in zip(gaps, fills, strict=True))
                return replace(formula, text=f"{formula.text} ({', '.join(said)})", compute=imputed(fills))
    return formula


def _or_constant(formula: Formula, constant: float, rows: pd.DataFrame) -> np.ndarray:
    return np.where(formula.lacks_source(rows), constant, formula.compute(rows))


def _imputed(formula: Formula, fills: dict[int, float], rows: pd.DataFrame) -> Any:
    rows = rows.copy()
    for place, fill in fills.items():
        rows.isetitem(place, np.nan_to_num(floats(rows.iloc[:, place]), nan=fill))
    return formula.compute(rows)
