"""From a bare model of 300 trees of depth 6 to one explained row, against building shap's TreeExplainer and calling it.

Usage: tree_reading.py. Run it on one thread.
"""

import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost
from common import header, show, timed
from sklearn import ensemble
from sklearn.datasets import make_friedman1

import unmask
from unmask.core.protocols import structure_of

TREES, DEPTH = 300, 6
MODELS = {
    "XGBoost": xgboost.XGBClassifier(n_estimators=TREES, max_depth=DEPTH, n_jobs=1),
    "LightGBM": lightgbm.LGBMClassifier(n_estimators=TREES, max_depth=DEPTH, num_leaves=2**DEPTH, n_jobs=1, verbose=-1),
    "CatBoost": catboost.CatBoostClassifier(TREES, depth=DEPTH, thread_count=1, verbose=0, allow_writing_files=False),
    "forest": ensemble.RandomForestClassifier(TREES, max_depth=DEPTH, max_samples=1000, random_state=0),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=TREES, max_depth=DEPTH, random_state=0),
}


def milliseconds(model, row, background):
    calls = {
        "reading the trees": lambda: structure_of(unmask.wrap(model)),
        "explain, no check": lambda: unmask.explain(model, row, background, check=False),
        "explain": lambda: unmask.explain(model, row, background),
        "shap": lambda: shap.TreeExplainer(model, background)(row, check_additivity=False),
    }
    return {name: 1e3 * timed(call, repeats=5)[1] for name, call in calls.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("One row from a bare model (ms)", "shap", "xgboost", "lightgbm", "catboost", "scikit-learn")
    numbers, scores = make_friedman1(4000, 20, noise=2, random_state=0)
    table, labels = pd.DataFrame(numbers).add_prefix("x"), scores > np.median(scores)
    show({name: milliseconds(m.fit(table, labels), table[:1], table[1:101]) for name, m in MODELS.items()}, turned=True)
