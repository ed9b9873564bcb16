"""Shapley values of a plain sum: each term, less its mean over the background."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array


class Additive:
    """Rows come as (terms, rows) arrays."""

    def __init__(self, terms: int) -> None:
        self._terms = terms

    def predict(self, cells: np.ndarray) -> np.ndarray:
        return cells.sum(axis=0)

    def sweep(self, cells: np.ndarray, varied: np.ndarray, grid: np.ndarray) -> np.ndarray:
        return grid[varied].sum(axis=0)[:, None] + cells[~varied].sum(axis=0)

    def mean(self) -> None:
        return None

    def size(self) -> int:
        return self._terms

    def prepare(self, owners: np.ndarray, players: int, background: Any) -> Callable[..., np.ndarray]:
        owned = csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), (players, len(owners)))
        return partial(_values, owned, background.mean(axis=1, keepdims=True))

    def mixtures(self, owners: np.ndarray, row: np.ndarray, background: np.ndarray) -> Callable[..., np.ndarray]:
        gains = np.zeros((owners.max(initial=0) + 1, background.shape[1]))
        np.add.at(gains, owners, row[:, None] - background)
        totals, by_row = background.sum(axis=0), np.ascontiguousarray(gains.T)
        return lambda masks, rows: totals[rows] + np.einsum("ij,ij->i", masks[:, : len(gains)], by_row[rows])

    def shapley(self, owners: np.ndarray, players: int, inputs: np.ndarray, background: Any, *_: Any) -> np.ndarray:
        return self.prepare(owners, players, background)(inputs)

    def interactions(self, owners: np.ndarray, players: int, *rows: Any) -> np.ndarray:
        return self.shapley(owners, players, *rows)[:, :, None] * np.eye(players)


def _values(owned: csr_array, means: np.ndarray, inputs: np.ndarray, threads: int = 1) -> np.ndarray:
    return (owned @ (inputs - means)).T
