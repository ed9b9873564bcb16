"""Test the parts and pairs that the prose would name, on removals that the explanation was not fitted on."""

from collections.abc import Sequence

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.numerics.pair_terms import Pair, pair_features

#: A part under this share of the strongest is not worth a sentence.
SLIGHT = 0.05
_EACH_SIDE, _MOST_IF_EXACT = 3, 30
_ROUND = 4  # subsets in which a part is switched at a time
_SLOW, _SWITCHED_IF_SLOW, _ROUNDS_IF_SLOW, _ROUNDS = 512, 3, 2, 16
_STANDARD_ERRORS = 2
_ROUGH = 4  # a measured effect is of roughly the claimed size if it is within this factor


def confirm_parts(
    question: Question, attribution: Attribution, pairs: Sequence[Pair], references: np.ndarray
) -> tuple[int, ...]:
    """The strongest parts whose mean effect on the model has their value's direction and rough size.

    A regression on the check's subsets takes no calls. A part that it leaves in doubt is switched in those subsets.
    """
    values = attribution.values
    order = np.argsort(-np.abs(values), kind="stable")
    order = order[np.abs(values[order]) > SLIGHT * np.abs(values).max()]
    if attribution.exact and attribution.additive:  # these are the mean effects, over all subsets
        return tuple(order[:_MOST_IF_EXACT].tolist())
    leaders = np.concatenate([order[sign * values[order] > 0][:_EACH_SIDE] for sign in (1, -1)])
    parts, (masks, scores) = order[np.isin(order, leaders)], question.check_subsets
    if not len(parts) or not len(masks):
        return ()

    others = np.delete(masks, parts, axis=1)
    covariates = [pair_features(masks, pairs), others @ np.delete(values, parts), others.sum(axis=1)]
    effects, errors = _regress(scores, masks[:, parts], covariates)
    slow = question.budget.usual <= _SLOW and not question.budget.stated
    doubtful = np.flatnonzero((np.abs(effects) <= _STANDARD_ERRORS * errors)[: _SWITCHED_IF_SLOW if slow else None])
    switched = _switch(question, parts[doubtful], references, _ROUNDS_IF_SLOW if slow else _ROUNDS)
    for position, differences in zip(doubtful, switched, strict=True):
        if len(differences):
            effects[position], errors[position] = differences.mean(), _standard_error(differences)

    claims = values[parts]
    agrees = np.sign(claims) * effects > _STANDARD_ERRORS * errors
    if not attribution.additive and agrees.any():  # such values have a unit of their own
        claims = claims * np.median((effects / claims)[agrees])
    sized = (np.abs(claims) < _ROUGH * np.abs(effects)) & (np.abs(effects) - errors < _ROUGH * np.abs(claims))
    return tuple(parts[agrees & sized].tolist())


def confirm_pairs(question: Question, values: np.ndarray, pairs: Sequence[Pair]) -> tuple[int, ...]:
    """The positions in `pairs` of those that a regression on the check's subsets bears out. It takes no calls."""
    masks, scores = question.check_subsets
    if not pairs or not len(masks):
        return ()
    claims = np.array([value for _, _, value in pairs])
    effects, errors = _regress(scores, pair_features(masks, pairs), [masks @ values])
    bars = np.maximum(_STANDARD_ERRORS * errors, np.abs(claims) / _ROUGH)
    return tuple(np.flatnonzero(np.sign(claims) * effects > bars).tolist())


def _regress(scores: np.ndarray, features: np.ndarray, covariates: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's coefficient and its standard error, which is infinite if the subsets do not determine it."""
    design = np.column_stack([features, *covariates, np.ones(len(scores))]).astype(float)
    design[:, features.shape[1] :] /= np.maximum(np.abs(design[:, features.shape[1] :]).max(axis=0), 1e-300)
    inverse = np.linalg.pinv(design, rcond=1e-9)
    coefficients, resolution = inverse @ scores, np.diag(inverse @ design)
    freedom = len(scores) - round(resolution.sum())
    variance = np.sum((scores - design @ coefficients) ** 2) / max(freedom, 1)
    errors = np.where(resolution > 1 - 1e-6, np.sqrt(variance * np.sum(inverse**2, axis=1)), np.inf)
    exact = variance <= 1e-12 * np.var(scores) and freedom > 0
    return coefficients[: features.shape[1]], errors[: features.shape[1]] + (0 if exact or freedom >= 4 else np.inf)


def _switch(question: Question, parts: np.ndarray, references: np.ndarray, rounds: int) -> list[np.ndarray]:
    """For each part, what it adds in some of the check's subsets: in more of them until the sign is clear."""
    masks, scores = question.check_subsets
    differences, doubtful = [np.zeros(0) for _ in parts], list(range(len(parts)))
    for start in range(0, min(rounds * _ROUND, len(masks) - 1), _ROUND):
        subsets, known = masks[start : start + _ROUND], scores[start : start + _ROUND]
        if not (doubtful := doubtful[: question.budget.left // (len(subsets) * len(references))]):
            break
        switched = np.vstack([subsets ^ (np.arange(question.size) == part) for part in parts[doubtful]])
        table = question.scores(switched, references, low_precision=True).reshape(len(doubtful), -1)
        for at, row in zip(doubtful, table, strict=True):
            differences[at] = np.r_[differences[at], np.where(subsets[:, parts[at]], known - row, row - known)]
        doubtful = [at for at in doubtful if abs(differences[at].mean()) <= 3 * _standard_error(differences[at])]
    return differences


def _standard_error(samples: np.ndarray) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))
