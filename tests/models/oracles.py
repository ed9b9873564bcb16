"""What an explanation should be, worked out from the user's own calls and nothing of unmask's."""

from itertools import product
from math import comb

import numpy as np
import pandas as pd


def shapley(payoffs, size):
    """`payoffs` maps a (subsets, size) array of masks to a score each."""
    masks = np.array(list(product([False, True], repeat=size)))
    worth = dict(zip(map(tuple, masks), payoffs(masks), strict=True))
    values = np.zeros(size)
    for mask in worth:
        for i in np.flatnonzero(~np.array(mask)):
            values[i] += (worth[(*mask[:i], True, *mask[i + 1 :])] - worth[mask]) / (size * comb(size - 1, sum(mask)))
    return values


def table_shapley(score, row, background, groups=None):
    groups = groups or [[name] for name in background.columns]
    both = pd.concat([background, row], ignore_index=True)

    def payoffs(masks):
        others = np.tile(np.arange(len(background)), len(masks))
        mixed = both.iloc[others].reset_index(drop=True)
        for kept, group in zip(np.repeat(masks, len(background), axis=0).T, groups, strict=True):
            for name in group:
                mixed[name] = both[name].iloc[np.where(kept, len(background), others)].reset_index(drop=True)
        return np.asarray(score(mixed), dtype=float).reshape(len(masks), -1).mean(axis=1)

    return shapley(payoffs, len(groups))


def assert_explains(e, score, row, background, groups=None, tolerance=1e-5):
    """The output, the base and every value are those of `score`, the user's own call on the explained scale."""
    assert e.exact
    np.testing.assert_allclose(e.output, np.ravel(score(row))[0], atol=tolerance)
    np.testing.assert_allclose(e.base, np.mean(score(background)), atol=tolerance)
    np.testing.assert_allclose(e.values, table_shapley(score, row, background, groups), atol=tolerance)
    assert np.abs(e.values).max() > 10 * tolerance, "a constant model proves nothing"


def word_shapley(score, words):
    def payoffs(masks):
        return [score(" ".join(word for word, kept in zip(words, mask, strict=True) if kept)) for mask in masks]

    return shapley(payoffs, len(words))


def people(count=160):
    """A table with two numbers and a text category, and targets of each kind that depend on all three."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 70, count),
            "job": rng.choice(["clerk", "nurse", "pilot"], count),
            "debt": rng.normal(size=count).round(2),
        }
    )
    amount = (table.age - 44) / 15 + table.job.map({"clerk": -1, "nurse": 0, "pilot": 1.5}) - table.debt
    amount = amount.to_numpy(float)
    return table, {
        "regression": amount,
        "binary": np.where(amount > 0, "yes", "no"),
        "multi-class": np.array(["low", "mid", "high"])[np.digitize(amount, [-0.7, 0.7])],
    }
