"""Name the column whose missing or infinite values a model cannot take. The model's own error seldom does."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from unmask.core.calls import outputs_of
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model


def check_missing_values(model: Model, table: pd.DataFrame, references: int) -> int:
    """Try the holes of a background and the rows below it on the model, in one row, and return the calls made."""
    if model.schema is None or (all(map(_is_plain, set(table.dtypes))) and np.isfinite(table.to_numpy(float)).all()):
        return 0
    holes = {name: found for name, column in table.items() if (found := _holes(column)).any()}
    if not holes:
        return 0
    known = {column.name: column.categories for column in model.schema.spelt_as(table.columns).columns}

    def answers(open_holes: Iterable[Hashable]) -> bool:
        """Whether the model takes a row that has these holes and no others."""
        row: dict[Hashable, Any] = {name: column.array[-1:].copy() for name, column in table.items()}
        for name, found in holes.items():
            if len(places := np.flatnonzero(_worst(table[name]) if name in open_holes else ~found)):
                row[name] = table[name].array.take(places[-1:])
            else:
                row[name] = [(known.get(name) or (0,))[0]]
        try:
            outputs_of(model, model.predict, pd.DataFrame(row), 1)
        except ModelError:
            return False
        return True

    if answers(holes):
        return 1
    if answers([]):
        for name in holes:
            if not answers([name]):
                where = _where(_worst(table[name]), references)
                raise InputError(
                    f"{where} a missing or infinite value in column {listing([name])}, which {model.name} cannot "
                    "take. Fill in or leave out such rows, or give the model an imputer."
                )
    return 1  # it fails for another reason, which its own error will tell


def _where(found: np.ndarray, references: int) -> str:
    if not (own := found[references:]).any():
        return f"Row {found.argmax()} of the background (counting from 0) has"
    return "The row has" if len(own) == 1 else f"Row {own.argmax()} (counting from 0) has"


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _worst(column: pd.Series) -> np.ndarray:
    """Many models take a missing value, but few an infinite one."""
    infinite = types.is_float_dtype(column) and np.isinf(column.to_numpy(float, na_value=np.nan))
    return np.asarray(infinite) if np.any(infinite) else _holes(column)


def _holes(column: pd.Series) -> np.ndarray:
    if types.is_float_dtype(column):
        return ~np.isfinite(column.to_numpy(float, na_value=np.nan))
    return column.isna().to_numpy()
