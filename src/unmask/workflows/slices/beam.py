"""Beam search for conjunctions of conditions under which a value is higher than expected."""

from functools import cache

import numpy as np
from scipy.special import rel_entr

from unmask.workflows.slices.conditions import Conditions

Rule = tuple[int, ...]
_DEPTH, _WIDTH, _LARGEST, _TINY = 3, 10, 0.6, 1e-6


class Surprise:
    """Scores a set of rows by the log likelihood ratio of its mean against the expected one. Values lie in [0, 1]."""

    def __init__(self, values: np.ndarray) -> None:
        mean = values.mean()
        #: (3, rows): ones, the values, and what is expected of them.
        self.terms = np.array([np.ones(len(values)), values, np.full(len(values), mean)])
        self._totals = self.terms.sum(axis=1)
        self._dispersion = max(values.var(), _TINY**2) / max(mean * (1 - mean), _TINY**2)

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        """From (3, sets) sums of `terms`. It is negative for a set that is better than expected."""
        total = np.zeros(sums.shape[1])
        for size, found, expected in (sums, self._totals[:, None] - sums):
            size = np.maximum(size, 1)
            p, q = np.clip(found / size, 0, 1), np.clip(expected / size, _TINY, 1 - _TINY)
            total += size * (rel_entr(p, q) + rel_entr(1 - p, 1 - q))
        return np.sign(sums[1] - sums[2]) * total / self._dispersion

    def of(self, inside: np.ndarray) -> float:
        return float(self.of_sums((self.terms @ inside)[:, None])[0])

    def expect(self, inside: np.ndarray) -> None:
        """Take this set's excess as known, so that a near repeat of it is no surprise."""
        _, values, expected = self.terms
        for side in (inside, ~inside):
            expected[side] = np.clip(expected[side] + (values[side] - expected[side]).mean(), 0, 1)
        self._totals = self.terms.sum(axis=1)


class Beam:
    """A search of some rows. A rule's worth is its surprise less the costs of its conditions."""

    def __init__(self, conditions: Conditions, rows: np.ndarray, values: np.ndarray, least: int) -> None:
        self._conditions, self._least = conditions, least
        self._by_row = conditions.members[rows].astype(float)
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
        conditions, rows = self._conditions, np.flatnonzero(self._holds(parent))
        terms = self._surprise.terms.take(rows, axis=1)
        sums = conditions.sums(terms @ self._by_row[rows], terms.sum(axis=1))
        usable = np.flatnonzero((sums[0] >= self._least) & (sums[0] < len(rows)) & (sums[1] > sums[2]))
        ranges = [conditions.attributes[i] for i in parent if not conditions.negated[i]]
        usable = usable[~np.isin(conditions.attributes[usable], ranges)]
        worths = self._surprise.of_sums(sums[:, usable]) - conditions.costs[usable] - conditions.costs[[*parent]].sum()
        extensions: dict[Rule, float] = {}
        while len(extensions) < _WIDTH and len(usable):
            best = worths.argmax()
            extensions[tuple(sorted((*parent, int(usable[best]))))] = float(worths[best])
            others = conditions.attributes[usable] != conditions.attributes[usable[best]]
            usable, worths = usable[others], worths[others]
        return extensions
