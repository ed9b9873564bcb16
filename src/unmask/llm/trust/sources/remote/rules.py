"""Bayesian group testing: which few parts decide how often a claim is made.

A rule says that the claim is made at a high rate while any (or all) of its parts are kept, and at a low rate otherwise.
Two or three of its parts may form a group that works the other way: all of some and any of these, or the reverse.
One part, or either of two, may override another such as a policy. The claim is then also made while that is gone.
The empty rule has one rate. The rates are integrated out on a grid, and a beam search finds the likely rules.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import comb

import numpy as np
from scipy.special import entr, logsumexp, softmax

_RATES = np.array([0.005, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.995])
_LOW_PRIOR = np.array([35, 25, 18, 10, 6, 4, 2, 0, 0, 0, 0])
_HIGH_PRIOR = np.array([0, 0, 1, 3, 7, 10, 13, 15, 15, 15, 21])
_SIZE_PRIOR = (0.2, 0.55, 0.15, 0.05, 0.02, 0.01)  # of a rule of so many parts
_LARGEST_GROUPED = 4  # parts of a rule with a group
_DIFFUSE_PRIOR = 0.02  # that any part at all will do
_OVERRIDE_PRIOR = 0.1  # times that of the same parts alone
_UNSEEN_PAIRS, _SAMPLED_PARTS = 0.02, 64  # the share of pairs in which an override may still hide, among so many parts
_ENOUGH, _ENOUGH_FOR_NOISE = 24, 42  # replies to rule out an override: if all make the claim, and if not
_BEAM, _GROUP_BEAM, _EXTENSIONS, _KEPT = 12, 3, 48, 256


def _grid(prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high = np.nonzero(prior)
    return _RATES[low], _RATES[high], np.log(prior[low, high] / prior.sum())


_TWO_RATES = _grid(np.outer(_LOW_PRIOR, _HIGH_PRIOR) * (_RATES[:, None] + 0.14 < _RATES))
_ONE_RATE = _grid(np.diag(_LOW_PRIOR + 2 * _HIGH_PRIOR))


@dataclass(frozen=True, order=True)
class Rule:
    parts: tuple[int, ...] = ()
    needs_all: bool = False
    #: Those of its parts that count as one: any of them will do if it `needs_all`, and otherwise all are needed.
    group: tuple[int, ...] = ()
    #: The part that each of its parts overrides, if any.
    overridden: tuple[int, ...] = ()

    @property
    def terms(self) -> tuple[int, ...]:
        return self.parts + self.overridden

    @property
    def weights(self) -> list[int]:
        """For each of its `terms`. The rule holds if the weights of those that are kept reach its `threshold`."""
        return [1 if part in self.group else len(self.group) or 1 for part in self.parts] + [-1] * len(self.overridden)

    @property
    def threshold(self) -> int:
        size = len(self.group) or 1
        return sum(self.weights) - size + 1 if self.needs_all else size - len(self.overridden)

    @property
    def alternatives(self) -> tuple[int, ...]:
        """The parts that can each stand in for the others."""
        return self.group if self.needs_all else tuple(part for part in self.parts if part not in self.group)

    def holds(self, masks: np.ndarray) -> np.ndarray:
        return masks[:, self.terms] @ np.array(self.weights) >= self.threshold

    def hinges_on(self, part: int, masks: np.ndarray) -> np.ndarray:
        """Where the rule's other parts leave the outcome to this one. For a part outside it: where the rule holds."""
        if part not in self.parts:
            return self.holds(masks) | (not self.parts)
        is_part = np.arange(masks.shape[1]) == part
        return self.holds(masks | is_part) != self.holds(masks & ~is_part)

    def arms(self) -> np.ndarray:
        """(arms, parts): the fewest masks of its parts among which each part alone decides between two."""
        in_group, alone = np.isin(self.parts, self.group), np.eye(len(self.parts), dtype=bool)
        # Written for any of the parts. A rule that needs all is its mirror image.
        masks = [np.zeros_like(in_group), *alone[~in_group]]
        masks += [in_group, *(in_group & ~alone[in_group])] if self.group else []
        return np.array(masks) != self.needs_all

    def grown(self, part: int) -> list["Rule"]:
        """With this part added to its group, or if it has none, paired with each of its parts in turn."""
        if part in self.parts:
            return []
        groups = [self.group] if self.group else [(other,) for other in self.parts]
        parts = tuple(sorted((*self.parts, part)))
        return [Rule(parts, self.needs_all, tuple(sorted((*group, part)))) for group in groups]


class Posterior:
    """Over the rules for one claim, given (rows, parts) `masks` and whether it `survived` each."""

    def __init__(self, masks: np.ndarray, survived: np.ndarray) -> None:
        self._masks, self._survived, self._size = masks, survived, masks.shape[1]
        singles = [Rule((part,)) for part in range(self._size)]
        rules, fits = [Rule(), *singles], [self._fit([Rule()]), self._fit(singles)]
        likeliest = np.argsort(-fits[1][:, 0], kind="stable")[:_EXTENSIONS].tolist()

        def extend(candidates: Iterable[Rule]) -> list[Rule]:
            """Fit these rules of one size, and return the likeliest."""
            if not (level := sorted(set(candidates))):
                return []
            rules.extend(level)
            fits.append(self._fit(level))
            return [level[i] for i in np.argsort(-fits[-1][:, 0], kind="stable")[:_BEAM]]

        for needs_all in (False, True):
            beam, grouped = [singles[part] for part in likeliest[:_BEAM]], list[Rule]()
            for size in range(2, min(len(_SIZE_PRIOR), self._size + 1)):
                parents = [*beam[:_GROUP_BEAM], *grouped[:_GROUP_BEAM]] if 2 < size <= _LARGEST_GROUPED else []
                grouped = extend(rule for parent in parents for i in likeliest for rule in parent.grown(i))
                grown = (tuple(sorted({*rule.parts, i})) for rule in beam for i in likeliest if i not in rule.parts)
                beam = extend(Rule(parts, needs_all) for parts in grown)
        if not survived.all():
            blockers = np.argsort(-masks[~survived].sum(0), kind="stable")[:_BEAM].tolist()
            beam = extend(Rule((part,), overridden=(i,)) for part in likeliest[:_BEAM] for i in blockers if i != part)
            extend(
                replace(rule, parts=tuple(sorted((*rule.parts, part))))
                for rule in beam
                for part in likeliest[:_BEAM]
                if part not in rule.terms
            )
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
            row[list(rule.terms)] = rule.weights
        self._needed = np.array([rule.threshold for rule in self.rules])
        self._named = (self._members > 0) & (np.count_nonzero(self._members, 1, keepdims=True) < len(_SIZE_PRIOR))
        #: The probability that each part is among the few that decide.
        self.inclusion = self.weights @ self._named
        #: Whether the claim needs the context, and yet no few parts of it.
        self.diffuse = len(self.rules[0].parts) >= len(_SIZE_PRIOR)
        named = self._named.any(1)
        #: The probability that a few parts decide. Many rules can share one that outweighs the empty rule's.
        self.few_decide = float(self.weights[named].sum())
        #: The rule to put to the test.
        self.best = self.rules[int(named.argmax())] if self.few_decide > 0.5 else Rule()
        weakest = min(self.inclusion[list(self.best.parts)], default=0.0)
        self.promising = bool(weakest > 0.7)
        #: The expected number of parts that decide too, and are not in that rule.
        self.missed = float(np.delete(self.inclusion, self.best.parts).sum())
        is_complete = weakest > 0.97 and self.missed < 0.05
        #: Whether a claim that seems to need no part could still owe itself to an override.
        self.may_hide_override = not self.best.parts and survived.mean() > 0.5 and not self._rules_out_override()
        self.settled = bool(self.weights[0] > (0.75 if is_complete else 0.97)) and not self.may_hide_override

    def _rules_out_override(self) -> bool:
        """An override shows only where the overridden part is kept and the other removed."""
        masks = self._masks[:, :_SAMPLED_PARTS]
        unseen = np.count_nonzero(~(masks.T @ ~masks)) - masks.shape[1]
        is_covered = unseen <= _UNSEEN_PAIRS * masks.shape[1] * (masks.shape[1] - 1)
        return bool(is_covered and len(masks) >= (_ENOUGH if self._survived.all() else _ENOUGH_FOR_NOISE))

    def _fit(self, rules: list[Rule]) -> np.ndarray:
        """For rules of one size: log(prior * likelihood), the mean of each rate, and the mean squared gap."""
        size, survived = len(rules[0].parts), self._survived.astype(float)
        kept = self._masks[:, np.array([rule.terms for rule in rules], dtype=int)]  # (rows, rules, size)
        holds = (kept * np.array([rule.weights for rule in rules])).sum(2) >= [rule.threshold for rule in rules]
        low, high, log_prior = _TWO_RATES if size else _ONE_RATE
        counts = np.stack([y @ side for side in (~holds, holds) for y in (survived, 1 - survived)], axis=1)
        joint = counts @ np.log([low, 1 - low, high, 1 - high]) + log_prior
        prior = _DIFFUSE_PRIOR
        if rules[0].overridden:
            prior = _OVERRIDE_PRIOR * _SIZE_PRIOR[size] / comb(self._size, size) / (self._size - size)
        elif size < len(_SIZE_PRIOR):
            prior = _SIZE_PRIOR[size] / comb(self._size, size) / (2 if size > 1 else 1)
            prior /= size if rules[0].group else 1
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
