"""How often the check says `faithful` of exact, shuffled and reversed Shapley values, with 12 or more parts."""

import warnings

import numpy as np
import pandas as pd
from common import header, show
from games import Game, table_games, text_games

import unmask

GAMES, SHUFFLES = 20, 10


def near_additive(count, rng):
    """Linear terms of mixed signs and sizes, with products of pairs that carry about a tenth of the variance."""
    for _ in range(count):
        size = rng.integers(12, 61)
        weights = rng.standard_t(3, size) + rng.choice([0, 1])
        pairs = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.2), 1)
        pairs *= 2 * np.sqrt(0.1 * weights @ weights / np.sum(pairs**2))

        def play(masks, weights=weights, pairs=pairs):
            return masks @ weights + np.sum((masks - 0.5) @ pairs * (masks - 0.5), axis=1)

        yield Game("near-additive", play, weights)


def trials(game, rng):
    ones = np.ones(len(game.exact))
    kinds = [("exact", game.exact), ("reversed", -game.exact)]
    ranks = np.argsort(np.argsort(game.exact))
    kinds += [("reversed order", np.sort(game.exact)[::-1][ranks])]
    for kind, values in kinds + [("shuffled", rng.permutation(game.exact)) for _ in range(SHUFFLES)]:
        check = unmask.check(game.play, ones, values, background=0 * ones, seed=int(rng.integers(10**6)))
        yield game.family, kind, check.verdict == "faithful"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("The check's verdicts", "numpy")
    rng = np.random.default_rng(1)
    games = [*near_additive(5 * GAMES, rng), *table_games(GAMES, rng), *text_games(GAMES // 4, rng)]
    table = pd.DataFrame([row for game in games for row in trials(game, rng)], columns=["family", "values", "faithful"])
    print("Share called faithful")
    show(table.pivot_table("faithful", "family", "values", sort=False, margins=True))
