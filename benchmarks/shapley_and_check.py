"""Sampled Shapley values and the check, on models whose exact values are known, with 12 or more parts.

First the error against shap's and shapiq's at equal model calls, and the coverage of the error bars. Then how often the
check says `faithful` of exact, shuffled and reversed values.

Usage: shapley_and_check.py [GAMES a family, default 3]. The check gets four times as many, but for DistilBERT's.
"""

import sys
import warnings
from itertools import groupby, islice
from types import SimpleNamespace

import numpy as np
import pandas as pd
import shap
from common import adult, coded, german_credit, header, share, show
from games import margin, near_additive, table_games, transformer_games, word_games
from shapiq import approximator
from xgboost import XGBClassifier

import unmask

GAMES, CALLS_A_PART, SHUFFLES = int(sys.argv[1]) if sys.argv[1:] else 3, (10, 40), 10
SOLVED = 1e-5  # or a game that both tools solve would set the mean ratio
SHAPIQ = {
    "LeverageSHAP": lambda size, seed: approximator.LeverageSHAP(size, random_state=seed),
    "OddSHAP": lambda size, seed: approximator.OddSHAP(size, random_state=seed),
    "RegressionMSR": lambda size, seed: approximator.RegressionMSR(size, "SV", random_state=seed),
    "ProxySHAP": lambda size, seed: approximator.ProxySHAP(size, max_order=1, index="SV", random_state=seed),
}


def ours(game, budget, seed):
    ones = np.ones(len(game.exact))
    return unmask.explain(game.play, ones, 0 * ones, method="shapley", budget=budget, seed=seed, check=False)


def peers(game, budget, seed):
    size = len(game.exact)
    np.random.seed(seed)  # noqa: NPY002  (shap draws from the global state)
    kernel = shap.KernelExplainer(game.play, np.zeros((1, size)))
    yield "shap", kernel.shap_values(np.ones(size), nsamples=budget - 2, l1_reg=False, silent=True)
    for name, make in SHAPIQ.items():
        estimate = make(size, seed).approximate(budget, lambda masks: game.play(np.atleast_2d(masks)))
        yield name, np.array([estimate[(i,)] for i in range(size)])


def check_peers():
    """A lead over a peer that cannot solve an additive game would mean nothing."""
    weights = np.arange(1.0, 13)
    for name, values in peers(SimpleNamespace(play=lambda masks: masks @ weights, exact=weights), 1000, 0):
        if np.sum((values - weights) ** 2) > 0.05 * weights @ weights:
            raise SystemExit(f"{name} fails on an additive game. Install the versions in requirements.txt.")


def covered(explanation, exact):
    """For each part that has a value to find, whether its 95% interval holds it."""
    matters = np.abs(exact) > 1e-5 * np.abs(exact).max()
    return (np.abs(explanation.values - exact) <= 1.96 * explanation.errors + 1e-6 * np.abs(exact).max())[matters]


def against_peers(games):
    rows, hits = [], []
    for seed, game in enumerate(games):
        size = len(game.exact)
        for each in CALLS_A_PART:
            explanation = ours(game, each * size, seed)
            estimates = {"unmask": explanation.values, **dict(peers(game, each * size, seed))}
            errors = {name: np.sum((v - game.exact) ** 2) / np.sum(game.exact**2) for name, v in estimates.items()}
            rows.append({"family": game.family, "calls a part": each, "parts": size, **errors})
            for again in range(100, 105):
                hits += [(game.family, hit) for hit in covered(ours(game, each * size, seed + again), game.exact)]
    table = pd.DataFrame(rows).groupby(["family", "calls a part"], sort=False).mean()
    floored = table.clip(lower=SOLVED)
    table["unmask / shap"] = floored["unmask"] / floored["shap"]
    table["unmask / best shapiq"] = floored["unmask"] / floored[list(SHAPIQ)].min(axis=1)
    print(f"Squared error over the squared length of the exact values, {GAMES} games a family.")
    print(f"In the ratios, an error below {SOLVED} counts as that.")
    show(table, 2)
    ratios = table.iloc[:, -2:]
    show({"geometric mean": np.exp(np.log(ratios).mean()), "median": ratios.median(), "worst": ratios.max()}, 2)
    return hits


def large_backgrounds(rng):
    """Here the errors must also cover the sampling of background rows."""
    for name, (table, labels) in {"adult": adult(), "German credit": german_credit()}.items():
        rows = coded(table)
        rows = (rows + rng.normal(0, 1e-3, rows.shape)).astype(np.float32)
        model = XGBClassifier(n_estimators=50).fit(rows, labels)
        for count in (20, 1000):
            oracle = shap.TreeExplainer(model, shap.maskers.Independent(rows[:count], max_samples=count))
            for seed, x in enumerate(rows[-5 * GAMES :]):
                e = unmask.explain(margin(model), x, rows[:count], method="shapley", budget=8000, seed=seed)
                yield from ((f"{name}, {count} background rows", hit) for hit in covered(e, oracle.shap_values(x)))


def trials(game, rng):
    ones = np.ones(len(game.exact))
    kinds = [("exact", game.exact), ("reversed", -game.exact)]
    ranks = np.argsort(np.argsort(game.exact))
    kinds += [("reversed order", np.sort(game.exact)[::-1][ranks])]
    for kind, values in kinds + [("shuffled", rng.permutation(game.exact)) for _ in range(SHUFFLES)]:
        check = unmask.check(game.play, ones, values, background=0 * ones, seed=int(rng.integers(10**6)))
        yield game.family, kind, check.verdict == "faithful"


def verdicts(games, rng):
    table = pd.DataFrame([row for game in games for row in trials(game, rng)], columns=["family", "values", "faithful"])
    print("Called faithful, with 95% intervals")
    show(table.pivot_table("faithful", "family", "values", share, sort=False, margins=True).drop(columns="All"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Sampled Shapley values, and the check", "shap", "shapiq", "xgboost")
    check_peers()
    rng = np.random.default_rng(0)
    games = [*table_games(4 * GAMES, rng), *transformer_games(GAMES), *word_games(4 * GAMES)]
    some = [game for _, family in groupby(games, lambda game: game.family) for game in islice(family, GAMES)]
    hits = pd.DataFrame([*against_peers(some), *large_backgrounds(rng)], columns=["family", "covered"])
    print(f"Coverage of the 95% intervals: {hits['covered'].mean():.3f} in all")
    show(hits.groupby("family", sort=False)["covered"].agg(["mean", "count"]))
    verdicts([*near_additive(20 * GAMES, rng), *games], rng)
