"""Answers from first principles, and small games to ask about."""

from itertools import combinations
from math import comb

import numpy as np

import unmask


def brute_shapley(payoff, size):
    """Straight from the definition. `payoff` takes a batch of boolean masks."""
    masks = np.array(
        [[i in kept for i in range(size)] for k in range(size + 1) for kept in combinations(range(size), k)]
    )
    payoffs = np.asarray(payoff(masks), dtype=float)
    values = np.zeros((size, *payoffs.shape[1:]))
    for mask, value in zip(masks, payoffs, strict=True):
        kept = int(mask.sum())
        if kept:
            values[mask] += value / (size * comb(size - 1, kept - 1))
        if kept < size:
            values[~mask] -= value / (size * comb(size - 1, kept))
    return values


def against(predict, x, background):
    """The game in which removed columns of an array are filled from each background row in turn."""

    def payoff(masks):
        rows = np.where(masks[:, None], x, background).reshape(-1, len(x))
        return np.asarray(predict(rows), dtype=float).reshape(len(masks), -1).mean(axis=1)

    return payoff


def play(game, size, **options):
    """Explain a function of 0/1 vectors, at all ones against all zeros."""
    return unmask.explain(game, np.ones(size), np.zeros(size), **options)


def bumpy(size, seed=0):
    """A smooth function of `size` numbers with interactions of every order."""
    rng = np.random.default_rng(seed)
    hidden, weights = rng.normal(size=(size, 6)) * 2 / np.sqrt(size), rng.normal(size=6)
    return lambda rows: np.tanh((rows - 0.3) @ hidden) @ weights


class Counted:
    """A function that keeps every input it is given."""

    def __init__(self, function):
        self.function, self.rows = function, []

    def __call__(self, rows):
        self.rows += [tuple(row) for row in np.asarray(rows)]
        return self.function(rows)
