"""Read a fitted estimator through its Pipelines and wrappers, in any order. Subclasses may do more, so do not count."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from unmask.models.libraries import library
from unmask.models.sklearn.pipeline import split_pipeline
from unmask.models.sklearn.scales import (
    CALIBRATES_LOGITS,
    Inverse,
    calibrated_method,
    sigmoid_reads_margins,
    thresholded,
    wrapper_name,
)
from unmask.models.structure.catboost import read_catboost
from unmask.models.structure.forest import Forest, as_float32
from unmask.models.structure.lightgbm import read_lightgbm
from unmask.models.structure.scikit import Linear, read_scikit
from unmask.models.structure.scores import (
    Affine,
    Applied,
    Member,
    Score,
    apply,
    average,
    normalized,
    outputs_of,
    times,
)
from unmask.models.structure.sources import Subset
from unmask.models.structure.xgboost import read_xgboost

Steps = tuple[Any, ...]


class UnknownFamily(Exception):
    """Some part of the model is neither trees, linear terms nor a known wrapper."""


@dataclass(frozen=True)
class BoosterOptions:
    """What a native booster is told when it predicts."""

    #: The number of rounds that predict; None leaves that to the booster.
    rounds: int | None = None
    #: What stands for a missing value in XGBoost.
    missing: float = np.nan


def read_score(estimator: Any, method: str, steps: Steps = (), options: BoosterOptions | None = None) -> Score:
    """What `method` returns after these steps. "decision_function" also stands for a booster's raw scores."""
    own_steps, estimator = split_pipeline(estimator)
    steps = (*steps, *own_steps)
    if (inner := thresholded(estimator)) is not None and method != "predict":
        return read_score(inner, method, steps)
    if read := _WRAPPERS.get((wrapper_name(estimator), method)):
        return read(estimator, method, steps)
    if method == "predict" and hasattr(estimator, "predict_proba"):  # labels
        raise UnknownFamily
    if (final := _read_final(estimator, options or BoosterOptions())) is None:
        raise UnknownFamily
    if steps and isinstance(steps[-1], Subset) and isinstance(final, Forest) and final.read is as_float32:
        final.used = final.origins = steps[-1].columns[final.used]  # so that bagged trees share their columns
        steps = steps[:-1]
    outputs = outputs_of(Member(final, steps))
    if method == "decision_function":
        return outputs
    if method == "predict_proba" and final.link is None and final.width == 2:
        return times(outputs, [[0], [1]])
    return apply(final.link, outputs)


def _read_final(estimator: Any, options: BoosterOptions) -> Any:
    match library(estimator):
        case "xgboost":
            return read_xgboost(estimator, options.rounds, getattr(estimator, "missing", options.missing))
        case "lightgbm":
            return read_lightgbm(estimator)
        case "catboost":
            return read_catboost(estimator)
    return read_scikit(estimator)


def _require_classes(wrapper: Any, members: list[Any]) -> None:
    if any(len(member.classes_) != len(wrapper.classes_) for member in members):
        raise UnknownFamily


def _calibrated(model: Any, _: str, steps: Steps) -> Score:
    _require_classes(model, [fold.estimator for fold in model.calibrated_classifiers_])
    folds = model.calibrated_classifiers_
    return average([_calibrated_fold(fold, steps, alone=len(folds) == 1) for fold in folds])


def _calibrated_fold(fold: Any, steps: Steps, alone: bool) -> Score:
    affine = alone and fold.method == "sigmoid" and sigmoid_reads_margins(fold)
    method = "decision_function" if affine else calibrated_method(fold.estimator)
    score = read_score(fold.estimator, method, steps)
    if fold.method == "sigmoid":
        if CALIBRATES_LOGITS and method == "predict_proba":
            tiny = float(np.finfo(np.float32 if library(split_pipeline(fold.estimator)[1]) == "xgboost" else float).eps)
            score = apply(lambda probabilities: logit(np.clip(probabilities, tiny, 1 - tiny)), score)
        slopes, shifts = np.array([(calibrator.a_, calibrator.b_) for calibrator in fold.calibrators], dtype=float).T
        return apply(lambda margins: normalized(expit(margins)), times(score, np.diag(-slopes), -shifts))
    if fold.method == "isotonic":
        return apply(partial(_isotonic, fold.calibrators), score)
    if fold.method == "temperature":
        return apply(partial(_temperature, float(fold.calibrators[0].beta_), method == "predict_proba"), score)
    raise UnknownFamily


def _isotonic(calibrators: list[Any], scores: np.ndarray) -> np.ndarray:
    pairs = zip(scores.T, calibrators, strict=True)
    # A float32 model's calibrator is fitted and applied in float32, where its steepest segments are one rounding wide.
    columns = [np.interp(own.astype(c.X_thresholds_.dtype), c.X_thresholds_, c.y_thresholds_) for own, c in pairs]
    return normalized(np.column_stack(columns))


def _temperature(beta: float, of_probabilities: bool, scores: np.ndarray) -> np.ndarray:
    binary = scores.shape[1] == 1
    scores = np.hstack([of_probabilities - scores, scores]) if binary else scores
    logits = np.log(np.maximum(scores, 0) + 1e-12) if of_probabilities else scores
    return softmax(beta * logits, axis=1)[:, int(binary) :]


def _transformed_target(model: Any, method: str, steps: Steps) -> Score:
    score, inverse = read_score(model.regressor_, method, steps), Inverse(model.transformer_)
    return times(score, [[inverse.line[0]]], inverse.line[1]) if inverse.line else apply(inverse, score)


def _vote(model: Any, method: str, steps: Steps) -> Score:
    return average([read_score(member, method, steps) for member in model.estimators_], model._weights_not_none)


def _bagging(model: Any, method: str, steps: Steps) -> Score:
    if method != "predict":
        if not all(hasattr(member, method) for member in model.estimators_):
            raise UnknownFamily
        _require_classes(model, model.estimators_)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return average([read_score(member, method, (*steps, Subset(columns))) for member, columns in pairs])


def _one_vs_rest(model: Any, method: str, steps: Steps) -> Score:
    scores = [read_score(member, method, steps) for member in model.estimators_]
    if method == "predict_proba":
        return Applied(lambda *columns: normalized(np.hstack(columns)), tuple(scores))
    return average(
        [times(score, row[None]) for score, row in zip(scores, len(scores) * np.eye(len(scores)), strict=True)]
    )


def _stacking(model: Any, method: str, steps: Steps) -> Score:
    """A linear final estimator stays affine in the members. Any other is called as it is."""
    if model.passthrough:
        raise UnknownFamily
    pairs = zip(model.estimators_, [name for name in model.stack_method_ if name != "drop"], strict=True)
    scores = [read_score(member, name, steps) for member, name in pairs]
    final = read_scikit(model.final_estimator_) if hasattr(model.final_estimator_, "coef_") else None
    affine = method == "predict" and all(isinstance(score, Affine) for score in scores)
    if affine and isinstance(final, Linear) and final.link is None:
        weights = len(scores) * final.coefficients[0]
        return average([times(score, [[w]], final.intercepts) for score, w in zip(scores, weights, strict=True)])

    def combine(*columns: np.ndarray) -> np.ndarray:
        outputs = getattr(model.final_estimator_, method)(np.hstack(columns)).reshape(len(columns[0]), -1)
        return outputs[:, 1:] if method == "predict_proba" and outputs.shape[1] == 2 else outputs

    return Applied(combine, tuple(scores))


_WRAPPERS: dict[tuple[str | None, str], Callable[[Any, str, Steps], Score]] = {
    ("CalibratedClassifierCV", "predict_proba"): _calibrated,
    ("TransformedTargetRegressor", "predict"): _transformed_target,
    ("VotingClassifier", "predict_proba"): _vote,
    ("VotingRegressor", "predict"): _vote,
    ("BaggingClassifier", "predict_proba"): _bagging,
    ("BaggingClassifier", "decision_function"): _bagging,
    ("BaggingRegressor", "predict"): _bagging,
    ("OneVsRestClassifier", "predict_proba"): _one_vs_rest,
    ("OneVsRestClassifier", "decision_function"): _one_vs_rest,
    ("StackingClassifier", "predict_proba"): _stacking,
    ("StackingClassifier", "decision_function"): _stacking,
    ("StackingRegressor", "predict"): _stacking,
}
