"""How well one column alone predicts something. The tests for give-away columns and for proxies share it."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from unmask.inputs.table.dataset import TableDataset
from unmask.numerics.intervals import Estimate, mean_interval, normal_interval
from unmask.workflows.audit.case import Split

_ROWS = 5000


def single_column_skill(
    data: TableDataset, column: int, target: np.ndarray, split: Split, risk: float, rng: np.random.Generator
) -> tuple[Estimate, np.ndarray]:
    """The skill of a rule fitted on one half, measured on the other: 0 is chance, 1 is perfect. And where it hits.

    For numbers the skill is the R² of their ranks, so a few huge ones do not decide it. For classes it is the mean
    recall, less that of guessing, so rare ones count fully.
    """
    train, test = split.search[:_ROWS], split.confirm[:_ROWS]
    regression = target.dtype.kind == "f"
    if not regression:  # scikit-learn warns of many classes with one example
        train = train[pd.Series(target[train]).duplicated(keep=False).to_numpy()]
    if not len(train):
        return Estimate(0, 0, 0), test[:0]
    values = pd.Series(data.cells[np.r_[train, test], column])
    if regression:
        known = np.sort(target[train])
        target = np.searchsorted(known, target) + np.searchsorted(known, target, "right")
    if data.ordered[column] or values.nunique() > len(values) / 2:
        coded = values.rank().fillna(-len(values))
    else:  # categories have no order, so they take that of their targets
        values = values.fillna(-1)
        means = pd.Series(target[train]).groupby(values[: len(train)].to_numpy()).mean()
        coded = values.map(means).fillna(target[train].mean()).rank()
    x = coded.to_numpy()[:, None]
    if regression:
        tree = DecisionTreeRegressor(max_leaf_nodes=128, min_samples_leaf=3, random_state=0)
        errors = (tree.fit(x[: len(train)], target[train]).predict(x[len(train) :]) - target[test]) ** 2
        r_squared = 1 - errors / (target[test].var() or 1)
        return mean_interval(r_squared, rng, risk), test[r_squared > 0.99]
    leaves = 4 + 2 * len(np.unique(target[train]))
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, min_samples_leaf=2, class_weight="balanced", random_state=0)
    hits = tree.fit(x[: len(train)], target[train]).predict(x[len(train) :]) == target[test]
    counts = pd.Series(hits).groupby(target[test]).agg(["sum", "count"])
    counts = counts[counts["count"] >= 3]
    if len(counts) < 2:
        return Estimate(0, 0, 0), test[:0]
    chance, smoothed = 1 / len(counts), (counts["sum"] + 0.5) / (counts["count"] + 1)
    error = np.sqrt((smoothed * (1 - smoothed) / counts["count"]).sum()) * chance
    skill = normal_interval(
        ((counts["sum"] / counts["count"]).mean() - chance) / (1 - chance), error / (1 - chance), risk
    )
    return skill._replace(high=min(skill.high, 1)), test[hits]
