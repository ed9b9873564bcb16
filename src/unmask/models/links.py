"""The objectives of boosters and linear models, and which of them have a log link."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from unmask.core.model import InnerScale
from unmask.models.libraries import library

XGBOOST_LOG_LINK = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
LIGHTGBM_LOG_LINK = ("poisson", "gamma", "tweedie")
CATBOOST_LOG_LINK = ("Poisson", "Tweedie")
LOG = InnerScale("log", np.exp)


def log_of(predict: Callable[[Any], Any], batch: Any) -> np.ndarray:
    return np.log(np.asarray(predict(batch), dtype=float))


def xgboost_learner(model: Any) -> dict[str, Any]:
    return json.loads((model.get_booster() if hasattr(model, "get_booster") else model).save_config())["learner"]


def lightgbm_objective(model: Any) -> str:
    return getattr(model, "booster_", model).dump_model(num_iteration=1).get("objective", "").partition(" ")[0]


def catboost_loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


def has_log_link(regressor: Any) -> bool:
    """Whether its `predict` is the exponential of its trees or linear terms."""
    match library(regressor):
        case "xgboost":
            return xgboost_learner(regressor)["objective"]["name"] in XGBOOST_LOG_LINK
        case "lightgbm":
            return lightgbm_objective(regressor) in LIGHTGBM_LOG_LINK
        case "catboost":
            return catboost_loss(regressor) in CATBOOST_LOG_LINK
    loss = getattr(regressor, "_base_loss", None) or getattr(regressor, "_loss", None)
    return type(getattr(loss, "link", None)).__name__ == "LogLink"
