"""Occlusion of the few parts at which the output jumps as the input is read from its start."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.methods.background import plan_references, sample_note
from unmask.methods.walk import Walk

_WORTH_OPENING, _WORTH_REMOVING = 0.1, 0.25  # gains, as shares of the largest value that a removal has confirmed
_MOST_REMOVED = 8
_IF_REPEATED = 0.1  # of its gain


@dataclass(frozen=True)
class PrefixOcclusion:
    """Bisect the input's prefixes for the parts that move the output, then leave out each of the leading ones.

    A causal language model has every prefix in its cache, so only the removals take a pass over the input. The value
    of a part that was left out is the fall without it, but at least a tenth of its gain over the prefix before it,
    since a later part may repeat it. That of any other part is its share of its group's gain.
    """

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        budget, least = question.budget, question.size.bit_length() + 3
        references = plan_references(question, least, rng) if question.references > 1 else np.zeros(1, dtype=int)
        each = budget.plan(least, (question.size + _MOST_REMOVED) * len(references)) // len(references)
        question.predictor.expect(each * len(references))
        base = float(question.scores(np.zeros((1, question.size), dtype=bool), references)[0])
        values = np.zeros((len(references), question.size))
        searches = {
            reference: _search(question, reference, max(each, least) - 1, row)
            for reference, row in zip(references.tolist(), values, strict=True)
        }
        # The searches advance together: one batch puts the next score of each in the question's cache.
        while masks := {row: mask for row, search in searches.items() if (mask := next(search, None)) is not None}:
            question.paired_scores(np.array(list(masks.values())), np.array(list(masks)))
        return Attribution(values.mean(axis=0), None, base, notes=sample_note(question, references, False))


def _search(question: Question, reference: int, calls: int, values: np.ndarray) -> Iterator[np.ndarray]:
    """Fill in `values` against one background row, within `calls` calls. Yields each mask before it is scored."""
    everything = np.ones(question.size, dtype=bool)
    walk, removed = Walk(question, ~everything, everything, reference), dict[int, float]()
    untried = everything.copy()
    while calls > 0 and len(removed) < _MOST_REMOVED:
        firsts, gains = walk.order[walk.bounds[:-1]], np.abs(walk.gains)
        bars = np.where(walk.sizes > 1, _WORTH_OPENING, _WORTH_REMOVING) * max(removed.values(), default=0)
        if not len(pending := np.flatnonzero((gains >= bars) & untried[firsts])):
            break
        group = pending[gains[pending].argmax()]
        splits = walk.sizes[group] > 1
        mask = walk.split_mask(group) if splits else np.arange(question.size) != firsts[group]
        calls -= question.price(mask[None], np.array([reference]))
        yield mask
        if splits:
            walk.split(np.array([group]))
            continue
        without = question.scores(mask[None], np.array([reference]))[0]
        fall, gain = question.output - without, walk.gains[group]
        untried[firsts[group]] = False
        removed[int(firsts[group])] = max(fall, _IF_REPEATED * gain) if gain > 0 else fall
    values[:] = walk.spread(walk.gains)
    values[list(removed)] = list(removed.values())
