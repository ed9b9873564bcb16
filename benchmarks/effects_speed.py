"""Partial dependence of boosted models, against scikit-learn's brute force on the same rows and grids.

Each time is that of the whole call, from the user's model and table. scikit-learn is given integer columns as floats.
Usage: effects_speed.py [bank | adult]
"""

import copy
import sys

import numpy as np
from common import adult, bank_marketing, header, show, timed
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import unmask


def models(words, numbers):
    def pipeline(final):
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return make_pipeline(make_column_transformer((encoder, words), (StandardScaler(), numbers)), final)

    yield "HistGradientBoosting, categories", HistGradientBoostingClassifier(early_stopping=False), True
    yield "LightGBM, categories", LGBMClassifier(verbose=-1), True
    yield "XGBoost, categories", XGBClassifier(enable_categorical=True), True
    yield "Pipeline, HistGradientBoosting", pipeline(HistGradientBoostingClassifier(early_stopping=False)), False
    yield "Pipeline, GradientBoosting", pipeline(GradientBoostingClassifier(max_features="sqrt")), False
    yield "Pipeline, XGBoost", pipeline(XGBClassifier()), False


def compare(model, rows, grid):
    def brute():
        options = {"method": "brute", "custom_values": grid}
        return [partial_dependence(model, rows, [name], **options)["average"][0] for name in grid]

    copies = iter([copy.deepcopy(model) for _ in range(3)])  # so that nothing read from the model is reused
    ours, seconds = timed(lambda: unmask.effects(next(copies), rows, kind="pdp", grid=grid), 3)
    theirs, their_seconds = timed(brute)
    return their_seconds, seconds, np.abs(ours.to_frame()["effect"] - np.concatenate(theirs)).max()


def main():
    header("Partial dependence", "scikit-learn", "lightgbm")
    for title, (table, labels), number, word in (
        ("bank", bank_marketing(), "duration", "job"),
        ("adult", adult(), "age", "occupation"),
    ):
        if title not in (sys.argv[1:] or [title]):
            continue
        table, labels = table.head(10_000), labels.head(10_000)
        numbers = table.select_dtypes("number").columns.tolist()
        words = table.columns.difference(numbers).tolist()
        table = table.astype(dict.fromkeys(numbers, float))
        grids = {
            "100 numbers": {number: np.linspace(*table[number].quantile([0.05, 0.95]), 100)},  # scikit-learn's default
            "20 numbers": {number: np.linspace(*table[number].quantile([0.05, 0.95]), 20)},
            f"{table[word].nunique()} categories": {word: sorted(table[word].unique())},
        }
        figures = {}
        for name, model, categorical in models(words, numbers):
            rows = table.astype(dict.fromkeys(words, "category")) if categorical else table
            model.fit(rows, labels)
            for case, grid in grids.items():
                theirs, ours, gap = compare(model, rows, grid)
                figures[name, case] = {"scikit-learn s": theirs, "unmask s": ours, "times": theirs / ours, "gap": gap}
        print(f"## {title}: {len(table):,} rows; {number} or {word}\n")
        show(figures, turned=True)


if __name__ == "__main__":
    main()
