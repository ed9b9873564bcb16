"""Estimates with intervals. `risk` is the chance that an interval misses; share it out to cover several at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

_RESAMPLES, _MANY = 1000, 1000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def normal_interval(value: float, error: float, risk: float = 0.05) -> Estimate:
    half_width = -ndtri(risk / 2) * error
    return Estimate(float(value), float(value - half_width), float(value + half_width))


def student_interval(samples: np.ndarray, risk: float = 0.05) -> np.ndarray:
    """(2, ...): the ends of Student's interval for the mean along the first axis."""
    half_width = -stdtrit(len(samples) - 1, risk / 2) * samples.std(0, ddof=1) / np.sqrt(len(samples))
    return np.array([samples.mean(0) - half_width, samples.mean(0) + half_width])


def wilson_interval(hits: float, trials: float, risk: float = 0.05) -> Estimate:
    """Wilson's interval, which keeps its coverage near 0 and 1."""
    z, rate = -ndtri(risk / 2), hits / trials
    middle = (hits + z * z / 2) / (trials + z * z)
    half_width = z * np.sqrt(trials * rate * (1 - rate) + z * z / 4) / (trials + z * z)
    return Estimate(
        float(rate), float(np.clip(middle - half_width, 0, rate)), float(np.clip(middle + half_width, rate, 1))
    )


def clustered_interval(hits: np.ndarray, trials: np.ndarray, risk: float = 0.05) -> Estimate:
    """Wilson's interval for trials that come in clusters, at their effective number (Kish's design effect).

    Where all or none are hits, nothing shows how alike a cluster's trials are, so each cluster counts once.
    """
    clusters, total = len(trials), trials.sum()
    rate, effective = hits.sum() / total, float(clusters)
    if clusters > 1 and 0 < rate < 1:
        variance = ((hits - rate * trials) ** 2).sum() / total**2 * clusters / (clusters - 1)
        effective = min(total, rate * (1 - rate) / variance) if variance else total
    return wilson_interval(rate * effective, effective, risk)._replace(value=float(rate))


def mean_interval(values: np.ndarray, rng: np.random.Generator, risk: float = 0.05) -> Estimate:
    """The mean. A small sample is bootstrapped, as changes in probability are too skewed for Student's interval."""
    if len(values) > _MANY:
        return normal_interval(values.mean(), values.std(ddof=1) / np.sqrt(len(values)), risk)
    means = values[rng.integers(len(values), size=(_RESAMPLES, len(values)))].mean(axis=1)
    low, high = np.quantile(means, [risk / 2, 1 - risk / 2])
    return Estimate(float(values.mean()), float(min(low, values.mean())), float(max(high, values.mean())))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """The difference of two independent estimates (Newcombe's method)."""
    gap = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(gap, float(gap - below), float(gap + above))


def rate_ratio(hits: float, trials: int, other_hits: float, other_trials: int, risk: float = 0.05) -> Estimate:
    """One rate over another, independent one, which is above zero. Half a hit is added for the interval (Katz)."""
    counts, sizes = np.array([hits, other_hits]) + 0.5, np.array([trials, other_trials]) + 1
    value, rates = float(hits / trials / (other_hits / other_trials)), counts / sizes
    _, low, high = np.exp(normal_interval(np.log(rates[0] / rates[1]), np.sqrt(np.sum(1 / counts - 1 / sizes)), risk))
    return Estimate(value, float(min(low, value)), float(max(high, value)))


def average(first: Estimate, second: Estimate) -> Estimate:
    """The mean of two independent estimates."""
    return Estimate(*(end / 2 for end in difference(first, Estimate(-second.value, -second.high, -second.low))))


def placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of `others` below it, with ties counting half."""
    others = np.sort(others)
    distinct, places = np.unique(scores, return_inverse=True)  # sorted keys are found several times as fast
    below = np.searchsorted(others, distinct, "left") + np.searchsorted(others, distinct, "right")
    return below[places] / (2 * len(others))


def auc_with_variance(above: np.ndarray, below: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, with ties counting half, and DeLong's variance of it."""
    wins, losses = placements(above, below), placements(below, above)
    return float(wins.mean()), float(wins.var(ddof=1) / len(above) + losses.var(ddof=1) / len(below))
