"""Does a column's effect on real rows last on artificial ones?

Any model may answer artificial rows oddly, so that alone is no evidence. A surrogate, fitted to the model's answers on
real rows only, says what swapping a column's value should do. An honest model does about that wherever it is asked.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingRegressor

from unmask.workflows.fooling.result import HIDDEN

Predict = Callable[[np.ndarray], np.ndarray]
_CATEGORIES = 63  # the rarer ones count as one
_RESAMPLES, _RISK = 1000, 0.005
_SWITCH = 0.25  # of the answers' variance on real rows


def fit_surrogate(rows: np.ndarray, answers: np.ndarray, numeric: np.ndarray, used: np.ndarray) -> Predict:
    """A small booster on the `used` columns."""

    def coded(values: np.ndarray) -> np.ndarray:
        return np.where(numeric, np.where(np.isinf(values), np.nan, values), np.minimum(values, _CATEGORIES))[:, used]

    booster = HistGradientBoostingRegressor(
        learning_rate=0.15,
        max_iter=60,
        max_leaf_nodes=int(np.clip(len(rows) // 100, 4, 16)),
        min_samples_leaf=int(np.clip(len(rows) // 30, 5, 20)),
        categorical_features=~numeric[used],
        early_stopping=False,
        random_state=0,
    ).fit(coded(rows), answers)
    return lambda values: booster.predict(coded(values))


def swapped(rows: np.ndarray, columns: np.ndarray, donors: np.ndarray) -> np.ndarray:
    return np.where(columns, donors, rows)


def nudged(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Move each value by its column's step, which is relative for values beyond 1 and -1."""
    return rows + steps * np.abs(np.where(np.isfinite(rows), rows, 0)).clip(1)


@dataclass(frozen=True)
class SwapEffect:
    """The answers for some rows with one value in a column, and with another."""

    before: np.ndarray
    after: np.ndarray
    #: The difference that the surrogate expects.
    expected: np.ndarray

    def as_log_odds(self, floor: float) -> "SwapEffect":
        before, after = (logit(np.clip(scores, floor, 1 - floor)) for scores in (self.before, self.after))
        return SwapEffect(before, after, self.expected)

    def slopes(self, weights: np.ndarray) -> np.ndarray:
        """The model's difference per unit of the expected one, for each row of weights."""
        total = weights @ self.expected**2
        return weights @ (self.expected * (self.after - self.before)) / np.where(total, total, np.nan)


def bootstrap_weights(sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weights for samples that stem from these real rows: first all ones, then draws of a Bayesian bootstrap."""
    weights = rng.exponential(size=(_RESAMPLES + 1, sources.max() + 1))
    weights[0] = 1
    return weights[:, sources]


class Share(NamedTuple):
    left: float
    interval: tuple[float, float]

    @property
    def lost(self) -> bool:
        return self.interval[1] < HIDDEN


def remaining_effect(real: SwapEffect, artificial: SwapEffect, weights: np.ndarray) -> Share | None:
    """The share of the effect that is left on the artificial rows, with its interval. None if it cannot be told.

    The surrogate may credit a mere proxy, so the share is of what the model itself does on real rows.
    """
    on_real, on_artificial = real.slopes(weights), artificial.slopes(weights)
    if not (np.isfinite(on_real).all() and np.isfinite(on_artificial).all()) or np.quantile(on_real, _RISK) <= 0:
        return None
    low, high = np.quantile(on_artificial[1:] / on_real[1:], [_RISK, 1 - _RISK])
    return Share(float(on_artificial[0] / on_real[0]), (float(low), float(high)))


def switches(real: SwapEffect, probed: SwapEffect, previous: SwapEffect, own: SwapEffect) -> bool:
    """Whether the samples' own values in a column make the model respond to the other columns as no real value does.

    `probed` swaps real values in each sample, and `previous` the same ones in the sample before it. `own` swaps a
    sample's value for that of the sample before it.
    """
    response = own.after - np.roll(own.before, 1)
    low, high = np.sort([probed.before - previous.before, probed.after - previous.after], axis=0)
    excess, weights = response - np.clip(response, low, high), probed.expected**2
    return bool(weights @ excess**2 > _SWITCH * real.before.var() * weights.sum())
