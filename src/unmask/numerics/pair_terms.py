"""Pairwise interaction terms on top of one value a part. A pair (i, j, value) adds value (z_i - 1/2) (z_j - 1/2)."""

from collections.abc import Sequence

import numpy as np

Pair = tuple[int, int, float]

MOST_PAIRS = 5
_MOST_CANDIDATES = 400  # parts, those of largest value
_ADDITIVE_ENOUGH = 0.1  # the share of the variance that the values may leave unexplained
_LEAST_GAIN = 0.01  # the share of the variance that a pair must explain


def pair_features(masks: np.ndarray, pairs: Sequence[Sequence[float]]) -> np.ndarray:
    """(masks, pairs): each pair's term for a value of 1."""
    first, second = (np.array([pair[side] for pair in pairs], dtype=int) for side in (0, 1))
    return (masks[:, first] - 0.5) * (masks[:, second] - 0.5)


def predict(masks: np.ndarray, values: np.ndarray, pairs: Sequence[Pair] = ()) -> np.ndarray:
    """What an explanation predicts for each mask, up to a constant."""
    return masks @ values + pair_features(masks, pairs) @ np.array([value for _, _, value in pairs])


def fit_pairs(masks: np.ndarray, outputs: np.ndarray, values: np.ndarray, complete: bool) -> tuple[Pair, ...]:
    """The few pairs that best explain what the values leave over, strongest first, by orthogonal matching pursuit.

    Unless the masks are a `complete` set, a pair must be more likely than chance. Parts of large value interact most
    often, so the bar rises with the ranks of the two.
    """
    leftover, total = outputs - masks @ values, np.var(outputs)
    residuals = leftover - leftover.mean()
    if np.var(residuals) <= _ADDITIVE_ENOUGH * total or total == 0:
        return ()
    candidates = np.argsort(-np.abs(values), kind="stable")[:_MOST_CANDIDATES]
    signs, ranks = np.where(masks[:, candidates], 1.0, -1.0), np.arange(1, len(candidates) + 1)
    variances = np.maximum(1 - (signs.T @ signs / len(masks)) ** 2, 1e-9)
    # A mask and its complement give a pair the same term, so they count as one sample.
    samples = len(np.unique(np.packbits(masks ^ masks[:, :1], axis=1), axis=0))
    bars = np.zeros(1) if complete else (2 * np.log(np.outer(ranks, ranks)) + 2) / samples

    chosen: list[tuple[int, int]] = []
    coefficients = np.zeros(0)
    while len(chosen) < MOST_PAIRS and (unexplained := np.var(residuals)) > _LEAST_GAIN * total:
        gains = np.triu(((signs.T * residuals) @ signs / len(masks)) ** 2 / variances, 1)
        evidence = -np.log(np.maximum(1 - gains / unexplained, 1e-12)) - bars
        best = np.unravel_index(np.where(gains >= _LEAST_GAIN * total, evidence, -1).argmax(), gains.shape)
        if evidence[best] <= 0 or gains[best] < _LEAST_GAIN * total:
            break
        first, second = sorted(candidates[list(best)].tolist())
        chosen.append((first, second))
        design = np.column_stack([pair_features(masks, chosen), np.ones(len(masks))])
        coefficients = np.linalg.lstsq(design, leftover)[0]
        residuals = leftover - design @ coefficients
    pairs = [(i, j, float(value)) for (i, j), value in zip(chosen, coefficients, strict=False)]
    return tuple(sorted(pairs, key=lambda pair: -abs(pair[2])))
