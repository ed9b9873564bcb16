"""Choose among the candidate formulas those that hold in every row of the data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from unmask.workflows.counterfactuals.derived.candidates import Candidate, functions, sums, thresholds
from unmask.workflows.counterfactuals.derived.formula import Formula, decimals_of, floats, is_acyclic

MOST_COLUMNS = 200  # among which relations are sought
_FEWEST_ROWS, SAMPLE = 20, 500
_FEWEST_VALUES = 12  # in a column, to believe a formula that holds only after rounding
EXPECTED_BREAKS = 20  # how often an unrelated column would break a pattern, to believe in one that is never broken


def find_formulas(table: pd.DataFrame, size: int, numeric: dict[int, int], fixed: set[int]) -> dict[int, Formula]:
    """Sums with whole weights, ratios, products, logs, roots and thresholds that hold in every row. Sources come first.

    Of the columns that one equation ties, the derived one is not `fixed`, has over two values, has the most decimals,
    and comes last.
    """
    if not 2 <= len(numeric) <= MOST_COLUMNS:
        return {}
    data = table.iloc[:size]
    series = {part: data.iloc[:, place] for part, place in numeric.items()}
    values = np.column_stack([floats(column) for column in series.values()])
    usable = np.isfinite(values).mean(axis=0) > 0.5
    values = values[np.isfinite(values[:, usable]).all(axis=1)]
    values = values[:: len(values) // SAMPLE + 1]
    sample = {part: cells for part, cells, ok in zip(series, values.T, usable, strict=True) if ok}
    counts = {part: np.unique(cells, return_counts=True)[1] for part, cells in sample.items()}
    fewest = 2 if len(values) >= _FEWEST_ROWS + len(sample) else 3  # flags give way where rows are scarce
    sample = {part: cells for part, cells in sample.items() if len(counts[part]) >= fewest}
    if len(sample) < 2 or len(values) < _FEWEST_ROWS + len(sample):
        return {}
    decimals = {part: decimals_of(series[part]) for part in sample}
    rounding = {part: decimals[part] for part in sample if len(counts[part]) > _FEWEST_VALUES}
    flags = {part for part in sample if len(counts[part]) == 2}
    rare = {part for part in flags if 2 * counts[part].min() < EXPECTED_BREAKS}
    order = sorted(sample, key=lambda p: (p not in fixed, p not in flags, decimals[p] is None, decimals[p] or 0, p))
    formulas: dict[int, Formula] = {}
    sources: dict[int, list[int]] = {}
    candidates = (*sums(sample, order, rounding), *functions(sample, order, rounding, flags))
    movable = {part: floats(series[part]) for part in sample if part not in flags | fixed}
    candidates += tuple(thresholds({part: floats(series[part]) for part in sorted(flags - rare)}, movable))
    parts = [candidate[0] for candidate in candidates]
    filled = [(*candidate, _fill(sample, candidate)) for candidate in candidates]
    filled.sort(key=lambda one: (parts.index(one[0]), one[-1] is not None))
    for part, inputs, template, function, fill in filled:
        places = [numeric[source] for source in inputs]
        text = template.format(*(f"x{name}" if isinstance(name, int) else name for name in table.columns[places]))
        if fill is not None:  # as a ratio is set to 0 where its divisor is 0
            function, text = partial(_filled, function, fill), f"{text} (else {fill:g})"
        formula = Formula(numeric[part], text, partial(_apply, function, places), decimals[part], tuple(places))
        tied = {part, *inputs}
        if part in formulas or part in rare or any(tied == {other, *used} for other, used in sources.items()):
            continue
        if is_acyclic(sources | {part: inputs}) and replace(formula, decimals=rounding.get(part)).holds(data).all():
            formulas[part], sources[part] = formula, inputs
    return {part: formulas[part] for part in TopologicalSorter(sources).static_order() if part in formulas}


def _apply(function: Callable[..., Any], places: list[int], rows: pd.DataFrame) -> Any:
    return function(*(floats(rows.iloc[:, place]) for place in places))


def _fill(sample: dict[int, np.ndarray], candidate: Candidate) -> float | None:
    """The column's value in the first row where the candidate has none, if there is such a row."""
    part, inputs, _, function = candidate
    with np.errstate(all="ignore"):
        return next(iter(sample[part][~np.isfinite(function(*(sample[source] for source in inputs)))]), None)


def _filled(function: Callable[..., Any], fill: float, *columns: np.ndarray) -> Any:
    """With `fill` where the function has no value, though no source is missing."""
    values = function(*columns)
    return np.where(np.isfinite(values) | np.isnan(columns).any(axis=0), values, fill)
