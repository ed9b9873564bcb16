"""Beam search for conjunctions of conditions under which a value is higher than expected."""

from functools import cache

import numpy as np

from unmask.numerics.subgroups import best_conditions, log_likelihood_ratio
from unmask.workflows.slices.conditions import Conditions

Rule = tuple[int, ...]
_DEPTH, _WIDTH, _LARGEST, _TINY = 3, 10, 0.6, 1e-12


class Surprise:
    """Scores a set of rows by the log likelihood ratio of its mean against the expected one. Values lie in [0, 1]."""

    def __init__(self, values: np.ndarray) -> None:
        mean = values.mean()
        #: (3, rows): ones, the values, and what is expected of them.
        self.terms = np.array([np.ones(len(values)), values, np.full(len(values), mean)])
        self.totals = self.terms.sum(axis=1)
        self.dispersion = max(values.var(), _TINY) / max(mean * (1 - mean), _TINY)

    def of(self, inside: np.ndarray) -> float:
        size, found, expected = self.terms @ inside
        return log_likelihood_ratio(size, found, expected, self.totals) / self.dispersion

    def expect(self, inside: np.ndarray) -> None:
        """Take this set's excess as known, so that a near repeat of it is no surprise."""
        _, values, expected = self.terms
        for side in (inside, ~inside):
            expected[side] = np.clip(expected[side] + (values[side] - expected[side]).mean(), 0, 1)
        self.totals = self.terms.sum(axis=1)


class Beam:
    """A search of some rows. A rule's worth is its surprise less the costs of its conditions."""

    def __init__(self, conditions: Conditions, rows: np.ndarray, values: np.ndarray, least: int) -> None:
        self._conditions, self._least = conditions, least
        self._by_row = conditions.members[rows]
        self._by_column = self._by_row.tocsc()
        self._surprise = Surprise(values[rows])

    def next_rules(self) -> dict[Rule, float]:
        """The best rule, given the best ones before, and the best of each other length; with their worths."""
        extensions = cache(self._extensions)
        beam: list[Rule] = [()]
        found: dict[Rule, float] = {}
        for _ in range(_DEPTH):
            level = {rule: worth for parent in beam for rule, worth in extensions(parent).items()}
            beam = sorted(level, key=level.__getitem__, reverse=True)[:_WIDTH]
            found |= {rule: level[rule] for rule in beam}
        best = self._best(found)
        for _ in range(_DEPTH):  # a bound that was chosen early may not suit the conditions that came after it
            for dropped in best:
                found |= extensions(tuple(i for i in best if i != dropped))
            if best == (best := self._best(found)):
                break
        if best:
            self._surprise.expect(self._holds(best))
        lengths = ({rule: worth for rule, worth in found.items() if len(rule) == n + 1} for n in range(_DEPTH))
        return {rule: found[rule] for rule in map(self._best, lengths) if rule}

    def _holds(self, rule: Rule) -> np.ndarray:
        return self._conditions.holds(rule, self._by_column)

    def _best(self, found: dict[Rule, float]) -> Rule:
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        return next((rule for rule in ranked if self._holds(rule).mean() <= _LARGEST), ())

    def _extensions(self, parent: Rule) -> dict[Rule, float]:
        """The best rules with one more condition, each on another attribute."""
        conditions, surprise = self._conditions, self._surprise
        best, worths = best_conditions(
            self._by_row.indptr,
            self._by_row.indices,
            np.flatnonzero(self._holds(parent)),
            surprise.terms,
            surprise.totals,
            conditions.starts,
            conditions.stops,
            conditions.negated,
            conditions.attributes,
            conditions.costs * surprise.dispersion,
            self._by_row.shape[1],
            self._least,
        )
        worths[[conditions.attributes[i] for i in parent if not conditions.negated[i]]] = -np.inf
        worths = worths / surprise.dispersion - conditions.costs[[*parent]].sum()
        leading = np.argsort(-worths, kind="stable")[:_WIDTH]
        return {tuple(sorted((*parent, int(best[i])))): float(worths[i]) for i in leading if np.isfinite(worths[i])}
