"""Sampled Shapley values against a large background: each row gets its own orders, forwards and backwards."""

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.game import Game
from unmask.methods.background import sample_note
from unmask.numerics.sampling_error import widen

_CELLS = 2**22  # of masks, laid out at once


def sample_permutations(game: Game, calls: int, rng: np.random.Generator) -> Attribution:
    total = game.references
    # One call for each row of the background makes the base exact, and serves as a control variate.
    whole_base = calls >= 2 * total and calls - total >= 8 * game.size
    if whole_base:
        calls -= total
    base_calls = 0 if whole_base else 1  # for each drawn row
    candidates = rng.permutation(total)[:calls]
    steps = np.maximum(game.differs(candidates).sum(axis=1) - 1, 0)
    affordable = np.cumsum(4 * steps + base_calls) <= calls  # two pairs of orders, to measure their spread
    references, steps = candidates[affordable], steps[affordable]
    drawn = len(references)
    repeats = max(2, (calls - drawn * base_calls) // max(2 * steps.sum(), 1)) if drawn == total else 2

    listed = np.arange(total) if whole_base else references
    empties = game.table(np.zeros((1, game.size), dtype=bool), listed)[0]
    starts = empties[references] if whole_base else empties
    gains = _marginal_gains(game, np.repeat(references, repeats), np.repeat(starts, repeats), rng)
    gains = gains.reshape(drawn, repeats, game.size)
    by_row = gains.mean(axis=1)

    if whole_base and drawn < total and np.ptp(starts) > 0:
        centred = starts - starts.mean()
        slopes = centred @ by_row / (centred @ centred)  # they sum to -1, so the total stays right
        by_row = by_row - np.outer(starts - empties.mean(), slopes)
    base = game.output - by_row.mean(axis=0).sum()

    # Two-stage sampling: rows from the background, then orders within each row.
    variances = gains.var(axis=1, ddof=1).mean(axis=0) / (repeats * total)
    if drawn < total:
        variances += by_row.var(axis=0, ddof=1) * (1 / drawn - 1 / total)
    errors = widen(np.sqrt(variances), drawn - 1 if drawn < total else drawn * (repeats - 1))
    settings = {"estimator": "paired permutations", "permutations": 2 * int(repeats), "background rows used": drawn}
    notes = sample_note(game, references)
    return Attribution(by_row.mean(axis=0), errors, base, additive=True, settings=settings, notes=notes)


def _marginal_gains(game: Game, references: np.ndarray, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(orders, parts): each part's gain as it arrives, averaged over a random order and its reverse."""
    size = game.size
    gains = np.zeros((len(references), size))
    step = max(1, _CELLS // size**2)
    for at in range(0, len(references), step):
        rows = slice(at, at + step)
        differs = game.differs(references[rows])
        players = differs.sum(axis=1, keepdims=True)
        forwards = np.argsort(np.argsort(rng.random(differs.shape) + ~differs, axis=1), axis=1)  # idle parts last
        for ranks in (forwards, np.where(differs, players - 1 - forwards, forwards)):
            payoffs = np.full((len(ranks), size + 1), game.output)
            payoffs[:, 0] = starts[rows]
            inner = np.argwhere(np.arange(1, size + 1) < players)
            for chunk in np.array_split(inner, 1 + len(inner) * size // _CELLS):
                order, arrived = chunk[:, 0], chunk[:, 1] + 1
                masks = ranks[order] < arrived[:, None]
                payoffs[order, arrived] = game.paired_scores(masks, references[rows][order], low_precision=True)
            gains[rows] += np.take_along_axis(np.diff(payoffs, axis=1), ranks, axis=1) / 2
    return gains
