"""`Explainer.values` on one row against shap's interventional TreeExplainer, each made once. Run it on one thread.

Every call gets a row that it has not seen, and the calls that are compared with the model are timed with the rest.
Times are processor time, so that other programs on the machine do not set the 99th percentile.
"""

import warnings
from time import process_time

import lightgbm
import numpy as np
import pandas as pd
import polars
import pyarrow
import shap
import xgboost
from common import adult, header, show, timed
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask

ROWS, SHAP_ROWS, BACKGROUND, ROUNDS = 3000, 300, 100, 10
TREES = {"n_estimators": 300, "max_depth": 6, "n_jobs": 1}
SPELLINGS = {
    "dict": lambda row: row.to_dict("records")[0],
    "array": lambda row: row.to_numpy()[0],
    "pandas": pd.DataFrame.copy,
    "polars": polars.from_pandas,
    "Arrow": pyarrow.table,
}


def microseconds(call, rows):
    times = []
    for row in rows:
        start = process_time()
        call(row)
        times.append(1e6 * (process_time() - start))
    return times


def compare(title, model, table, spellings, trees=None, encode=np.asarray):
    """shap gets the bare trees and rows that are encoded already, and skips its own check."""
    background = table[-BACKGROUND:]
    explainer, seconds = timed(lambda: unmask.Explainer(model, background))
    peer = shap.TreeExplainer(trees or model, encode(background), feature_perturbation="interventional")
    jobs = {"shap": (lambda row: peer.shap_values(row, check_additivity=False), encode(table[:SHAP_ROWS])[:, None])}
    rows = [table[i : i + 1] for i in range(ROWS)]
    if trees is not None:
        jobs["shap, with the transform"] = lambda row: jobs["shap"][0](encode(row)), rows[:SHAP_ROWS]
    jobs |= {f"unmask, {name}": (explainer.values, list(map(SPELLINGS[name], rows))) for name in spellings}
    times = {name: [] for name in jobs}
    for call, given in jobs.values():
        call(given[-1])
    for turn in range(ROUNDS):  # in turns, so that a busy moment slows all alike
        for name, (call, given) in jobs.items():
            times[name] += microseconds(call, given[turn::ROUNDS])
    lines = pd.DataFrame({name: [*np.percentile(own, [50, 99]), np.mean(own)] for name, own in times.items()}).T
    lines.columns = ["p50", "p99", "mean"]
    print(f"## {title}\n\nPrepared in {seconds:.2f} s.", end=" ")
    if trees is None:
        difference = np.abs(explainer.values(table[:50]) - peer.shap_values(encode(table[:50]))).max()
        print(f"The values differ from shap's by at most {difference:.1g}.", end="")
    print("\n")
    show(lines.join((lines.loc["shap"] / lines).add_prefix("times as fast, ")).round(1), 6)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("One row from an Explainer (µs)", "shap", "xgboost", "lightgbm", "scikit-learn", "numba")
    numbers, labels = make_friedman1(20_000, 30, noise=1, random_state=0)
    table = pd.DataFrame(numbers).add_prefix("x")
    compare("XGBoost, 30 columns", xgboost.XGBRegressor(**TREES).fit(table, labels), table, SPELLINGS)
    model = lightgbm.LGBMRegressor(**TREES, num_leaves=64, verbose=-1).fit(table, labels)
    compare("LightGBM, 30 columns", model, table, ["dict", "array"])

    census, rich = adult()
    words = census.select_dtypes(exclude="number").columns
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), words), remainder=scaled)
    model = make_pipeline(encoder, xgboost.XGBClassifier(**TREES)).fit(census, rich)
    title = "A Pipeline on Adult: one-hot, imputer, scaler, XGBoost"
    compare(title, model, census, ["dict", "pandas", "polars"], model[-1], model[0].transform)
