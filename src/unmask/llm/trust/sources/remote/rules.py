"""Bayesian group testing: which few parts decide how often a claim is made.

A rule says that the claim is made at a high rate while any (or all) of its parts are kept, and at a low rate otherwise.
The empty rule has one rate. The rates are integrated out on a grid, and a beam search finds the likely rules.
"""

from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.special import entr, logsumexp, softmax

_RATES = np.array([0.005, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.995])
_LOW_PRIOR = np.array([35, 25, 18, 10, 6, 4, 2, 0, 0, 0, 0])
_HIGH_PRIOR = np.array([0, 0, 1, 3, 7, 10, 13, 15, 15, 15, 21])
_SIZE_PRIOR = (0.2, 0.55, 0.15, 0.05, 0.02, 0.01)  # of a rule of so many parts
_DIFFUSE_PRIOR = 0.02  # that any part at all will do
_BEAM, _EXTENSIONS, _KEPT = 12, 48, 256


def _grid(prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high = np.nonzero(prior)
    return _RATES[low], _RATES[high], np.log(prior[low, high] / prior.sum())


_TWO_RATES = _grid(np.outer(_LOW_PRIOR, _HIGH_PRIOR) * (_RATES[:, None] + 0.14 < _RATES))
_ONE_RATE = _grid(np.diag(_LOW_PRIOR + 2 * _HIGH_PRIOR))


@dataclass(frozen=True)
class Rule:
    parts: tuple[int, ...] = ()
    needs_all: bool = False

    def holds(self, masks: np.ndarray) -> np.ndarray:
        kept = masks[:, self.parts]
        return kept.sum(1) >= (len(self.parts) if self.needs_all else 1)

    def hinges_on(self, part: int, masks: np.ndarray) -> np.ndarray:
        """Where the rule's other parts leave the outcome to this one. For a part outside it: where the rule holds."""
        if part not in self.parts:
            return self.holds(masks) | (not self.parts)
        others = Rule(tuple(other for other in self.parts if other != part), self.needs_all)
        return others.holds(masks) == self.needs_all


class Posterior:
    """Over the rules for one claim, given (rows, parts) `masks` and whether it `survived` each."""

    def __init__(self, masks: np.ndarray, survived: np.ndarray) -> None:
        self._masks, self._survived, self._size = masks, survived, masks.shape[1]
        singles = [Rule((part,)) for part in range(self._size)]
        rules, fits = [Rule(), *singles], [self._fit([Rule()]), self._fit(singles)]
        likeliest = np.argsort(-fits[1][:, 0], kind="stable")[:_EXTENSIONS].tolist()
        for needs_all in (False, True):
            beam = [singles[part] for part in likeliest[:_BEAM]]
            for _ in range(2, min(len(_SIZE_PRIOR), self._size + 1)):
                grown = {tuple(sorted({*rule.parts, i})) for rule in beam for i in likeliest if i not in rule.parts}
                level = [Rule(parts, needs_all) for parts in sorted(grown)]
                rules += level
                fits.append(self._fit(level))
                beam = [level[i] for i in np.argsort(-fits[-1][:, 0], kind="stable")[:_BEAM]]
        if self._size >= len(_SIZE_PRIOR):
            rules.append(Rule(tuple(range(self._size))))
            fits.append(self._fit(rules[-1:]))
        fit = np.vstack(fits)
        order = np.argsort(-fit[:, 0], kind="stable")[: _KEPT + self._size]
        #: The likeliest first.
        self.rules = [rules[i] for i in order]
        self.weights = softmax(fit[order, 0])
        self._low, self._high, self._squared_gap = fit[order, 1:].T
        self._members = np.zeros((len(order), self._size), dtype=np.float32)
        for row, rule in zip(self._members, self.rules, strict=True):
            row[list(rule.parts)] = 1
        self._needed = np.array([len(rule.parts) if rule.needs_all else 1 for rule in self.rules])
        self._named = self._members * (self._members.sum(1, keepdims=True) < len(_SIZE_PRIOR))
        #: The probability that each part is among the few that decide.
        self.inclusion = self.weights @ self._named
        #: Whether the claim needs the context, and yet no few parts of it.
        self.diffuse = len(self.rules[0].parts) >= len(_SIZE_PRIOR)
        #: The rule to put to the test. Many rules can share a probability that outweighs the empty one's.
        named = self._named.any(1)
        self.best = self.rules[int(named.argmax())] if self.weights[named].sum() > 0.5 else Rule()
        weakest = min(self.inclusion[list(self.best.parts)], default=0.0)
        self.promising = bool(weakest > 0.7)
        self.settled = bool(self.weights[0] > 0.97 or (weakest > 0.97 and self.weights[0] > 0.75))

    def _fit(self, rules: list[Rule]) -> np.ndarray:
        """For rules of one size: log(prior * likelihood), the mean of each rate, and the mean squared gap."""
        size, survived = len(rules[0].parts), self._survived.astype(float)
        kept = self._masks[:, np.array([rule.parts for rule in rules], dtype=int)]  # (rows, rules, size)
        holds = kept.all(2) if rules[0].needs_all else kept.any(2)
        low, high, log_prior = _TWO_RATES if size else _ONE_RATE
        counts = np.stack([y @ side for side in (~holds, holds) for y in (survived, 1 - survived)], axis=1)
        joint = counts @ np.log([low, 1 - low, high, 1 - high]) + log_prior
        prior = _DIFFUSE_PRIOR
        if size < len(_SIZE_PRIOR):
            prior = _SIZE_PRIOR[size] / comb(self._size, size) / (2 if size > 1 else 1)
        moments = softmax(joint, 1) @ np.column_stack([low, high, (high - low) ** 2])
        return np.column_stack([logsumexp(joint, 1) + np.log(prior), moments])

    def _rates(self, masks: np.ndarray) -> np.ndarray:
        """(masks, rules)"""
        met: np.ndarray = masks.astype(np.float32) @ self._members.T >= self._needed
        return np.asarray(np.where(met, self._high, self._low))

    def predict(self, masks: np.ndarray) -> np.ndarray:
        """The rate at which the claim survives each mask."""
        return self._rates(masks) @ self.weights

    def information(self, masks: np.ndarray) -> np.ndarray:
        """What one reply to each mask is expected to tell about the rule, in nats."""
        rates = self._rates(masks)
        return _entropy(rates @ self.weights) - _entropy(rates) @ self.weights

    def effects(self) -> tuple[np.ndarray, np.ndarray]:
        """The fall in the rate when a part is removed, once any that can stand in for it are gone; and its error.

        The model may follow no rule. So an error is at least that of the plain difference between the replies with
        and without the part (Agresti and Caffo 2000).
        """
        values = (self.weights * (self._high - self._low)) @ self._named
        variances = (self.weights * self._squared_gap) @ self._named - values**2
        for part, kept in enumerate(self._masks.T):
            rows = self.best.hinges_on(part, self._masks)
            sides = [np.r_[self._survived[rows & side], 0, 1] for side in (kept, ~kept)]
            variances[part] = max(variances[part], sum(side.var() / len(side) for side in sides))
        return values, np.sqrt(variances)


def _entropy(rates: np.ndarray) -> np.ndarray:
    return entr(rates) + entr(1 - rates)
