"""A row's path through a scikit-learn tree, and how much of the tree there is to read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from unmask.report.steps import Step
from unmask.report.words import count, label, name
from unmask.results.glassbox.trace import Depth


@dataclass(frozen=True)
class Feature:
    name: str
    #: For an indicator: the category that it marks.
    category: str | None = None


def walk(tree: Any, features: list[Feature], values: np.ndarray) -> tuple[int, list[Step], str]:
    """The leaf, a step for each question, and the conditions joined, with only the tightest of each sort."""
    node, steps = 0, []
    conditions: dict[tuple[int, bool], str] = {}
    while tree.children_left[node] >= 0:
        column, threshold = tree.feature[node], tree.threshold[node]
        feature, value = features[column], float(np.float32(values[column]))  # the tree compares in float32
        left = bool(tree.missing_go_to_left[node]) if np.isnan(value) else bool(value <= threshold)
        if feature.category is not None:
            test, seen = f"is {'not ' * left}{label(feature.category)}", ""
        elif np.isnan(value):
            test, seen = "is missing", "" if np.isinf(threshold) else f"It goes with those {'≤' if left else '>'} "
            seen += f"{threshold:.6g}. " * bool(seen)
        elif np.isinf(threshold):
            test, seen = "is not missing", ""
        else:
            shown, limit = _apart(value, threshold)
            test, seen = f"{'≤' if left else '>'} {limit}", f"Here it is {shown}. "
        if test != "is not missing" or (column, left) not in conditions:
            conditions[column, left] = f"{label(feature.name)} {test}"
        node = (tree.children_left if left else tree.children_right)[node]
        rows = f"This branch has {count(int(tree.n_node_samples[node]), 'training row')}."
        steps.append(Step(f"{name(feature.name)} {test}", seen + rows))
    return node, steps, " AND ".join(dict.fromkeys(conditions.values())) or "anything"


def _apart(value: float, threshold: float) -> tuple[str, str]:
    """Both numbers, with enough digits to show on which side the value lies."""
    for digits in range(6, 18):
        shown, limit = f"{value:.{digits}g}", f"{threshold:.{digits}g}"
        if (float(shown) <= float(limit)) == (value <= threshold):
            break
    return shown, limit


def agreement(truth: np.ndarray, guess: np.ndarray, classifies: bool, weights: np.ndarray | None = None) -> float:
    if classifies or len(truth) < 2:
        return float(np.average(truth == guess, weights=weights))
    return float(r2_score(truth, guess, sample_weight=weights))


def size(tree: Any, nodes: np.ndarray | None = None) -> tuple[int, int]:
    """The rules that end at these nodes (by default the leaves), and their conditions."""
    depths = tree.compute_node_depths()[tree.children_left < 0 if nodes is None else nodes] - 1
    return len(depths), int(depths.sum())


def readability(tree: Any, answers: np.ndarray, classifies: bool) -> list[Depth]:
    """The tree cut off at each depth. `answers` holds what each node would say as a leaf."""
    forks, leaves = np.flatnonzero(tree.children_left >= 0), np.flatnonzero(tree.children_left < 0)
    parents, depths = np.zeros(tree.node_count, int), tree.compute_node_depths() - 1
    parents[tree.children_left[forks]] = parents[tree.children_right[forks]] = forks
    ends, found = leaves, []
    for depth in range(tree.max_depth, 0, -1):
        ends = np.where(depths[ends] > depth, parents[ends], ends)
        score = agreement(answers[leaves], answers[ends], classifies, tree.n_node_samples[leaves])
        found.append(Depth(depth, *size(tree, np.unique(ends)), score))
    return found[::-1]
