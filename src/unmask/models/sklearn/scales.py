"""The wrappers that put an increasing function, or a cut-off, after one model."""

from typing import Any

import numpy as np

_PROBES = np.r_[-np.geomspace(30, 0.01, 20), np.geomspace(0.01, 30, 20)][:, None]


def wrapper_name(estimator: Any) -> str | None:
    """The name of its class, if that is scikit-learn's own."""
    return type(estimator).__name__ if type(estimator).__module__.startswith("sklearn.") else None


def thresholded(estimator: Any) -> Any:
    """The classifier to which this one only adds a cut-off, or None."""
    if wrapper_name(estimator) in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
        return getattr(estimator, "estimator_", estimator.estimator)
    return None


def calibrated_method(classifier: Any) -> str:
    """The method whose scores a calibrator gets."""
    return "decision_function" if hasattr(classifier, "decision_function") else "predict_proba"


class Inverse:
    """The way back from a transformed target, and its shape as far as some probes show."""

    def __init__(self, transformer: Any) -> None:
        self._transformer = transformer
        try:
            with np.errstate(all="ignore"):
                probed = self(_PROBES)[:, 0]
        except (ArithmeticError, ValueError):  # a transformer may refuse what it never gave
            probed = np.full(len(_PROBES), np.nan)
        positive = probed[(_PROBES[:, 0] > 0) & np.isfinite(probed)]
        self.increasing = len(positive) > 1 and (np.diff(positive) >= 0).all() and positive[-1] > positive[0]
        #: Whether it is an exponential, to any base.
        self.exponential = bool(self.increasing and (probed > 0).all() and _line(np.log(probed)))
        #: The slope and the intercept, if it is a straight line.
        self.line = _line(probed)

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._transformer.inverse_transform(outputs), dtype=float)


def inverse_of(regressor: Any) -> Inverse:
    return Inverse(regressor.transformer_)


def _line(probed: np.ndarray) -> tuple[float, float] | None:
    if not np.isfinite(probed).all():
        return None
    slope, intercept = (probed[-1] - probed[0]) / (2 * _PROBES[-1, 0]), (probed[-1] + probed[0]) / 2
    straight = np.abs(slope * _PROBES[:, 0] + intercept - probed).max() <= 1e-12 * np.abs(probed).max()
    return (slope, intercept) if straight else None
