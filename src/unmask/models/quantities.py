"""Read what a regressor predicts from its loss or its class: a quantile, a count, a risk, a time or an anomaly."""

import json
import re
from typing import Any

from unmask.core.model import Model
from unmask.core.quantity import Kind, Quantity
from unmask.models.libraries import library

_XGBOOST: dict[str, Kind] = {"count:poisson": "count", "survival:cox": "hazard ratio", "survival:aft": "time"}
_CATBOOST: dict[str, Kind] = {"Poisson": "log count", "Cox": "risk score", "SurvivalAft": "log time"}


def read_quantities(handle: Model, model: Any, saved: bool = False) -> None:
    """Record what each output of a model, or of its bound `predict`, is. `saved` is as for `CatBoostBooster`."""
    method = getattr(model, "__name__", None) if hasattr(model, "__self__") else None
    model = getattr(model, "__self__", model)
    if handle.output not in ("raw", None) or not (hasattr(model, "predict") and library(model) != "torch"):
        return
    from unmask.models.sklearn.estimator import estimator_type
    from unmask.models.sklearn.pipeline import last_step

    last = last_step(model)
    if estimator_type(last) == "outlier_detector":
        handle.quantities = (Quantity("anomaly"),) if method in (None, "decision_function") else ()
    elif method in (None, "predict"):
        handle.quantities = tuple(
            Quantity(found) if isinstance(found, str) else Quantity("quantile", found) for found in _read(last, saved)
        )


def _read(last: Any, saved: bool) -> list[Kind | float]:
    """Each output's kind, or each quantile's level."""
    match library(last):
        case "xgboost":
            booster = last.get_booster() if hasattr(last, "fit") else last
            objective = json.loads(booster.save_config())["learner"]["objective"]
            if objective["name"] == "reg:quantileerror":
                return _levels(objective["quantile_loss_param"]["quantile_alpha"])
            return [_XGBOOST[objective["name"]]] if objective["name"] in _XGBOOST else []
        case "lightgbm":
            params = getattr(last, "booster_", last).params
            return _by_loss(params.get("objective"), params.get("alpha", 0.9))
        case "catboost":
            loss, _, options = str(last.get_all_params().get("loss_function")).partition(":")
            if loss in ("Quantile", "MultiQuantile"):
                return _levels(alphas[1]) if (alphas := re.search("alpha=([^;]+)", options)) else [0.5]
            if loss == "Poisson" and (saved or type(last).__name__ != "CatBoost"):
                return ["count"]
            return [_CATBOOST[loss]] if loss in _CATBOOST else []
        case "statsmodels":
            return _of_statsmodels(last)
        case "sklearn":
            name = type(last).__name__
            if name == "PoissonRegressor" or (name == "TweedieRegressor" and last.power == 1):
                return ["count"]
            loss = "quantile" if name == "QuantileRegressor" else getattr(last, "loss", getattr(last, "criterion", ""))
            return _by_loss(loss, getattr(last, "quantile", getattr(last, "alpha", None)))
    if type(last).__module__.startswith("sksurv."):
        return ["risk score" if getattr(last, "_predict_risk_score", True) else "time"]
    return []


def _of_statsmodels(last: Any) -> list[Kind | float]:
    classes = {kind.__name__ for kind in type(getattr(last, "model", None)).__mro__}
    family = type(getattr(last, "family", None)).__name__
    if "PHReg" in classes:
        return ["risk score"]
    if "QuantReg" in classes:
        return [last.q]
    return ["count"] if "CountModel" in classes or family in ("Poisson", "NegativeBinomial") else []


def _by_loss(loss: Any, level: Any) -> list[Kind | float]:
    if loss == "quantile":
        return [float(level)]
    return ["count"] if loss == "poisson" else []


def _levels(listed: str) -> list[Kind | float]:
    return [float(level) for level in listed.strip("[]() ").split(",") if level.strip()]
