"""scikit-learn estimators and Pipelines, and the boosters' scikit-learn classes."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from unmask.core.answer import NO_PROBABILITIES
from unmask.core.errors import ModelError, listing
from unmask.core.model import Model, Output
from unmask.core.protocols import Structured
from unmask.core.schema import one_number_type
from unmask.core.structure import Structure
from unmask.models.booster_schemas import library
from unmask.models.boosters import is_one_vs_all
from unmask.models.refusals import clusterer_refusal
from unmask.models.sklearn.columns import reads_records, reads_text, runs_user_code, schema_of
from unmask.models.sklearn.pipeline import fitted_estimator, last_step

_SURE = 1e-12  # keeps the log-odds of a certain answer finite
_MARGIN_KEYWORDS: dict[str | None, dict[str, Any]] = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}


def predicts_labels(estimator: Any) -> bool:
    """Whether `predict` gives one class, cluster or outlier flag."""
    last = last_step(estimator)
    classes: Any = getattr(last, "classes_", ())
    if len(classes):
        return np.ndim(classes[0]) == 0
    return _estimator_type(last) in ("clusterer", "density_estimator", "outlier_detector")


def _estimator_type(last: Any) -> str | None:
    return last.__sklearn_tags__().estimator_type if isinstance(last, BaseEstimator) else None


class Estimator(Model, Structured):
    """`votes` explains which class a classifier chooses, even if it has scores too."""

    def __init__(self, estimator: Any, votes: bool = False) -> None:
        self.estimator = estimator = fitted_estimator(estimator)
        last = last_step(estimator)
        self.name = type(last).__name__ if last is estimator else f"Pipeline({type(last).__name__})"
        _insist_fitted(last, self.name)
        self.input_kind = "text" if reads_text(estimator) else None
        self.schema = None if self.input_kind == "text" else schema_of(estimator)
        # XGBoost takes milliseconds to read a DataFrame, however short, and reads the same numbers as an array at once.
        self._takes_arrays = type(estimator).__module__ == "xgboost.sklearn" and estimator.booster != "gblinear"
        self._takes_records, self.runs_user_code = reads_records(estimator), runs_user_code(estimator)
        self._classes: Any = getattr(last, "classes_", None)
        if self._classes is None or len(self._classes) == 0:
            self.output = "raw"
            self._head = _unsupervised_head(last, self.name) or "predict"
            if self._head == "predict" and (hasattr(last, "predict_proba") or _estimator_type(last) == "classifier"):
                raise ModelError(
                    f"{self.name} is a classifier without `classes_`, so its outputs cannot be named. Pass "
                    'unmask.wrap(model.predict_proba, labels=[...], output="probability").'
                )
            if votes and self._head != "predict":
                self._classes = [-1, 1]  # outlier and inlier
                self._read_one_answer(last, votes)
        elif np.ndim(self._classes[0]) or _is_multi_label(last):
            self._read_many_answers()
        else:
            self._read_one_answer(last, votes)

    def _read_one_answer(self, last: Any, votes: bool) -> None:
        estimator = self.estimator
        self.labels = tuple(np.asarray(self._classes).tolist())
        if len(self.labels) == 1:
            raise ModelError(
                f"{self.name} was fitted on the one class {listing(self.labels)}, so it has no choice to explain. "
                "Fit it on rows of at least two classes."
            )
        self.decide = lambda batch: estimator.predict(self._fit(batch))
        pairwise = getattr(last, "decision_function_shape", "") == "ovo" and len(self.labels) > 2
        has_margins = hasattr(estimator, "decision_function") and not pairwise
        if kind := None if votes else _raw_scores(last):
            self.output, self._head = kind, "raw scores"
            if library(last) == "lightgbm":  # whose predict gives the scores too
                self.decide = None
        elif hasattr(estimator, "predict_proba") and not votes:
            self.output, self._head, self.one_vs_all = "probability", "predict_proba", is_one_vs_all(last)
            self.logistic = getattr(last, "loss", None) not in ("modified_huber", "exponential")
            if keywords := _MARGIN_KEYWORDS.get(library(last)):
                self.margins = lambda batch: estimator.predict(self._fit(batch), **keywords)
            elif has_margins and (hasattr(last, "coef_") or "GradientBoosting" in type(last).__name__):
                self.margins = lambda batch: estimator.decision_function(self._fit(batch))
        elif has_margins and not votes:
            self.output, self._head = "margin", "decision_function"
        else:
            self.output, self._head, self.notes = "probability", "vote", (NO_PROBABILITIES,)

    def _read_many_answers(self) -> None:
        """A classifier of several outputs. Each yes-or-no output, or else each class of each output, is a label."""
        if not hasattr(self.estimator, "predict_proba"):
            self.output = "raw"
            self._head = "decision_function" if hasattr(self.estimator, "decision_function") else "predict"
            return
        self.output, self._head = "multi-label", "many"
        if np.ndim(self._classes[0]) and not all(np.array_equal(own, [0, 1]) for own in self._classes):
            self.labels = tuple(f"output {i}: {label}" for i, own in enumerate(self._classes) for label in own)
        self._every_class = self.labels is not None
        self.decide = self._given_labels

    def _given_labels(self, batch: Any) -> np.ndarray:
        predicted = self.estimator.predict(self._fit(batch))
        predicted = predicted.toarray() if hasattr(predicted, "toarray") else np.asarray(predicted)
        if not self._every_class:
            return predicted.astype(float) > 0
        return np.hstack(
            [column[:, None] == classes for column, classes in zip(predicted.T, self._classes, strict=True)]
        )

    def _fit(self, batch: Any) -> Any:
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
        if self._head == "vote":
            return np.ravel(self.estimator.predict(self._fit(batch)))[:, None] == np.asarray(self._classes)
        if self._head == "raw scores":
            return self.estimator.predict(self._fit(batch), **_MARGIN_KEYWORDS[library(last_step(self.estimator))])
        if self._head == "many":
            shares = self.estimator.predict_proba(self._fit(batch))
            if isinstance(shares, list):  # (rows, classes) for each output
                shares = np.hstack([own if self._every_class else own[:, 1:] for own in shares])
            return logit(np.clip(np.asarray(shares, dtype=float), _SURE, 1 - _SURE))
        return getattr(self.estimator, self._head)(self._fit(batch))

    def extract_structure(self) -> Structure | None:
        from unmask.models.structure import extract_structure

        return None if self._head in ("vote", "many") else extract_structure(self, self.estimator)

    def cost(self, batch: Any) -> float:
        last = last_step(self.estimator)
        compared = getattr(last, "n_samples_fit_", 0) + len(getattr(last, "support_", ()))
        return 1e3 * compared + 8e3 * len(getattr(last, "estimators_", ()))


def _unsupervised_head(last: Any, name: str) -> str | None:
    """An outlier detector is explained by its score. A cluster's number is no quantity at all."""
    if (kind := _estimator_type(last)) in ("clusterer", "density_estimator"):
        raise clusterer_refusal(name)
    return "decision_function" if kind == "outlier_detector" else None


def _raw_scores(last: Any) -> Output | None:
    """What a booster's raw scores are, if its objective leaves predict_proba without probabilities."""
    if library(last) == "lightgbm":
        return "margin" if callable(last.objective_) else None
    if library(last) == "xgboost":
        objective = json.loads(last.get_booster().save_config())["learner"]["objective"]["name"]
        if objective not in ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"):
            return "logits" if objective == "binary:logitraw" else "margin"
    return None


def _is_multi_label(last: Any) -> bool:
    if library(last) == "xgboost":
        return int(json.loads(last.get_booster().save_config())["learner"]["learner_model_param"]["num_target"]) > 1
    if library(last) == "catboost":
        return last.get_all_params().get("loss_function") in ("MultiLogloss", "MultiCrossEntropy")
    if getattr(getattr(last, "_label_binarizer", None), "y_type_", "") == "multilabel-indicator":
        return True
    return getattr(last, "multilabel_", False)


def _insist_fitted(last: Any, name: str) -> None:
    try:
        if library(last) in ("sklearn", "xgboost", "lightgbm"):
            check_is_fitted(last)
        elif library(last) == "catboost" and not last.is_fitted():
            raise NotFittedError
    except NotFittedError as error:
        raise ModelError(f"{name} is not fitted. Call its fit method first.") from error
