"""Put candidates to the model, keep the record of its answers, and say which of them count as hits."""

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


class Scorer:
    """Asks the model about each candidate once. `compiled` answers in the model's place."""

    def __init__(self, space: Space, goal: Goal, predictor: Predictor, compiled: RowFunction | None = None) -> None:
        self.space, self.goal, self.predictor, self._compiled = space, goal, predictor, compiled
        #: For each candidate: its margin, whether it meets the goal, and its lead.
        self._cache: dict[bytes, tuple[float, bool, float]] = {}
        #: Kept only for a model that is known not to be random, whose answers then need no second call to confirm.
        self.outcomes: dict[bytes, Outcome] | None = None

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """The outputs alone, which are not put on record."""
        if self._compiled:
            return self._compiled(rows)
        batches = (rows[start : start + self.space.batch] for start in range(0, len(rows), self.space.batch))
        return np.vstack([self.predictor.outputs(self.space.build(b), len(b), self.goal.answer) for b in batches])

    def ask(self, rows: np.ndarray, most: int) -> np.ndarray:
        """(rows, 3): margin, 1 if the goal is met, and lead, in at most `most` calls. NaN where left unasked."""
        keys = _keys(rows)
        new = list(uncached(keys, self._cache, range(len(keys))).values())[:most]
        for start in range(0, len(new), self.space.batch):
            batch = rows[new[start : start + self.space.batch]]
            if self._compiled:
                self.predictor.charge(len(batch))
                self.record(batch, self._compiled(batch))
            else:
                self.record(batch, *self.goal.ask(self.space.build(batch), len(batch)))
        return np.array([self._cache.get(key, (np.nan,) * 3) for key in keys], float).reshape(-1, 3)

    def record(self, rows: np.ndarray, outputs: np.ndarray, chosen: np.ndarray | None = None) -> None:
        goal, keys = self.goal, _keys(rows)
        outputs, chosen, reached = goal.judge(outputs, chosen, final=self.outcomes is not None)
        if self.outcomes is not None:
            self.outcomes.update(zip(keys, map(Outcome, outputs, chosen.tolist(), reached.tolist()), strict=True))
        with np.errstate(invalid="ignore"):
            margins = np.fmax(np.minimum(goal.margin(outputs), np.finfo(float).max), -np.inf)  # no NaN
            entries = zip(margins.tolist(), reached.tolist(), goal.lead(outputs).tolist(), strict=True)
        self._cache.update(zip(keys, entries, strict=True))

    def recall(self, rows: np.ndarray) -> list[Outcome] | None:
        """Each row's outcome, if all are on record."""
        outcomes, keys = self.outcomes or {}, _keys(rows)
        return [outcomes[key] for key in keys] if all(key in outcomes for key in keys) else None

    def rows(self, only_reached: bool = False) -> np.ndarray:
        """The candidates on record."""
        return self._rows([key for key, entry in self._cache.items() if entry[1] or not only_reached])

    def near_misses(self, count: int) -> np.ndarray:
        """The candidates with the highest margins below zero."""
        misses = (key for key, entry in self._cache.items() if entry[0] < 0)
        return self._rows(nlargest(count, misses, key=self._cache.__getitem__))

    def _rows(self, keys: list[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(keys), np.int32).reshape(-1, len(self.space.origin))


class Oracle:
    """Keeps the hits among the candidates that `space` allows, and leaves `reserve` calls of the budget unspent.

    A hit meets the goal. If `clear`, it does so by the goal's margin; if `stable`, the rows near it meet the goal too.
    `accept` is a further test that it must pass.
    """

    def __init__(
        self,
        space: Space,
        scorer: Scorer,
        reserve: int = 0,
        clear: bool = False,
        stable: bool = False,
        accept: RowFunction | None = None,
    ) -> None:
        self.space, self.scorer, self.goal, self.predictor = space, scorer, scorer.goal, scorer.predictor
        self.reserve, self.clear, self.stable, self.accept = reserve, clear, stable, accept
        #: Every hit, the largest margin first.
        self.hits, self._hit_margins = np.zeros((0, len(space.origin)), np.int32), np.zeros(0)
        #: Until there is a hit, the candidate that came closest.
        self.miss, self._miss_key = space.origin, (-np.inf, 0.0)
        self._cache: dict[bytes, tuple[float, bool]] = {}

    def like(self, scorer: Scorer, accept: RowFunction | None) -> "Oracle":
        """An oracle with the same demands, and no record yet."""
        return Oracle(self.space, scorer, self.reserve, self.clear, self.stable, accept)

    @property
    def spent(self) -> int:
        return self.predictor.calls

    @property
    def left(self) -> int:
        return max(0, self.predictor.budget.left - self.reserve)

    @property
    def clearance(self) -> float:
        """The lead that a hit must have. There is none where the model's line is not known."""
        return self.goal.clearance if self.clear and not self.goal.has_own_rule else 0.0

    def nearest(self) -> np.ndarray | None:
        """The hit at the least distance, and of those the one with the fewest changes."""
        order = np.lexsort((self.space.changes(self.hits), self.space.distance(self.hits).round(9)))
        return self.hits[order[0]] if len(order) else None

    def knows(self, rows: np.ndarray) -> np.ndarray:
        return np.array([key in self._cache for key in _keys(rows)], bool)

    def __call__(self, rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's margin, and whether it is a hit, asking about at most `most`. Rows left unasked get -inf."""
        keys = _keys(rows)
        if new := list(uncached(keys, self._cache, range(len(keys))).values()):
            self._judge(rows[new], self.left if most is None else min(self.left, most))
        entries = [self._cache.get(key, (-np.inf, False)) for key in keys]
        return np.array([margin for margin, _ in entries]), np.array([hit for _, hit in entries], bool)

    def clears(self, scores: np.ndarray) -> np.ndarray:
        """Whether each row of a Scorer's answers meets the goal, with the margin if there is one."""
        return (scores[:, 1] == 1) & (scores[:, 2] >= self.clearance if self.clearance else True)

    def _judge(self, rows: np.ndarray, most: int) -> None:
        allowed = self.space.allows(rows)
        self._cache.update(dict.fromkeys(_keys(rows[~allowed]), (-np.inf, False)))
        scores = self.scorer.ask(rows := rows[allowed], most)
        margins, known, hit = scores[:, 0], ~np.isnan(scores[:, 0]), self.clears(scores)
        if not len(self.hits) and (missed := scores[:, 1] == 0).any():
            self._update_miss(rows[missed], margins[missed])
        if self.accept and hit.any():
            hit[hit] = self.accept(rows[hit])
        if self.stable and hit.any():
            near, owners = self.space.nearby(rows[hit])
            order = np.argsort(owners, kind="stable")  # so that a short budget settles some rows, and not none
            met = self.scorer.ask(near[order], self.left if most else 0)[:, 1]
            owners = np.flatnonzero(hit)[owners[order]]
            known[owners[np.isnan(met)]], hit[owners[met != 1]] = False, False
        entries = zip(margins[known].tolist(), hit[known].tolist(), strict=True)
        self._cache.update(zip(_keys(rows[known]), entries, strict=True))
        hit_margins = np.concatenate([self._hit_margins, margins[hit]])
        order = np.argsort(-hit_margins, kind="stable")
        self.hits, self._hit_margins = np.concatenate([self.hits, rows[hit]])[order], hit_margins[order]

    def _update_miss(self, misses: np.ndarray, margins: np.ndarray) -> None:
        distances = self.space.distance(misses)
        best = np.lexsort((distances, -margins))[0]
        if (key := (margins[best], -distances[best])) > self._miss_key:
            self.miss, self._miss_key = misses[best], key


def _keys(rows: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(rows, np.int32).view(f"V{4 * rows.shape[1]}").ravel().tolist()
