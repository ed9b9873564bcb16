"""Remove each part from the whole prompt, to find a needed part that no rule of the search describes.

One reply is evidence only where the model is steady, so a claim that came and went for the same prompt is left out.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from unmask.core.errors import BudgetError
from unmask.llm.trust.sources.remote.experiment import Experiment, Trial, exact_test

_MOST_GROUPS = 12  # more parts are removed a few at a time
_MOST_RESERVED = 1 / 3  # of the requests
_REPEATS = 3  # of each arm of a trial: the fewest that can confirm


def run_with_leave_one_out(experiment: Experiment, requests: int) -> None:
    """Run a new experiment, and then remove each group of parts. Few parts get requests for that, and for one trial."""
    size = experiment.masks.shape[1]
    reserved = size + 2 * _REPEATS
    experiment.run(requests - (reserved if size <= _MOST_GROUPS and reserved <= _MOST_RESERVED * requests else 0))
    left = requests - len(experiment.masks)
    if not any(map(experiment.is_steady, range(experiment.survived.shape[1]))):
        experiment.run(left)
        return
    masks = [mask_without(group, size) for group in _groups(size)]
    if new := [mask for mask in masks if not _outcomes(experiment, mask).size][:left]:
        experiment.ask(np.array(new))
    if not any(_needed_groups(experiment, i, fit.best.parts) for i, fit in enumerate(experiment.posteriors)):
        experiment.run(max(0, left - len(new) - 1))  # one request may go to a variant


class FollowUp:
    """Tests the parts without which a claim was lost from the whole prompt, in at most `requests` more."""

    def __init__(self, experiment: Experiment, requests: int) -> None:
        self._experiment, self._left, self._size = experiment, requests, experiment.masks.shape[1]

    def trials(self, claim: int, sources: Sequence[int]) -> dict[int, Trial]:
        """For such parts other than the known `sources`. A trial is empty if the requests ran out."""
        found: dict[int, Trial] = {}
        for group in _needed_groups(self._experiment, claim, sources):
            trial: Trial | None = Trial((0, 0), (0, 0), 1.0)
            with suppress(BudgetError):
                while len(group) > 1:
                    first, second = np.array_split(group, 2)
                    group = second if self._survives(claim, first) else first
                trial = self._trial(claim, group)
            found |= {int(group[0]): trial} if trial else {}
        return found

    def _trial(self, claim: int, part: np.ndarray) -> Trial | None:
        """None as soon as the claim survives without the part."""
        if any(self._survives(claim, part) for _ in range(_REPEATS)):
            return None
        survivals = sum(self._survives(claim, part[:0]) for _ in range(_REPEATS))
        return exact_test([np.array([[0, _REPEATS], [survivals, _REPEATS]])])

    def _survives(self, claim: int, removed: np.ndarray) -> bool:
        self._left -= 1
        masks = mask_without(removed, self._size)[None]
        if self._left < 0 or not (survived := self._experiment.observe(masks)[1]).size:
            raise BudgetError("No requests are left.")
        return bool(survived[0, claim])


def _needed_groups(experiment: Experiment, claim: int, known: Sequence[int]) -> list[np.ndarray]:
    """The groups without a `known` part whose removal from the whole prompt lost a steady claim."""
    size = experiment.masks.shape[1]
    groups = [group for group in _groups(size) if set(known).isdisjoint(group)] if experiment.is_steady(claim) else []
    outcomes = (_outcomes(experiment, mask_without(group, size))[:, claim] for group in groups)
    return [group for group, survived in zip(groups, outcomes, strict=True) if survived.size and not survived.any()]


def _groups(size: int) -> list[np.ndarray]:
    return np.array_split(np.arange(size), min(size, _MOST_GROUPS))


def mask_without(parts: ArrayLike, size: int) -> np.ndarray:
    return ~np.isin(np.arange(size), parts)


def _outcomes(experiment: Experiment, mask: np.ndarray) -> np.ndarray:
    """(replies to this mask, claims)"""
    return experiment.survived[(experiment.masks == mask).all(1)]
