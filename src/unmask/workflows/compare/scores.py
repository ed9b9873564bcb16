"""From measurements on single inputs to scores with 95% intervals."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain, combinations

import numpy as np
from scipy import stats

from unmask.numerics import intervals

RATES = ("robustness", "deduction", "augmentation", "synthetic")
_RESAMPLES = 200


def mean(samples: Sequence[float]) -> tuple[float, float, float]:
    """With Student's interval; NaN for what too few samples cannot give."""
    if len(samples) < 2:
        return (samples[0] if len(samples) else np.nan), np.nan, np.nan
    average, margin = float(np.mean(samples)), stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)
    return average, average - margin, average + margin


def rate(samples: Sequence[float]) -> tuple[float, float, float]:
    """For shares, with Wilson's interval: no samples from 0 to 1 vary more than hits and misses do."""
    return intervals.wilson_interval(sum(samples), len(samples)) if len(samples) > 1 else mean(samples)


def top_parts(values: np.ndarray, share: float = 0.1) -> np.ndarray:
    """The positions of the highest values: a share of them, and one at least."""
    return np.argsort(-values, kind="stable")[: max(1, round(share * len(values)))]


def top_overlap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.isin(top_parts(first), top_parts(second)).mean())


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


def why_no_contrastivity(classes: Sequence[Hashable]) -> str | None:
    if any(label is None for label in classes):
        return "No classes are known for this model, so none can be contrasted. Pass labels that group the inputs."
    if sum(times > 1 for times in Counter(classes).values()) < 2:
        return "It takes two classes with two inputs or more each, among those used. Pass more such inputs, or labels."
    return None


def contrastivity(
    top_names: list[list[str]], classes: Sequence[Hashable], rng: np.random.Generator
) -> tuple[float, float, float]:
    """The chi-squared distance between classes' histograms of top parts, as a mean over pairs of classes."""
    codes = {name: code for code, name in enumerate(dict.fromkeys(chain.from_iterable(top_names)))}
    counts = np.array([np.bincount([codes[name] for name in names], minlength=len(codes)) for names in top_names])
    repeated = [label for label, times in Counter(classes).items() if times > 1]
    by_class = [np.flatnonzero([other == label for other in classes]) for label in repeated]

    def distance(groups: list[np.ndarray]) -> float:
        shares = [counts[rows].sum(axis=0) / counts[rows].sum() for rows in groups]
        pairs = [np.sum((p - q) ** 2 / np.maximum(p + q, 1e-300)) / 2 for p, q in combinations(shares, 2)]
        return float(np.mean(pairs))

    value = distance(by_class)
    margin = 1.96 * np.std([distance([rng.choice(rows, len(rows)) for rows in by_class]) for _ in range(_RESAMPLES)])
    return value, max(value - margin, 0), min(value + margin, 1)
