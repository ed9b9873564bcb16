"""Read a few rows into columns of plain values, without building a DataFrame."""

from collections.abc import Hashable
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

#: From here on, the real transform and the model's own prediction for every row cost little beside the rows.
MOST_ROWS = 512
_NESTED = frozenset({list, tuple, dict, np.ndarray, pd.Series})


def read_columns(rows: Any) -> tuple[tuple[Hashable, ...] | int, Any] | None:
    """The columns' names, or else their number, and the columns: a (columns, rows) array of numbers, or a list.

    None for too many rows, and for any form that takes more to understand.
    """
    kind = type(rows)
    if kind is dict:
        return (tuple(rows), list(zip(rows.values()))) if _NESTED.isdisjoint(map(type, rows.values())) else None
    if kind is np.ndarray:
        return _of_array(None, rows[None] if rows.ndim == 1 else rows)
    if kind is pd.Series:
        return _of_array(tuple(rows.index.tolist()), rows.to_numpy()[None])
    if kind is list or kind is tuple:
        return _of_list(rows)
    shape: Any = getattr(rows, "shape", ())
    if len(shape) != 2 or not 0 < shape[0] <= MOST_ROWS:
        return None
    if kind is pd.DataFrame:
        cells = rows.iloc[0].to_numpy()[None] if shape[0] == 1 else rows.to_numpy()  # quicker on mixed types
        return _of_array(tuple(rows.columns.tolist()), cells)
    if hasattr(rows, "to_dicts") and hasattr(rows, "rows"):  # polars
        return tuple(rows.columns), list(zip(*rows.rows(), strict=True))
    if hasattr(rows, "to_pydict"):  # Arrow
        columns = rows.to_pydict()
        return (tuple(columns), list(columns.values())) if len(columns) == shape[1] else None
    return None


def _of_array(names: tuple[Hashable, ...] | None, array: np.ndarray) -> tuple[Any, Any] | None:
    if array.ndim != 2 or not 0 < len(array) <= MOST_ROWS or array.dtype.kind not in "fiubO":
        return None
    return names or array.shape[1], array.T.tolist() if array.dtype.kind == "O" else array.T


def _of_list(rows: Any) -> tuple[Any, Any] | None:
    names: Any
    kinds = set(map(type, rows))
    if kinds.isdisjoint(_NESTED):
        return len(rows), list(zip(rows))
    if len(rows) > MOST_ROWS:
        return None
    if kinds == {dict} and len(orders := set(map(tuple, rows))) == 1:
        names, columns = orders.pop(), list(zip(*map(dict.values, rows), strict=True))
    elif kinds <= {list, tuple} and len(set(map(len, rows))) == 1:
        names, columns = len(rows[0]), list(zip(*rows, strict=True))
    else:
        return None
    # pandas may make NaN of a None among texts.
    return None if any({str, NoneType} <= set(map(type, column)) for column in columns) else (names, columns)


def has_narrow_floats(rows: Any) -> bool:
    """Whether an array or a frame holds floats of under 64 bits, in which a transformer would do its arithmetic."""
    if isinstance(rows, dict | list | tuple):
        return False
    if isinstance(rows, np.ndarray | pd.Series):
        dtypes = [rows.dtype]
    elif isinstance(rows, pd.DataFrame):
        dtypes = rows.dtypes.tolist()
    else:
        dtypes = rows.schema.types if hasattr(rows, "to_pydict") else rows.dtypes
    return any(map(_is_narrow, dtypes))


@lru_cache
def _is_narrow(dtype: Any) -> bool:
    name = str(dtype).lower()
    return name.startswith(("float", "halffloat")) and "64" not in name
