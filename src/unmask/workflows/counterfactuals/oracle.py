"""Put candidates to the model, and keep the record of its answers."""

from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from unmask.core.predictor import Predictor, uncached
from unmask.workflows.counterfactuals.candidates import Space
from unmask.workflows.counterfactuals.goal import Goal

RowFunction = Callable[[np.ndarray], np.ndarray]


class Outcome(NamedTuple):
    outputs: np.ndarray
    chosen: int
    meets_goal: bool


class Oracle:
    """Asks about each candidate once, and leaves `reserve` calls of the predictor's budget unspent.

    `compiled` answers in the model's place. `accept` is a further test that a hit must pass.
    """

    def __init__(
        self,
        space: Space,
        goal: Goal,
        predictor: Predictor,
        reserve: int = 0,
        compiled: RowFunction | None = None,
        accept: RowFunction | None = None,
    ) -> None:
        self.space, self.goal, self.predictor = space, goal, predictor
        self.reserve, self._compiled, self.accept = reserve, compiled, accept
        #: Every candidate that met the goal, the largest margin first.
        self.hits, self._hit_margins = np.zeros((0, len(space.origin)), np.int32), np.zeros(0)
        #: Until there is a hit, the candidate that came closest.
        self.miss, self._miss_key = space.origin, (-np.inf, 0.0)
        self._cache: dict[bytes, tuple[float, bool]] = {}
        #: Kept only for a model that is known not to be random, whose answers then need no second call to confirm.
        self.outcomes: dict[bytes, Outcome] | None = None

    @property
    def spent(self) -> int:
        return self.predictor.calls

    @property
    def left(self) -> int:
        return max(0, self.predictor.budget.left - self.reserve)

    def nearest(self) -> np.ndarray | None:
        """The hit at the least distance, and of those the one with the fewest changes."""
        order = np.lexsort((self.space.changes(self.hits), self.space.distance(self.hits).round(9)))
        return self.hits[order[0]] if len(order) else None

    def near_misses(self, count: int) -> np.ndarray:
        """The candidates with the highest margins below zero."""
        keys = nlargest(count, (key for key in self._cache if self._cache[key][0] < 0), key=self._cache.__getitem__)
        return np.frombuffer(b"".join(keys), np.int32).reshape(-1, len(self.space.origin))

    def knows(self, rows: np.ndarray) -> np.ndarray:
        return np.array([key in self._cache for key in _keys(rows)], bool)

    def __call__(self, rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's margin, and whether it is a hit, in at most `most` calls. Rows left unasked get -inf."""
        keys, allowed = _keys(rows), np.flatnonzero(self.space.changes(rows) <= self.space.max_changes).tolist()
        new = list(uncached(keys, self._cache, allowed).values())
        new = new[: self.left if most is None else min(self.left, most)]
        for start in range(0, len(new), self.space.batch):
            self._ask(rows[new[start : start + self.space.batch]])
        entries = [self._cache.get(key, (-np.inf, False)) for key in keys]
        return np.array([margin for margin, _ in entries]), np.array([hit for _, hit in entries], bool)

    def recall(self, rows: np.ndarray) -> list[Outcome] | None:
        """Each row's outcome, if all are on record."""
        outcomes, keys = self.outcomes or {}, _keys(rows)
        return [outcomes[key] for key in keys] if all(key in outcomes for key in keys) else None

    def _ask(self, rows: np.ndarray) -> None:
        goal, keys = self.goal, _keys(rows)
        if self._compiled:
            self.predictor.charge(len(rows))
            outputs, chosen, reached = goal.judge(self._compiled(rows))
        else:
            outputs, chosen, reached = goal.ask(self.space.build(rows), len(rows), final=self.outcomes is not None)
        if self.outcomes is not None:
            self.outcomes.update(zip(keys, map(Outcome, outputs, chosen.tolist(), reached.tolist()), strict=True))
        with np.errstate(invalid="ignore"):
            margins = np.fmax(np.minimum(goal.margin(outputs), np.finfo(float).max), -np.inf)  # no NaN
        if not len(self.hits) and not reached.all():
            self._update_miss(rows[~reached], margins[~reached])
        if self.accept and reached.any():
            reached[reached] = self.accept(rows[reached])
        self._cache.update(zip(keys, zip(margins.tolist(), reached.tolist(), strict=True), strict=True))
        hit_margins = np.concatenate([self._hit_margins, margins[reached]])
        order = np.argsort(-hit_margins, kind="stable")
        self.hits, self._hit_margins = np.concatenate([self.hits, rows[reached]])[order], hit_margins[order]

    def _update_miss(self, misses: np.ndarray, margins: np.ndarray) -> None:
        distances = self.space.distance(misses)
        best = np.lexsort((distances, -margins))[0]
        if (key := (margins[best], -distances[best])) > self._miss_key:
            self.miss, self._miss_key = misses[best], key


def _keys(rows: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(rows, np.int32).view(f"V{4 * rows.shape[1]}").ravel().tolist()
