"""Every input that a search may try.

Each part of the input (a column, word or region) has a domain of allowed values, its levels. A candidate is a row of
level numbers, one for each part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Domain:
    #: What each level adds to the distance.
    costs: np.ndarray
    #: The levels worth a first try, in order of priority.
    probes: np.ndarray
    #: For numbers: each level's value, rising, and the level that costs grow away from. A missing value comes last.
    numbers: np.ndarray | None = None
    pivot: int = 0
    #: The cheapest level: the input's own value, unless a limit forbids that.
    origin: int = 0


def fractions(count: int) -> np.ndarray:
    """From 0 to 1 in even steps. numpy's linspace and geomspace take ten times as long."""
    return np.arange(count) / (count - 1)


class Space:
    def __init__(
        self,
        domains: Sequence[Domain],
        build: Callable[[np.ndarray], Any],
        batch: int,
        max_changes: int | None,
        penalty: float,
    ) -> None:
        """`build` turns candidates into a batch for the model. `penalty` is added to the rank for each change."""
        self.domains, self.build, self.batch, self.penalty = domains, build, batch, penalty
        self.max_changes = len(domains) if max_changes is None else min(max_changes, len(domains))
        self.origin = np.array([domain.origin for domain in domains], np.int32)
        self.sizes = np.array([len(domain.costs) for domain in domains])
        self.ordered = np.array([domain.numbers is not None for domain in domains])
        self._costs, self._starts = (
            np.concatenate([domain.costs for domain in domains]),
            np.cumsum(self.sizes) - self.sizes,
        )
        #: Rows of real data, moved within the limits.
        self.examples = np.zeros((0, len(domains)), np.int32)

    def cost(self, parts: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._costs[self._starts[parts] + levels]

    def distance(self, rows: np.ndarray) -> np.ndarray:
        return self._costs.take(self._starts + rows).sum(axis=-1)

    def changes(self, rows: np.ndarray) -> np.ndarray:
        return (rows != self.origin).sum(axis=-1)

    def rank(self, rows: np.ndarray) -> np.ndarray:
        """What the search minimises."""
        return self.distance(rows) + self.penalty * self.changes(rows)

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """What a candidate does, without the amounts: each part's direction or category, and 0 where it stays."""
        return np.where(self.ordered, np.sign(rows - self.origin), rows - self.origin)

    def moved(self, rows: np.ndarray, parts: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """A row for each move. `rows` is one row, or one for each move."""
        moved = np.array(np.broadcast_to(rows, (len(parts), len(self.origin))))
        moved[np.arange(len(parts)), parts] = levels
        return moved

    def stacked(self, row: np.ndarray, parts: np.ndarray, levels: np.ndarray, most: int) -> np.ndarray:
        """The row after the first move, after the first two, and so on; at most `most` of these."""
        lengths = np.unique((max(len(parts), 1) ** fractions(max(most, 2))).round().astype(int))
        stacked = np.tile(row, (len(lengths), 1))
        for candidate, length in zip(stacked, lengths, strict=True):
            candidate[parts[:length]] = levels[:length]
        return stacked
