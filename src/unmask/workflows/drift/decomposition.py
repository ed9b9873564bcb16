"""Each column's part in the change of the mean output.

It is the later rows' mean Shapley value, with the earlier rows as the background. Each earlier row is paired with a
later one, and turns into it a column at a time, in a random order. The steps add up to the pair's difference.
"""

from functools import partial

import numpy as np

from unmask.workflows.evaluation.evaluation import Evaluation
from unmask.workflows.evaluation.mixing import marginal_gains, table_of

_ENOUGH_PAIRS, _FEWEST_PAIRS = 10_000, 100
_STEPS = 3  # of the calls that one step of a section may make


def decompose(
    evaluation: Evaluation, target: int, periods: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The effects, which add up to the change over all rows, and their standard errors."""
    table = table_of(evaluation)
    size = len(table.members)
    outputs = [evaluation.answers_for(rows).scores[:, target] for rows in periods]
    affordable = max(_STEPS * evaluation.affordable_calls // size, _FEWEST_PAIRS)
    chosen = periods
    if (pairs := len(_coupling(*map(len, periods))[0])) > affordable:
        chosen = [_spread(rows, output, affordable) for rows, output in zip(periods, outputs, strict=True)]
    rounds = max(min(affordable, _ENOUGH_PAIRS) // pairs, 1)
    weights, donors, rows, ranks = map(
        np.concatenate, zip(*(_pair(chosen[0], chosen[1], size, rng) for _ in range(rounds)), strict=True)
    )
    weights /= rounds

    def mix(*arguments: np.ndarray) -> np.ndarray:
        return evaluation.scorer.predict(partial(table.mix, table.members), *arguments, own_rule=False).scores[
            :, [target]
        ]

    differs = table.differs(table.members, rows, donors)
    evaluation.predictor.expect(int(np.maximum(differs.sum(axis=1) - 1, 0).sum()), "Measuring drift")
    ends = np.stack([evaluation.answers_for(end).scores[:, [target]] for end in (donors, rows)])
    gains = marginal_gains(mix, rows, donors, differs, ranks, ends)[:, :, 0]
    effects = weights @ gains
    gains -= effects
    totals = gains.sum(axis=1)
    if chosen is not periods and (variance := weights @ totals**2):
        # Regression on the pairs' totals, whose mean over all rows is known. The slopes sum to one.
        effects += (weights * totals) @ gains / variance * (outputs[1].mean() - outputs[0].mean() - effects.sum())
    return effects, np.sqrt(weights @ gains**2 * np.mean([1 / len(rows) for rows in chosen]))


def _coupling(first: int, second: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted pairs of positions, in which each of either side's positions has the same total weight."""
    cuts = np.union1d(np.arange(first + 1) * second, np.arange(second + 1) * first)
    return np.diff(cuts) / (first * second), cuts[:-1] // second, cuts[:-1] // first


def _pair(before: np.ndarray, after: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Weights, earlier rows, later rows and orders of columns. Each pair has a mirror image, with the positions swapped
    and the order reversed, so that what the two periods have in common cancels.
    """
    weights, first, second = _coupling(len(before), len(after))
    keys, orders = rng.random(max(len(before), len(after))), rng.random((len(weights), size))
    before, after = (rows[np.argsort(keys[: len(rows)])] for rows in (before, after))
    return weights, before[first], after[::-1][second], np.argsort(np.argsort(orders - orders[::-1], axis=1), axis=1)


def _spread(rows: np.ndarray, outputs: np.ndarray, count: int) -> np.ndarray:
    """Rows at even steps from the lowest output to the highest. Of fewer rows than `count`, some come twice."""
    return np.sort(rows[np.argsort(outputs, kind="stable")[np.linspace(0, len(rows) - 1, count).round().astype(int)]])
