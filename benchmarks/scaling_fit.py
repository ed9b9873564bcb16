"""`llm.scaling_law` beside Epoch's published fit, and how often its intervals hold a planted law.

Usage: python scaling_fit.py [SIMULATIONS of planted laws, default none]
"""

import json
import sys

import numpy as np
import pandas as pd
from common import data, header, show, timed

from unmask.llm import scaling_law

TRUTH = {"E": 1.69, "A": 406.4, "B": 410.7, "alpha": 0.34, "beta": 0.28}
BEST_SIZE = 32.19e9  # at 5.76e23 FLOP


def chinchilla():
    runs, reported = pd.read_csv(data("chinchilla/svg")), json.loads(data("chinchilla/reported").read_text())
    sizes, tokens = runs["Model Size"], runs["Training FLOP"] / 6 / runs["Model Size"]
    law, seconds = timed(lambda: scaling_law(sizes, tokens, runs["loss"], drop_highest=5))
    table = law.to_frame().set_index("constant")
    table["Epoch's Huber fit"] = [reported["epoch_grid_search"][name] for name in TRUTH]
    table[["its low", "its high"]] = [reported["epoch_headline"]["interval_95"][name] for name in TRUTH]
    table["all 245 runs"] = list(scaling_law(sizes, tokens, runs["loss"]).constants.values())
    print(f"240 runs, fitted in {seconds:.1f} s")
    show(table, 5)


def coverage(side, noise, simulations):
    """An interval is scored only where the constant was called identified."""
    sizes, tokens = (grid.ravel() for grid in np.meshgrid(np.geomspace(1e7, 1e10, side), np.geomspace(1e8, 1e12, side)))
    exact = TRUTH["E"] + TRUTH["A"] / sizes ** TRUTH["alpha"] + TRUTH["B"] / tokens ** TRUTH["beta"]
    rng, held = np.random.default_rng(0), []
    for _ in range(simulations):
        law = scaling_law(sizes, tokens, exact * np.exp(rng.normal(0, noise, len(exact))))
        held.append({name: a <= TRUTH[name] <= b for name, (a, b) in law.intervals.items() if np.isfinite(b)})
        held[-1]["all identified"] = not law.unidentified
        if law.splits:
            low, high = law.best_split(5.76e23).intervals["parameters"]
            held[-1]["best size"] = low <= BEST_SIZE <= high
    return pd.DataFrame(held).astype(float).mean()


if __name__ == "__main__":
    header("Scaling laws", "numpy", "scipy")
    chinchilla()
    if simulations := int(sys.argv[1]) if sys.argv[1:] else 0:
        print(f"The share of {simulations} simulations in which the 95% interval holds the truth")
        designs = ((3, 0.003), (4, 0.01), (7, 0.01))
        show({f"{side**2} runs, noise {noise:.1%}": coverage(side, noise, simulations) for side, noise in designs})
