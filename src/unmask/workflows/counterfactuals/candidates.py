"""Every input that a search may try.

Each part of the input (a column, word or region) has a domain of allowed values, its levels. A candidate is a row of
level numbers, one for each part.
"""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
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
    #: Whether the next level is only a small change away.
    continuous: bool = False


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
        #: The first and last level that an answer may have in each part.
        self.low, self.high = np.zeros_like(self.sizes), self.sizes - 1
        #: A further test that a row must pass before the model sees it.
        self.feasible: Callable[[np.ndarray], np.ndarray] = lambda rows: np.ones(len(rows), bool)
        #: Rows that agree in this are the same answer. Without it, their directions decide.
        self.identity: Callable[[np.ndarray], Hashable] | None = None
        #: Each part's last level that is no missing value.
        self.last_number = self.high - [d.numbers is not None and np.isnan(d.numbers[-1]) for d in domains]
        self._continuous = np.array([domain.continuous for domain in domains])

    def one_way(self, directions: np.ndarray) -> "Space":
        """The same space, in which a part may only rise if its direction is 1, and only fall if it is -1."""
        space = copy(self)
        space.low = np.where(directions > 0, self.origin, self.low)
        space.high = np.where(directions < 0, self.origin, self.high)
        space.examples = self.examples.clip(space.low, space.high).astype(np.int32)
        return space

    def allows(self, rows: np.ndarray) -> np.ndarray:
        inside = ((rows >= self.low) & (rows <= self.high)).all(axis=1)
        return inside & (self.changes(rows) <= self.max_changes) & self.feasible(rows)

    def within(self, part: int, levels: np.ndarray) -> np.ndarray:
        """Those of these levels that an answer may have."""
        return levels[(levels >= self.low[part]) & (levels <= self.high[part])]

    def nearby(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows one step from these in their continuous numbers, and the position of the row that each is near.

        Each changed number goes up and down alone, then all go back together, then the unchanged ones go up and down.
        """
        movable = self._continuous & (rows <= self.last_number)
        changed, everyone = movable & (rows != self.origin), np.arange(len(rows))
        owners, parts = np.nonzero(changed)
        alone, others = self.moved(np.zeros_like(self.origin), parts, np.ones_like(parts)), (movable & ~changed) * 1
        steps = np.concatenate([alone, -alone, changed * np.sign(self.origin - rows), others, -others])
        owners = np.concatenate([owners, owners, everyone, everyone, everyone])
        near = np.where(steps, (rows[owners] + steps).clip(0, self.last_number), rows[owners]).astype(np.int32)
        feasible = steps.any(axis=1) & self.feasible(near)
        return near[feasible], owners[feasible]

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

    def key(self, row: np.ndarray) -> Hashable:
        """Equal for rows that are the same answer."""
        return self.identity(row) if self.identity else tuple(self.directions(row).tolist())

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
