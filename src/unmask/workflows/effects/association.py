"""How closely a column is tied to the others, measured on the data alone."""

import numpy as np

from unmask.inputs.table.dataset import TableDataset
from unmask.workflows.effects.grids import Grid

_ROWS, _LEVELS, _PREDICTORS = 1000, 8, 12


def predictability(table: TableDataset, part: int) -> float:
    """The share of a column's variance that an additive model of the others predicts, on rows left out of its fit.

    An ordered column is predicted as a rank. The model reads each of the closest few columns in `_LEVELS` bins.
    """
    rows = np.random.default_rng(0).permutation(table.size)[:_ROWS]
    levels = _indicators(table, rows)
    own = _ranks(table.cells[rows, part])[:, None] if table.ordered[part] else levels[:, part]
    own, others = own - own.mean(axis=0), np.delete(levels, part, axis=1)
    if not (own.any() and others.size):
        return 0.0
    closeness = (np.tensordot(others, own, (0, 0)) ** 2).sum(axis=2) / np.maximum(others.sum(axis=0), 1)
    x = others[:, np.argsort(-closeness.sum(axis=1))[:_PREDICTORS]].reshape(len(rows), -1).astype(float)
    x -= x.mean(axis=0)
    solved = x @ np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
    leverages = (solved * x).sum(axis=1, keepdims=True) + 1 / len(rows)
    residuals = (own - solved @ (x.T @ own)) / np.maximum(1 - leverages, 1e-9)
    return max(0.0, float(1 - (residuals**2).sum() / (own**2).sum()))


def category_order(table: TableDataset, grid: Grid) -> np.ndarray:
    """The grid's points in a line, so that neighbours are alike in the other columns."""
    nearest = grid.nearest()
    groups = [np.flatnonzero(nearest == point) for point in range(len(grid))]
    groups = [group[:: 1 + len(group) // 100] for group in groups]
    others = np.delete(_indicators(table, np.concatenate(groups)), grid.part, axis=1)
    if not others.size:
        return np.arange(len(grid))
    members = np.split(others.reshape(len(others), -1), np.cumsum([len(group) for group in groups])[:-1])
    profiles = np.array([own.sum(axis=0) / max(len(own), 1) for own in members])
    return np.argsort(np.linalg.svd(profiles - profiles.mean(axis=0), full_matrices=False)[0][:, 0], kind="stable")


def _ranks(cells: np.ndarray) -> np.ndarray:
    """From 0 to 1. Missing values come last."""
    ordered = np.sort(cells)
    return (np.searchsorted(ordered, cells) + np.searchsorted(ordered, cells, "right")) / (2 * len(cells))


def _indicators(table: TableDataset, rows: np.ndarray) -> np.ndarray:
    """(rows, parts, levels): each row's quantile bin, or which of the commonest categories it has."""
    levels = np.empty((len(rows), len(table.names)), int)
    for part, cells in enumerate(table.cells[rows].T):
        codes, counts = np.unique(cells, return_inverse=True, return_counts=True)[1:]
        if table.ordered[part] and len(counts) > _LEVELS:
            levels[:, part] = _LEVELS * _ranks(cells)
        else:
            levels[:, part] = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_LEVELS - 1)[codes]
    return np.eye(_LEVELS, dtype=np.float32)[levels]
