"""Sparse matrices as dense rows. Most models read a cell that is not stored as zero, but XGBoost as missing."""

import math
from typing import Any

import numpy as np

from unmask.core.calls import same_outputs, try_outputs
from unmask.core.errors import InputError
from unmask.core.model import Model

MAX_CELLS = 1_000_000_000
GAPS = "Cells that the sparse matrix does not store are missing values to this model, not zeros."
_TRIED_ROWS, _TRIED_CELLS = 100, 10_000_000


def filled(data: Any, what: str, gap: float) -> Any:
    """A sparse matrix as an array with `gap` where it stores nothing. Other data stay as they are."""
    if not hasattr(data, "toarray"):
        return data
    if math.prod(data.shape) > MAX_CELLS:
        raise InputError(f"{what} has over {MAX_CELLS:,} cells. Pass a sample of its rows.")
    if gap == 0:
        return data.toarray()
    stored = _as_rows(data).tocoo()
    cells = np.full(stored.shape, gap, np.result_type(stored.dtype, np.float32))
    cells[stored.row, stored.col] = stored.data
    return cells


def gaps_are_missing(model: Model, tables: list[Any]) -> bool:
    """Whether any of the tables is sparse, and the model answers it as it does NaN in the gaps and not zeros."""
    tables = [table for table in tables if hasattr(table, "toarray")]
    if not tables or model.schema is None:  # a function is promised arrays
        return False
    if model.schema.gaps_are_missing:
        return True
    for table in map(_as_rows, tables):
        rows = table[: max(1, min(_TRIED_ROWS, _TRIED_CELLS // max(table.shape[1], 1)))]
        expected, with_zeros = try_outputs(model, rows.copy()), try_outputs(model, filled(rows, "The row", 0))
        if expected is None or with_zeros is None or same_outputs(with_zeros, expected):
            continue
        if same_outputs(try_outputs(model, filled(rows, "The row", np.nan)), expected):
            return True
        raise InputError(
            f"{model.name} answers a sparse matrix otherwise than the same rows as an array. Pass arrays, and a "
            "function that makes them sparse again: lambda rows: model.predict(scipy.sparse.csr_matrix(rows))."
        )
    return False


def _as_rows(matrix: Any) -> Any:
    return (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
