"""Find the few pairs of parts that act together, where one value a part is not enough."""

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.numerics.pair_terms import Pair, fit_pairs
from unmask.numerics.subsets import all_subsets, random_subsets

_FEWEST_SUBSETS, _SUBSETS = 32, 512
_ALL_UP_TO = 8  # parts
_MOST_REFERENCES = 64
_MOST_CELLS = 2**25


def free_pairs(question: Question, attribution: Attribution, rng: np.random.Generator) -> tuple[Pair, ...] | None:
    """The pairs that take no further calls to find. None if the method's calls cannot show them."""
    if attribution.pairs is not None or not attribution.additive:
        return attribution.pairs
    if attribution.enumerated:
        return pairs_by_sampling(question, attribution.values, 0, rng)
    return pairs_from_history(question, attribution.values)


def pairs_from_history(question: Question, values: np.ndarray) -> tuple[Pair, ...] | None:
    """From the subsets that a method has scored, at no further calls. None if those are too few."""
    masks, scores = question.history()
    kept = masks.mean(axis=1)
    inner = (kept >= 0.1) & (kept <= 0.9)  # nearly empty and nearly whole inputs are unlike the rest
    if inner.sum() < _FEWEST_SUBSETS:
        return None
    return fit_pairs(masks[inner], scores[inner], values, complete=False)


def pairs_by_sampling(question: Question, values: np.ndarray, calls: int, rng: np.random.Generator) -> tuple[Pair, ...]:
    """From new subsets, of which the model has to answer at most `calls`."""
    size = question.size
    if complete := size <= _ALL_UP_TO:
        masks = all_subsets(size)
    else:
        count = min(_SUBSETS, _MOST_CELLS // size) // 2
        half = random_subsets(size, np.round(size * rng.uniform(0.15, 0.5, count)).astype(int), rng)
        masks = np.stack([half, ~half], axis=1).reshape(-1, size)
    references = question.draw_references(int(np.clip(calls // len(masks), 8, _MOST_REFERENCES)), rng)
    if question.price(masks, references) > calls:
        masks, complete = masks[: calls // len(references)], False
    if not complete and len(masks) < _FEWEST_SUBSETS:
        return ()
    question.predictor.expect(len(masks) * len(references), "Finding pairs")
    return fit_pairs(masks, question.scores(masks, references, low_precision=True), values, complete)
