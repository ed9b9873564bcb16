"""Permutation importance against scikit-learn's (target: 3 times as fast, and equal), and drift's planted shifts.

Usage: OMP_NUM_THREADS=1 importance_and_drift.py [speed | drift] [MODEL ...]
"""

import sys

import common
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from xgboost import XGBClassifier

import unmask


def encoded(encoder, model):
    categories = make_column_selector(dtype_include="category")
    return make_pipeline(make_column_transformer((encoder, categories), remainder=StandardScaler()), model)


ONE_HOT = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
ORDINAL = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
MODELS = {
    "histogram": HistGradientBoostingClassifier(random_state=0),
    "lightgbm": LGBMClassifier(verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(enable_categorical=True),
    "forest": encoded(ORDINAL, RandomForestClassifier(random_state=0)),
    "logistic": encoded(ONE_HOT, LogisticRegression(max_iter=500)),
    "network": encoded(ONE_HOT, MLPClassifier(early_stopping=True, random_state=0)),
}


def halves(load):
    table, labels = load()
    table = table.astype({name: "category" for name, column in table.items() if column.dtype.kind != "i"})
    return table[::2], labels[::2], table[1::2], labels[1::2]


def compare(model, table, labels):
    found, seconds = common.timed(lambda: unmask.importance(model, table, labels, max_rows=len(table)), 2)
    expected, peer = common.timed(
        lambda: permutation_importance(model, table, labels, scoring="roc_auc", random_state=0)
    )
    gap = np.abs(found.to_frame().importance[table.columns] - expected.importances_mean).max()
    return {"unmask": seconds, "scikit-learn": peer, "times as fast": peer / seconds, "largest gap": gap}


def speed(names):
    for load in (common.german_credit, common.adult):
        train, known, table, labels = halves(load)
        print(f"{load.__name__}: seconds for {len(table):,} rows and 5 repeats")
        common.show({name: compare(MODELS[name].fit(train, known), table, labels) for name in names}, turned=True)


def planted(model, table, seed):
    """The later rows are drawn so as to favour some values of one column, which alone is then put in."""
    rng = np.random.default_rng(seed)
    rows = table.sample(5000, random_state=seed)
    before, same = rows[:3000], rows[3000:]
    column = rng.choice(["age", "hours-per-week", "education-num", "occupation", "capital-gain"])
    values = table[column].cat.codes if column == "occupation" else table[column]
    weights = (
        np.where(values == values.mode()[0], 10, 1) if column == "occupation" else np.exp(3 * values.rank(pct=True))
    )
    after = same.assign(
        **{column: table[column].sample(len(same), weights=weights, replace=True, random_state=seed).array}
    )
    result, seconds = common.timed(lambda: unmask.drift(model, before, after))
    frame, null = result.to_frame(), unmask.drift(model, before, same)
    change = model.predict_proba(after)[:, 1].mean(dtype=float) - model.predict_proba(before)[:, 1].mean(dtype=float)
    return {
        "first by effect": frame.index[0] == column,
        "first by PSI": frame.psi.idxmax() == column,
        "gap in the sum": abs(frame.effect.sum() - change),
        "no shift: a column named": bool(null.shifted),
        "no shift: a concern": bool(null.concerns),
        "seconds": seconds,
    }


def drift(names):
    train, known, table, _ = halves(common.adult)
    train, table = (rows.rename(columns=lambda name: name.replace("_", "-")) for rows in (train, table))
    print("Adult, 3,000 rows against 2,000: means of 30 trials")
    models = ((name, MODELS[name].fit(train, known)) for name in names)
    common.show({name: pd.DataFrame([planted(m, table, seed) for seed in range(30)]).mean() for name, m in models})


if __name__ == "__main__":
    common.header("Permutation importance and drift", "scikit-learn", "lightgbm")
    if sys.argv[1:2] != ["drift"]:
        speed(sys.argv[2:] or MODELS)
    if sys.argv[1:2] != ["speed"]:
        drift(sys.argv[2:] or ["lightgbm", "logistic"])
