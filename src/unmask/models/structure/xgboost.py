"""XGBoost's trees, from its JSON model. It compares in float32, and goes left on strictly less."""

import json
from typing import Any

import numpy as np
from scipy.special import expit, logit

from unmask.core.structure import StructureError
from unmask.models.booster_schemas import booster_schema
from unmask.models.links import XGBOOST_LOG_LINK
from unmask.models.structure.forest import Forest, Tree, numeric_columns
from unmask.models.structure.scores import Link, logistic

_LOGIT_LINK = ("binary:logistic", "reg:logistic")
_LINKS: dict[str, Link] = {
    **dict.fromkeys(_LOGIT_LINK, expit),
    **dict.fromkeys(XGBOOST_LOG_LINK, np.exp),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), logistic),
}


def read_xgboost(model: Any, rounds: int | None, missing: float) -> Forest | None:
    """`model` is a booster, of which `rounds` predict, or a scikit-learn class, which stops at its best round."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(booster.save_raw("json"))["learner"]
    gradient_booster = learner["gradient_booster"]
    if gradient_booster["name"] == "gblinear":
        return None
    stored = gradient_booster.get("gbtree", gradient_booster)["model"]
    rounds = rounds or int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1
    count = stored["iteration_indptr"][rounds]
    weights = gradient_booster.get("weight_drop") or stored.get("weight_drop") or [1.0] * count
    trees = [_tree(*parts) for parts in zip(stored["trees"][:count], stored["tree_info"], weights, strict=False)]

    base_score = np.array(json.loads(learner["learner_model_param"]["base_score"]), dtype=np.float32).astype(float)
    objective = learner["objective"]["name"]
    base_score = (
        logit(base_score)
        if objective in _LOGIT_LINK
        else np.log(base_score)
        if objective in XGBOOST_LOG_LINK
        else base_score
    )
    columns = schema.columns if (schema := booster_schema(booster)) else ()
    categories = {i: column.categories or () for i, column in enumerate(columns) if column.kind != "number"}
    marker, missing = float(missing), np.float32(missing)

    def read(table: Any, used: np.ndarray) -> np.ndarray:
        cells = numeric_columns(table, used, np.float32, categories, unstored=np.nan)
        return cells if np.isnan(missing) else np.where(cells == missing, np.nan, cells)

    return Forest(trees, base_score, read, _LINKS.get(objective), precision=1e-5, missing=marker)


def _tree(stored: dict[str, Any], output: int, weight: float) -> Tree:
    if int(stored["tree_param"]["size_leaf_vector"]) > 1:
        raise StructureError("its leaves hold several outputs each")
    left, right = np.array(stored["left_children"]), np.array(stored["right_children"])
    missing_left = np.array(stored["default_left"], dtype=bool)
    conditions = np.array(stored["split_conditions"], dtype=np.float32).astype(float)  # a threshold, or a leaf's value
    sets = {}
    for node, start, size in zip(*(stored[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True):
        sets[node] = np.array(stored["categories"][start : start + size], dtype=int)
        if left[node] >= 0:  # here the listed categories go right
            left[node], right[node], missing_left[node] = right[node], left[node], not missing_left[node]
    splits = stored["split_indices"], np.nextafter(conditions, -np.inf), missing_left
    return Tree(left, right, *splits, stored["sum_hessian"], weight * conditions[:, None], output, sets)
