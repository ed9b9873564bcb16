"""Name the row and column of a new category that the model cannot take. The model's own error seldom does."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from unmask.core.calls import try_outputs
from unmask.core.index import RowIndex, row_name
from unmask.core.model import Model
from unmask.core.schema import Column, unknown_category


@dataclass(frozen=True, eq=False)
class Unseen:
    """A column's values that match no category, and one of them with its position in the table."""

    column: Column
    values: list[Any]
    example: Any
    position: int


def check_unseen(
    model: Model, table: pd.DataFrame, found: list[Unseen], references: int, index: RowIndex | None
) -> None:
    """Try a new category of each column on the model. `table` is the background, then the rows that have `index`."""

    def accepts(new: list[Unseen]) -> bool:
        if any(unseen.column.closed for unseen in new):
            return False
        row = table.iloc[:1].copy()
        for unseen in (unseen for unseen in found if not unseen.column.categorical):
            row[unseen.column.name] = unseen.example if unseen in new else (unseen.column.categories or (0,))[0]
        return try_outputs(model, row) is not None

    if not found or accepts(found) or not accepts([]):  # a failure with known categories has another cause
        return
    for unseen in (unseen for unseen in found if not accepts([unseen])):
        row = unseen.position - references
        if row < 0:
            where = f"Row {unseen.position} of the background (counting from 0)"
        elif len(table) - references == 1:
            where = "The row"
        else:
            where = f"Row {row} (counting from 0)" + ("" if index is None else f", labelled {row_name(index, row)},")
        error = unknown_category(unseen.column, unseen.example, where, rejected=True)
        error.values = unseen.values
        raise error
