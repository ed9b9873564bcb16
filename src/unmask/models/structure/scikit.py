"""scikit-learn's trees, forests, both gradient boosters, and linear models."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn import ensemble, tree
from sklearn.linear_model import SGDClassifier

from unmask.core.structure import Sum
from unmask.models.links import has_log_link
from unmask.models.structure.forest import Forest, Tree, as_float32, numeric_columns, set_bits
from unmask.models.structure.scores import Link, logistic, normalized
from unmask.numerics.additive import Additive

_SINGLE = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_AVERAGED = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)


def read_scikit(model: Any) -> "Forest | Linear | None":
    if isinstance(model, _SINGLE + _AVERAGED):
        members = getattr(model, "estimators_", [model])
        return Forest([_tree(member, 1 / len(members)) for member in members], 0, as_float32)
    if isinstance(model, ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor):
        members = np.ndenumerate(model.estimators_)
        trees = [replace(_tree(member, model.learning_rate), output=output) for (_, output), member in members]
        return Forest(trees, model._raw_predict_init(np.zeros((1, model.n_features_in_))), as_float32, _link(model))
    if isinstance(model, ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor):
        return _histogram_booster(model)
    pairwise = hasattr(model, "support_") and len(getattr(model, "classes_", ())) > 2
    if hasattr(model, "coef_") and hasattr(model, "intercept_") and not pairwise:
        return Linear(model)
    return None


def _link(model: Any) -> Link:
    """From a booster's or a linear model's own sums to its probabilities or its prediction."""
    loss = getattr(model, "loss", None)
    if not hasattr(model, "classes_"):
        return np.exp if has_log_link(model) else None
    if loss == "exponential":
        return lambda margins: expit(2 * margins)
    if loss == "modified_huber":
        return lambda margins: normalized((np.clip(margins, -1, 1) + 1) / 2)
    if isinstance(model, SGDClassifier) or getattr(model, "multi_class", None) == "ovr":
        return lambda margins: normalized(expit(margins))
    return logistic


def _tree(member: Any, weight: float) -> Tree:
    arrays = member.tree_
    values = weight * arrays.value.reshape(arrays.node_count, -1)
    return Tree(
        arrays.children_left,
        arrays.children_right,
        arrays.feature,
        arrays.threshold,
        arrays.missing_go_to_left,
        arrays.weighted_n_node_samples,
        values,
    )


def _histogram_booster(model: Any) -> Forest:
    trees = []
    for stage in model._predictors:
        for output, predictor in enumerate(stage):
            nodes = predictor.nodes
            by_category = np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)).tolist()
            sets = {node: set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]) for node in by_category}
            left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
            splits = nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"]
            trees.append(Tree(left, nodes["right"], *splits, nodes["count"], nodes["value"][:, None], output, sets))
    # The model's own preprocessing numbers the categories, and moves their columns to the front.
    origins = None if model.is_categorical_ is None else np.argsort(~model.is_categorical_, kind="stable").tolist()

    def read(table: Any, used: np.ndarray) -> np.ndarray:
        return numeric_columns(model._preprocess_X(table, reset=False), used, float)

    return Forest(trees, model._baseline_prediction, read, _link(model), origins=origins)


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


class Linear:
    def __init__(self, model: Any) -> None:
        self.coefficients, self.intercepts = np.atleast_2d(_dense(model.coef_)), np.ravel(model.intercept_)
        self.width, self.link = len(self.coefficients), _link(model)

    def weighted_sum(
        self, weights: np.ndarray, intercept: float, transform: Callable[[pd.DataFrame], Any], sources: Any
    ) -> Sum:
        """Columns of one origin are summed into one term at once, so that a wide one-hot matrix stays sparse."""
        coefficients = weights @ self.coefficients
        used = np.flatnonzero(coefficients)
        origins = list(dict.fromkeys(sources[i] for i in used))
        places = {origin: place for place, origin in enumerate(origins)}
        entries = coefficients[used], ([places[sources[i]] for i in used], used)
        summing = sparse.csr_array(entries, shape=(len(origins), len(coefficients)))

        def encode(rows: pd.DataFrame) -> np.ndarray:
            table = transform(rows)
            return _dense(summing @ (table if hasattr(table, "toarray") else np.asarray(table, dtype=float)).T)

        precision = 1e-5 if self.coefficients.dtype == np.float32 else 1e-9
        return Sum("linear terms", Additive(len(origins)), intercept, encode, origins, precision)
