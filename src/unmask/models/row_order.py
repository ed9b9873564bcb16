"""Put a pandas result back in the order of the rows that it answers, as `rows.assign(p=function(rows))` does."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd


def in_row_order(function: Callable[[Any], Any], batch: Any) -> Any:
    """`function(batch)`, aligned if its index holds the batch's labels, or its positions, in another order.

    Where the index does not tell which row is which, the batch is asked about again in pieces for which it does.
    """
    rows = batch.copy(deep=False) if isinstance(batch, pd.DataFrame) else None  # the function may sort in place
    output = function(batch)
    if not isinstance(output, pd.Series | pd.DataFrame):
        return output
    index, positions = output.index, pd.RangeIndex(len(output))
    by_position = _same_labels(index, positions)
    if rows is None or not _same_labels(index, rows.index):
        return output.sort_index() if by_position else output
    if index.equals(rows.index):
        return output
    if not index.is_unique:
        pieces = pd.Series(positions).groupby(rows.index.factorize()[0]).cumcount().to_numpy()
    elif by_position and not rows.index.equals(positions):  # shuffled labels, or a new index
        pieces = np.asarray(rows.index == 0)
    else:
        return output.reindex(rows.index)
    outputs = [in_row_order(function, rows[pieces == piece].copy()) for piece in np.unique(pieces)]
    return pd.concat(outputs).iloc[pieces.argsort(kind="stable").argsort()]


def _same_labels(first: pd.Index, second: pd.Index) -> bool:
    """Whether they differ in order at most. Another name is that of a column, such as an id, that became the index."""
    if len(first) != len(second) or first.names != second.names:
        return False
    return first.equals(second) or bool(first.isin(second).all() and second.isin(first).all())
