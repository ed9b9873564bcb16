"""scikit-learn estimators and Pipelines, and the boosters' scikit-learn classes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.models.boosters import library
from unmask.models.lineage import reads_text, schema_of

_MARGIN_KEYWORDS: dict[str | None, dict[str, Any]] = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}


def inner(estimator: Any) -> Any:
    """The estimator that a search or a freeze stands for."""
    if hasattr(estimator, "best_estimator_"):
        return inner(estimator.best_estimator_)
    return inner(estimator.estimator) if type(estimator).__name__ == "FrozenEstimator" else estimator


def last_step(estimator: Any) -> Any:
    estimator = inner(estimator)
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


class Estimator(Model):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator = inner(estimator)
        last = last_step(estimator)
        self.name = type(last).__name__ if last is estimator else f"Pipeline({type(last).__name__})"
        _insist_fitted(last, self.name)
        self.reads_text = reads_text(estimator)
        self.schema = None if self.reads_text else schema_of(estimator)
        classes = getattr(last, "classes_", None)
        if isinstance(classes, list) and classes and np.ndim(classes[0]):
            raise ModelError(
                f"{self.name} answers several questions at once. Pass a function that picks one, such as "
                "lambda rows: model.predict_proba(rows)[0]."
            )
        if classes is None or len(classes) == 0:
            self.output = "raw"
            self._head = self._unsupervised_head(last) or "predict"
            return
        self.labels = tuple(np.asarray(classes).tolist())
        if _is_multi_label(last):
            self.output, self._head = "raw", "predict_proba"  # a probability for each label, with no winner
            return
        self.decide = lambda batch: estimator.predict(self._fit(batch))
        has_margins = hasattr(estimator, "decision_function") and getattr(last, "decision_function_shape", "") != "ovo"
        if hasattr(estimator, "predict_proba"):
            self.output, self._head = "probability", "predict_proba"
            if keywords := _MARGIN_KEYWORDS.get(library(last)):
                self.margins = lambda batch: estimator.predict(self._fit(batch), **keywords)
            elif has_margins and (hasattr(last, "coef_") or "GradientBoosting" in type(last).__name__):
                self.margins = lambda batch: estimator.decision_function(self._fit(batch))
        elif has_margins:
            self.output, self._head = "margin", "decision_function"
        else:
            self.output, self._head = "probability", "vote"

    def _unsupervised_head(self, last: Any) -> str | None:
        """An outlier detector is explained by its score. A cluster's number is no quantity at all."""
        kind = last.__sklearn_tags__().estimator_type if isinstance(last, BaseEstimator) else None
        if kind in ("clusterer", "density_estimator"):
            raise ModelError(
                f"{self.name} predicts cluster numbers, which cannot be added up. Pass a function that gives "
                "a score, such as model.transform or model.predict_proba."
            )
        return "decision_function" if kind == "outlier_detector" else None

    def _fit(self, batch: Any) -> Any:
        return batch.to_numpy() if isinstance(batch, pd.DataFrame) and self.schema and not self.schema.named else batch

    def predict(self, batch: Any) -> Any:
        if self._head == "vote":
            return np.ravel(self.estimator.predict(self._fit(batch)))[:, None] == np.array(self.labels)
        return getattr(self.estimator, self._head)(self._fit(batch))

    def cost(self, batch: Any) -> float:
        last = last_step(self.estimator)
        compared = getattr(last, "n_samples_fit_", 0) + len(getattr(last, "support_", ()))
        return 1e3 * compared + 8e3 * len(getattr(last, "estimators_", ()))

    @contextmanager
    def session(self) -> Iterator[None]:
        with warnings.catch_warnings():  # unseen categories are reported once, in the result's notes
            warnings.filterwarnings("ignore", message="Found unknown categories|X does not have valid feature names")
            yield


def _is_multi_label(last: Any) -> bool:
    sigmoids = getattr(last, "out_activation_", None) == "logistic" and last.n_outputs_ > 1
    return sigmoids or getattr(last, "multilabel_", False)


def _insist_fitted(last: Any, name: str) -> None:
    try:
        if library(last) in ("sklearn", "xgboost", "lightgbm"):
            check_is_fitted(last)
        elif library(last) == "catboost" and not last.is_fitted():
            raise NotFittedError
    except NotFittedError as error:
        raise ModelError(f"{name} is not fitted. Call its fit method first.") from error
