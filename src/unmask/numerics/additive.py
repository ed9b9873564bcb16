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

    def permuted(
        self, owners: np.ndarray, players: int, cells: np.ndarray, donors: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        terms, unit = fixed_point(cells, len(cells))
        sums, owned = terms.sum(axis=0), [terms[owners == player].sum(axis=0) for player in range(players)]
        permuted = np.array([sums - own + own[donors] for own in owned])
        return from_fixed_point(sums, unit), from_fixed_point(permuted, unit)

    def shapley(self, owners: np.ndarray, players: int, inputs: np.ndarray, background: Any, *_: Any) -> np.ndarray:
        return self.prepare(owners, players, background)(inputs)

    def interactions(self, owners: np.ndarray, players: int, *rows: Any) -> np.ndarray:
        return self.shapley(owners, players, *rows)[:, :, None] * np.eye(players)


def fixed_point(terms: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """The terms as whole numbers of a unit, and that unit. Any `count` of them have one sum in every order."""
    unit = 2.0 ** (np.frexp(count * np.abs(terms).max(initial=0))[1] - 61)
    return np.rint(terms / unit).astype(np.int64), unit


def from_fixed_point(sums: np.ndarray, unit: float) -> np.ndarray:
    """The last bits are rounded off, so that sums which differ only by the rounding of their terms tie too."""
    return np.multiply((sums + 2**15) >> 16, unit * 2**16, order="C")


def _values(owned: csr_array, means: np.ndarray, inputs: np.ndarray, threads: int = 1) -> np.ndarray:
    return (owned @ (inputs - means)).T
