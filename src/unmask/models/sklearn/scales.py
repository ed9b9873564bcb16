"""The wrappers that put an increasing function, or a cut-off, after one model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn.utils.fixes import parse_version

from unmask.core.model import InnerScale
from unmask.models.libraries import library
from unmask.models.links import LOG, has_log_link, log_of
from unmask.models.sklearn.pipeline import split_pipeline

MARGIN_KEYWORDS: dict[str | None, dict[str, Any]] = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}
#: From 1.10, scikit-learn calibrates probabilities where there are any, and fits a sigmoid on their logits.
CALIBRATES_LOGITS = parse_version(sklearn.__version__).release >= (1, 10)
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
    methods = ("predict_proba", "decision_function") if CALIBRATES_LOGITS else ("decision_function", "predict_proba")
    return next(method for method in methods if hasattr(classifier, method))


def sigmoid_reads_margins(fold: Any) -> bool:
    """Whether a sigmoid calibrator gets the sum inside its classifier, if only as the logit of a probability."""
    if calibrated_method(fold.estimator) == "decision_function":
        return True
    inner = classifier_margins(fold.estimator) if CALIBRATES_LOGITS and len(fold.calibrators) == 1 else None
    return inner is not None and inner.scale.name == "log-odds"


def wraps_classifier(last: Any) -> bool:
    return thresholded(last) is not None or wrapper_name(last) == "CalibratedClassifierCV"


def sums_its_decision_function(last: Any) -> bool:
    return hasattr(last, "coef_") or "GradientBoosting" in type(last).__name__


@dataclass(frozen=True)
class Margins:
    """The call that gives the scores inside a wrapper, and the transformers that come before it."""

    scale: InnerScale
    function: Callable[[Any], Any]
    steps: tuple[Any, ...] = ()

    def __call__(self, table: Any) -> Any:
        for step in self.steps:
            table = step.transform(table)
        return self.function(table)


def classifier_margins(estimator: Any) -> Margins | None:
    """Those of a binary classifier, through any cut-offs and a single calibration."""
    steps, last = split_pipeline(estimator)
    found = None
    if (inner := thresholded(last)) is not None:
        found = classifier_margins(inner)
    elif wrapper_name(last) == "CalibratedClassifierCV":
        if len(last.classes_) == 2 and len(last.calibrated_classifiers_) == 1:
            found = _calibrated_margins(last.calibrated_classifiers_[0])
    elif keywords := MARGIN_KEYWORDS.get(library(last)):
        found = Margins(_own_scale(last), partial(last.predict, **keywords))
    elif hasattr(last, "decision_function") and sums_its_decision_function(last):
        found = Margins(_own_scale(last), last.decision_function)
    return found and replace(found, steps=(*steps, *found.steps))


def _own_scale(last: Any) -> InnerScale:
    logits = hasattr(last, "predict_proba") and not hasattr(last, "support_")
    logits &= getattr(last, "loss", None) not in ("modified_huber", "exponential")
    logits &= getattr(last, "sigmoid", 1) == 1 and getattr(last, "boosting_type", None) != "rf"
    return InnerScale("log-odds" if logits else "margin")


def _calibrated_margins(fold: Any) -> Margins | None:
    method, calibrator = calibrated_method(fold.estimator), fold.calibrators[0]
    inner = classifier_margins(fold.estimator)
    if wraps_classifier(split_pipeline(fold.estimator)[1]):
        return None
    if fold.method == "sigmoid" and (sigmoid_reads_margins(fold) or not (inner or CALIBRATES_LOGITS)):
        scores = inner if inner and method == "predict_proba" else getattr(fold.estimator, method)
        return Margins(InnerScale("log-odds"), partial(_platt, scores, calibrator))
    if fold.method == "sigmoid" and calibrator.a_ >= 0:  # it turns the order around
        return None
    if inner is None:
        name = "margin" if method == "decision_function" else "probability"
        inner = Margins(InnerScale(name), getattr(fold.estimator, method))
    return replace(inner, scale=InnerScale(f"uncalibrated {inner.scale.name}"))


def _platt(scores: Callable[[Any], Any], calibrator: Any, table: Any) -> np.ndarray:
    """The calibrated log-odds, which are a straight line in the second class's score."""
    found = np.asarray(scores(table), dtype=float)
    return -(float(calibrator.a_) * found.reshape(len(found), -1)[:, -1] + float(calibrator.b_))


def regressor_margins(estimator: Any) -> Margins | None:
    """Those under a log link, or under an increasing transformation of the target."""
    steps, last = split_pipeline(estimator)
    logarithms = Margins(LOG, partial(log_of, estimator.predict))
    if wrapper_name(last) != "TransformedTargetRegressor":
        return logarithms if has_log_link(last) else None
    inverse = Inverse(last.transformer_)
    if inverse.line or not inverse.increasing or regressor_margins(last.regressor_):
        return None
    if inverse.exponential:
        return logarithms
    return Margins(InnerScale("transformed target", inverse), last.regressor_.predict, tuple(steps))


class Inverse:
    """The way back from a transformed target, and its shape as far as some probes show."""

    increasing: bool
    #: Whether it is an exponential, to any base.
    exponential: bool
    #: The slope and the intercept, if it is a straight line.
    line: tuple[float, float] | None

    def __init__(self, transformer: Any) -> None:
        self._transformer = transformer
        if wrapper_name(transformer) in ("PowerTransformer", "QuantileTransformer"):  # which warn of far probes
            self.increasing, self.exponential, self.line = True, False, None
            return
        try:
            with np.errstate(all="ignore"):
                probed = self(_PROBES)[:, 0]
        except (ArithmeticError, ValueError):  # a transformer may refuse what it never gave
            probed = np.full(len(_PROBES), np.nan)
        positive = probed[(_PROBES[:, 0] > 0) & np.isfinite(probed)]
        self.increasing = len(positive) > 1 and (np.diff(positive) >= 0).all() and positive[-1] > positive[0]
        self.exponential = bool(self.increasing and (probed > 0).all() and _line(np.log(probed)))
        self.line = _line(probed)

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._transformer.inverse_transform(outputs), dtype=float)


def _line(probed: np.ndarray) -> tuple[float, float] | None:
    if not np.isfinite(probed).all():
        return None
    slope, intercept = (probed[-1] - probed[0]) / (2 * _PROBES[-1, 0]), (probed[-1] + probed[0]) / 2
    straight = np.abs(slope * _PROBES[:, 0] + intercept - probed).max() <= 1e-12 * np.abs(probed).max()
    return (slope, intercept) if straight else None
