"""LightGBM's trees, from its text model. It compares in float64."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from unmask.core.schema import one_number_type
from unmask.core.structure import StructureError
from unmask.models.links import LIGHTGBM_LOG_LINK
from unmask.models.structure.forest import Forest, Tree, numeric_columns, set_bits
from unmask.models.structure.scores import Link, logistic

# The bits of a split's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ZERO = float(np.float32(1e-35))  # what is no larger counts as zero
_SQUASHES = {"binary": expit, "cross_entropy": expit, "multiclassova": expit, "multiclass": logistic}


def read_lightgbm(model: Any) -> Forest:
    booster = getattr(model, "booster_", model)
    head, *blocks = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")
    outputs = booster.num_model_per_iteration()
    settings = dict(line.partition("=")[::2] for line in head.split("\n"))
    objective, *options = settings.get("objective", "").split(" ")
    # As a random forest it averages its trees, though not in the raw scores that are a classifier's margins.
    weight = outputs / len(blocks) if "average_output" in settings else 1.0
    link: Link = np.exp if objective in LIGHTGBM_LOG_LINK else None
    if squash := _SQUASHES.get(objective):
        gain = weight * float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
        link, weight = lambda margins: squash(gain * margins), 1.0
    records = [dict(line.split("=", 1) for line in block.split("\n")[1:] if line) for block in blocks]
    zero_is_missing: set[int] = set()
    trees = [_tree(record, i % outputs, weight, zero_is_missing) for i, record in enumerate(records)]
    coded = list({int(tree.column[node]) for tree in trees for node in tree.categories})

    def read(table: Any, used: np.ndarray) -> np.ndarray:
        table, categories = table.to_numpy() if one_number_type(table) else table, {}
        if isinstance(table, pd.DataFrame):
            places = np.flatnonzero([isinstance(kind, pd.CategoricalDtype) for kind in table.dtypes]).tolist()
            categories = dict(zip(places, booster.pandas_categorical or [()] * len(places), strict=True))
        whole = isinstance(table, np.ndarray) and table.dtype.kind in "iu"
        cells = numeric_columns(table, used, np.float32 if whole else float, categories)
        if zero_is_missing:
            cells = np.where(np.isin(used, list(zero_is_missing))[:, None] & (np.abs(cells) <= _ZERO), np.nan, cells)
        if coded:  # a code is cut towards zero, so that -0.5 is category 0
            cells = np.where(np.isin(used, coded)[:, None], np.trunc(cells), cells)
        return cells

    return Forest(trees, 0, read, link)


def _tree(record: dict[str, str], output: int, weight: float, zero_is_missing: set[int]) -> Tree:
    if record.get("is_linear") == "1":
        raise StructureError("its leaves hold linear models")

    def field(name: str, dtype: type = int) -> np.ndarray:
        return np.array(record.get(name, "").split(), dtype=dtype)

    column, threshold, kind = field("split_feature"), field("threshold", float), field("decision_type")
    leaves, splits = field("leaf_value", float), len(column)
    left, right = (np.where(side < 0, splits + ~side, side) for side in (field("left_child"), field("right_child")))
    by_category = kind & _CATEGORICAL > 0
    # A column with no missing values in training reads NaN as zero.
    missing_left = np.where(kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING), kind & _DEFAULT_LEFT > 0, threshold >= 0)
    zero_is_missing.update(column[(kind & _ZERO_IS_MISSING > 0) & ~by_category].tolist())
    words, ends = field("cat_threshold"), field("cat_boundaries")
    by_node = {node: int(threshold[node]) for node in np.flatnonzero(by_category).tolist()}
    sets = {node: set_bits(words[ends[i] : ends[i + 1]]) for node, i in by_node.items()}
    by_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, by_zero, threshold)
    at_leaves, tests = np.full(len(leaves), -1), (left, right, column, threshold, missing_left & ~by_category)
    left, right, column, threshold, missing_left = (np.concatenate([test, at_leaves]) for test in tests)
    cover = np.concatenate([field("internal_count"), field("leaf_count")]) if splits else np.ones(1)
    values = weight * np.concatenate([np.zeros(splits), leaves])[:, None]
    return Tree(left, right, column, threshold, missing_left, cover, values, output, sets)
