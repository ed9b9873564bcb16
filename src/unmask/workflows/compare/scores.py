"""From measurements on single inputs to scores with 95% intervals."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
from scipy import stats

from unmask.numerics import intervals

RATES = ("robustness", "deduction", "augmentation", "synthetic")
_RESAMPLES = 200


def mean(samples: Sequence[float]) -> tuple[float, float, float]:
    """With Student's interval; NaN for what too few samples cannot give."""
    if len(samples) < 2:
        return (samples[0] if len(samples) else np.nan), np.nan, np.nan
    middle, reach = float(np.mean(samples)), stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)
    return middle, middle - reach, middle + reach


def rate(samples: Sequence[float]) -> tuple[float, float, float]:
    """For shares, with Wilson's interval: no samples from 0 to 1 vary more than hits and misses do."""
    return intervals.wilson_interval(sum(samples), len(samples)) if len(samples) > 1 else mean(samples)


def leading(values: np.ndarray, share: float = 0.1) -> np.ndarray:
    """The most supportive parts: a share of them, and one at least."""
    return np.argsort(-values, kind="stable")[: max(1, round(share * len(values)))]


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    return len(np.intersect1d(top := leading(first), leading(second))) / len(top)


def sparsity(values: np.ndarray) -> float:
    """The area under the mass around zero. Values that are all zero single nothing out."""
    peak = np.abs(values).max()
    return float(1 - np.abs(values).mean() / peak) if peak else 0.0


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Equal values agree even if they are constant; otherwise a constant agrees with nothing."""
    if not (np.ptp(first) and np.ptp(second)):
        return float(np.array_equal(first, second))
    return float(np.corrcoef(stats.rankdata(first), stats.rankdata(second))[0, 1])


def agreement(values: list[list[np.ndarray]]) -> np.ndarray:
    """(methods, methods) mean rank correlations, from each method's values for each input."""
    return np.array([[np.mean(list(map(rank_correlation, a, b))) for b in values] for a in values])


def no_contrast(classes: Sequence[Hashable]) -> str | None:
    if any(own is None for own in classes):
        return "The model gives a quantity, so there are no classes to contrast. Pass labels that group the inputs."
    if sum(times > 1 for times in Counter(classes).values()) < 2:
        return "It takes two classes with two inputs or more each, among those used. Pass more such inputs, or labels."
    return None


def contrast(
    leaders: list[list[str]], classes: Sequence[Hashable], rng: np.random.Generator
) -> tuple[float, float, float]:
    """The chi-squared distance between classes' histograms of leading parts, as a mean over pairs of classes."""
    kinds = {kind: place for place, kind in enumerate(dict.fromkeys(kind for own in leaders for kind in own))}
    counts = np.array([np.bincount([kinds[kind] for kind in own], minlength=len(kinds)) for own in leaders])
    groups = [[i for i, own in enumerate(classes) if own == label] for label, n in Counter(classes).items() if n > 1]

    def distance(members: Sequence[Sequence[int] | np.ndarray]) -> float:
        shares = [counts[own].sum(axis=0) / counts[own].sum() for own in members]
        return float(
            np.mean([np.sum((p - q) ** 2 / np.maximum(p + q, 1e-300)) / 2 for p, q in combinations(shares, 2)])
        )

    middle = distance(groups)
    reach = 1.96 * np.std([distance([rng.choice(own, len(own)) for own in groups]) for _ in range(_RESAMPLES)])
    return middle, max(middle - reach, 0), min(middle + reach, 1)
