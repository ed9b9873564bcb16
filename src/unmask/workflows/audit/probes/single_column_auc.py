"""How well one column alone predicts something. The tests for give-away columns and for proxies share it."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from unmask.inputs.table.dataset import TableDataset
from unmask.numerics.intervals import Estimate, mean_interval, normal_interval
from unmask.workflows.audit.case import Halves

_ROWS = 5000


def foretell(
    data: TableDataset, column: int, target: np.ndarray, halves: Halves, risk: float, rng: np.random.Generator
) -> tuple[Estimate, np.ndarray]:
    """The skill of a rule fitted on one half, measured on the other: 0 is chance, 1 is perfect. And where it hits.

    For numbers the skill is the R² of their ranks, so a few huge ones do not decide it. For classes it is the mean
    recall, less that of guessing, so rare ones count fully.
    """
    fit, test = halves.search[:_ROWS], halves.confirm[:_ROWS]
    if not (numbers := target.dtype.kind == "f"):  # scikit-learn warns of many classes with one example
        fit = fit[pd.Series(target[fit]).duplicated(keep=False).to_numpy()]
    if not len(fit):
        return Estimate(0, 0, 0), test[:0]
    values = pd.Series(data.cells[np.r_[fit, test], column])
    if numbers:
        target = np.searchsorted(known := np.sort(target[fit]), target) + np.searchsorted(known, target, "right")
    if data.ordered[column] or values.nunique() > len(values) / 2:
        coded = values.rank().fillna(-len(values))
    else:  # categories have no order, so they take that of their targets
        values = values.fillna(-1)
        means = pd.Series(target[fit]).groupby(values[: len(fit)].to_numpy()).mean()
        coded = values.map(means).fillna(target[fit].mean()).rank()
    x = coded.to_numpy()[:, None]
    if numbers:
        tree = DecisionTreeRegressor(max_leaf_nodes=128, min_samples_leaf=3, random_state=0)
        errors = (tree.fit(x[: len(fit)], target[fit]).predict(x[len(fit) :]) - target[test]) ** 2
        merit = 1 - errors / (target[test].var() or 1)
        return mean_interval(merit, rng, risk), test[merit > 0.99]
    leaves = 4 + 2 * len(np.unique(target[fit]))
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, min_samples_leaf=2, class_weight="balanced", random_state=0)
    hits = tree.fit(x[: len(fit)], target[fit]).predict(x[len(fit) :]) == target[test]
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
