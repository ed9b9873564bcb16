"""Shapley values of a plain sum: each term, less its mean over the background."""

from typing import Any

import numpy as np


class Additive:
    """Rows come as (terms, rows) arrays."""

    def __init__(self, terms: int) -> None:
        self._terms = terms

    def predict(self, cells: np.ndarray) -> np.ndarray:
        return cells.sum(axis=0)

    def mean(self) -> None:
        return None

    def size(self) -> int:
        return self._terms

    def shapley(self, owners: np.ndarray, players: int, inputs: np.ndarray, background: Any, *_: Any) -> np.ndarray:
        values = np.zeros((players, inputs.shape[1]))
        for owner, term, mean in zip(owners, inputs, background.mean(axis=1), strict=True):
            values[owner] += term - mean
        return values.T

    def interactions(self, owners: np.ndarray, players: int, *rows: Any) -> np.ndarray:
        return self.shapley(owners, players, *rows)[:, :, None] * np.eye(players)
