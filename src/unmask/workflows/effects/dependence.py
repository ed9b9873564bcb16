"""Partial dependence: the mean output, with a column set to one value in every row."""

import numpy as np

from unmask.workflows.effects.sweeper import Setting

_ICE_ROWS = 30


def partial_dependence(setting: Setting, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(targets, points) means and standard errors, and the (rows, points) curves of the first rows' first target."""
    first, total, squares = list[np.ndarray](), 0.0, 0.0
    for block in setting.curves(rows):
        if sum(curves.shape[1] for curves in first) < _ICE_ROWS:
            first.append(block[:, :_ICE_ROWS].copy())
        gaps = block - first[0][:, :1]  # so that a large level costs the variance no digits
        total, squares = total + np.einsum("prt->tp", gaps), squares + np.einsum("prt,prt->tp", gaps, gaps)
    variance = np.maximum(squares - total**2 / len(rows), 0) / max(len(rows) - 1, 1)
    return first[0][:, 0].T + total / len(rows), np.sqrt(variance / len(rows)), np.hstack(first)[:, :_ICE_ROWS, 0].T
