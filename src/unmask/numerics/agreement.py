"""How well sums of values follow a model's outputs over random subsets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unmask.numerics.pair_terms import Pair
from unmask.numerics.ridge import ridge

_SHUFFLES = 1000
_MOST_PARTS = 256  # for the ceiling, which needs a regression


@dataclass(frozen=True)
class Agreement:
    score: float
    interval: tuple[float, float]
    #: The scores of the same values in random orders.
    shuffled: np.ndarray


def agreement(
    masks: np.ndarray,
    outputs: np.ndarray,
    values: np.ndarray,
    rng: np.random.Generator,
    pairs: Sequence[Pair] = (),
    complete: bool = False,
) -> Agreement:
    """The lower of two correlations: over all subsets, and among subsets of the same size.

    The first alone would reward any values of the right sign, since keeping more parts keeps more of the
    output. The second alone would not see a constant added to every value. A `complete` set leaves no interval.
    """
    size, shuffles = len(values), int(np.clip(2**23 // len(values), 100, _SHUFFLES))
    peak = max([np.abs(values).max(), *(abs(value) for _, _, value in pairs)]) or 1
    unit = (values / peak).astype(np.float32 if size > 10_000 else float)
    kept = masks.astype(unit.dtype)

    def predictions(places: np.ndarray) -> np.ndarray:
        """(subsets, rows of `places`): with each part's value, and its pairs, moved to these places."""
        moved = np.empty(places.shape, unit.dtype)
        np.put_along_axis(moved, places, unit, axis=1)
        terms = (value / peak * (kept[:, places[:, i]] - 0.5) * (kept[:, places[:, j]] - 0.5) for i, j, value in pairs)
        return sum(terms, kept @ moved.T)

    sums = [predictions(np.arange(size)[None])]
    for rows in np.array_split(np.arange(shuffles), 1 + shuffles * size // 2**23):
        sums.append(predictions(rng.permuted(np.tile(np.arange(size), (len(rows), 1)), axis=1)))
    predicted = np.hstack(sums).astype(float)  # (subsets, 1 + shuffles)

    sizes = masks.sum(axis=1)
    scores = _correlations(predicted - predicted.mean(axis=0), outputs - outputs.mean())
    within = _within_sizes(outputs[:, None], sizes)[:, 0]
    if np.std(within) > 1e-4 * np.std(outputs):  # otherwise all parts are alike, and only their number matters
        scores = np.minimum(scores, _correlations(_within_sizes(predicted, sizes), within))
    freedom = max(len(masks) - len(set(sizes.tolist())) - 2, 1)
    half_width = 0 if complete else 1.959964 / np.sqrt(freedom)  # Fisher's interval
    low, high = np.tanh(np.arctanh(np.clip(scores[0], -1 + 1e-15, 1 - 1e-15)) + np.array([-half_width, half_width]))
    return Agreement(float(scores[0]), (float(min(low, scores[0])), float(max(high, scores[0]))), scores[1:])


def additive_ceiling(masks: np.ndarray, outputs: np.ndarray, sizes: np.ndarray) -> float | None:
    """The score of the best values that a regression finds, each subset judged by a fit that left it out."""
    counts = masks.sum(axis=1)
    chosen = np.flatnonzero((counts >= sizes.min()) & (counts <= sizes.max()))[-2048:]
    if (parts := masks.shape[1]) > _MOST_PARTS or len(chosen) < 3 * parts:
        return None
    features, targets = masks[chosen].astype(float), outputs[chosen, None]
    if np.std(within := _within_sizes(targets, counts[chosen])) > 1e-4 * np.std(targets):
        features, targets = _within_sizes(features, counts[chosen]), within
    return float(np.sqrt(max(ridge(features, targets, np.ones(len(chosen)), 1e-3).r2, 0)))


def additive_bound(masks: np.ndarray, outputs: np.ndarray) -> float:
    """A score that no values exceed on these subsets: the lower of the best fits for the two correlations."""
    table = np.column_stack([masks, outputs])
    overall, within = table - table.mean(axis=0), _within_sizes(table, masks.sum(axis=1))
    centred = [overall, within] if np.std(within[:, -1]) > 1e-4 * np.std(outputs) else [overall]
    fitted = [(t[:, :-1] @ np.linalg.lstsq(t[:, :-1], t[:, -1], rcond=1e-9)[0], t[:, -1]) for t in centred]
    return min(1.0, *(float(np.linalg.norm(fit) / np.linalg.norm(target)) for fit, target in fitted))


def _within_sizes(columns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Centre each column within the rows that have the same subset size."""
    centred = columns.copy()
    for size in np.unique(sizes):
        centred[sizes == size] -= columns[sizes == size].mean(axis=0)
    return centred


def _correlations(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Of centred columns with a centred target. A column that is constant up to rounding scores zero."""
    lengths = np.linalg.norm(columns, axis=0)
    scores = target @ columns / (np.linalg.norm(target) * np.maximum(lengths, 1e-9))
    return np.where(lengths > 1e-9, np.clip(scores, -1, 1), 0.0)
