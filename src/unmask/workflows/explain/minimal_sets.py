"""A small set of parts that alone keeps the answer, and one whose removal changes it (Carter et al. 2019)."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from unmask.core.errors import BudgetError
from unmask.core.question import Question

#: With a background, the shares of its rows with which the answer must be kept, and under which it counts as changed.
KEPT, CHANGED = 0.95, 0.5
_STEADY = 0.02  # the most that repeated answers may differ, as a share of the outputs' range
_FEWEST_CALLS = 10  # for each set
_BLOCKS = 16  # groups of members that are tried for removal at a time


@dataclass(frozen=True)
class MinimalSets:
    sufficient: tuple[int, ...] | None = None
    necessary: tuple[int, ...] | None = None
    #: Whether the model gives the same answer with every part removed; None if that is not known.
    default_answer: bool | None = None


def minimal_sets(question: Question, values: np.ndarray, references: np.ndarray) -> MinimalSets:
    """Both sets are confirmed by the model. They are the smallest that were found within the calls allowed."""
    answer, size = question.answer, question.size
    support = values
    if answer.prediction is None and not answer.multi_label:
        return MinimalSets()
    if question.noise and question.noise.largest > _STEADY * np.ptp([question.output, *question.check_subsets[1]]):
        return MinimalSets()  # one call would confirm nothing
    if answer.prediction != answer.target:
        if not (answer.multi_label or len(answer.labels) == 2):
            return MinimalSets()
        support = -values
    order = np.argsort(-support, kind="stable")

    def keeps(sets: np.ndarray) -> np.ndarray:
        return question.keeps_answer(sets, references) >= KEPT

    def changes(sets: np.ndarray) -> np.ndarray:
        return question.keeps_answer(~sets, references) < CHANGED

    try:
        whole, nothing = question.keeps_answer(np.array([[True], [False]]).repeat(size, axis=1), references)
    except BudgetError:
        return MinimalSets()
    if whole < KEPT:  # as for an answer that the model would not write
        return MinimalSets()
    tested = question.check_subsets[0] if question.knows_answers else np.zeros((0, size), dtype=bool)
    sufficient = _smallest(question, order, keeps, tested, len(references))
    necessary = _smallest(question, order, changes, ~tested, len(references))
    return MinimalSets(sufficient, necessary, bool(nothing >= CHANGED))


def _smallest(
    question: Question, order: np.ndarray, holds: Callable[[np.ndarray], np.ndarray], tested: np.ndarray, each: int
) -> tuple[int, ...] | None:
    """The shortest run of leading parts that `holds`, or a smaller set from the check's, less what it does not need."""
    budget, size, ranks = question.budget, question.size, np.argsort(order)
    limit = budget.spent + (budget.left // 3 if budget.stated else max(_FEWEST_CALLS * each, budget.usual // 16))
    best = None
    with suppress(BudgetError):
        counts = np.unique(size - np.linspace(0, size, 6).round().astype(int))[1:]  # those of the removal curves
        low = 0
        for count in counts.tolist():
            if holds((ranks < count)[None])[0]:
                best = ranks < count
                break
            low = count
        while best is not None and best.sum() - low > 1 and budget.spent < limit:
            middle = int(np.sqrt((low + 1) * best.sum()))  # geometric, so that a few among thousands are reached
            if holds((ranks < middle)[None])[0]:
                best = ranks < middle
            else:
                low = middle
        for candidate in tested[holds(tested)] if len(tested) else ():
            if candidate.any() and (
                best is None or 2 * candidate.sum() <= best.sum() or 2 * candidate.sum() <= size < 2 * best.sum()
            ):
                best = candidate
        for smaller in _prune(best, order, holds, lambda: (limit - budget.spent) // each) if best is not None else ():
            best = smaller
    return None if best is None else tuple(np.flatnonzero(best).tolist())


def _prune(
    members: np.ndarray, order: np.ndarray, holds: Callable[[np.ndarray], np.ndarray], allowed: Callable[[], int]
) -> Iterator[np.ndarray]:
    """Yield ever smaller sets. Blocks of members are dropped, the weakest first, and then single ones."""
    while (count := int(members.sum())) > 1 and allowed() > 0:
        weakest_first = order[members[order]][::-1]
        blocks = np.array_split(weakest_first, min(count, _BLOCKS if allowed() < count else count))[: allowed()]
        trials = np.tile(members, (len(blocks), 1))
        for trial, block in zip(trials, blocks, strict=True):
            trial[block] = False
        if not (passed := holds(trials)).any():
            return
        members = trials[passed.argmax()]
        yield members
        # Those that could each be spared often can be together.
        together = np.logical_and.accumulate(trials[passed])[1:]
        together = together[together.any(axis=1)][: max(allowed(), 0)]
        if len(together) and (passed := holds(together)).any():
            members = together[np.flatnonzero(passed)[-1]]
            yield members
