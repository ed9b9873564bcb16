"""Three planted parts in a long input, within 2,000 calls: the default against shap's partition explainer.

Usage: long_inputs.py [inputs of each kind, default 3] [words, default 20000]
"""

import gzip
import json
import re
import sys
import warnings
from functools import partial
from time import process_time

import numpy as np
import pandas as pd
import shap
from common import data, header, show

import unmask

CALLS = 2000
COLUMNS, ROWS, STEPS = 2000, 100, 10_000
PLANTED = ("zorbly", "quenth", "vlimmer")
#: From the planted parts' sizes, as (inputs, 3).
RULES = {
    "sum": lambda sizes: sizes @ [3.0, 2, 1],
    "or": lambda sizes: sizes.max(axis=1),
    "and": lambda sizes: sizes.min(axis=1),
    "cancelling": lambda sizes: sizes @ [1.0, -1, 1],
}


class Counted:
    def __init__(self, sizes, rule):
        self.sizes, self.rule, self.calls = sizes, rule, 0

    def __call__(self, batch):
        self.calls += len(batch)
        return self.rule(np.asarray(self.sizes(batch), dtype=float))


def places(size, rng):
    """The first two are neighbours, and the third is anywhere."""
    first, third = 2 * rng.choice(size // 2 - 1, 2, replace=False)
    return [first, first + 1, third]


def halves(size):
    """Runs of neighbours, halved again and again, as a linkage matrix."""
    links, level = [], [(leaf, 1) for leaf in range(size)]
    while len(level) > 1:
        merged = []
        for (left, count), (right, more) in zip(level[::2], level[1::2], strict=False):
            merged.append((size + len(links), count + more))
            links.append((left, right, count + more, count + more))
        level = merged + level[2 * len(merged) :]
    return np.array(links, dtype=float)


def text(rng, length):
    with gzip.open(data("movie_reviews/reviews"), "rt", encoding="utf-8") as lines:
        reviews = [json.loads(line)["text"] for line in lines]
    pieces = re.findall(r"\S+\s*", "\n\n".join(reviews[i] for i in rng.permutation(len(reviews))[: length // 400]))
    pieces, planted = pieces[:length], places(length, rng)
    for place, word in zip(planted, PLANTED, strict=True):
        pieces[place] = f"{word} "
    x = "".join(pieces)

    def sizes(texts):
        return [[word in text for word in PLANTED] for text in texts]

    def ours(model):
        e = unmask.explain(unmask.wrap(model, output="raw"), x, budget=CALLS)
        return e.values, [e.parts.index(word) for word in PLANTED]

    def theirs(context, model):
        """shap's own text masker clusters the words in quadratic time, so it is given the tree and a quick join."""
        words = np.array(pieces, dtype=object)
        masker = shap.maskers.Partition(np.zeros((1, length)), clustering=halves(length))
        return partition(
            context, lambda masks: model(["".join(words[mask > 0]) for mask in masks]), masker, np.ones(length)
        ), planted

    return sizes, ours, theirs


def table(rng, _):
    background, row, planted = rng.normal(size=(ROWS, COLUMNS)), rng.normal(size=COLUMNS), places(COLUMNS, rng)
    row[planted] = 3

    def ours(model):
        frame = pd.DataFrame([*background, row]).add_prefix("column ")
        return unmask.explain(
            unmask.wrap(model, output="raw"), frame.iloc[-1], frame[:-1], budget=CALLS
        ).values, planted

    def theirs(context, model):
        """Each of its evaluations takes a call for every background row, so it gets their mean."""
        masker = shap.maskers.Partition(background.mean(axis=0, keepdims=True), clustering=halves(COLUMNS))
        return partition(context, model, masker, row), planted

    return lambda rows: np.asarray(rows)[:, planted], ours, theirs


def series(rng, _):
    x, planted = rng.normal(size=STEPS).cumsum() / 100 + 0.1 * rng.normal(size=STEPS), places(STEPS, rng)
    x[planted] = 9

    def ours(model):
        return unmask.explain(unmask.wrap(model, output="raw"), x, budget=CALLS).values, planted

    def theirs(context, model):
        return partition(
            context, model, shap.maskers.Partition(np.zeros((1, STEPS)), clustering=halves(STEPS)), x
        ), planted

    return lambda batch: np.asarray(batch)[:, planted], ours, theirs


def partition(context, model, masker, x):
    return shap.PartitionExplainer(model, masker)(
        x[None], max_evals=CALLS, fixed_context=context, batch_size=200, silent=True
    ).values[0]


def measure(explain, model):
    start = process_time()
    values, planted = explain(model)
    sizes = np.abs(values)
    found = sizes[planted].min() > np.delete(sizes, planted).max()
    return {"all three on top": found, "calls": model.calls, "seconds": process_time() - start}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count, words = (*map(int, sys.argv[1:]), *(3, 20_000)[len(sys.argv) - 1 :])
    header(
        f"Long inputs, in processor time: {count} of each kind, {len(RULES)} rules each; texts of {words} words", "shap"
    )
    rows = []
    for kind in (text, table, series):
        for seed in range(count):
            sizes, ours, theirs = kind(np.random.default_rng(100 + seed), words)
            tools = {"unmask": ours} | {f"shap, context {c}": partial(theirs, c) for c in (None, 0, 1)}
            for name, rule in RULES.items():
                for tool, explain in tools.items():
                    rows.append(
                        {"input": kind.__name__, "rule": name, "tool": tool} | measure(explain, Counted(sizes, rule))
                    )
    results = pd.DataFrame(rows)
    summary = {"all three on top": "mean", "calls": "max", "seconds": "mean"}
    print("The share of cases with all three planted parts on top; then also the most calls and the mean seconds\n")
    show(results.groupby(["input", "rule", "tool"], sort=False)["all three on top"].mean().unstack())
    show(results.groupby(["input", "tool"], sort=False).agg(summary), 4)
