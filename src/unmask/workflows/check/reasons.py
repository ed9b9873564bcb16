"""Test the parts and pairs that the prose would name, on removals that the explanation was not fitted on."""

from collections.abc import Sequence

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.numerics.pair_terms import Pair, pair_features
from unmask.numerics.subsets import random_subsets

#: A part under this share of the strongest is not worth a sentence.
SLIGHT = 0.05
_EACH_SIDE = 3
_ROUND = 4  # subsets from which each part is removed, or to which it is added
_SLOW, _CANDIDATES_IF_SLOW, _ROUNDS_IF_SLOW, _ROUNDS = 512, 3, 2, 16
_STANDARD_ERRORS = 1.5
_ROUGH = 4  # a measured effect is of roughly the claimed size if it is within this factor
_ENDS = 0.2  # the weight of the empty and the whole input among all sizes of subset


def confirm_parts(
    question: Question, attribution: Attribution, references: np.ndarray, rng: np.random.Generator
) -> tuple[int, ...]:
    """The strongest parts whose mean effect on the model has their value's direction and rough size."""
    values, slow = attribution.values, question.budget.usual <= _SLOW and not question.budget.stated
    order = np.argsort(-np.abs(values), kind="stable")
    order = order[np.abs(values[order]) > SLIGHT * np.abs(values).max()]
    if attribution.exact and attribution.additive:  # these are the mean effects, over all subsets
        return tuple(order[: 10 * _EACH_SIDE].tolist())
    leaders = np.concatenate([order[sign * values[order] > 0][:_EACH_SIDE] for sign in (1, -1)])
    candidates = order[np.isin(order, leaders)][: _CANDIDATES_IF_SLOW if slow else None].tolist()

    tested = {}
    for part in candidates:
        if effect := _mean_effect(question, part, references, _ROUNDS_IF_SLOW if slow else _ROUNDS, rng):
            tested[part] = effect
    if not tested:
        return ()
    claims, (effects, errors) = values[list(tested)], np.array(list(tested.values())).T
    if not attribution.additive:  # such values have a unit of their own
        claims = claims * max(np.median(effects / claims), 0)
    agrees = np.sign(claims) * effects > _STANDARD_ERRORS * errors
    sized = (np.abs(claims) < _ROUGH * np.abs(effects)) & (np.abs(effects) - errors < _ROUGH * np.abs(claims))
    return tuple(np.array(list(tested))[agrees & sized].tolist())


def _mean_effect(
    question: Question, part: int, references: np.ndarray, rounds: int, rng: np.random.Generator
) -> tuple[float, float] | None:
    """A part's Shapley value and its standard error, sampled until the sign is clear. None if there are no calls."""
    size, known = question.size, question.check_subsets[0]

    def effects(masks: np.ndarray) -> np.ndarray | None:
        both = np.vstack([masks | (np.arange(size) == part), masks & (np.arange(size) != part)])
        if question.budget.stated and question.price(both, references) > question.budget.left:
            return None
        with_part, without = question.scores(both, references, low_precision=True).reshape(2, -1)
        return with_part - without

    if (ends := effects(np.array([[False], [True]]).repeat(size, axis=1))) is None:
        return None
    inner, estimate = np.zeros(0), None
    for start in range(0, rounds * _ROUND, _ROUND):
        masks = known[start : start + _ROUND]  # the check has scored these, which halves the calls
        if len(masks) < _ROUND or size <= 6:
            masks = random_subsets(size, np.round(size * (np.arange(_ROUND) + 1) / (_ROUND + 1)).astype(int), rng)
        if (more := effects(masks)) is None:
            break
        inner = np.r_[inner, more]
        mean = _ENDS * ends.mean() + (1 - _ENDS) * inner.mean()
        estimate = float(mean), float((1 - _ENDS) * inner.std(ddof=1) / np.sqrt(len(inner)))
        if abs(estimate[0]) > 2 * _STANDARD_ERRORS * estimate[1] or (
            rounds <= _ROUNDS_IF_SLOW and abs(estimate[0]) > _STANDARD_ERRORS * estimate[1]
        ):
            break
    return estimate


def confirm_pairs(question: Question, values: np.ndarray, pairs: Sequence[Pair]) -> tuple[int, ...]:
    """The positions in `pairs` of those that a regression on the check's subsets bears out. It takes no calls."""
    masks, scores = question.check_subsets
    if not pairs or len(masks) < len(pairs) + 3:
        return ()
    design = np.column_stack([pair_features(masks, pairs), masks @ values, np.ones(len(masks))])
    inverse = np.linalg.pinv(design)
    fitted = inverse @ scores
    variance = np.sum((scores - design @ fitted) ** 2) / max(len(masks) - design.shape[1], 1)
    errors = np.sqrt(variance * np.sum(inverse**2, axis=1))
    return tuple(
        position
        for position, (_, _, claim) in enumerate(pairs)
        if np.sign(claim) * fitted[position] > max(_STANDARD_ERRORS * errors[position], abs(claim) / _ROUGH)
    )
