"""The native boosters of XGBoost, LightGBM and CatBoost."""

import json
from functools import partial
from typing import Any

import numpy as np

from unmask.core.errors import require
from unmask.core.model import Model, Output
from unmask.core.protocols import Structured
from unmask.core.structure import Extracted
from unmask.models.booster_schemas import booster_schema
from unmask.models.libraries import library
from unmask.models.links import (
    CATBOOST_LOG_LINK,
    LIGHTGBM_LOG_LINK,
    LOG,
    XGBOOST_LOG_LINK,
    catboost_loss,
    lightgbm_objective,
    log_of,
    xgboost_learner,
)

_XGBOOST_OUTPUTS: dict[str, Output] = {
    "binary:logistic": "probability",
    "multi:softprob": "probability",
    "multi:softmax": "logits",
    "binary:logitraw": "logits",
    "binary:hinge": "margin",
}


class Booster(Model, Structured):
    booster: Any
    #: The number of rounds that predict; None leaves that to the booster.
    rounds: int | None = None
    #: What stands for a missing value. XGBoost's files do not store it.
    missing: float = np.nan
    #: Whether `predict` gives the raw scores, without the objective's link.
    _by_margin = False

    def extract(self) -> Extracted | None:
        from unmask.models.structure import BoosterOptions, extract

        method = "decision_function" if self._by_margin else "predict"
        return extract(self, self.booster, method, BoosterOptions(self.rounds, self.missing))


class XGBoostBooster(Booster):
    name = "XGBoost"

    def __init__(self, booster: Any, missing: float | None = None) -> None:
        # The scikit-learn classes mark the files that they save. They stop at the best round.
        saved_by = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
        self.booster, self.schema = booster, booster_schema(booster, missing)
        self.missing = np.nan if missing is None else missing
        learner = xgboost_learner(booster)
        # Rounds are not sliced off, because a slice forgets the categories.
        self.rounds = booster.num_boosted_rounds()
        best = int(booster.attr("best_iteration") or self.rounds) + 1
        if best < self.rounds and learner["gradient_booster"]["name"] != "gblinear":
            if saved_by:
                self.rounds = best
            else:
                self.notes = (
                    f"All {self.rounds:,} rounds of this model's training count here, as in its own predictions, "
                    f"though it did best after {best:,}.",
                )
        self._read_objective(learner, saved_by)

    def _read_objective(self, learner: dict[str, Any], saved_by: str | None) -> None:
        objective = learner["objective"]["name"]
        if saved_by == "classifier" and objective == "reg:logistic":
            objective = "binary:logistic"
        if saved_by == "regressor":
            self.output = "raw"
        elif objective == "binary:logistic" and int(learner["learner_model_param"]["num_target"]) > 1:
            self.output = "multi-label"
        else:
            self.output = _XGBOOST_OUTPUTS.get(objective, "raw")
            if objective == "binary:logitraw" and saved_by:  # XGBClassifier holds even a raw score against 0.5
                self.decide = self._over_half
            if objective in ("binary:logistic", "multi:softprob", "multi:softmax"):
                self.margins = partial(self.run, margin=True)
        if objective in XGBOOST_LOG_LINK:
            self.inner_scale, self.margins = LOG, partial(self.run, margin=True)
        self._by_margin = self.output not in ("raw", "probability")

    def _over_half(self, batch: Any) -> np.ndarray:
        return (self.run(batch, True) > 0.5).astype(int)

    def run(self, batch: Any, margin: bool, base_margin: np.ndarray | None = None) -> Any:
        named = self.schema and self.schema.named
        matrix = require("xgboost").DMatrix(
            batch if named else np.asarray(batch),
            base_margin=base_margin,
            missing=self.missing,
            enable_categorical=True,
        )
        return self.booster.predict(matrix, output_margin=margin, iteration_range=(0, self.rounds))

    def predict(self, batch: Any) -> Any:
        return self.run(batch, self._by_margin)


class LightGBMBooster(Booster):
    name = "LightGBM"

    def __init__(self, booster: Any) -> None:
        self.booster, self.schema = booster, booster_schema(booster)
        objective = lightgbm_objective(booster)
        self.output = "raw"
        if objective in ("binary", "multiclass", "multiclassova", "cross_entropy"):
            self.output = "probability"
            self.margins = partial(booster.predict, raw_score=True)
        elif objective in LIGHTGBM_LOG_LINK:
            self.inner_scale, self.margins = LOG, partial(log_of, self.predict)
        if objective == "multiclassova":
            self.one_vs_all, self.decide = True, self._likeliest

    def _likeliest(self, batch: Any) -> np.ndarray:
        return self.booster.predict(batch).argmax(axis=1)

    def predict(self, batch: Any) -> Any:
        return self.booster.predict(batch)


def is_one_vs_all(model: Any) -> bool:
    if library(model) == "lightgbm":
        return getattr(model, "objective_", None) in ("multiclassova", "multiclass_ova", "ova", "ovr")
    return library(model) == "catboost" and catboost_loss(model) == "MultiClassOneVsAll"


class CatBoostBooster(Booster):
    """CatBoost's general class. One that was `saved` to a file predicts as the regressor that wrote it would."""

    name = "CatBoost"

    def __init__(self, booster: Any, saved: bool = False) -> None:
        self.booster, self.schema = booster, booster_schema(booster)
        self.output, self._prediction_type = "raw", "RawFormulaVal"
        loss = catboost_loss(booster)
        if loss in ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Focal"):
            self.output, self._prediction_type, self.one_vs_all = "probability", "Probability", is_one_vs_all(booster)
            self.labels = tuple(np.asarray(booster.classes_).tolist()) or None
            self.margins = partial(booster.predict, prediction_type="RawFormulaVal")
            self.decide = partial(booster.predict, prediction_type="Class")
        elif loss in ("MultiLogloss", "MultiCrossEntropy"):
            self.output = "multi-label"
        elif saved and loss in CATBOOST_LOG_LINK:
            self._prediction_type = "Exponent"
            self.inner_scale, self.margins = LOG, partial(booster.predict, prediction_type="RawFormulaVal")
        elif saved and loss == "RMSEWithUncertainty":
            self._prediction_type = loss
        self._by_margin = self._prediction_type == "RawFormulaVal"

    def predict(self, batch: Any) -> Any:
        return self.booster.predict(batch, prediction_type=self._prediction_type)
