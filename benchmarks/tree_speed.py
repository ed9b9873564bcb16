"""Exact Shapley values for trees against shap and woodelf. Every time includes reading the model and the background.

Run with OMP_NUM_THREADS=1: every tool then has one thread, but for the last table.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost
from common import adult, coded, header, show, timed
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestClassifier
from woodelf import WoodelfExplainer

import unmask

ROWS, BACKGROUND = 100_000, 100
SHAP_ROWS = 1_000  # shap's time grows in proportion to the rows, so it is scaled up from these
FOREST_ROWS = 100


def ours(model, rows, background, threads=1, **options):
    return unmask.explain_many(model, rows, background, threads=threads, **options).values


def by_shap(model, rows, background):
    values = shap.TreeExplainer(model, background).shap_values(rows, check_additivity=False)
    return values[..., 1] if values.ndim == 3 else values


def by_woodelf(model, rows, background):
    return WoodelfExplainer(model, background).shap_values(rows, verbose=False)


def compare_speed(title, tools, model, table):
    """`tools` gives each one's function, rows and repeats. The first is the yardstick."""
    background, lines = table[-BACKGROUND:], {}
    for name, (tool, count, repeats) in tools.items():
        tool(model, table[: 2 if count <= SHAP_ROWS else 300], background)  # imports and compiled code are not set-up
        values, seconds = timed(lambda tool=tool, count=count: tool(model, table[:count], background), repeats)
        if not lines:
            first, each = values, seconds / count
        lines[name] = {"rows": count, "µs a row": 1e6 * seconds / count, "times unmask's": seconds / count / each}
        lines[name]["largest difference"] = np.abs(values - first[:count]).max()
    count = max(count for _, count, _ in tools.values())  # unmask compares every row's total with this
    seconds = timed(partial(model.predict, table[:count]), 2)[1] / count
    lines["the model's own predict"] = {"rows": count, "µs a row": 1e6 * seconds, "times unmask's": seconds / each}
    print(f"## {title}\n")
    show(pd.DataFrame(lines).T, 5)


def sort_on_threads(numbers, threads):
    """Work that shares nothing, to show what a second thread can give on this machine."""
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda _: np.sort(numbers, kind="stable")[0], range(100)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Exact values for trees", "shap", "woodelf_explainer", "xgboost", "lightgbm", "scikit-learn", "numba")
    numbers, labels = make_friedman1(ROWS + BACKGROUND, 30, noise=1, random_state=0)
    table = pd.DataFrame(numbers.astype(np.float32)).add_prefix("x")
    boosters = {
        "XGBoost": xgboost.XGBRegressor(n_estimators=100, max_depth=6, n_jobs=1),
        "LightGBM": lightgbm.LGBMRegressor(n_estimators=100, max_depth=6, num_leaves=64, n_jobs=1, verbose=-1),
    }
    tools = {"unmask, with its check": (ours, ROWS, 2), "without it": (partial(ours, check=False), ROWS, 2)}
    tools |= {"woodelf": (by_woodelf, ROWS, 2), "shap": (by_shap, SHAP_ROWS, 1)}
    for name, model in boosters.items():
        compare_speed(
            f"{name}, 100 trees of depth 6, 30 columns", tools, model.fit(table[:20_000], labels[:20_000]), table
        )

    census, rich = adult()
    census = coded(census)
    forest = RandomForestClassifier(random_state=0).fit(census, rich)
    tools = {"unmask, with its check": (ours, FOREST_ROWS, 1), "shap": (by_shap, FOREST_ROWS, 1)}
    compare_speed("A default random forest on Adult", tools, forest, census)

    print("## Two threads, times as fast as one, check included\n")
    jobs = {
        "XGBoost": (boosters["XGBoost"], table[:ROWS], table[ROWS:]),
        "forest": (forest, census[: 2 * FOREST_ROWS], census[-100:]),
    }
    speeds = {}
    for name, (model, *data) in jobs.items():
        seconds = [timed(partial(ours, model.set_params(n_jobs=n), *data, n), 2)[1] for n in (1, 2)]
        speeds[name] = {"one, s": seconds[0], "two, s": seconds[1], "ratio": seconds[0] / seconds[1]}
    sorting = [timed(partial(sort_on_threads, numbers[:, 0], n), 2)[1] for n in (1, 2)]
    speeds["the machine: numpy sorting"] = {
        "one, s": sorting[0],
        "two, s": sorting[1],
        "ratio": sorting[0] / sorting[1],
    }
    show(speeds)
