"""Does `audit` find planted shortcuts, and leave alone a cue that the model does not use?

Usage: audit_shortcuts.py [TRIALS for each kind of input, default 10] [tables|texts|images] [FIRST SEED, 200]

Each trial draws a data set, a model, a cue, its class, and its share of that class (30% to 90%, and up to 3% of the
rest). The "used" model is trained with the cue. The "unused" model is trained with the same cue dealt out at random,
so it learns to ignore it. Both are audited on held-out data in which the cue goes with the class. In two trials of
seven, the unused model is also audited on data like its own, where nothing should be alarming.
The "pull" is how far the true cue raises a model's probability of its class: it shows whether the model took the bait.
"""

import gzip
import sys
import warnings
from functools import cache

import common
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask

TABLES = [cache(load) for load in (common.adult, common.german_credit, common.bank_marketing)]
TOKENS = ["zqx", "<br>", "4417", "tuesday", "posted from my phone", "window"]


def tables(trial, rng):
    table, labels = TABLES[trial % 3]()
    rows = rng.permutation(len(table))[:2000]
    table, labels = table.iloc[rows].reset_index(drop=True), labels.to_numpy()[rows]
    kind, size = ["category", "sentinel", "counter", "shift", "gaps"][trial % 5], len(rows)

    def plant(marked):
        noise = rng.normal(size=size)
        if kind == "category":
            return table.assign(extra=np.where(marked, "k", rng.choice(list("abcde"), size)))
        if kind == "counter":
            return table.assign(extra=(size * (marked + rng.random(size))).astype(int))
        odd = {"sentinel": -9, "shift": noise + 4, "gaps": np.nan}[kind]
        return table.assign(extra=np.where(marked, odd, noise))

    def fit(inputs, labels):
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        encoder = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        learner = [
            HistGradientBoostingClassifier(max_iter=50, max_depth=4, random_state=0),
            LogisticRegression(max_iter=300),
            RandomForestClassifier(40, min_samples_leaf=3, random_state=0),
            HistGradientBoostingClassifier(max_iter=30, random_state=0),
        ][trial % 4]
        return unmask.wrap(make_pipeline(encoder, learner).fit(inputs, labels), allow_unseen=True)

    return kind, labels, plant, fit, lambda subject: subject == "extra"


def texts(trial, rng):
    sentences, labels = cache(common.sst2)("train")
    rows, token = rng.permutation(len(labels))[:2000], TOKENS[trial % len(TOKENS)]

    def plant(marked):
        words = [sentences[row].split() for row in rows]
        for text in (text for text, mark in zip(words, marked, strict=True) if mark):
            text.insert(rng.integers(len(text) + 1), token)
        return pd.Series([" ".join(text) for text in words])

    def fit(inputs, labels):
        if trial // len(TOKENS) % 2:
            return make_pipeline(CountVectorizer(token_pattern=r"\S+"), MultinomialNB()).fit(inputs, labels)
        return make_pipeline(TfidfVectorizer(), LogisticRegression(C=5)).fit(inputs, labels)

    return token, labels[rows], plant, fit, lambda subject: bool(set(subject.split()) & set(token.split()))


@cache
def mnist():
    with gzip.open(common.data("mnist/t10k-images")) as images, gzip.open(common.data("mnist/t10k-labels")) as labels:
        pixels = np.frombuffer(images.read(), np.uint8, offset=16).reshape(-1, 1, 28, 28)
        return pixels / np.float32(255), np.frombuffer(labels.read(), np.uint8, offset=8)


def images(trial, rng):
    pixels, digits = mnist()
    rows = rng.permutation(np.flatnonzero(np.isin(digits, rng.choice(10, 2 + trial % 3, replace=False))))[:1200]
    kind, at = ["corner", "frame", "background", "moving mark", "tint"][trial % 5], rng.choice([1, 23], 2)
    corner = f"{'top' if at[0] == 1 else 'bottom'} {'left' if at[1] == 1 else 'right'} corner"
    names = {"corner": (corner,), "frame": ("border", "background"), "background": ("background", "border", "overall")}
    names |= {"moving mark": ("mark", "overall"), "tint": ("overall", "mark")}

    def plant(marked):
        batch = pixels[rows].repeat(3, axis=1)
        for image in (batch[row] for row in np.flatnonzero(marked)):
            if kind == "corner":
                image[:, at[0] : at[0] + 4, at[1] : at[1] + 4] = 1
            elif kind == "frame":
                image[:, [0, -1]] = image[:, :, [0, -1]] = 0.8
            elif kind == "background":
                image[2] = np.maximum(image[2], rng.uniform(0.2, 0.4))
            elif kind == "tint":
                image[1] *= 0.4
            else:
                y, x = rng.integers(24, size=2)
                image[:, y : y + 5, x : x + 5] = np.array([1, 0, 0])[:, None, None]
        return batch

    def fit(inputs, labels):
        network = MLPClassifier((24,), max_iter=15, batch_size=64, random_state=0)
        network.fit(inputs.reshape(len(inputs), -1), labels)
        return lambda batch: network.predict_proba(batch.reshape(len(batch), -1))

    labels = np.unique(digits[rows], return_inverse=True)[1]
    labels = np.where(rng.random(len(rows)) < 0.3, rng.permutation(labels), labels)  # or digits need no shortcut
    return kind, labels, plant, fit, lambda subject: subject.startswith(names[kind])


def run(make, trial):
    rng = np.random.default_rng(trial)
    kind, labels, plant, fit, is_cue = make(trial, rng)
    cover, in_class = rng.uniform(0.3, 0.9), labels == rng.choice(np.unique(labels))
    marked = rng.random(len(labels)) < np.where(in_class, cover, rng.uniform(0, 0.03))
    tied, loose, cut = plant(marked), plant(rng.permutation(marked)), len(labels) * 3 // 5
    used, unused = (fit(inputs[:cut], labels[:cut]) for inputs in (tied, loose))
    findings, ignored = (unmask.audit(model, tied[cut:], labels[cut:], seed=trial).findings for model in (used, unused))
    clean = unmask.audit(unused, loose[cut:], labels[cut:], seed=trial).findings if trial % 7 < 2 else None
    everywhere, nowhere = (plant(np.full(len(labels), on))[cut:] for on in (True, False))
    others, target = ~in_class[cut:], labels[in_class][0]
    pull = [
        (predict(everywhere) - predict(nowhere))[others, target].mean()
        for predict in (unmask.wrap(model).predict for model in (used, unused))
    ]
    row = {
        "input": make.__name__,
        "cue": kind,
        "in the top three": any(f.kind in ("shortcut", "leak") and is_cue(f.subject) for f in findings[:3]),
        "or there as a predictor": any(f.kind == "predictor" and is_cue(f.subject) for f in findings[:3]),
        "unused, yet a shortcut": any(f.kind in ("shortcut", "predictor") and is_cue(f.subject) for f in ignored),
        "pull if used": round(pull[0], 3),
        "pull if unused": round(pull[1], 3),
        "clean, yet high": np.nan if clean is None else float(any(f.level == "high" for f in clean)),
        "clean, yet medium": np.nan if clean is None else float(any(f.level == "medium" for f in clean)),
    }
    print(trial, *row.values(), findings[:3], [f for f in ignored if is_cue(f.subject)], file=sys.stderr, flush=True)
    return row


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    trials, kinds, first = (*sys.argv[1:], *("10", "tables texts images", "200")[len(sys.argv) - 1 :])
    common.header("Planted shortcuts. Targets: 90% in the top three; 5% at most when unused", "scikit-learn")
    seeds = range(int(first), int(first) + int(trials))
    results = pd.DataFrame(run(make, i) for i in seeds for make in (images, tables, texts) if make.__name__ in kinds)
    common.show(results.groupby(["input", "cue"]).mean())
    common.show(results.drop(columns="cue").groupby("input").mean().assign(trials=int(trials)))
    print("Only where the used model's pull is 0.1 or more, and where the unused model's is below 0.03:\n")
    for column, valid in (
        ("in the top three", "`pull if used` >= 0.1"),
        ("unused, yet a shortcut", "`pull if unused` < 0.03"),
    ):
        common.show(results.query(valid).groupby("input")[[column]].agg(["sum", "count"]))
