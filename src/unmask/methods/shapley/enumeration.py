"""Exact Shapley values, from every subset."""

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.game import Game
from unmask.core.parts import Parts
from unmask.numerics.shapley_sums import interactions_of_tables, shapley_of_tables
from unmask.numerics.subsets import all_subsets

_CELLS = 2**22  # of masks, laid out at once


def enumeration_calls(game: Game | Parts) -> float:
    """A part that equals the background row's is no player against that row, which halves the subsets."""
    players = game.differs(np.arange(game.references)).sum(axis=1)
    return float(np.sum(2.0 ** np.minimum(players, 100) - 1))


def enumerate_subsets(game: Game, interactions: bool) -> Attribution:
    differs = game.differs(np.arange(game.references))
    players = differs.sum(axis=1)
    values, base = np.zeros(game.size), 0.0
    pairs = np.zeros((game.size, game.size)) if interactions else None
    rows_at_once = max(1, _CELLS // game.size)
    for count in np.unique(players).tolist():
        alike, step = np.flatnonzero(players == count), max(1, rows_at_once >> count)
        for start in range(0, len(alike), step):
            references = alike[start : start + step]
            columns = np.nonzero(differs[references])[1].reshape(len(references), count)
            chunks = (all_subsets(count, at, at + rows_at_once) for at in range(0, 2**count, rows_at_once))
            tables = np.hstack([_payoffs(game, chunk, references, columns) for chunk in chunks])
            np.add.at(values, columns, shapley_of_tables(tables))
            if pairs is not None:
                np.add.at(pairs, (columns[:, :, None], columns[:, None, :]), interactions_of_tables(tables))
            base += tables[:, 0].sum()
    return Attribution(
        values / game.references,
        np.zeros(game.size),
        base / game.references,
        exact=True,
        enumerated=True,
        additive=True,
        settings={"estimator": "enumeration"},
        interactions=None if pairs is None else pairs / game.references,
    )


def _payoffs(game: Game, subsets: np.ndarray, references: np.ndarray, columns: np.ndarray) -> np.ndarray:
    masks = np.ones((len(references), len(subsets), game.size), dtype=bool)
    np.put_along_axis(masks, columns[:, None, :], subsets[None], axis=2)
    scores = game.paired_scores(masks.reshape(-1, game.size), np.repeat(references, len(subsets)))
    return scores.reshape(len(references), -1)
