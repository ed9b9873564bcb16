"""Shapley values and sensitivities on a graph, from single deletions in random subgraphs (Owen 1972; Morris 1991)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import comb

from unmask.core.attribution import Attribution
from unmask.core.gradients import Gradients
from unmask.core.question import Question
from unmask.methods.graph.common import graph_parts
from unmask.methods.graph.edge_weights import TRIAL_CALLS, require_zero_weight_equals_deletion
from unmask.numerics.sampling_error import widen
from unmask.numerics.subsets import all_subsets

_FEWEST, _STEADY, _ENOUGH = 4, 32, 128  # subgraphs
_ABSENT, _PRESENT = 0.2, 0.8  # an edge's weight for a gradient, which at 0 or 1 misses much of the step between them
_FOR_PAIRS = 512  # the most calls of a budget that are left to the search for pairs
_CELLS = 2**24  # of masks, laid out at once


@dataclass(frozen=True)
class GraphShapley:
    """Average each part's effect over random subgraphs, from empty to whole. The values add up to the output.

    An effect is the output with the part less the output without it. Its mean is the Shapley value, and its mean size
    is the sensitivity. Where edges are too many to delete each, gradients choose which, and stand in for the rest.
    """

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        parts, size, budget = graph_parts(question, "graph_shapley"), question.size, question.budget
        every_subset = 2 ** min(size, 64) - 1
        fewest = TRIAL_CALLS + _STEADY // 2 if parts.by_edge else _FEWEST * (size + 1)
        enough = budget.usual if budget.stated else min(_ENOUGH * (size + 1), budget.usual // 2)
        calls = budget.plan(min(fewest + 1, every_subset), enough)
        if every_subset <= calls:
            return _enumerate(question)

        calls = max(fewest + 1, min(calls, budget.left - min(budget.left // 4, _FOR_PAIRS)))
        question.predictor.expect(calls)
        base = float(question.scores(np.zeros((1, size), dtype=bool))[0])
        calls, notes = calls - 1, []
        if parts.by_edge and calls < _STEADY * (size + 1):
            require_zero_weight_equals_deletion(question)
            calls -= TRIAL_CALLS
            masks = _subgraphs(size, min(_STEADY, calls), rng)
            effects = _gradients(question, masks)
            deleted = np.argsort(-np.abs(effects).mean(axis=0), kind="stable")[: max(calls // len(masks) - 2, 0)]
            notes.append(
                f"Gradients stand in for deletion on {size - len(deleted):,} of the {size:,} edges, the weakest. "
                "Their errors cover only the sampling."
            )
        else:
            masks = _subgraphs(size, calls // (size + 1), rng)
            effects, deleted = np.zeros(masks.shape), np.arange(size)
        if len(deleted):
            chunks = np.array_split(masks, min(len(masks), 1 + masks.size * len(deleted) // _CELLS))
            effects[:, deleted] = np.vstack([_deletions(question, chunk, deleted) for chunk in chunks])
            question.clear_history()  # a regression on such near duplicates would find pairs that are not there

        samples = (effects[::2] + effects[1::2]) / 2
        values, squares = samples.mean(axis=0), np.square(effects).mean(axis=0)
        # The total is known. What the sample misses of it goes to the parts that have effects.
        values += (question.output - base - values.sum()) * (squares / squares.sum() if squares.any() else 1 / size)
        variances = np.square(np.diff(samples, axis=0)).mean(axis=0) / 2  # from neighbouring strata
        return Attribution(
            values,
            widen(np.sqrt(variances / len(samples)), len(samples) - 1),
            base,
            additive=True,
            settings={"subgraphs": len(masks)},
            notes=tuple(notes),
            fields={"sensitivity": np.abs(effects).mean(axis=0)},
        )


def _enumerate(question: Question) -> Attribution:
    size = question.size
    question.predictor.expect(2**size - 1)
    masks = all_subsets(size)
    scores, others = question.scores(masks), masks[masks[:, 0]].sum(axis=1) - 1
    weights = 1 / (size * comb(size - 1, others))
    values, sensitivity = np.zeros(size), np.zeros(size)
    for part, present in enumerate(masks.T):
        effects = scores[present] - scores[~present]  # in binary order, both list the other parts' subsets alike
        values[part], sensitivity[part] = weights @ effects, weights @ np.abs(effects)
    return Attribution(
        values,
        np.zeros(size),
        float(scores[0]),
        exact=True,
        enumerated=True,
        additive=True,
        noise_gain=float(np.sqrt(2 * weights @ weights)),
        fields={"sensitivity": sensitivity},
    )


def _subgraphs(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Masks that keep each part with a stratified, uniform probability. Each is followed by its complement."""
    half = count // 2
    probabilities = (np.arange(half) + rng.random(half)) / (2 * half)
    masks = rng.random((half, size)) < probabilities[:, None]
    return np.stack([masks, ~masks], axis=1).reshape(-1, size)


def _deletions(question: Question, masks: np.ndarray, deleted: np.ndarray) -> np.ndarray:
    """(masks, deleted): each of these parts' effect in each subgraph."""
    variants = np.repeat(masks[:, None], len(deleted) + 1, axis=1)  # the last of each stays as it is
    variants[:, np.arange(len(deleted)), deleted] ^= True
    scores = question.scores(variants.reshape(-1, question.size)).reshape(len(masks), -1)
    return (scores[:, -1:] - scores[:, :-1]) * np.where(masks[:, deleted], 1, -1)


def _gradients(question: Question, masks: np.ndarray) -> np.ndarray:
    """(masks, parts): the gradient in each edge's weight, near each subgraph."""
    parts: Any = question.parts
    gradients = Gradients(question)
    weights = np.column_stack([np.where(masks, _PRESENT, _ABSENT), np.ones(len(masks))]).astype(gradients.point.dtype)
    batches = np.split(weights[:, parts.edge_owners], range(gradients.batch, len(masks), gradients.batch))
    by_part = np.vstack([gradients.pool(gradients.at(batch)[1]) for batch in batches])
    gradients.refuse_unreachable()
    return by_part
