"""Choose removals in rounds: search for each claim's rule, then test it in a randomised trial on fresh replies."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import hypergeom

from unmask.llm.trust.sources.remote.rules import Posterior, Rule

#: From (rows, parts) masks to the masks that were answered, and (rows, claims): whether each claim survived.
Observe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_ROUND = 6  # masks that are chosen together; fixed, so that a result does not depend on the concurrency
_POOL = 48  # random masks, of which the most informative is asked
_TRIAL_SHARE = 0.4
_BYSTANDERS = 0.85  # kept in a trial; all of them would put the same prompt to a deterministic model again and again
_BARE_ROWS = 2  # of a trial round, without any bystander; they show whether a rule's parts are enough
_CONFIRMED, _BEYOND_DOUBT = 0.04, 0.002  # p-values; stopping early at the second keeps the level near 5%


@dataclass(frozen=True)
class Trial:
    """Fresh replies, for which a coin decided whether a part was kept: how many made the claim, of how many."""

    kept: tuple[int, int]
    removed: tuple[int, int]
    p_value: float
    #: The rule's other parts that all of these requests lacked.
    without: tuple[int, ...] = ()

    @property
    def confirmed(self) -> bool:
        return self.p_value <= _CONFIRMED


@dataclass(frozen=True)
class TrialRound:
    rules: tuple[Rule, ...]
    masks: np.ndarray
    survived: np.ndarray
    #: (rows, claims), from the replies before this round.
    predicted: np.ndarray
    #: Its rows among all of the experiment's.
    rows: slice


class Experiment:
    """All claims share every request."""

    def __init__(self, observe: Observe, parts: int, claims: int, rng: np.random.Generator) -> None:
        self.observe, self._rng = observe, rng
        self.masks, self.survived = np.zeros((0, parts), bool), np.zeros((0, claims), bool)
        self.posteriors: list[Posterior] = []
        self.rounds: list[TrialRound] = []

    def run(self, requests: int) -> None:
        """Ask until every claim is settled, or `requests` masks are used, or `observe` runs out."""
        left, for_trial = requests, _TRIAL_SHARE * requests
        while left:
            count, rules = min(_ROUND, left), tuple(posterior.best for posterior in self.posteriors)
            trials = [self.trial(claim, part) for claim, rule in enumerate(rules) for part in rule.parts]
            untested = any(trial.p_value > _BEYOND_DOUBT for trial in trials)
            if rules and not untested and all(posterior.settled for posterior in self.posteriors):
                return
            promising = all(posterior.settled or posterior.promising for posterior in self.posteriors)
            is_trial = untested and (promising or left - count / 2 < for_trial)
            before = self.posteriors
            rows = self.ask(self._trial_masks(rules, count) if is_trial else self._search_masks(count))
            if is_trial:
                predicted = np.stack([posterior.predict(self.masks[rows]) for posterior in before], axis=1)
                self.rounds.append(TrialRound(rules, self.masks[rows], self.survived[rows], predicted, rows))
            left = left - count if rows.stop - rows.start == count else 0

    def ask(self, masks: np.ndarray) -> slice:
        """Observe these masks and learn from them. Returns the rows of those that were answered."""
        masks, survived = self.observe(masks)
        self.masks, self.survived = np.r_[self.masks, masks], np.r_[self.survived, survived]
        self.posteriors = [Posterior(self.masks, column) for column in self.survived.T]
        return slice(len(self.masks) - len(masks), len(self.masks))

    def rescored(self, observe: Observe, survived: np.ndarray) -> "Experiment":
        """A copy that goes on with other tests of survival. `survived` is their reading of the replies so far."""
        copy = Experiment(observe, self.masks.shape[1], survived.shape[1], self._rng)
        copy.masks, copy.survived = self.masks, survived
        copy.posteriors = [Posterior(self.masks, column) for column in survived.T]
        copy.rounds = [replace(past, survived=survived[past.rows]) for past in self.rounds]
        return copy

    def _search_masks(self, count: int) -> np.ndarray:
        size = self.masks.shape[1]
        if not self.posteriors:  # all parts, none, and random halves
            return self._rng.random((count, size)) < np.r_[1, 0, [0.5] * count][:count, None]
        if all(posterior.settled or posterior.may_hide_override for posterior in self.posteriors):
            return self._rng.random((count, size)) < 0.5
        # Sparse masks tell apart redundant parts, and dense ones the parts that are needed together.
        pool = self._rng.random((count * _POOL, size)) < self._rng.uniform(-0.05, 1, (count * _POOL, 1))
        information = np.sum([posterior.information(pool) for posterior in self.posteriors], axis=0)
        return pool[np.arange(count) * _POOL + information.reshape(count, _POOL).argmax(1)]

    def _trial_masks(self, rules: tuple[Rule, ...], count: int) -> np.ndarray:
        masks = self._rng.random((count, self.masks.shape[1])) < _BYSTANDERS
        bare = self._rng.permutation(count) < _BARE_ROWS
        masks[bare] = False
        masks[:, [part for rule in rules for part in rule.overridden]] = True
        for rule in sorted(rules, key=lambda rule: len(rule.parts)):
            arms = rule.arms()
            masks[:, rule.parts] = arms[(self._rng.permutation(count) + self._rng.integers(len(arms))) % len(arms)]
        return masks

    def trial(self, claim: int, part: int) -> Trial:
        """An exact test over the rounds that put this part on trial, stratified by their design.

        A request counts if both its round's rule and the present one leave the outcome to this part.
        """
        strata: dict[tuple[Rule, ...], np.ndarray] = defaultdict(lambda: np.zeros((2, 2), int))
        rule, ever_kept = self.posteriors[claim].best, np.zeros(self.masks.shape[1], bool)
        for past in self.rounds:
            if part in past.rules[claim].parts:
                rows = past.rules[claim].hinges_on(part, past.masks) & rule.hinges_on(part, past.masks)
                ever_kept |= past.masks[rows].any(0)
                for kept, survived in zip(past.masks[rows, part], past.survived[rows, claim], strict=True):
                    strata[past.rules][int(kept)] += (survived, 1)
        without = tuple(other for other in rule.parts if other != part and not ever_kept[other])
        return replace(exact_test(strata.values()), without=without)

    def is_steady(self, claim: int) -> bool:
        """Whether the whole prompt makes the claim, and every repeated prompt made it always or never."""
        survived = self.survived[:, claim]
        made, lost = ({mask.tobytes() for mask in self.masks[rows]} for rows in (survived, ~survived))
        return made.isdisjoint(lost) and bool(survived[self.masks.all(1)].any())


def exact_test(strata: Iterable[np.ndarray]) -> Trial:
    """One-sided, with a mid-p value. Each stratum has the survivals and the replies, without the part and with it."""
    null, total = np.ones(1), np.zeros((2, 2), int)  # the distribution of the survivals with it, if it has no effect
    for table in strata:
        (survivals, rows), draws = table.sum(0), table[1, 1]
        null, total = np.convolve(null, hypergeom.pmf(np.arange(draws + 1), rows, survivals, draws)), total + table
    removed, kept = total.tolist()
    return Trial(tuple(kept), tuple(removed), float(null[kept[0] :].sum() - null[kept[0]] / 2))
