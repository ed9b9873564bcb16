"""Compare two models' Shapley values on the same rows, against the same background."""

import numpy as np
import pandas as pd

from unmask.numerics.metrics import mean
from unmask.workflows.challenger.result import ReasonShift
from unmask.workflows.evaluation.attributions import shapley_values
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun
from unmask.workflows.evaluation.metrics import Measured

_ROWS = 1000


def compare_reasons(first: Evaluation, second: Evaluation, order: np.ndarray, rows: np.ndarray) -> ReasonShift:
    """Values are taken as shares of their row's total size, so the two models' scales need not be the same."""
    ours = shapley_values(first, rows[:_ROWS])
    theirs = shapley_values(second, ours.rows, np.argsort(order)[ours.targets] if len(order) else 0)
    tables = [pd.DataFrame(found.values[: len(theirs.rows)], columns=found.parts) for found in (ours, theirs)]
    parts = list(dict.fromkeys([*ours.parts, *theirs.parts]))
    values = np.array([table.reindex(columns=parts, fill_value=0.0) for table in tables])  # (2, rows, parts)
    totals = np.abs(values).sum(axis=2, keepdims=True)
    if (moved := (totals > 0).all(axis=(0, 2))).sum() < 2:
        raise NotRun("No column moves one of the models.")
    shares = values[:, moved] / totals[:, moved]
    overlap = 1 - np.abs(shares[0] - shares[1]).sum(axis=1) / 2
    sizes = np.abs(values).mean(axis=1)
    sizes /= sizes.sum(axis=1, keepdims=True)
    ranked = np.argsort(-sizes.max(axis=0), kind="stable")
    return ReasonShift(tuple(parts[i] for i in ranked), sizes[:, ranked], Measured.of(mean(overlap)), len(overlap))
