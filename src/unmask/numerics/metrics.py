"""Performance metrics, each with every row's influence on it. Intervals and paired differences follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from unmask.numerics.intervals import Estimate, normal_interval, placements, wilson_interval

_TINIEST = float(np.finfo(float).eps)
_FEWEST = 5  # rows that can show their own spread


@dataclass(frozen=True)
class Statistic:
    value: float
    #: For each row. The statistic errs as the mean of these does.
    influence: np.ndarray
    #: Its range, which sets the scale on which its error is taken to be normal.
    support: Literal["real", "positive", "unit"] = "real"
    #: For a share, the rows that it is among. For another in the unit range, those of the smaller class.
    trials: int = 0
    is_share: bool = False
    #: Further variance, for a class whose rows are too few to show it.
    unseen: float = 0.0

    @property
    def error(self) -> float:
        rows = len(self.influence)
        return float(np.sqrt(self.influence @ self.influence / max(rows * (rows - 1), 1) + self.unseen))

    def interval(self, risk: float = 0.05) -> Estimate:
        value = self.value
        if self.is_share or (self.support == "unit" and not 0 < value < 1):
            return wilson_interval(value * self.trials, self.trials, risk)._replace(value=value)
        if self.support == "unit":
            return Estimate(value, *expit(normal_interval(logit(value), self.error / value / (1 - value), risk)[1:]))
        if self.support == "positive" and value > 0:
            return Estimate(value, *np.exp(normal_interval(np.log(value), self.error / value, risk)[1:]))
        return normal_interval(value, self.error, risk)

    def __sub__(self, other: "Statistic") -> "Statistic":
        """The paired difference, of two statistics on the same rows."""
        return Statistic(self.value - other.value, self.influence - other.influence, unseen=self.unseen + other.unseen)


def _in_unit_range(value: float, influence: np.ndarray, trials: int, variance_by_chance: float) -> Statistic:
    return Statistic(value, influence, "unit", trials, unseen=variance_by_chance / trials * (trials < _FEWEST))


def mean(values: np.ndarray, support: Literal["real", "positive"] = "real") -> Statistic:
    return Statistic(float(values.mean()), values - values.mean(), support)


def ratio(above: np.ndarray, below: np.ndarray) -> Statistic | None:
    """sum(above) / sum(below), between 0 and 1. None where that is 0 / 0."""
    if not below.any():
        return None
    value = float(above.sum() / below.sum())
    return _in_unit_range(value, (above - value * below) / below.mean(), int(np.count_nonzero(below)), 1 / 4)


def share(hits: np.ndarray, among: np.ndarray | None = None) -> Statistic | None:
    among = np.ones(len(hits), dtype=bool) if among is None else among
    return (found := ratio(hits & among, among)) and replace(found, is_share=True)


def auc(truth: np.ndarray, scores: np.ndarray) -> Statistic | None:
    """Ties count half. Its error is DeLong's."""
    if truth.all() or not truth.any():
        return None
    wins, losses = placements(scores[truth], scores[~truth]), 1 - placements(scores[~truth], scores[truth])
    value, influence = float(wins.mean()), np.empty(len(truth))
    influence[truth], influence[~truth] = (wins - value) / truth.mean(), (losses - value) / (1 - truth.mean())
    return _in_unit_range(value, influence, min(len(wins), len(losses)), 1 / 12)


def roc_curve(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The false and true positive rates of `scores >= threshold`, and those thresholds, from infinity down."""
    negated, places = np.unique(-scores, return_inverse=True)
    false, true = (np.r_[0, np.bincount(places, rows, len(negated)).cumsum()] for rows in (~truth, truth))
    return false / false[-1], true / true[-1], np.r_[np.inf, -negated]


def kolmogorov_smirnov(truth: np.ndarray, scores: np.ndarray) -> Statistic:
    """The largest gap between the two classes' distributions of scores. Its error is that at the best threshold."""
    false, true, thresholds = roc_curve(truth, scores)
    above = scores >= thresholds[np.abs(true - false).argmax()]
    first, second = share(above, truth), share(above, ~truth)
    assert first and second
    gap = first - second
    return _in_unit_range(abs(gap.value), np.sign(gap.value) * gap.influence, min(first.trials, second.trials), 1 / 4)


def log_loss(chances: np.ndarray) -> Statistic:
    """From the probability that each row's true answer was given, with a column for each label if there are several."""
    return mean(-np.log(np.clip(chances, _TINIEST, 1)).reshape(len(chances), -1).mean(axis=1), "positive")


def macro_average(statistics: Sequence[Statistic | None]) -> Statistic:
    """One that is undefined counts as zero."""
    known = [statistic for statistic in statistics if statistic]
    value, influence = sum(s.value for s in known), np.sum([s.influence for s in known] or [np.zeros(1)], axis=0)
    count, trials = len(statistics), sum(s.trials for s in known) or 1
    unseen = sum(s.unseen if s else 1 / 4 for s in statistics) / count**2
    return Statistic(value / count, influence / count, "unit", trials, unseen=unseen)


def regression_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Statistic]:
    squared, spread = mean((predicted - truth) ** 2), mean((truth - truth.mean()) ** 2)
    root = float(np.sqrt(squared.value))
    found = {
        "rmse": Statistic(root, squared.influence / (2 * root or 1), "positive"),
        "mae": mean(np.abs(predicted - truth), "positive"),
        "bias": mean(predicted - truth),
    }
    if not spread.value:
        return found
    unexplained = squared.value / spread.value
    return {
        "r2": Statistic(1 - unexplained, (unexplained * spread.influence - squared.influence) / spread.value)
    } | found


def calibration_bins(truth: np.ndarray, chances: np.ndarray, bins: int) -> np.ndarray:
    """(bins, 3): the mean probability, the hits and the rows in each quantile bin that has any."""
    places = np.searchsorted(np.quantile(chances, np.linspace(0, 1, bins + 1)[1:-1]), chances)
    sums, hits, rows = (np.bincount(places, weights) for weights in (chances, truth, np.ones(len(truth))))
    return np.column_stack([sums / np.maximum(rows, 1), hits, rows])[rows > 0]
