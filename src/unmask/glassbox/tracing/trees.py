"""A row's path through a scikit-learn tree, and how much of the tree there is to read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from unmask.glassbox.tracing.result import Depth
from unmask.report.steps import Step
from unmask.report.words import count, label, name

_DIGITS = 6
#: By whether the row goes left, and whether the limit itself does.
_SIGNS = {(True, True): "≤", (False, True): ">", (True, False): "<", (False, False): "≥"}


@dataclass(frozen=True)
class Feature:
    name: str
    #: For an indicator: the category that it marks.
    category: str | None = None
    #: For a column of codes: the category of each, from 0.
    codes: tuple[str, ...] = ()
    #: The user's number is `shift` plus `scale` times the tree's.
    shift: float = 0.0
    scale: float = 1.0
    #: Whether the traced row has no value here.
    missing: bool = False
    #: What the tree gets for a missing value: NaN, or a category or number in its place. None if there can be none.
    fill: Any = np.nan

    def unscale(self, value: float) -> float:
        original = self.shift + self.scale * value
        return 0.0 if abs(original) < 1e-7 * abs(self.shift) else original

    def rounding(self, value: float) -> float:
        """How far float32 can move the tree's `value`, in the user's units, before and after scaling."""
        before, after = np.spacing(np.abs([self.unscale(value), value]).astype(np.float32)).tolist()
        return before + abs(self.scale) * after


@dataclass(frozen=True)
class _Condition:
    column: str
    test: str
    threshold: float
    #: Whether the branch takes rows without a value in the column. None if there can be no such rows.
    takes_missing: bool | None

    @property
    def says_missing(self) -> bool:
        """Whether the test, as it reads, holds for a missing value. A comparison does not."""
        return self.test.startswith("is not ") != (self.test in ("is missing", "is not missing"))


def decision_path(tree: Any, features: list[Feature], values: np.ndarray) -> tuple[int, list[Step], str]:
    """The leaf, a step for each question, and the conditions joined, with only the tightest bound on each side."""
    node, steps = 0, []
    conditions: dict[tuple[int, bool], _Condition] = {}
    while tree.children_left[node] >= 0:
        column, threshold = tree.feature[node], tree.threshold[node]
        feature, value = features[column], values[column]
        left, missing = _goes_left(tree, node, value), feature.missing or np.isnan(value)
        if feature.category is not None:
            test = f"{'is not' if left else 'is'} {label(feature.category)}"
            detail = "It is missing here. " if feature.missing else ""
        elif np.isinf(threshold):
            test, detail = "is not missing" if left else "is missing", ""
        else:
            test, detail = _describe_split(feature, value, threshold, left)
        takes_missing = None if feature.fill is None else _goes_left(tree, node, feature.fill) == left
        condition = _Condition(label(feature.name), test, threshold, missing or takes_missing)
        if missing and not condition.says_missing:
            test += " or missing"
        earlier = conditions.get((column, left), condition)
        if earlier.takes_missing is False:
            condition = replace(condition, takes_missing=False)
        # A split that only parts off missing values can be looser than one above it.
        is_looser = threshold > earlier.threshold if left else threshold < earlier.threshold
        conditions[column, left] = replace(earlier, takes_missing=condition.takes_missing) if is_looser else condition
        node = (tree.children_left if left else tree.children_right)[node]
        rows = f"This branch has {count(int(tree.n_node_samples[node]), 'training row')}."
        steps.append(Step(f"{name(feature.name)} {test}", detail + rows))
    return node, steps, " AND ".join(dict.fromkeys(_clauses(list(conditions.values())))) or "anything"


def _goes_left(tree: Any, node: int, value: float) -> bool:
    """The tree compares in float32."""
    return bool(tree.missing_go_to_left[node] if np.isnan(value) else float(np.float32(value)) <= tree.threshold[node])


def _clauses(conditions: list[_Condition]) -> Iterator[str]:
    """Together they hold for a missing value only if every branch on its column takes it."""
    for condition in conditions:
        column, text = condition.column, f"{condition.column} {condition.test}"
        same = [other for other in conditions if other.column == column]
        if any(other.test == "is missing" for other in same) and condition.test[0] in _SIGNS.values():
            continue
        admitted = all(other.takes_missing for other in same)
        yield f"({text} or missing)" if admitted and not condition.says_missing else text
        if any(other.takes_missing is False for other in same) and all(other.says_missing for other in same):
            yield f"{column} is not missing"


def _describe_split(feature: Feature, value: float, threshold: float, left: bool) -> tuple[str, str]:
    """The test in the user's own terms, and what the row holds."""
    if feature.codes:
        value, threshold = feature.unscale(value), feature.unscale(threshold)
        sides = [
            [label(category) for code, category in enumerate(feature.codes) if (code <= threshold) == side]
            for side in (0, 1)
        ]
        known = not (feature.missing or np.isnan(value)) and 0 <= round(value) < len(feature.codes)
        detail = f"Here it is {name(feature.codes[round(value)])}. " if known else "Here it is missing or unknown. "
        if known and len(sides[left]) <= len(sides[not left]):
            return f"is {_one_of(sides[left])}", detail
        return f"is not {_one_of(sides[not left])}", detail
    if np.isnan(value):
        limit, inclusive = _limit(feature, threshold, _DIGITS)
        return f"{_SIGNS[left, inclusive]} {limit}", "It is missing here. "
    if (value <= threshold) != left:  # by rounding to float32
        value = float(np.float32(value))
    is_scaled = (feature.shift, feature.scale) != (0, 1)
    for digits in range(_DIGITS, 18):  # enough of them to show on which side the value lies
        shown, (limit, inclusive) = _shortest(feature, value, digits), _limit(feature, threshold, digits)
        if is_scaled and shown == limit and abs(feature.unscale(value) - float(limit)) <= feature.rounding(value):
            inclusive = left  # the row lies on the limit, and shows how the scaler rounds it
        if (float(shown) <= float(limit) if inclusive else float(shown) < float(limit)) == left:
            break
    detail = f"It is missing here, and is filled in as {shown}. " if feature.missing else f"Here it is {shown}. "
    return f"{_SIGNS[left, inclusive]} {limit}", detail


def _limit(feature: Feature, threshold: float, digits: int) -> tuple[str, bool]:
    """The threshold in the user's units, to `digits` at most, and whether the tree sends that number itself left.

    The tree rounds to float32, so a split halfway between 1.6 and 1.8 lies at 1.69999999, and sends 1.7 right.
    """
    limit = _shortest(feature, threshold, digits)
    return limit, float(np.float32((float(limit) - feature.shift) / feature.scale)) <= threshold


def _shortest(feature: Feature, value: float, digits: int) -> str:
    """The tree's `value` in the user's units. Unless more `digits` than usual are needed, without float32's noise."""
    exact, noise = feature.unscale(value), feature.rounding(value) if digits == _DIGITS else 0
    rounded = (float(f"{exact:.{fewer}g}") for fewer in range(1, digits))
    return f"{next((number for number in rounded if abs(number - exact) <= noise), exact):.{digits}g}"


def _one_of(categories: list[str]) -> str:
    return f"one of ({', '.join(categories)})" if len(categories) > 1 else "".join(categories) or "missing or unknown"


def agreement(truth: np.ndarray, guess: np.ndarray, classifies: bool, weights: np.ndarray | None = None) -> float:
    if classifies or len(truth) < 2:
        return float(np.average(truth == guess, weights=weights))
    return float(r2_score(truth, guess, sample_weight=weights))


def size(tree: Any, nodes: np.ndarray | None = None) -> tuple[int, int]:
    """The rules that end at these nodes (by default the leaves), and their conditions."""
    depths = tree.compute_node_depths()[tree.children_left < 0 if nodes is None else nodes] - 1
    return len(depths), int(depths.sum())


def depth_tradeoff(tree: Any, answers: np.ndarray, classifies: bool) -> list[Depth]:
    """The tree cut off at each depth. `answers` holds what each node would say as a leaf."""
    splits, leaves = np.flatnonzero(tree.children_left >= 0), np.flatnonzero(tree.children_left < 0)
    parents, depths = np.zeros(tree.node_count, int), tree.compute_node_depths() - 1
    parents[tree.children_left[splits]] = parents[tree.children_right[splits]] = splits
    ends, levels = leaves, []
    for depth in range(tree.max_depth, 0, -1):
        ends = np.where(depths[ends] > depth, parents[ends], ends)
        score = agreement(answers[leaves], answers[ends], classifies, tree.n_node_samples[leaves])
        levels.append(Depth(depth, *size(tree, np.unique(ends)), score))
    return levels[::-1]
