"""Choose among the candidate formulas those that hold in every row of the data."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from unmask.inputs.table.derived.candidates import Candidate, functions, missing_flags, steps, sums
from unmask.inputs.table.derived.formula import Formula, decimals_of, encode, floats, is_acyclic, levels_of
from unmask.inputs.table.derived.special_cases import caps_of, variants, with_missing_sources

MOST_COLUMNS = 200  # among which relations are sought
_FEWEST_ROWS, SAMPLE = 20, 500
_FEWEST_VALUES = 12  # in a column, to believe a formula that holds only after rounding
EXPECTED_BREAKS = 20  # how often an unrelated column would break a pattern, to believe in one that is never broken


def find_formulas(
    table: pd.DataFrame, size: int, places: dict[int, int], fixed: set[int], categories: Collection[int] = ()
) -> dict[int, Formula]:
    """Sums with whole weights, ratios, products, logs, roots, flags and bands that hold in every row. Sources first.

    `places` gives each part's column. Those at the places `categories` can only be bands, and the others hold numbers.
    Of the columns that one equation ties, the derived one is not `fixed`, has over two values, has the most decimals,
    and comes last.
    """
    numeric = [part for part, place in places.items() if place not in categories]
    if not 1 <= len(numeric) <= MOST_COLUMNS or len(places) < 2:
        return {}
    data = table.iloc[:size]
    levels = {part: levels_of(table.iloc[:, place]) for part, place in places.items() if place in categories}
    series = {part: data.iloc[:, places[part]] for part in numeric}
    columns = {part: floats(column) for part, column in series.items()}
    formulas: dict[int, Formula] = {}
    sources: dict[int, list[int]] = {}

    def formula_of(candidate: Candidate) -> Formula:
        part, inputs, template, function = candidate
        read = [places[source] for source in inputs]
        text = template.format(*(f"x{name}" if isinstance(name, int) else name for name in table.columns[read]))
        decimals = 0 if part in levels else decimals_of(series[part])
        return Formula(places[part], text, partial(_apply, function, read), decimals, tuple(read), levels.get(part))

    for candidate in missing_flags(columns):
        if candidate[0] not in formulas:
            formulas[candidate[0]], sources[candidate[0]] = formula_of(candidate), candidate[1]
    values = np.column_stack(list(columns.values()))
    usable = np.isfinite(values).mean(axis=0) > 0.5
    values = values[np.isfinite(values[:, usable]).all(axis=1)]
    values = values[:: len(values) // SAMPLE + 1]
    sample = {part: cells for part, cells, ok in zip(series, values.T, usable, strict=True) if ok}
    counts = {part: np.unique(cells, return_counts=True)[1] for part, cells in sample.items()}
    fewest = 2 if len(values) >= _FEWEST_ROWS + len(sample) else 3  # flags give way where rows are scarce
    sample = {part: cells for part, cells in sample.items() if len(counts[part]) >= fewest}
    if not sample or len(values) < _FEWEST_ROWS + len(sample):
        return formulas
    decimals = {part: decimals_of(series[part]) for part in sample}
    rounding = {part: decimals[part] for part in sample if len(counts[part]) > _FEWEST_VALUES}
    flags = {part for part in sample if len(counts[part]) == 2}
    rare = {part for part in flags if 2 * counts[part].min() < EXPECTED_BREAKS}
    order = sorted(sample, key=lambda p: (p not in fixed, p not in flags, decimals[p] is None, decimals[p] or 0, p))
    caps = {part: caps_of(columns[part]) for part in rounding}
    candidates = (*sums(sample, order, rounding), *functions(sample, order, rounding, flags, caps))
    candidates = tuple(candidate for candidate in candidates if candidate[0] not in rare)
    codes = {part: encode(data.iloc[:, places[part]], known) for part, known in levels.items()}
    movable = [part for part in sample if part not in flags | fixed]
    candidates += tuple(steps(columns | codes, movable, set(codes)))
    parts = [candidate[0] for candidate in candidates]
    for candidate in sorted(candidates, key=lambda one: (parts.index(one[0]), _has_gaps(sample, one))):
        part, inputs = candidate[:2]
        tied = {part, *inputs}
        if part in formulas or any(tied == {other, *used} for other, used in sources.items()):
            continue
        if is_acyclic(sources | {part: inputs}):
            for formula in variants(formula_of(candidate), data, caps.get(part)):
                if replace(formula, decimals=rounding.get(part)).holds(data).all():
                    formulas[part], sources[part] = with_missing_sources(formula, data), inputs
                    break
    return {part: formulas[part] for part in TopologicalSorter(sources).static_order() if part in formulas}


def _apply(function: Callable[..., Any], places: list[int], rows: pd.DataFrame) -> Any:
    return function(*(floats(rows.iloc[:, place]) for place in places))


def _has_gaps(sample: dict[int, np.ndarray], candidate: Candidate) -> bool:
    """Whether the candidate has no value for some row, as a ratio has none where its divisor is 0."""
    _, inputs, _, function = candidate
    with np.errstate(all="ignore"):
        return not np.isfinite(function(*(sample[source] for source in inputs))).all()
