"""CatBoost's trees, from its JSON model. It compares in float32.

Categories are kept only as hashes and statistics. But in a symmetric tree a leaf's number has a bit for the outcome of
each split, so the model itself tells which way a row goes at a categorical one. Each such split gets a column.
"""

import json
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import expit

from unmask.core.structure import StructureError
from unmask.models.links import CATBOOST_LOG_LINK, catboost_loss
from unmask.models.structure.forest import Forest, Tree, numeric_columns
from unmask.models.structure.scores import Link, logistic

_LEAF_NUMBERS = 2**24  # asked for at once
_LINKS: dict[str, Link] = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), expit),
    **dict.fromkeys(CATBOOST_LOG_LINK, np.exp),
    "MultiClass": logistic,
}

#: A column, a threshold, and whether a missing value goes left.
Split = tuple[int, float, bool]


def read_catboost(model: Any) -> Forest:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise StructureError("it reads text or embeddings")
    with TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json")
        stored = json.loads(path.read_bytes())
    scale, bias = stored["scale_and_bias"]
    splits = _Splits(stored["features_info"], len(model.feature_names_))
    if "oblivious_trees" in stored:
        by_depth = defaultdict[int, dict[int, Any]](dict)
        for number, tree in enumerate(stored["oblivious_trees"]):
            by_depth[len(tree["splits"] or ())][number] = tree
        trees = [_symmetric_trees(alike, depth, splits, scale) for depth, alike in by_depth.items()]
    else:
        trees = [_nested_tree(tree, splits, scale) for tree in stored["trees"]]

    def read(table: Any, used: np.ndarray) -> np.ndarray:
        cells = numeric_columns(table, used[used < splits.width], np.float32)
        if not splits.leaf_bits:
            return cells
        tree, bit = np.array(splits.leaf_bits).T
        step, rows = max(1, _LEAF_NUMBERS // model.tree_count_), getattr(table, "iloc", table)
        chunks = (model.calc_leaf_indexes(rows[at : at + step]) for at in range(0, table.shape[0], step))
        return np.vstack([cells, np.vstack([leaves[:, tree] >> bit & 1 for leaves in chunks]).T])

    return Forest(trees, bias, read, _LINKS.get(catboost_loss(model)), origins=splits.origins)


class _Splits:
    def __init__(self, info: dict[str, Any], width: int) -> None:
        self.width, self.origins = width, list(range(width))
        #: For each added column, a tree and a bit that show its split's outcome.
        self.leaf_bits: list[tuple[int, int]] = []
        self._floats = {feature["feature_index"]: feature for feature in info.get("float_features", ())}
        self._added: dict[int, int] = {}
        # Splits are numbered through the borders of numbers, then one-hot values, then the borders of statistics.
        categorical = info.get("categorical_features", ())
        self._flat = {feature["feature_index"]: feature["flat_feature_index"] for feature in categorical}
        first = sum(len(feature.get("borders") or ()) for feature in self._floats.values())
        first += sum(len(feature.get("values") or ()) for feature in categorical)
        elements = [statistic["elements"] for statistic in info.get("ctrs", ()) for _ in statistic["borders"]]
        self._elements = dict(enumerate(elements, first))

    def read(self, split: dict[str, Any], leaf_bit: tuple[int, int] | None = None) -> Split:
        if split["split_type"] == "FloatFeature":
            feature = self._floats[split["float_feature_index"]]
            return (
                feature["flat_feature_index"],
                float(np.float32(split["border"])),
                feature["nan_value_treatment"] != "AsTrue",
            )
        if leaf_bit is None:
            raise StructureError("it splits on categories in trees that are not symmetric")
        if split["split_index"] not in self._added:
            elements = [split] if split["split_type"] == "OneHotFeature" else self._elements[split["split_index"]]
            if len(elements) > 1:
                raise StructureError("it splits on combinations of columns, which max_ctr_complexity=1 would prevent")
            self._added[split["split_index"]] = len(self.origins)
            self.origins.append(self._flat[elements[0]["cat_feature_index"]])
            self.leaf_bits.append(leaf_bit)
        return self._added[split["split_index"]], 0.5, True


def _symmetric_trees(stored: dict[int, Any], depth: int, splits: _Splits, scale: float) -> Tree:
    """Trees of one depth, by their numbers. Each is a heap, with the split of the highest bit at the root."""
    count, leaves = len(stored), 2**depth
    levels = [
        [*(splits.read(tree["splits"][bit], (number, bit)) for bit in reversed(range(depth))), (0, 0, 0)]
        for number, tree in stored.items()
    ]
    column, threshold, missing_left = np.repeat(levels, 2 ** np.arange(depth + 1), axis=1).reshape(-1, 3).T
    left = np.tile(np.r_[2 * np.arange(leaves - 1) + 1, np.full(leaves, -1)], count)
    weights, values = (
        np.array([tree[key] for tree in stored.values()], float) for key in ("leaf_weights", "leaf_values")
    )
    cover = np.hstack([weights.reshape(count, 2**level, -1).sum(axis=2) for level in range(depth + 1)]).ravel()
    values = np.pad(scale * values.reshape(count, leaves, -1), ((0, 0), (leaves - 1, 0), (0, 0))).reshape(len(left), -1)
    sizes = np.full(count, 2 * leaves - 1)
    return Tree(left, left + 1, column, threshold, missing_left, cover, values, np.zeros(count, int), sizes=sizes)


def _nested_tree(root: dict[str, Any], splits: _Splits, scale: float) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    column, threshold, missing_left = np.array(
        [splits.read(n["split"]) if "split" in n else (0, 0, 0) for n in nodes]
    ).T
    cover, values = np.zeros(len(nodes)), np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    for i in reversed(range(len(nodes))):
        cover[i] = nodes[i]["weight"] if left[i] < 0 else cover[left[i] : left[i] + 2].sum()
        values[i] = nodes[i].get("value", 0)
    return Tree(np.array(left), np.array(left) + 1, column, threshold, missing_left, cover, scale * values)
