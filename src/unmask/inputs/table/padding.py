"""Learn whether a model that lists no categories was trained on a file's texts with their spaces, as in " Male"."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import try_outputs
from unmask.core.errors import ModelError, listing
from unmask.core.markers import is_missing
from unmask.core.model import Model
from unmask.inputs.table.probing import recognised, sample_rows

_TRIED = 16  # of a column's commonest values, with and without spaces


def match_padding(model: Model, table: pd.DataFrame, names: list[Hashable], references: int) -> tuple[str, ...]:
    """Change the spaces in the named columns of text, in place, only where the model's answers call for it."""
    columns = {name: table[name] for name in names if model.from_file and table[name].dtype != "category"}
    stripped = {name: _stripped(column) for name, column in columns.items() if _padded(column)}
    changed = []
    for name in stripped:
        if not (matched := _match_column(model, table, name, stripped, references)).equals(table[name]):
            table[name] = matched
            changed.append(name)
    return (f"Spaces around the values in {listing(changed)} were matched to the model's spelling.",) if changed else ()


def _match_column(
    model: Model, table: pd.DataFrame, name: Hashable, stripped: dict[Any, pd.Series], references: int
) -> pd.Series:
    column = table[name]
    padded, plain = _padded(column), stripped[name].value_counts().index[:_TRIED].tolist()
    try:
        known = set(recognised(model, sample_rows(table), name, [*padded[:_TRIED], *plain]))
    except ModelError:  # it refuses what it does not know
        rows = table[column.isin(padded)].drop_duplicates([name])
        tidy = rows.copy()
        for other, values in stripped.items():
            tidy[other] = values
        needs_stripping = try_outputs(model, rows) is None and try_outputs(model, tidy) is not None
        return stripped[name] if needs_stripping else column
    if known.isdisjoint(padded):
        return stripped[name] if known else column
    if known.isdisjoint(plain) and not _padded(column.iloc[:references]):  # only the background has lost its spaces
        lead, _, trail = padded[0].partition(padded[0].strip() or " ")
        return column.mask(np.arange(len(column)) < references, lead + column + trail)
    return column


def _padded(column: pd.Series) -> list[str]:
    """The values with spaces around them, the commonest first."""
    return [value for value in column.value_counts().index.tolist() if value != value.strip()]


def _stripped(column: pd.Series) -> pd.Series:
    return column.replace({value: np.nan if is_missing(value) else value.strip() for value in _padded(column)})
