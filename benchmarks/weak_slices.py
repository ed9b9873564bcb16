"""Does `slices` find a planted weak slice of 3% of the inputs, and stay quiet where errors are random?

A real model keeps its own errors. In a random slice, half or all of the labels are flipped; a regressor's labels
there get noise of three times its mean error. A hit is one of the first three slices with a Jaccard index of 0.5 or
more. The peer is Sliceline, on ten bins a column or on the words that 2% of the texts have, at two settings.

Usage: weak_slices.py [TRIALS, default 10] [NAME ... of the data sets]
"""

import sys

import numpy as np
import pandas as pd
from common import adult, bank_marketing, data, header, show, sst2, timed
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sliceline.slicefinder import Slicefinder

import unmask

ALPHAS = 0.95, 0.99


def housing():
    table = pd.read_csv(data("california_housing/housing"))
    return table.drop(columns="median_house_value"), table["median_house_value"]


def fitted(load):
    inputs, labels = load()
    if isinstance(inputs, list):
        model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=3))
    else:
        inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
        model = (HistGradientBoostingRegressor if load is housing else HistGradientBoostingClassifier)(random_state=0)
    train, test, known, truth = train_test_split(inputs, np.asarray(labels), test_size=0.5, random_state=0)
    return model.fit(train, known), test, truth


def words(texts):
    return CountVectorizer(analyzer=str.split, binary=True, min_df=0.02).fit_transform(texts).toarray()


def random_slice(inputs, rng):
    """A word, or one or two conditions on columns, that 2.5% to 3.5% of the inputs meet."""
    if isinstance(inputs, list):
        present = words(inputs)
        return present[:, rng.choice(np.flatnonzero(abs(present.mean(axis=0) - 0.03) < 0.005))] > 0
    while True:
        inside = np.ones(len(inputs), bool)
        for name in rng.choice(inputs.columns, 2, replace=False):
            column = inputs[name]
            value = column.iloc[rng.integers(len(column))]
            inside &= column == value if column.dtype == "category" else (column >= value) ^ (rng.random() < 0.5)
            if abs(inside.mean() - 0.03) < 0.005:
                return np.asarray(inside)


def hit(found, planted):
    return any((rows & planted).sum() >= 0.5 * (rows | planted).sum() for rows in found[:3])


def ours(model, inputs, labels, seed):
    result = unmask.slices(model, inputs, labels, examples=False, seed=seed)
    return [np.isin(np.arange(len(labels)), found.rows) for found in result.slices]


def peer(bins, errors, alpha, depth):
    finder = Slicefinder(alpha=alpha, k=3, max_l=depth, min_sup=20, verbose=False).fit(bins, errors)
    return list(finder.transform(bins).T[:3] > 0) if len(finder.top_slices_) else []


def measure(load, trials):
    model, inputs, truth = fitted(load)
    answers, predicting = timed(lambda: model.predict(inputs), 3)
    if isinstance(inputs, list):
        bins, depth = words(inputs), 1
    else:
        cut = [c if c.dtype == "category" else pd.qcut(c, 10, duplicates="drop") for _, c in inputs.items()]
        bins, depth = np.column_stack([column.cat.codes for column in cut]), 2
    residuals = truth - answers
    cases = {"noisy": 1} if load is housing else {"half flipped": 0.5, "all flipped": 1}
    for case, share in (cases | {"random errors": None}).items():
        tallies, seconds = [], []
        for seed in range(trials):
            rng = np.random.default_rng(seed)
            if share is None:
                planted, shuffled = None, rng.permutation(residuals)
                labels = answers + shuffled if load is housing else answers ^ (shuffled != 0)
            else:
                planted = random_slice(inputs, rng)
                chosen = planted & (rng.random(len(truth)) < share)
                noise = rng.normal(0, 3 * np.abs(residuals).mean(), len(truth))
                labels = np.where(chosen, truth + noise if load is housing else 1 - truth, truth)
            found, taken = timed(lambda: ours(model, inputs, labels, seed))  # noqa: B023
            others = [peer(bins, np.abs(labels - answers).astype(float), alpha, depth) for alpha in ALPHAS]
            tallies.append([bool(sets) if planted is None else hit(sets, planted) for sets in (found, *others)])
            seconds.append(taken)
        counts = dict(zip(("unmask", *(f"Sliceline {a}" for a in ALPHAS)), np.sum(tallies, axis=0), strict=True))
        timing = {"seconds": np.median(seconds), "predictions": np.median(seconds) / predicting}
        yield {"inputs": len(truth), "case": case, **counts, **timing}


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 10
    header(f"Of {trials} trials: the hits, or with random errors the reports", "unmask", "sliceline")
    sets = {"adult": adult, "bank": bank_marketing, "housing": housing, "sst2": lambda: sst2("train")}
    for name in sys.argv[2:] or sets:
        show([{"data": name, **row} for row in measure(sets[name], trials)])
