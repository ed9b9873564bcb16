"""Sampled Shapley values against a small background: Leverage SHAP's samples, and a regression on them."""

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.numerics.shapley_process import estimate_shapley
from unmask.numerics.shapley_sums import shapley_of_tables
from unmask.numerics.subsets import all_subsets, leverage_pairs

MOST_PARTS = 1000
_MOST_PAIRS = 2048  # in one fit, whose time is cubic; more are split between independent fits
_GROUPS = 5


def fewest_masks(size: int) -> int:
    return 2 * (size + 2) + 1


def sample_subsets(question: Question, calls: int, rng: np.random.Generator) -> Attribution:
    """Values are linear in the background, so groups of its rows get their own samples, whose errors cancel."""
    masks = calls // question.references
    values, variances, base = np.zeros(question.size), np.zeros(question.size), 0.0
    for group in np.array_split(rng.permutation(question.references), min(_GROUPS, question.references)):
        share = len(group) / question.references
        players = np.flatnonzero(question.parts.differs(group).any(axis=0))
        empty = float(question.scores(np.zeros((1, question.size), dtype=bool), group)[0])
        base += share * empty
        if 2 ** len(players) <= masks + 1:
            payoffs = question.scores(_expand_masks(all_subsets(len(players)), players, question.size), group)
            values[players] += share * shapley_of_tables(payoffs[None])[0]
            continue
        pairs = (masks - 1) // 2
        fits = -(-pairs // _MOST_PAIRS)
        for _ in range(fits):
            sample = leverage_pairs(len(players), pairs // fits, rng)
            both = _expand_masks(np.vstack([sample.masks, ~sample.masks]), players, question.size)
            kept, dropped = question.scores(both, group, low_precision=True).reshape(2, -1)
            estimate, errors = estimate_shapley(sample, kept, dropped, question.output, empty)
            values[players] += share / fits * estimate
            variances[players] += (share / fits * errors) ** 2
    settings = {"estimator": "paired subsets with a Gaussian-process regression", "subsets": masks}
    return Attribution(values, np.sqrt(variances), base, additive=True, settings=settings)


def _expand_masks(subsets: np.ndarray, players: np.ndarray, size: int) -> np.ndarray:
    """Masks over all parts, from subsets of the players. Every other part is kept."""
    masks = np.ones((len(subsets), size), dtype=bool)
    masks[:, players] = subsets
    return masks
