"""The total of several sets of terms, such as trees and a linear model. Shapley values add up as the terms do."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np


class Stacked:
    """Each set of terms comes with the number of columns that it reads, which follow those of the set before."""

    def __init__(self, parts: Sequence[tuple[Any, int]]) -> None:
        ends = np.cumsum([width for _, width in parts]).tolist()
        self.parts = [(terms, slice(end - width, end)) for (terms, width), end in zip(parts, ends, strict=True)]

    def predict(self, cells: np.ndarray) -> np.ndarray:
        return np.sum([terms.predict(cells[own]) for terms, own in self.parts], axis=0)

    def mean(self) -> None:
        return None

    def size(self) -> int:
        return sum(terms.size() for terms, _ in self.parts)

    def prepare(self, owners: np.ndarray, players: int, background: Any) -> Callable[..., np.ndarray]:
        return partial(
            _values, [(terms.prepare(owners[own], players, background[own]), own) for terms, own in self.parts]
        )

    def shapley(self, *arguments: Any) -> np.ndarray:
        return self._total("shapley", *arguments)

    def interactions(self, *arguments: Any) -> np.ndarray:
        return self._total("interactions", *arguments)

    def _total(self, kernel: str, owners: np.ndarray, players: int, inputs: Any, background: Any, *rest: Any) -> Any:
        return sum(
            getattr(terms, kernel)(owners[own], players, inputs[own], background[own], *rest)
            for terms, own in self.parts
        )


def _values(prepared: list[tuple[Any, slice]], inputs: np.ndarray, threads: int = 1) -> Any:
    return sum(values(inputs[own], threads) for values, own in prepared)
