"""Find out which missing or infinite values a model cannot take. Its own error seldom names the column."""

from collections.abc import Hashable, Iterable
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api import types

from unmask.core.calls import same_outputs, try_outputs
from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.schema import Column
from unmask.inputs.table.probing import try_cells

_SENTINELS = [1 - 10**digits for digits in range(2, 10)]  # -99, -999, ...
_TRIED_ROWS = 200


def holds_none(column: pd.Series) -> np.ndarray:
    """Which cells are None, as opposed to any other missing value."""
    found = column.isna().to_numpy() & (column.dtype == object)
    found[found] = [cell is None for cell in column[found]]
    return found


def match_none(model: Model, table: pd.DataFrame, columns: list[Column], references: int) -> tuple[str, ...]:
    """Choose between None and NaN, in place, and return any note. An encoder or an imputer tells them apart.

    A file's missing value becomes the one of training. The rows' None becomes NaN where the model fails on it.
    """
    emptied = [c.name for c in columns if c.trained_on_none and model.from_file and table[c.name].hasnans]
    for name in emptied:
        table[name] = _with_none(table[name])
    names = [name for name, dtype in table.dtypes.items() if types.is_object_dtype(dtype)]
    new = []
    for name in names:
        if (found := holds_none(table[name].iloc[references:])).any():
            row = table.iloc[[references + int(found.argmax())]].copy()
            for other in set(names) - {name}:
                row[other] = _with_nan(row[other])
            if try_outputs(model, row) is None:
                table[name] = _with_nan(table[name])
            elif any(c.name == name and c.categories and not c.trained_on_none for c in columns):
                new.append(name)
    notes = [f"Missing values in {listing(emptied)} were passed as None, as in training."] if emptied else []
    if new:
        notes.append(f"The model got None in {listing(new)}, and may take it for a new category rather than for NaN.")
    return tuple(notes)


def refuse_unstated_marker(model: Model, table: pd.DataFrame) -> None:
    """Refuse a column's -999 or the like if the answer depends on whether that meant "missing" in training."""
    if not (model.schema and model.schema.marker_unknown):
        return
    lowest = table.select_dtypes("number").min()
    for name, marker in lowest[lowest.isin(_SENTINELS)].items():
        rows = table[table[name].isin([marker])].tail(_TRIED_ROWS)
        as_number = try_outputs(model, rows)
        if as_number is not None and not same_outputs(try_cells(model, rows, name, np.nan), as_number):
            raise InputError(
                f"Column {listing([name])} holds {marker:.0f}, and the answer depends on whether that means missing, "
                f"which an XGBoost booster does not store. If it was trained with missing={marker:.0f}, pass --missing "
                f"{marker:.0f} or unmask.wrap(model, missing={marker:.0f}). If not, pass --missing nan or "
                "missing=np.nan."
            )


def nulls_as_none(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame from polars or Arrow, with None for a missing text, as scikit-learn reads such a table."""
    for place, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.StringDtype) and column.hasnans:
            frame.isetitem(place, _with_none(column))
    return frame


def _with_none(column: pd.Series) -> Any:
    return column.astype(object).where(column.notna(), cast(Any, None))


def _with_nan(column: pd.Series) -> pd.Series:
    return column.where(column.notna(), np.nan)


def check_missing_values(model: Model, table: pd.DataFrame, references: int) -> int:
    """Try the table's missing and infinite values on the model, all in one row, and return the calls made."""
    if model.schema is None or (
        all(map(_is_numpy_number, set(table.dtypes))) and np.isfinite(table.to_numpy(float)).all()
    ):
        return 0
    invalid = {name: is_invalid for name, column in table.items() if (is_invalid := _missing_or_infinite(column)).any()}
    if not invalid:
        return 0
    known = {column.name: column.categories for column in model.schema.spelt_as(table.columns).columns}

    def accepts(left_invalid: Iterable[Hashable]) -> bool:
        """Whether the model takes a row with missing or infinite values in just these columns."""
        row: dict[Hashable, Any] = {name: column.array[-1:].copy() for name, column in table.items()}
        for name, is_invalid in invalid.items():
            if len(places := np.flatnonzero(_least_tolerated(table[name]) if name in left_invalid else ~is_invalid)):
                row[name] = table[name].array.take(places[-1:])
            else:
                row[name] = [(known.get(name) or (0,))[0]]
        outputs = try_outputs(model, pd.DataFrame(row))
        return outputs is not None and not np.isnan(outputs).any()

    if accepts(invalid):
        return 1
    if accepts([]):
        for name in invalid:
            if not accepts([name]):
                where = _where(_least_tolerated(table[name]), references)
                raise InputError(
                    f"{where} a missing or infinite value in column {listing([name])}, which {model.name} cannot "
                    "take. Fill in or leave out such rows, or give the model an imputer."
                )
    return 1  # it fails for another reason, which its own error will tell


def _where(is_invalid: np.ndarray, references: int) -> str:
    if not (in_rows := is_invalid[references:]).any():
        return f"Row {is_invalid.argmax()} of the background (counting from 0) has"
    return "The row has" if len(in_rows) == 1 else f"Row {in_rows.argmax()} (counting from 0) has"


def _is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _least_tolerated(column: pd.Series) -> np.ndarray:
    """Many models take a missing value, but few an infinite one."""
    infinite = types.is_float_dtype(column) and np.isinf(column.to_numpy(float, na_value=np.nan))
    return np.asarray(infinite) if np.any(infinite) else _missing_or_infinite(column)


def _missing_or_infinite(column: pd.Series) -> np.ndarray:
    if types.is_float_dtype(column):
        return ~np.isfinite(column.to_numpy(float, na_value=np.nan))
    return column.isna().to_numpy()
