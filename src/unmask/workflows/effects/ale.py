"""Accumulated local effects (Apley and Zhu 2020): each row moves only across its own stretch of the column."""

import numpy as np

from unmask.workflows.effects.association import category_order
from unmask.workflows.effects.grids import Grid
from unmask.workflows.effects.sweeper import Sweeper

_BORROWED = 5  # nearest rows, for a bin that has none


def accumulated_effects(
    sweeper: Sweeper, grid: Grid, shuffled: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """(targets, points) effects on a rising grid and their standard errors, and how many rows they rest on.

    Each step takes its share of `most` rows from the front of `shuffled`, which lists all the inputs.
    """
    steps, places = _steps(sweeper, grid), grid.inputs[shuffled]
    nearest, members = grid.nearest()[shuffled], []
    bins = np.where(places == grid.x[0], 1, np.searchsorted(grid.x, places))
    for start, end in steps:
        if grid.measure == "category":
            inside = np.flatnonzero((nearest == start) | (nearest == end))
        else:
            inside = np.flatnonzero(
                np.isnan(places) if np.isnan(grid.x[end]) else (bins == end) & (places >= grid.x[0])
            )
        if not len(inside):
            inside = np.argsort(np.abs(places - np.nanmean(grid.x[[start, end]])), kind="stable")[:_BORROWED]
        members.append(shuffled[inside if most >= len(shuffled) else inside[: max(2, most // len(steps))]])
    rows, sizes = np.concatenate(members), np.array([len(own) for own in members])
    before, after = sweeper.setting(grid).at(rows, np.repeat(steps, sizes, axis=0).T)
    changes = np.split(after - before, np.cumsum(sizes)[:-1])
    means = np.array([own.mean(axis=0) for own in changes])
    variances = np.array([own.var(axis=0) / max(len(own) - 1, 1) for own in changes])
    paths = np.zeros((len(grid), len(steps)))  # the steps that lead to each point
    for step, (start, end) in enumerate(steps):
        paths[end] = paths[start]
        paths[end, step] = 1
    paths -= _weights(grid) @ paths
    return (paths @ means).T, np.sqrt(paths**2 @ variances).T, len(np.unique(rows))


def accumulated_interaction(sweeper: Sweeper, grids: tuple[Grid, Grid], rows: np.ndarray) -> np.ndarray:
    """(points, points): the second-order effect of two rising grids, on the first target. Empty cells add nothing."""
    orders, bins = [], []
    for grid in grids:
        orders.append(order := _order(sweeper, grid))
        if grid.measure == "category":
            ranks = np.append(np.argsort(order), -1)[grid.nearest()[rows]]
        else:
            ranks = np.where(grid.inputs[rows] < grid.x[0], -1, np.searchsorted(grid.x, grid.inputs[rows]))
        bins.append(np.where((ranks >= 0) & (ranks < len(grid)), np.maximum(ranks, 1), 0))
    inside = (bins[0] > 0) & (bins[1] > 0)
    down, across, shape = bins[0][inside], bins[1][inside], (len(grids[0]), len(grids[1]))
    sums, counts = np.zeros(shape), np.zeros(shape)
    if inside.any():
        corners = [orders[0][down - i] * shape[1] + orders[1][across - j] for i in (0, 1) for j in (0, 1)]
        scores = sweeper.setting(*grids).at(rows[inside], np.array(corners))[:, :, 0]
        np.add.at(sums, (down, across), scores[0] - scores[1] - scores[2] + scores[3])
        np.add.at(counts, (down, across), 1)
    effects = (sums / np.maximum(counts, 1)).cumsum(axis=0).cumsum(axis=1)
    for _ in grids:  # take out each column's own accumulated effect, then turn the table
        steps = np.diff(effects, axis=0)
        own = (counts[1:, 1:] * (steps[:, 1:] + steps[:, :-1]) / 2).sum(axis=1) / np.maximum(counts[1:].sum(axis=1), 1)
        effects, counts = (effects - np.r_[0, own.cumsum()][:, None]).T, counts.T
    middles = (effects[1:, 1:] + effects[1:, :-1] + effects[:-1, 1:] + effects[:-1, :-1]) / 4
    effects = effects - (counts[1:, 1:] * middles).sum() / max(counts.sum(), 1)
    return effects[np.ix_(*map(np.argsort, orders))]


def _order(sweeper: Sweeper, grid: Grid) -> np.ndarray:
    return np.arange(len(grid)) if grid.ordered else category_order(sweeper.table, grid)


def _steps(sweeper: Sweeper, grid: Grid) -> np.ndarray:
    """(steps, 2): from which point to which. A missing number is reached from the middle of the others."""
    order = _order(sweeper, grid)
    steps = np.column_stack([order[:-1], order[1:]])
    if grid.measure != "category" and np.isnan(grid.x[-1]):
        steps[-1, 0] = np.abs(grid.x[:-1] - np.nanmedian(grid.inputs)).argmin()
    return steps


def _weights(grid: Grid) -> np.ndarray:
    """Each point's share of the inputs."""
    nearest = grid.nearest()
    counts = np.bincount(nearest[nearest >= 0], minlength=len(grid)) + 1e-9
    return counts / counts.sum()
