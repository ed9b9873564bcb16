"""XGBoost's trees, from its binary JSON model. It compares in float32, and goes left on strictly less."""

import json
import re
from typing import Any

import numpy as np
from scipy.special import expit, logit

from unmask.core.structure import StructureError
from unmask.models.booster_schemas import booster_schema
from unmask.models.links import XGBOOST_LOG_LINK, xgboost_learner
from unmask.models.structure.forest import Forest, Tree, numeric_columns
from unmask.models.structure.scores import Link, logistic
from unmask.models.structure.ubjson import arrays

_LOGIT_LINK = ("binary:logistic", "reg:logistic")
_LINKS: dict[str, Link] = {
    **dict.fromkeys(_LOGIT_LINK, expit),
    **dict.fromkeys(XGBOOST_LOG_LINK, np.exp),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), logistic),
}


def read_xgboost(model: Any, rounds: int | None, missing: float) -> Forest | None:
    """`model` is a booster, of which `rounds` predict, or a scikit-learn class, which stops at its best round."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = xgboost_learner(booster)
    if learner["gradient_booster"]["name"] == "gblinear":
        return None
    rounds = rounds or int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1
    trees = _trees(bytes(booster.save_raw("ubj")), rounds)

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
    marker, missing = float(missing), float(np.float32(missing))

    def read(table: Any, used: np.ndarray) -> np.ndarray:
        cells = numeric_columns(table, used, np.float32, categories, unstored=np.nan)
        return cells if np.isnan(missing) else np.where(cells == missing, np.nan, cells)

    return Forest(trees, base_score, read, _LINKS.get(objective), precision=1e-5, missing=marker)


def _trees(document: bytes, rounds: int) -> list[Tree]:
    if not (count := arrays(document, "iteration_indptr")[0][rounds]):
        return []
    if int(re.findall(rb"(?s)size_leaf_vectorS(?:L.{8}|[iU].)(\d+)", document)[0]) > 1:
        raise StructureError("its leaves hold several outputs each")

    def by_tree(key: str) -> list[np.ndarray]:
        return arrays(document, key)[:count]

    lefts = by_tree("left_children")
    sizes = np.array([len(nodes) for nodes in lefts])
    left, right = np.concatenate(lefts), np.concatenate(by_tree("right_children"))
    missing_left = np.concatenate(by_tree("default_left")) > 0
    conditions = np.concatenate(by_tree("split_conditions")).astype(float)  # a threshold, or a leaf's value
    sets = {}
    if any(map(len, codes := by_tree("categories"))):
        listed = (by_tree(f"categories_{key}") for key in ("nodes", "segments", "sizes"))
        for root, known, *fields in zip((np.cumsum(sizes) - sizes).tolist(), codes, *listed, strict=True):
            for node, start, size in zip(*(field.tolist() for field in fields), strict=True):
                sets[root + node] = known[start : start + size].astype(int)
        turned = [node for node in sets if left[node] >= 0]  # here the listed categories go right
        left[turned], right[turned], missing_left[turned] = right[turned], left[turned], ~missing_left[turned]
    weights = next((found[:count] for found in arrays(document, "weight_drop") if len(found)), np.ones(count))
    splits = np.concatenate(by_tree("split_indices")), np.nextafter(conditions, -np.inf), missing_left
    values, outputs = np.repeat(weights, sizes) * conditions, arrays(document, "tree_info")[0][:count].astype(int)
    return [Tree(left, right, *splits, np.concatenate(by_tree("sum_hessian")), values[:, None], outputs, sets, sizes)]
