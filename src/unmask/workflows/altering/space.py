"""Every input that a search may try, and the record of what the model said about those that it did.

Each part of the input (a column, word or region) has a ladder of allowed values. A candidate is a row of rungs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.workflows.altering.goal import Goal


@dataclass(frozen=True)
class Ladder:
    #: What each rung adds to the distance.
    costs: np.ndarray
    #: The rungs worth a first try, in order of priority.
    probes: np.ndarray
    #: For numbers: each rung's value, rising, and the rung that costs grow away from. A missing value comes last.
    numbers: np.ndarray | None = None
    pivot: int = 0
    #: The cheapest rung: the input's own value, unless a limit forbids that.
    rest: int = 0


class Space:
    def __init__(
        self, ladders: Sequence[Ladder], build: Callable[[np.ndarray], Any], batch: int, most: int | None, toll: float
    ) -> None:
        """`most` limits the parts that change. `toll` is what each change adds to a candidate's rank."""
        self.ladders, self.build, self.batch, self.toll = ladders, build, batch, toll
        self.most = len(ladders) if most is None else min(most, len(ladders))
        self.rest = np.array([ladder.rest for ladder in ladders], np.int32)
        self.sizes = np.array([len(ladder.costs) for ladder in ladders])
        self.ordered = np.array([ladder.numbers is not None for ladder in ladders])
        self._costs, self._starts = np.concatenate([own.costs for own in ladders]), np.cumsum(self.sizes) - self.sizes
        #: Rows of real data, moved within the limits.
        self.examples = np.zeros((0, len(ladders)), np.int32)

    def price(self, parts: np.ndarray, rungs: np.ndarray) -> np.ndarray:
        return self._costs[self._starts[parts] + rungs]

    def distance(self, rows: np.ndarray) -> np.ndarray:
        return self._costs[self._starts + rows].sum(axis=-1)

    def changes(self, rows: np.ndarray) -> np.ndarray:
        return (rows != self.rest).sum(axis=-1)

    def rank(self, rows: np.ndarray) -> np.ndarray:
        return self.distance(rows) + self.toll * self.changes(rows)

    def idea(self, row: np.ndarray) -> frozenset[tuple[int, int]]:
        """What a candidate does, without the amounts: each changed part, with its direction or its category."""
        parts = np.flatnonzero(row != self.rest)
        ways = np.where(self.ordered[parts], row[parts] > self.rest[parts], row[parts])
        return frozenset(zip(parts.tolist(), ways.tolist(), strict=True))

    def moved(self, rows: np.ndarray, parts: np.ndarray, rungs: np.ndarray) -> np.ndarray:
        """A row for each move. `rows` is one row, or one for each move."""
        moved = np.array(np.broadcast_to(rows, (len(parts), len(self.rest))))
        moved[np.arange(len(parts)), parts] = rungs
        return moved

    def stacked(self, row: np.ndarray, parts: np.ndarray, rungs: np.ndarray, most: int) -> np.ndarray:
        """The row after the first move, after the first two, and so on; at most `most` of these."""
        lengths = np.unique(np.geomspace(1, max(len(parts), 1), max(most, 2)).round().astype(int))
        stacked = np.tile(row, (len(lengths), 1))
        for own, length in zip(stacked, lengths, strict=True):
            own[parts[:length]] = rungs[:length]
        return stacked


class Oracle:
    """Asks the model about candidates, never twice and never past the budget."""

    def __init__(
        self, space: Space, goal: Goal, budget: int, copy: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        """`copy` answers in the model's place."""
        self._copy = copy
        self.space, self.goal, self.budget, self.spent = space, goal, budget, 0
        #: A further test that an answer must pass.
        self.fit: Callable[[np.ndarray], np.ndarray] | None = None
        #: Every candidate that met the goal, the clearest first, and the one that came closest without.
        self.hits, self._leads = np.zeros((0, len(space.rest)), np.int32), np.zeros(0)
        self.miss, self._miss_key = space.rest, (-np.inf, 0.0)
        self._known: dict[bytes, tuple[float, bool]] = {}

    @property
    def left(self) -> int:
        return max(0, self.budget - self.spent)

    def knows(self, rows: np.ndarray) -> np.ndarray:
        return np.array([key in self._known for key in _keys(rows)], bool)

    def __call__(self, rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's margin, and whether it meets the goal. Rows that cannot be afforded get -inf."""
        keys, allowed = _keys(rows), np.flatnonzero(self.space.changes(rows) <= self.space.most).tolist()
        new = list({keys[i]: i for i in allowed if keys[i] not in self._known}.values())
        new = new[: self.left if most is None else min(self.left, most)]
        for start in range(0, len(new), self.space.batch):
            self._ask(rows[new[start : start + self.space.batch]])
        found = np.array([self._known.get(key, (-np.inf, False)) for key in keys]).reshape(-1, 2)
        return found[:, 0], found[:, 1] > 0

    def _ask(self, rows: np.ndarray) -> None:
        progress.report("Searching", self.spent, self.budget)
        self.spent += len(rows)
        goal = self.goal
        outputs, _, reached = (
            goal.judge(self._copy(rows)) if self._copy else goal.ask(self.space.build(rows), len(rows))
        )
        with np.errstate(invalid="ignore"):
            margins = np.nan_to_num(self.goal.margin(outputs), nan=-np.inf, neginf=-np.inf)
        if not reached.all():
            misses, short = rows[~reached], margins[~reached]
            distances = self.space.distance(misses)
            best = np.lexsort((distances, -short))[0]
            if (key := (short[best], -distances[best])) > self._miss_key:
                self.miss, self._miss_key = misses[best], key
        if self.fit and reached.any():
            reached[reached] = self.fit(rows[reached])
        self._known.update(zip(_keys(rows), zip(margins.tolist(), reached.tolist(), strict=True), strict=True))
        leads = np.r_[self._leads, margins[reached]]
        order = np.argsort(-leads, kind="stable")
        self.hits, self._leads = np.concatenate([self.hits, rows[reached]])[order], leads[order]


def _keys(rows: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(rows, np.int32).view(f"V{4 * rows.shape[1]}").ravel().tolist()
