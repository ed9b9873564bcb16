"""`explain` on one row, check included: a wrapped booster against shap, and a calibrated Pipeline against calling it.

Usage: one_row.py [ROWS, default 20]. Run it on one thread.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import shap
import xgboost
from common import german_credit, header, show, timed
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask

BACKGROUND = 100


def milliseconds(call, table, count):
    """The median over rows, after one call that warms the caches."""
    call(table[count : count + 1])
    return 1e3 * np.median([timed(partial(call, table[i : i + 1]))[1] for i in range(count)])


def booster_against_shap(trees, count):
    numbers, labels = make_friedman1(10_000, 30, noise=1, random_state=0)
    table = pd.DataFrame(numbers.astype(np.float32)).add_prefix("x")
    model = xgboost.XGBClassifier(n_estimators=trees, max_depth=6, n_jobs=1).fit(table, labels > np.median(labels))
    background, handle = table[-BACKGROUND:], unmask.wrap(model)
    calls = {
        "unmask, wrapped once": lambda row: unmask.explain(handle, row, background),
        "shap, explainer made once": shap.TreeExplainer(model, background),
    }
    return {name: milliseconds(call, table, count) for name, call in calls.items()}


def calibrated_pipeline(count):
    table, labels = german_credit()
    words = table.select_dtypes(exclude="number").columns
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), words), remainder="passthrough")
    pipeline = make_pipeline(
        encoder, xgboost.XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.05, n_jobs=1)
    )
    model = FixedThresholdClassifier(CalibratedClassifierCV(pipeline, cv=5), threshold=0.2)
    model.fit(table[:800], labels[:800])
    background, rows, handle = table[:BACKGROUND], table[800:], unmask.wrap(model)
    calling = partial(unmask.explain, handle, background=background, method=unmask.Shapley(black_box=True))
    compiled = partial(unmask.explain, handle, background=background)
    times = {
        "calling the Pipeline": milliseconds(calling, rows, 2),
        "compiled, wrapped once": milliseconds(compiled, rows, count),
        "compiled, from the model": milliseconds(lambda row: unmask.explain(model, row, background), rows, count // 4),
        "the Pipeline's own predict_proba": milliseconds(model.predict_proba, rows, count),
    }
    show({"ms": times, "times as fast": {name: times["calling the Pipeline"] / ms for name, ms in times.items()}})
    errors = [
        np.linalg.norm(e.errors) / np.linalg.norm(e.values) for e in (compiled(rows[i : i + 1]) for i in range(count))
    ]
    print(f"Standard error as a share of the values: median {np.median(errors):.1%}, largest {max(errors):.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("One row, check included (ms)", "shap", "xgboost", "scikit-learn", "numba")
    rows = int(sys.argv[1]) if sys.argv[1:] else 20
    show({f"{trees} trees": booster_against_shap(trees, rows) for trees in (100, 300)})
    calibrated_pipeline(rows)
