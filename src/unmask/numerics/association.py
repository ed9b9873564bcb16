"""Find the values of a feature that are associated with one class."""

from typing import NamedTuple

import numpy as np

_BINS, _GAPS, _COMMON, _FEWEST = 32, 4, 0.02, 4
_CLEAN_CUT = 1.2  # where values fall into two clumps, a cut between them beats one that fits a few more by luck
_TWO_SIDED = 0.9  # a range with two ends has more ways to fit by chance


class ValueRange(NamedTuple):
    """Values from `low` to `high`, both included, go with class `label`. Missing values are NaN to NaN."""

    strength: float
    label: int
    low: float
    high: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) if np.isnan(self.low) else (values >= self.low) & (values <= self.high)


def association_scores(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """(cues, classes): the z score of each cue's excess in each class, from the rows of that class that carry it.

    With two classes, a cue and its absence score the same. The rarer of the two gets a slight lead.
    """
    carriers, size = counts.sum(axis=1, keepdims=True), totals.sum()
    rate, prior = carriers / size, totals / size
    spread = np.sqrt(size * rate * (1 - rate) * prior * (1 - prior))
    scores = (counts - carriers * prior) / np.maximum(spread, 1e-12) * (1 - 0.02 * rate)
    return np.where((counts >= _FEWEST) & (spread > 0), scores, 0)


def contingency_table(bins: np.ndarray, size: int, labels: np.ndarray, classes: int) -> np.ndarray:
    """(bins, classes) counts."""
    return np.bincount(bins * classes + labels, minlength=size * classes).reshape(size, classes)


def best_range(values: np.ndarray, labels: np.ndarray, classes: int) -> ValueRange:
    """The range of a number, or its being missing, that goes most with any one class."""
    known, totals = ~np.isnan(values), np.bincount(labels, minlength=classes)
    missing = association_scores(np.bincount(labels[~known], minlength=classes)[None], totals)[0]
    best = ValueRange(float(missing.max()), int(missing.argmax()), np.nan, np.nan)
    distinct, uses = np.unique(values[known], return_counts=True)
    if len(distinct) < 2:
        return best
    starts = np.arange(len(distinct))  # of the bins
    if len(distinct) > _BINS:  # a common value, such as a code for "unknown", gets a bin to itself
        common = np.flatnonzero((uses >= _COMMON * len(values)) & (uses >= _FEWEST))
        even = np.searchsorted(uses.cumsum(), np.arange(_BINS) * known.sum() / _BINS, "right")
        gaps = np.argsort(-np.diff(distinct))[:_GAPS] + 1
        starts = np.unique(np.r_[even, gaps, common, common + 1].clip(max=len(distinct) - 1))
    bins = np.searchsorted(distinct[starts], values[known], "right") - 1
    running = np.vstack(
        [np.zeros(classes), contingency_table(bins, len(starts), labels[known], classes).cumsum(axis=0)]
    )
    first, end = np.triu_indices(len(starts) + 1, 1)
    inner = (first > 0) & (end < len(starts))
    scores = association_scores(running[end] - running[first], totals) * np.where(inner, _TWO_SIDED, 1)[:, None]
    before = np.r_[0, distinct[starts[1:]] - distinct[starts[1:] - 1], 0] > np.ptp(distinct) / 3
    scores *= np.where((before[first] | before[end]) & ~inner, _CLEAN_CUT, 1)[:, None]
    place, label = np.unravel_index(scores.argmax(), scores.shape)
    if scores[place, label] <= best.strength:
        return best
    lows, highs = np.r_[-np.inf, distinct[starts[1:]]], np.r_[distinct[starts[1:] - 1], np.inf]
    if not inner[place]:  # midway between the values, or fresh ones would fall just outside
        lows[1:] = highs[:-1] = (lows[1:] + highs[:-1]) / 2
    return ValueRange(float(scores[place, label]), int(label), float(lows[first[place]]), float(highs[end[place] - 1]))
