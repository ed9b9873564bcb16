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
_SQUASHES: dict[str, Any] = {"binary": expit, "cross_entropy": expit, "multiclassova": expit, "multiclass": logistic}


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
    if not records:
        raise StructureError("it has no trees")
    trees, zero_is_missing = _trees(records, outputs, weight)
    coded = np.unique(trees.column[list(trees.categories)]).tolist()

    def read(table: Any, used: np.ndarray) -> np.ndarray:
        table, categories = table.to_numpy() if one_number_type(table) else table, {}
        if isinstance(table, pd.DataFrame):
            places = np.flatnonzero([isinstance(kind, pd.CategoricalDtype) for kind in table.dtypes]).tolist()
            categories = dict(zip(places, booster.pandas_categorical or [()] * len(places), strict=True))
        whole = isinstance(table, np.ndarray) and table.dtype.kind in "iu"
        cells = numeric_columns(table, used, np.float32 if whole else float, categories)
        if zero_is_missing:
            cells = np.where(np.isin(used, zero_is_missing)[:, None] & (np.abs(cells) <= _ZERO), np.nan, cells)
        if coded:  # a code is cut towards zero, so that -0.5 is category 0
            cells = np.where(np.isin(used, coded)[:, None], np.trunc(cells), cells)
        return cells

    return Forest([trees], 0, read, link)


def _trees(records: list[dict[str, str]], outputs: int, weight: float) -> tuple[Tree, list[int]]:
    """All the trees, each with its splits before its leaves, and the columns in which zero counts as missing."""
    if any(record.get("is_linear") == "1" for record in records):
        raise StructureError("its leaves hold linear models")

    def field(name: str, dtype: type = int, among: list[dict[str, str]] = records) -> np.ndarray:
        text = " ".join(filter(None, (record.get(name) for record in among)))
        return np.fromstring(text, dtype, sep=" ") if text else np.zeros(0, dtype)

    splits = field("num_leaves") - 1
    sizes, tree_of = 2 * splits + 1, np.repeat(np.arange(len(records)), splits)
    is_split = np.repeat(np.tile([True, False], len(records)), np.column_stack([splits, splits + 1]).ravel())

    def by_node(at_splits: np.ndarray, at_leaves: Any = -1) -> np.ndarray:
        nodes = np.empty(len(is_split), at_splits.dtype)
        nodes[is_split], nodes[~is_split] = at_splits, at_leaves
        return nodes

    column, threshold, kind = field("split_feature"), field("threshold", float), field("decision_type")
    sides = field("left_child"), field("right_child")
    left, right = (np.where(side < 0, splits[tree_of] + ~side, side) for side in sides)
    by_category = kind & _CATEGORICAL > 0
    # A column with no missing values in training reads NaN as zero.
    missing_left = np.where(kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING), kind & _DEFAULT_LEFT > 0, threshold >= 0)
    zero_is_missing = np.unique(column[(kind & _ZERO_IS_MISSING > 0) & ~by_category]).tolist()
    bit_sets = {
        tree: [field(name, among=[records[tree]]) for name in ("cat_threshold", "cat_boundaries")]
        for tree in np.unique(tree_of[by_category])
    }
    sets = {}
    for node, tree, i in zip(*(of[by_category] for of in (np.flatnonzero(is_split), tree_of, threshold)), strict=True):
        words, ends = bit_sets[tree]
        sets[node] = set_bits(words[ends[int(i)] : ends[int(i) + 1]])
    by_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, by_zero, threshold)
    left, right, column, threshold, missing_left = map(
        by_node, (left, right, column, threshold, missing_left & ~by_category)
    )
    counted = [record if count else {"leaf_count": "1"} for record, count in zip(records, splits, strict=True)]
    cover = by_node(field("internal_count"), field("leaf_count", among=counted))
    values = weight * by_node(np.zeros(len(kind)), field("leaf_value", float))[:, None]
    output = np.arange(len(records)) % outputs
    return Tree(left, right, column, threshold, missing_left, cover, values, output, sets, sizes), zero_is_missing
