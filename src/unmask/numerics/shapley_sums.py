"""Shapley values of a game that is known in full."""

from math import comb

import numpy as np


def shapley_of_tables(tables: np.ndarray) -> np.ndarray:
    """(games, 2**players) payoffs, indexed as in `all_subsets`, to (games, players) values."""
    games, count = tables.shape
    players = count.bit_length() - 1
    by_size = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    weights = by_size[np.bitwise_count(np.arange(count // 2))]  # over the subsets of the other players
    values = np.empty((games, players))
    for player in range(players):
        split = tables.reshape(games, -1, 2, 2**player)
        values[:, player] = (split[:, :, 1] - split[:, :, 0]).reshape(games, -1) @ weights
    return values


def interactions_of_tables(tables: np.ndarray) -> np.ndarray:
    """(games, players, players): half of each pair's interaction index, and on the diagonal the rest of the value.

    The index of i and j is the Shapley value of j in the game of what i adds.
    """
    games, players = len(tables), tables.shape[1].bit_length() - 1
    pairs, values = np.zeros((games, players, players)), shapley_of_tables(tables)
    for player in range(players):
        split = tables.reshape(games, -1, 2, 2**player)
        halves = shapley_of_tables((split[:, :, 1] - split[:, :, 0]).reshape(games, -1)) / 2
        pairs[:, player] = np.insert(halves, player, values[:, player] - halves.sum(axis=1), axis=1)
    return pairs
