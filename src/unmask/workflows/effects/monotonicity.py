"""Test a stated direction on each row's own curve."""

import numpy as np

from unmask.core.index import row_name
from unmask.workflows.effects.grids import Grid
from unmask.workflows.effects.result import Direction, Monotonicity, Violation
from unmask.workflows.effects.sweeper import Setting
from unmask.workflows.evaluation.evaluation import Evaluation

_ROUNDING = 1e-6  # of the largest output
_SHOWN, _REPEATED = 5, 64


def check_direction(
    evaluation: Evaluation, setting: Setting, grid: Grid, direction: Direction, rows: np.ndarray, examples: bool
) -> Monotonicity:
    """`grid` rises. The model itself confirms each row's worst move, which must exceed its rounding and its noise."""
    sign, peak, found = 1 if direction == "increasing" else -1, 0.0, []
    for block in setting.curves(rows):
        curves, each = sign * block[:, :, 0], np.arange(block.shape[1])
        falls = np.maximum.accumulate(curves) - curves
        end, places = falls.argmax(axis=0), np.arange(len(grid))[:, None]
        start = len(grid) - 1 - np.where(places <= end, curves, -np.inf)[::-1].argmax(axis=0)
        found.append([falls[end, each], start, end])
        peak = max(peak, np.abs(curves).max())
    sizes, starts, ends = (np.concatenate(column) for column in zip(*found, strict=True))
    tolerance = _ROUNDING * peak * (30 if evaluation.model.is_network else 1)
    suspects = np.flatnonzero(sizes > tolerance)
    broken, worst = rows[:0], []
    if len(suspects):
        suspected, starts, ends = rows[suspects], starts[suspects], ends[suspects]
        before, after = (setting.ask(suspected, points)[:, 0] for points in (starts, ends))
        again = setting.ask(np.resize(suspected, _REPEATED), np.resize(starts, _REPEATED))[:, 0]
        tolerance += 3 * np.abs(again - np.resize(before, _REPEATED)).max()
        sizes = sign * (before - after)
        order = np.argsort(-sizes, kind="stable")[: np.sum(sizes > tolerance)]
        broken = suspected[order]
        for i in order[:_SHOWN]:
            row, values = int(suspected[i]), (grid.values[starts[i]], grid.values[ends[i]])
            preview = evaluation.data.show(evaluation.data.take(np.array([row])))[0] if examples else ""
            name = row_name(evaluation.index if examples else None, row)
            worst.append(Violation(row, name, values, (before[i], after[i]), preview))
    followers = setting.followers.names if setting.followers else ()
    return Monotonicity(grid.name, direction, len(rows), len(grid), broken, tuple(worst), followers)
