"""Put candidates to the model, keep the record of its answers, and say which of them count as hits."""

from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple

import numpy as np

from unmask.core.predictor import Predictor, uncached
from unmask.workflows.counterfactuals.candidates import Space
from unmask.workflows.counterfactuals.goal import Goal

RowFunction = Callable[[np.ndarray], np.ndarray]
_OPEN, _MISS, _HIT = range(3)
_LARGEST = np.finfo(float).max


class Outcome(NamedTuple):
    outputs: np.ndarray
    chosen: int
    meets_goal: bool


class Scorer:
    """Asks the model about each candidate once. `compiled` answers in the model's place."""

    def __init__(self, space: Space, goal: Goal, predictor: Predictor, compiled: RowFunction | None = None) -> None:
        self.space, self.goal, self.predictor, self._compiled = space, goal, predictor, compiled
        #: Each candidate's place on the record. There, `scores` has its margin, 1 if it meets the goal, and its lead.
        self._places: dict[bytes, int] = {}
        self._keys: list[bytes] = []
        #: The last row is always NaN, and stands for the place -1: a candidate that was not asked about.
        self.scores = np.full((256, 3), np.nan)
        #: Kept only for a model that is known not to be random, whose answers then need no second call to confirm.
        self.outcomes: dict[bytes, Outcome] | None = None

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """The outputs alone, which are not put on record."""
        if self._compiled:
            return self._compiled(rows)
        batches = (rows[start : start + self.space.batch] for start in range(0, len(rows), self.space.batch))
        return np.vstack([self.predictor.outputs(self.space.build(b), len(b), self.goal.answer) for b in batches])

    def locate(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Each row's place on the record, after asking about at most `most` new ones."""
        keys = _keys(rows)
        places = np.fromiter(map(self._places.get, keys, repeat(-1)), int, len(keys))
        if most <= 0 or not len(unknown := np.flatnonzero(places < 0)):
            return places
        new = np.fromiter(uncached(keys, {}, unknown.tolist()).values(), int)[:most]
        for start in range(0, len(new), self.space.batch):
            batch = rows[new[start : start + self.space.batch]]
            if self._compiled:
                self.predictor.charge(len(batch))
                self.record(batch, self._compiled(batch))
            else:
                self.record(batch, *self.goal.ask(self.space.build(batch), len(batch)))
        return np.fromiter(map(self._places.get, keys, repeat(-1)), int, len(keys))

    def ask(self, rows: np.ndarray, most: int) -> np.ndarray:
        """The rows' `scores`, in at most `most` calls. NaN where left unasked."""
        places = self.locate(rows, most)
        return self.scores[places]

    def record(self, rows: np.ndarray, outputs: np.ndarray, chosen: np.ndarray | None = None) -> None:
        goal, keys, start = self.goal, _keys(rows), len(self._keys)
        outputs, chosen, reached = goal.judge(outputs, chosen, final=self.outcomes is not None)
        if self.outcomes is not None:
            self.outcomes.update(zip(keys, map(Outcome, outputs, chosen.tolist(), reached.tolist()), strict=True))
        with np.errstate(invalid="ignore"):
            leads = goal.lead(outputs)
            margins = np.fmax(np.minimum(goal.margin(outputs, leads), _LARGEST), -np.inf)  # no NaN
        if (stop := start + len(keys)) >= len(self.scores):
            self.scores = np.vstack([self.scores, np.full((stop, 3), np.nan)])
        self.scores[start:stop] = np.column_stack([margins, reached, leads])
        self._places.update(zip(keys, range(start, stop), strict=True))
        self._keys += keys

    def recall(self, rows: np.ndarray) -> list[Outcome] | None:
        """Each row's outcome, if all are on record."""
        outcomes, keys = self.outcomes or {}, _keys(rows)
        return [outcomes[key] for key in keys] if all(key in outcomes for key in keys) else None

    def reached(self) -> np.ndarray:
        """The candidates on record that meet the goal."""
        return self._rows(np.flatnonzero(self.scores[:, 1] == 1))

    def near_misses(self, count: int) -> np.ndarray:
        """The candidates with the highest margins below zero."""
        misses = np.flatnonzero(self.scores[:, 0] < 0)
        return self._rows(misses[np.argsort(-self.scores[misses, 0], kind="stable")[:count]])

    def _rows(self, places: np.ndarray) -> np.ndarray:
        return np.frombuffer(b"".join(self._keys[i] for i in places), np.int32).reshape(-1, len(self.space.origin))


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
        #: For each place on the scorer's record.
        self._verdicts = np.zeros(0, np.int8)

    def like(self, scorer: Scorer, accept: RowFunction | None = None) -> "Oracle":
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
        """Whether each row is known to be a hit, or known not to be."""
        return (self._verdicts_at(self.scorer.locate(rows, 0)) != _OPEN) | ~self.space.allows(rows)

    def __call__(self, rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's margin, and whether it is a hit, asking about at most `most`. Rows left unasked get -inf."""
        allowed, places = self.space.allows(rows), np.full(len(rows), -1)
        most = self.left if most is None else min(self.left, most)
        places[allowed] = self.scorer.locate(rows[allowed], most)
        if len(new := np.flatnonzero((self._verdicts_at(places) == _OPEN) & (places >= 0))):
            new = new[np.sort(np.unique(places[new], return_index=True)[1])]
            self._judge(rows[new], places[new], may_ask=most > 0)
        verdicts = self._verdicts_at(places)
        return np.where(verdicts == _OPEN, -np.inf, self.scorer.scores[places, 0]), verdicts == _HIT

    def _verdicts_at(self, places: np.ndarray) -> np.ndarray:
        if more := len(self.scorer.scores) - len(self._verdicts):
            self._verdicts = np.append(self._verdicts, np.full(more, _OPEN, np.int8))
        return self._verdicts[places]

    def clears(self, scores: np.ndarray) -> np.ndarray:
        """Whether each row of a Scorer's answers meets the goal, with the margin if there is one."""
        return (scores[:, 1] == 1) & (scores[:, 2] >= self.clearance if self.clearance else True)

    def _judge(self, rows: np.ndarray, places: np.ndarray, may_ask: bool) -> None:
        scores = self.scorer.scores[places]
        margins, known, hit = scores[:, 0], np.ones(len(rows), bool), self.clears(scores)
        if not len(self.hits) and (missed := scores[:, 1] == 0).any():
            self._update_miss(rows[missed], margins[missed])
        if self.accept and hit.any():
            hit[hit] = self.accept(rows[hit])
        if self.stable and hit.any():
            near, owners = self.space.nearby(rows[hit])
            order = np.argsort(owners, kind="stable")  # so that a short budget settles some rows, and not none
            met = self.scorer.ask(near[order], self.left if may_ask else 0)[:, 1]
            owners = np.flatnonzero(hit)[owners[order]]
            known[owners[np.isnan(met)]], hit[owners[met != 1]] = False, False
        self._verdicts[places[known]] = np.where(hit[known], _HIT, _MISS)
        if hit.any():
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
