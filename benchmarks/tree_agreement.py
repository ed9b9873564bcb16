"""Values from the trees against enumeration of every subset through the model's own prediction call."""

import math
import warnings
from itertools import product

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from common import data, header, show
from sklearn import ensemble, tree

import unmask

CATBOOST = {"iterations": 100, "verbose": 0, "allow_writing_files": False, "cat_features": ["ocean_proximity"]}
#: The package, the classes' prefix, their settings, and whether they take categories and missing values.
FAMILIES = {
    "XGBoost": (xgboost, "XGB", {"enable_categorical": True}, True),
    "LightGBM": (lightgbm, "LGBM", {"verbose": -1}, True),
    "CatBoost": (catboost, "CatBoost", CATBOOST, True),
    "decision tree": (tree, "DecisionTree", {}, False),
    "random forest": (ensemble, "RandomForest", {"n_estimators": 20}, False),
    "gradient boosting": (ensemble, "GradientBoosting", {"n_estimators": 30}, False),
    "histogram boosting": (ensemble, "HistGradientBoosting", {}, True),
}


def model_scores(model, rows, column):
    if not hasattr(model, "classes_"):
        return model.predict(rows)
    raw = {"xgboost": {"output_margin": True}, "lightgbm": {"raw_score": True}}
    raw["catboost"] = {"prediction_type": "RawFormulaVal"}
    if options := raw.get(type(model).__module__.partition(".")[0]):
        scores = model.predict(rows, **options)
    else:
        scores = getattr(model, "decision_function", model.predict_proba)(rows)
    return scores if scores.ndim == 1 else scores[:, column]


def enumerated(model, table, row, background, column):
    size = table.shape[1]
    masks = np.array(list(product([False, True], repeat=size)))
    sources = np.where(masks[:, None], row, background[:, None]).reshape(-1, size)
    mixed = pd.DataFrame({name: cells.array[sources[:, i]] for i, (name, cells) in enumerate(table.items())})
    payoffs = model_scores(model, mixed, column).reshape(len(masks), -1).mean(axis=1, dtype=float)
    weights = np.array([1 / (size * math.comb(size - 1, kept)) for kept in range(size)])
    return [(payoffs[kept] - payoffs[~kept]) @ weights[masks[~kept].sum(axis=1)] for kept in masks.T]


def largest_error(model, table):
    rows = [*range(4), *np.flatnonzero(table.isna().any(axis=1))[:2]]
    background = np.arange(10, 30)
    many = unmask.explain_many(model, table.iloc[rows], table.iloc[background], check=False)
    assert many.settings["estimator"] == "trees", many.notes
    errors = [
        np.abs(e.values - enumerated(model, table, row, background, e.target)).max()
        / np.ptp(model_scores(model, table, e.target))
        for row, e in zip(rows, many, strict=True)
    ]
    return max(errors)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Largest error, as a share of the output's range", "xgboost", "lightgbm", "catboost", "scikit-learn")
    houses = pd.read_csv(data("california_housing/housing")).sample(4000, random_state=0)
    price = houses.pop("median_house_value")
    houses = houses.astype({"ocean_proximity": "category"})
    plain = houses.assign(ocean_proximity=houses.ocean_proximity.cat.codes).fillna(0)
    tasks = {"regression": price, "binary": pd.qcut(price, 2, False), "multi-class": pd.qcut(price, 3, False)}
    errors = {task: {} for task in tasks}
    for (task, labels), (name, (package, prefix, settings, native)) in product(tasks.items(), FAMILIES.items()):
        make = getattr(package, prefix + ("Regressor" if task == "regression" else "Classifier"))
        table = houses if native else plain
        errors[task][name] = largest_error(make(random_state=0, **settings).fit(table, labels), table)
    show(errors, 2)
