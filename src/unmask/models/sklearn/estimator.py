"""scikit-learn estimators and Pipelines, and the boosters' scikit-learn classes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.validation import check_is_fitted

from unmask.core.errors import ModelError, listing
from unmask.core.model import Model, Output
from unmask.core.protocols import Structured
from unmask.core.scales import NO_PROBABILITIES
from unmask.core.schema import one_number_type
from unmask.core.structure import Extracted
from unmask.models.boosters import is_one_vs_all
from unmask.models.libraries import library
from unmask.models.links import catboost_loss, xgboost_learner
from unmask.models.row_order import in_row_order
from unmask.models.sklearn.columns import expected_input, reads_records, runs_user_code
from unmask.models.sklearn.pipeline import fitted_estimator, last_step, split_pipeline
from unmask.models.sklearn.scales import (
    MARGIN_KEYWORDS,
    Margins,
    classifier_margins,
    regressor_margins,
    sums_its_decision_function,
    thresholded,
    wrapper_name,
    wraps_classifier,
)

_MARGINS = "Each class is a cluster. Its margin is how much nearer the input is to its centre than to the next."
_EPSILON = 1e-12  # keeps the log-odds of a certain answer finite


def predicts_labels(estimator: Any) -> bool:
    """Whether `predict` gives one class, cluster or outlier flag."""
    last = last_step(estimator)
    classes: Any = getattr(last, "classes_", ())
    if len(classes):
        return np.ndim(classes[0]) == 0
    return estimator_type(last) in ("clusterer", "density_estimator", "outlier_detector")


def estimator_type(last: Any) -> str | None:
    return last.__sklearn_tags__().estimator_type if isinstance(last, BaseEstimator) else None


class Estimator(Model, Structured):
    """`votes` explains which class a classifier chooses, even if it has scores too."""

    #: The call behind `predict`.
    _scores: Callable[[Any], Any]
    #: The estimator's method that gives those scores. None where they are derived here, and so are no sum.
    _native: str | None = "predict"

    def __init__(self, estimator: Any, votes: bool = False) -> None:
        self.estimator = estimator = fitted_estimator(estimator)
        last = last_step(estimator)
        self.name = type(last).__name__ if last is estimator else f"Pipeline({type(last).__name__})"
        _require_fitted(last, self.name)
        self.input_kind, self.schema = expected_input(estimator)
        self.runs_user_code = runs_user_code(estimator)
        # XGBoost takes milliseconds to read a DataFrame, however short, and reads the same numbers as an array at once.
        self._takes_arrays = type(estimator).__module__ == "xgboost.sklearn" and estimator.booster != "gblinear"
        self._takes_records = reads_records(estimator)
        self._classes: Any = getattr(last, "classes_", None)
        if self._classes is None or len(self._classes) == 0:
            self._init_without_classes(last, votes)
        elif np.ndim(self._classes[0]) or _is_multi_label(last):
            self._init_multi_output()
        else:
            self._init_classifier(last, votes)

    def _init_without_classes(self, last: Any, votes: bool) -> None:
        """A regressor, a clusterer or an outlier detector."""
        kind = estimator_type(last)
        if kind in ("clusterer", "density_estimator"):
            self._init_clusterer(last, votes)
        elif library(last) == "statsmodels" and (names := getattr(last.model, "_ynames_map", None)):  # multinomial
            self.labels, self.output, self._scores = tuple(names.values()), "probability", self._method("predict")
        elif library(last) == "statsmodels" and type(last).__name__ == "PHRegResults":
            self.output, self._scores = "raw", self._log_hazard_ratios
        elif library(last) == "statsmodels" and _is_binomial(last.model):
            self._scores = self._method("predict")  # the labels tell a class's probability from a fitted fraction
        elif kind == "outlier_detector" and votes:
            self._classes = [-1, 1]  # outlier and inlier
            self._init_classifier(last, votes)
        elif kind == "outlier_detector":
            self.output, self._scores = "raw", self._native_method("decision_function")
        elif kind == "classifier" or hasattr(last, "predict_proba"):
            raise ModelError(
                f"{self.name} is a classifier without `classes_`, so its outputs cannot be named. Pass "
                'unmask.wrap(model.predict_proba, labels=[...], output="probability").'
            )
        else:
            self.output, self._scores = "raw", self._method("predict")
            self._take_margins(regressor_margins(self.estimator))

    def _init_clusterer(self, last: Any, votes: bool) -> None:
        """Its clusters are classes. One with centres has a margin for each; a mixture has probabilities."""
        centres = getattr(last, "cluster_centers_", None)
        count = getattr(last, "n_components", 0) if centres is None else len(centres)
        self._classes = np.arange(count) if count else np.unique(last.labels_)
        self._init_classifier(last, votes)
        if centres is not None and not votes:
            self.output, self._scores, self.notes = "margin", partial(self._cluster_margins, centres), (_MARGINS,)

    def _cluster_margins(self, centres: np.ndarray, batch: Any) -> np.ndarray:
        table = self._convert(batch)
        for step in split_pipeline(self.estimator)[0]:
            table = step.transform(table)
        distances = euclidean_distances(table, centres)
        nearest, second = np.partition(distances, 1, axis=1)[:, :2].T[:, :, None]
        return np.where(distances == nearest, second, nearest) - distances

    def _log_hazard_ratios(self, batch: Any) -> np.ndarray:
        return self.estimator.predict(exog=self._convert(batch)).predicted_values

    def _init_classifier(self, last: Any, votes: bool) -> None:
        self.labels = tuple(np.asarray(self._classes).tolist())
        if len(self.labels) == 1:
            raise ModelError(
                f"{self.name} was fitted on the one class {listing(self.labels)}, so it has no choice to explain. "
                "Fit it on rows of at least two classes."
            )
        self.decide = self._method("predict")
        pairwise = getattr(last, "decision_function_shape", "") == "ovo" and len(self.labels) > 2
        has_margins = hasattr(self.estimator, "decision_function") and not pairwise
        margin_keywords = MARGIN_KEYWORDS.get(library(last), {})
        if not votes and (kind := _raw_score_kind(last)):
            self.output, self._scores = kind, self._method("predict", **margin_keywords)
            self._native = "decision_function"
            if library(last) == "lightgbm":  # whose predict gives the scores too
                self.decide = None
        elif not votes and hasattr(self.estimator, "predict_proba"):
            self.output, self._scores = "probability", self._native_method("predict_proba")
            self.one_vs_all = is_one_vs_all(last)
            self.margins_are_logits = getattr(last, "loss", None) not in ("modified_huber", "exponential")
            if wraps_classifier(last):
                self._take_margins(classifier_margins(self.estimator))
            elif margin_keywords:
                self.margins = self._method("predict", **margin_keywords)
            elif has_margins and sums_its_decision_function(last):
                self.margins = self._method("decision_function")
        elif not votes and has_margins:
            self.output, self._scores = "margin", self._native_method("decision_function")
        else:
            self.output, self._scores = "probability", self._one_hot_votes
            self.notes, self._native = (NO_PROBABILITIES,), None

    def _init_multi_output(self) -> None:
        """A classifier of several outputs. Each yes-or-no output, or else each class of each output, is a label."""
        if not hasattr(self.estimator, "predict_proba"):
            method = "decision_function" if hasattr(self.estimator, "decision_function") else "predict"
            self.output, self._scores = "raw", self._native_method(method)
            return
        self.output, self._scores = "multi-label", self._label_logits
        self.decide, self._native = self._given_labels, None
        if np.ndim(self._classes[0]) and not all(np.array_equal(classes, [0, 1]) for classes in self._classes):
            self.labels = tuple(f"output {i}: {label}" for i, classes in enumerate(self._classes) for label in classes)
        self._every_class = self.labels is not None

    def _take_margins(self, margins: Margins | None) -> None:
        if margins:
            self.inner_scale, self.margins = margins.scale, partial(self._apply, margins)

    def _apply(self, function: Callable[[Any], Any], batch: Any) -> Any:
        return function(self._convert(batch))

    def _method(self, name: str, **keywords: Any) -> Callable[[Any], Any]:
        return partial(self.run, name, **keywords)

    def _native_method(self, name: str) -> Callable[[Any], Any]:
        self._native = name
        return self._method(name)

    def run(self, method: str, batch: Any, **keywords: Any) -> Any:
        """Call one of the estimator's methods."""
        function, rows = partial(getattr(self.estimator, method), **keywords), self._convert(batch)
        return in_row_order(function, rows) if self.runs_user_code else function(rows)

    def _one_hot_votes(self, batch: Any) -> np.ndarray:
        return np.ravel(self.run("predict", batch))[:, None] == np.asarray(self._classes)

    def _label_logits(self, batch: Any) -> np.ndarray:
        probabilities = self.run("predict_proba", batch)
        if isinstance(probabilities, list):  # (rows, classes) for each output
            probabilities = np.hstack([output if self._every_class else output[:, 1:] for output in probabilities])
        return logit(np.clip(np.asarray(probabilities, dtype=float), _EPSILON, 1 - _EPSILON))

    def _given_labels(self, batch: Any) -> np.ndarray:
        predicted = self.run("predict", batch)
        predicted = predicted.toarray() if hasattr(predicted, "toarray") else np.asarray(predicted)
        if not self._every_class:
            return predicted.astype(float) > 0
        outputs = zip(predicted.T, self._classes, strict=True)
        return np.hstack([column[:, None] == classes for column, classes in outputs])

    def _convert(self, batch: Any) -> Any:
        """A frame in the container that the estimator was fitted on."""
        if not isinstance(batch, pd.DataFrame):
            return batch
        if self._takes_records:
            return [
                {key: cell for key, cell in row.items() if pd.isna(cell) is not True}
                for row in batch.to_dict("records")
            ]
        if self.schema and not self.schema.named:
            return batch.to_numpy(copy=True)
        quicker = self._takes_arrays and self.schema and one_number_type(batch) and list(batch) == self.schema.names
        return batch.to_numpy(copy=True) if quicker else batch

    def predict(self, batch: Any) -> Any:
        return self._scores(batch)

    def extract(self) -> Extracted | None:
        from unmask.models.structure import extract

        return extract(self, self.estimator, self._native) if self._native else None

    def cost(self, batch: Any) -> float:
        last = last_step(self.estimator)
        compared = getattr(last, "n_samples_fit_", 0) + len(getattr(last, "support_", ()))
        return 1e3 * compared + 8e3 * len(getattr(last, "estimators_", ()))


def _raw_score_kind(last: Any) -> Output | None:
    """What a booster's raw scores are, if its objective leaves predict_proba without probabilities."""
    if library(last) == "lightgbm":
        return "margin" if callable(last.objective_) else None
    if library(last) == "xgboost":
        objective = xgboost_learner(last)["objective"]["name"]
        if objective not in ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"):
            return "logits" if objective == "binary:logitraw" else "margin"
    return None


def _is_multi_label(last: Any) -> bool:
    if library(last) == "xgboost":
        return int(xgboost_learner(last)["learner_model_param"]["num_target"]) > 1
    if library(last) == "catboost":
        return catboost_loss(last) in ("MultiLogloss", "MultiCrossEntropy")
    if getattr(getattr(last, "_label_binarizer", None), "y_type_", "") == "multilabel-indicator":
        return True
    return getattr(last, "multilabel_", False)


def _require_fitted(last: Any, name: str) -> None:
    if wrapper_name(last) == "FixedThresholdClassifier":  # which predicts unfitted around a fitted classifier
        last = last_step(thresholded(last))
    try:
        if library(last) in ("sklearn", "xgboost", "lightgbm"):
            check_is_fitted(last)
        elif library(last) == "catboost" and not last.is_fitted():
            raise NotFittedError
    except NotFittedError as error:
        raise ModelError(f"{name} is not fitted. Call its fit method first.") from error


def _is_binomial(model: Any) -> bool:
    """Whether a statsmodels model is a Logit or a Probit, or has the binomial family."""
    kinds = (*type(model).__mro__, type(getattr(model, "family", None)))
    return any(kind.__name__ in ("BinaryModel", "Binomial") for kind in kinds)
