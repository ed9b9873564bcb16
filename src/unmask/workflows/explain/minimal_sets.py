"""A small set of parts that alone keeps the answer, and one whose removal changes it (Carter et al. 2019)."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from unmask.core.errors import BudgetError
from unmask.core.question import Question

#: With a background, the shares of its rows with which the answer must be kept, and under which it counts as changed.
KEPT, CHANGED = 0.95, 0.5
_STEADY = 0.02  # the most that repeated answers may differ, as a share of the outputs' range
_FEWEST_REFERENCES, _STANDARD_ERRORS = 100, 2
_FEWEST_TRIALS = 10  # in the search for each set
_BLOCKS = 16  # groups of members that are tried for removal at a time

#: Whether each of some sets of parts has the property that is sought.
Test = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class MinimalSets:
    sufficient: tuple[int, ...] | None = None
    necessary: tuple[int, ...] | None = None
    #: Whether the model gives the same answer with every part removed; None if that is not known.
    default_answer: bool | None = None


def minimal_sets(
    question: Question, values: np.ndarray, references: np.ndarray, rng: np.random.Generator
) -> MinimalSets:
    """Both sets are confirmed by the model. They are the smallest that were found within the calls allowed."""
    answer, support = question.answer, values
    if answer.prediction is None and not answer.multi_label:
        return MinimalSets()
    if question.noise and question.noise.largest > _STEADY * np.ptp([question.output, *question.check_subsets[1]]):
        return MinimalSets()  # one call would confirm nothing
    if answer.prediction != answer.target:
        if not (answer.multi_label or len(answer.labels) == 2):
            return MinimalSets()
        support = -values
    order = np.argsort(-support, kind="stable")
    if len(references) < _FEWEST_REFERENCES:
        references = question.draw_references(_FEWEST_REFERENCES, rng)
    with suppress(BudgetError):
        found = _search(question, order, references, draft=True) if question.compiled else None
        return found or _search(question, order, references, draft=False) or MinimalSets()
    return MinimalSets()


def _search(question: Question, order: np.ndarray, references: np.ndarray, draft: bool) -> MinimalSets | None:
    """A `draft` searches the compiled model, and is None unless the model itself bears it out, in one call."""
    # A share among sampled rows must clear its line by enough for the line to hold on the whole background.
    margin = _STANDARD_ERRORS * np.sqrt(1 / len(references) - 1 / question.references)
    kept, changed = min(KEPT + margin * np.sqrt(KEPT * (1 - KEPT)), 1), CHANGED - margin / 2
    shares = partial(question.keeps_answer, references=references, draft=draft)
    everything = np.ones((1, question.size), dtype=bool)
    whole, nothing = shares(np.vstack([everything, ~everything]))
    if whole < KEPT:  # as for an answer that the model would not write
        return None
    tested = question.check_subsets[0] if question.knows_answers else everything[:0]
    sufficient = _smallest(question, order, lambda sets: shares(sets) >= kept, tested, len(references))
    necessary = _smallest(question, order, lambda sets: shares(~sets) < changed, ~tested, len(references))
    if draft:
        alone, gone = (np.isin(np.arange(question.size), found or ()) for found in (sufficient, necessary))
        with_alone, without, nothing = shares(np.vstack([alone, ~gone, ~everything]), draft=False)
        if (sufficient and with_alone < kept) or (necessary and without >= changed):
            return None
    return MinimalSets(sufficient, necessary, bool(nothing >= CHANGED))


def _smallest(
    question: Question, order: np.ndarray, holds: Test, tested: np.ndarray, calls_a_set: int
) -> tuple[int, ...] | None:
    """The shortest run of leading parts that `holds`, or a smaller set from the check's, less what it does not need."""
    budget = question.budget
    calls = budget.left // 3 if budget.stated else max(_FEWEST_TRIALS * calls_a_set, budget.usual // 16)
    limit = question.evaluations + calls

    def allowed() -> int:
        return (limit - question.evaluations) // calls_a_set

    best = None
    with suppress(BudgetError):  # the last set that held is kept
        for shorter in _leading_runs(order, holds, allowed):
            best = shorter
        for candidate in tested[holds(tested)] if len(tested) else ():
            if candidate.any() and (best is None or _much_smaller(candidate, best)):
                best = candidate
        for smaller in () if best is None else _prune(best, order, holds, allowed):
            best = smaller
    return None if best is None else tuple(np.flatnonzero(best).tolist())


def _much_smaller(candidate: np.ndarray, best: np.ndarray) -> bool:
    """Leading parts make the better explanation, so a random set must be half their size, or half the input's."""
    return bool(2 * candidate.sum() <= best.sum() or 2 * candidate.sum() <= len(best) < 2 * best.sum())


def _leading_runs(order: np.ndarray, holds: Test, allowed: Callable[[], int]) -> Iterator[np.ndarray]:
    """Yield ever shorter runs of the leading parts that hold."""
    size, ranks = len(order), np.argsort(order)
    low = 0
    for high in np.unique(size - np.linspace(0, size, 6).round().astype(int))[1:].tolist():  # as the removal curves
        if holds((ranks < high)[None])[0]:
            break
        low = high
    else:
        return
    yield ranks < high
    while high - low > 1 and allowed() > 0:
        middle = int(np.sqrt((low + 1) * high))  # geometric, so that a few among thousands are reached
        if holds((ranks < middle)[None])[0]:
            high = middle
            yield ranks < high
        else:
            low = middle


def _prune(members: np.ndarray, order: np.ndarray, holds: Test, allowed: Callable[[], int]) -> Iterator[np.ndarray]:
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
