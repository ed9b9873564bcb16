"""The direction in which each number helps over real rows, whatever bumps the model has near one input."""

import numpy as np

from unmask.workflows.counterfactuals.candidates import fractions
from unmask.workflows.counterfactuals.oracle import Scorer

_POINTS, _FEWEST_ROWS, _MOST_ROWS = 4, 4, 16
_STEADY = 0.7  # the least share of all the output's rises and falls that the net effect must be


def find_trends(scorer: Scorer, most: int) -> np.ndarray:
    """For each part, 1 if a higher value helps, -1 if a lower one does, and 0 if neither, in at most `most` calls.

    To fill in a missing number is no move either way. The same calls size the default margin of a quantity.
    """
    space, trends = scorer.space, np.zeros(len(scorer.space.origin), int)
    parts = np.flatnonzero(space.ordered & (space.last_number > 0) & (space.origin <= space.last_number))
    rows = space.examples[: min(_MOST_ROWS, most // (_POINTS * max(len(parts), 1)))]
    if not len(parts) or len(rows) < _FEWEST_ROWS:
        return trends
    levels = []
    for part in parts:
        seen = np.unique(np.minimum(space.examples[:, part], space.last_number[part]))
        levels.append(seen[((len(seen) - 1) * (0.05 + 0.9 * fractions(_POINTS))).round().astype(int)])
    moves = np.repeat(parts, _POINTS * len(rows)), np.repeat(levels, len(rows))
    outputs = scorer.outputs(space.moved(np.tile(rows, (len(parts) * _POINTS, 1)), *moves))
    scorer.goal.scale_margin(outputs)
    with np.errstate(invalid="ignore"):
        steps = np.diff(scorer.goal.progress(outputs).reshape(len(parts), _POINTS, len(rows)), axis=1)
        steps = np.nan_to_num(steps, posinf=0, neginf=0)
    net = steps.sum(axis=(1, 2))
    along, across = np.abs(steps.sum(axis=2)).sum(axis=1), np.abs(steps.sum(axis=1)).sum(axis=1)
    trends[parts] = np.sign(net) * (np.abs(net) >= _STEADY * np.maximum(along, across))
    return trends
