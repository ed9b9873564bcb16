"""Rows of a table that take some of their columns from other rows."""

from collections.abc import Callable

import numpy as np

from unmask.inputs.table.dataset import TableDataset
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun

#: From rows, a donor for each, and (rows, parts) masks of the parts that are kept, to (rows, outputs) scores.
Mix = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_CELLS = 2**22  # of masks, laid out at once


def table_of(evaluation: Evaluation) -> TableDataset:
    if not isinstance(evaluation.data, TableDataset):
        raise NotRun(f"It needs the columns of a table, and each input is one {evaluation.unit}.")
    return evaluation.data


def marginal_gains(
    mix: Mix, rows: np.ndarray, donors: np.ndarray, differs: np.ndarray, ranks: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """(pairs, parts, outputs): what each part adds as a donor turns into its row, one part at a time.

    `differs` and `ranks` are (pairs, parts): whether the two differ there, and the part's place in the order. `ends` is
    (2, pairs, outputs), the donors' and the rows' own scores. A pair's gains add up to the difference of those.
    """
    size = ranks.shape[1]
    ranks = np.argsort(np.argsort(ranks + size * ~differs, axis=1), axis=1)  # equal parts come last, and cost no call
    players = differs.sum(axis=1, keepdims=True)
    scores = np.repeat(ends[1][:, None], size + 1, axis=1)
    scores[:, 0] = np.where(players > 0, ends[0], ends[1])
    inner = np.argwhere(np.arange(1, size + 1) < players)
    for start in range(0, len(inner), step := max(1, _CELLS // size)):
        pair, last = inner[start : start + step].T
        scores[pair, last + 1] = mix(rows[pair], donors[pair], ranks[pair] <= last[:, None])
    return np.take_along_axis(np.diff(scores, axis=1), ranks[:, :, None], axis=1)
