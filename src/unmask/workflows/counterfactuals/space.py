"""Every input that a search may try, and the record of what the model said about those that it did.

Each part of the input (a column, word or region) has a domain of allowed values. A candidate is a row of levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.workflows.counterfactuals.goal import Goal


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
    rest: int = 0


def fractions(count: int) -> np.ndarray:
    """From 0 to 1 in even steps. numpy's linspace and geomspace take ten times as long."""
    return np.arange(count) / (count - 1)


class Space:
    def __init__(
        self, domains: Sequence[Domain], build: Callable[[np.ndarray], Any], batch: int, most: int | None, toll: float
    ) -> None:
        """`most` limits the parts that change. `toll` is what each change adds to a candidate's rank."""
        self.domains, self.build, self.batch, self.toll = domains, build, batch, toll
        self.most = len(domains) if most is None else min(most, len(domains))
        self.rest = np.array([domain.rest for domain in domains], np.int32)
        self.sizes = np.array([len(domain.costs) for domain in domains])
        self.ordered = np.array([domain.numbers is not None for domain in domains])
        self._costs, self._starts = np.concatenate([own.costs for own in domains]), np.cumsum(self.sizes) - self.sizes
        #: Rows of real data, moved within the limits.
        self.examples = np.zeros((0, len(domains)), np.int32)

    def price(self, parts: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._costs[self._starts[parts] + levels]

    def distance(self, rows: np.ndarray) -> np.ndarray:
        return self._costs.take(self._starts + rows).sum(axis=-1)

    def changes(self, rows: np.ndarray) -> np.ndarray:
        return (rows != self.rest).sum(axis=-1)

    def rank(self, rows: np.ndarray) -> np.ndarray:
        return self.distance(rows) + self.toll * self.changes(rows)

    def ways(self, rows: np.ndarray) -> np.ndarray:
        """What a candidate does, without the amounts: each part's direction or category, and 0 where it stays."""
        return np.where(self.ordered, np.sign(rows - self.rest), rows - self.rest)

    def moved(self, rows: np.ndarray, parts: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """A row for each move. `rows` is one row, or one for each move."""
        moved = np.array(np.broadcast_to(rows, (len(parts), len(self.rest))))
        moved[np.arange(len(parts)), parts] = levels
        return moved

    def stacked(self, row: np.ndarray, parts: np.ndarray, levels: np.ndarray, most: int) -> np.ndarray:
        """The row after the first move, after the first two, and so on; at most `most` of these."""
        lengths = np.unique((max(len(parts), 1) ** fractions(max(most, 2))).round().astype(int))
        stacked = np.tile(row, (len(lengths), 1))
        for own, length in zip(stacked, lengths, strict=True):
            own[parts[:length]] = levels[:length]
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
        #: Every candidate that met the goal, the clearest first, and until there is one, the one that came closest.
        self.hits, self._leads = np.zeros((0, len(space.rest)), np.int32), np.zeros(0)
        self.miss, self._miss_key = space.rest, (-np.inf, 0.0)
        self._known: dict[bytes, tuple[float, bool]] = {}
        #: For a model that is known not to be random, its final word on each candidate, so that none is asked twice.
        self.said: dict[bytes, tuple[np.ndarray, int, bool]] | None = None

    @property
    def left(self) -> int:
        return max(0, self.budget - self.spent)

    def nearest(self) -> np.ndarray | None:
        """The hit at the least distance, and of those the one with the fewest changes."""
        order = np.lexsort((self.space.changes(self.hits), self.space.distance(self.hits).round(9)))
        return self.hits[order[0]] if len(order) else None

    def near_misses(self, count: int) -> np.ndarray:
        """The candidates with the highest margins below zero."""
        keys = nlargest(count, (key for key in self._known if self._known[key][0] < 0), key=self._known.__getitem__)
        return np.frombuffer(b"".join(keys), np.int32).reshape(-1, len(self.space.rest))

    def knows(self, rows: np.ndarray) -> np.ndarray:
        return np.array([key in self._known for key in _keys(rows)], bool)

    def __call__(self, rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's margin, and whether it meets the goal. Rows that cannot be afforded get -inf."""
        keys, allowed = _keys(rows), np.flatnonzero(self.space.changes(rows) <= self.space.most).tolist()
        new = list({keys[i]: i for i in allowed if keys[i] not in self._known}.values())
        new = new[: self.left if most is None else min(self.left, most)]
        for start in range(0, len(new), self.space.batch):
            self._ask(rows[new[start : start + self.space.batch]])
        found = [self._known.get(key, (-np.inf, False)) for key in keys]
        return np.array([own[0] for own in found]), np.array([own[1] for own in found], bool)

    def recall(self, rows: np.ndarray) -> list[tuple[np.ndarray, int, bool]] | None:
        """The outputs, the chosen class and the verdict for each row, if all are on record."""
        said, keys = self.said or {}, _keys(rows)
        return [said[key] for key in keys] if all(key in said for key in keys) else None

    def _ask(self, rows: np.ndarray) -> None:
        progress.report("Searching", self.spent, self.budget)
        self.spent += len(rows)
        goal, keys, final = self.goal, _keys(rows), self.said is not None
        outputs, chosen, reached = (
            goal.judge(self._copy(rows)) if self._copy else goal.ask(self.space.build(rows), len(rows), final)
        )
        if self.said is not None:
            self.said.update(zip(keys, zip(outputs, chosen.tolist(), reached.tolist(), strict=True), strict=True))
        with np.errstate(invalid="ignore"):
            margins = np.fmax(np.minimum(goal.margin(outputs), np.finfo(float).max), -np.inf)  # no NaN
        if not len(self.hits) and not reached.all():
            misses, short = rows[~reached], margins[~reached]
            distances = self.space.distance(misses)
            best = np.lexsort((distances, -short))[0]
            if (key := (short[best], -distances[best])) > self._miss_key:
                self.miss, self._miss_key = misses[best], key
        if self.fit and reached.any():
            reached[reached] = self.fit(rows[reached])
        self._known.update(zip(keys, zip(margins.tolist(), reached.tolist(), strict=True), strict=True))
        leads = np.concatenate([self._leads, margins[reached]])
        order = np.argsort(-leads, kind="stable")
        self.hits, self._leads = np.concatenate([self.hits, rows[reached]])[order], leads[order]


def _keys(rows: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(rows, np.int32).view(f"V{4 * rows.shape[1]}").ravel().tolist()
