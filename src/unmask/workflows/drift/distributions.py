"""A column's or the output's bins in the two periods."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from unmask.core.schema import fold
from unmask.inputs.table.dataset import TableDataset
from unmask.numerics.stability import bins_of, decile_edges, shift
from unmask.report.words import number
from unmask.workflows.drift.result import Distribution
from unmask.workflows.evaluation.scorer import Scorer

_MOST_CATEGORIES = 50
_TRIED = 200  # rows on which two spellings are compared
_NAMED = 5  # rows that a category needs to be named, so that no one row's text is shown


def output_distribution(before: np.ndarray, after: np.ndarray) -> Distribution:
    return _by_deciles([before, after], number)


def column_distribution(
    table: TableDataset, scorer: Scorer, column: int, periods: list[np.ndarray], given: list[pd.DataFrame]
) -> Distribution:
    """`given` holds the periods as the user passed them. Matching may have made a new category a missing value."""
    cells = [table.cells[rows, column] for rows in periods]
    if table.numeric[column]:
        return _by_deciles(cells, lambda cell: table.value(column, float(f"{cell:.6g}")))
    if table.ordered[column]:
        return _by_deciles(cells, lambda cell: table.value(column, cell))
    size = len(table.categories[column])
    same = _same_to_model(table, scorer, column, periods[0])
    counts = np.array([np.bincount(same[np.nan_to_num(c, nan=size).astype(int)], minlength=size + 1) for c in cells])
    totals = counts[:, :size].sum(axis=0)
    kept = np.argsort(-totals, kind="stable")[:_MOST_CATEGORIES]
    if size > _MOST_CATEGORIES:
        kept = kept[totals[kept] >= _NAMED]
    names = [table.value(column, code) if totals[code] >= _NAMED else "a rare value" for code in kept]
    others = counts[:, :size].sum(axis=1) - counts[:, kept].sum(axis=1)
    name, new = table.frame.columns[table.members[column][0]], np.zeros(2, int)
    if all(name in frame for frame in given):
        new = np.array([np.sum(np.isnan(c) & frame[name].notna()) for c, frame in zip(cells, given, strict=True)])
    counts = np.column_stack([counts[:, kept], others, new, counts[:, size] - new])
    return _distribution([*names, "other values", "new to the model", "missing"], counts)


def _same_to_model(table: TableDataset, scorer: Scorer, column: int, earlier: np.ndarray) -> np.ndarray:
    """For each category, and last for a gap, its bin: that of its earlier spelling, if the model answers both alike."""
    names, cells = table.categories[column], table.cells[:, column]
    same, spelt = np.arange(len(names) + 1), dict[str, int]()
    rows = np.unique(np.linspace(0, len(table) - 1, _TRIED).astype(int))

    @cache
    def scores(code: int) -> np.ndarray:
        donors = np.full(len(rows), np.argmax(cells == code))
        return scorer.predict(partial(table.swap, table.members[column]), rows, donors, own_rule=False).scores

    order = np.r_[earlier, np.arange(len(cells))]
    for code in pd.Series(cells[order]).dropna().astype(int).unique()[: 4 * _MOST_CATEGORIES].tolist():
        first = spelt.setdefault(fold(names[code]), code)
        if first != code and np.allclose(scores(code), scores(first), rtol=1e-6, atol=0):
            same[code] = first
    return same


def _by_deciles(periods: list[np.ndarray], text: Callable[[float], str]) -> Distribution:
    edges, values = decile_edges(periods[0]), np.concatenate(periods)
    bins, size = bins_of(values, edges), len(edges) + 2
    counts = np.array([np.bincount(part, minlength=size) for part in np.split(bins, [len(periods[0])])])

    def name(place: int) -> str:
        inside = values[bins == place]
        if place == size - 1 or not len(inside):
            return "missing"
        low, high = text(inside.min()), text(inside.max())
        if low == high or size == 2:
            return low if low == high else "present"
        return f"up to {high}" if place == 0 else f"{low} or more" if place == size - 2 else f"{low} to {high}"

    return _distribution(list(map(name, range(size))), counts)


def _distribution(names: list[str], counts: np.ndarray) -> Distribution:
    filled = np.flatnonzero(counts.any(axis=0))
    before, after = counts[:, filled] / counts.sum(axis=1, keepdims=True)
    return Distribution(tuple(names[place] for place in filled), before, after, *shift(counts))
