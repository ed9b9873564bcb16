"""A row of a table, in columns or groups of columns."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.model import Label, Model
from unmask.core.parts import Parts, pool_groups
from unmask.parts.grouping import group_columns
from unmask.parts.holes import vet_holes
from unmask.parts.matching import match_table


def table_parts(model: Model, row: Any, background: Any, groups: Any) -> Parts:
    if background is None:
        raise InputError(
            "A row is explained by comparison with others. Pass rows of real data, such as the training set, "
            "as the background."
        )
    table, references, notes = match_table(model, row, background)
    if len(table) != references + 1:
        raise InputError(f"Pass one row to explain, not {len(table) - references:,}.")
    members, group_notes = group_columns(table, groups)
    parts = TableParts(table, members, notes + group_notes)
    parts.calls = vet_holes(model, table)
    return parts


class TableParts(Parts):
    """`table` is the background, with the row to explain last. Every batch keeps its dtypes."""

    def __init__(self, table: pd.DataFrame, members: dict[str, list[int]], notes: tuple[str, ...]) -> None:
        self._table, self._members, self.notes = table, members, notes
        self.labels = tuple(members)
        self.references = len(table) - 1
        self.unit = "column"
        self.removal = "filled in from the background rows" if self.references > 1 else "set to its background value"
        self.cost = 2e4 * table.shape[1]
        self._owners = np.empty(table.shape[1], dtype=int)
        for part, columns in enumerate(members.values()):
            self._owners[columns] = part
        dtype = table.dtypes.iloc[0]
        uniform = isinstance(dtype, np.dtype) and dtype.kind in "fiub" and (table.dtypes == dtype).all()
        self._block = table.to_numpy() if uniform else None

    def original(self) -> pd.DataFrame:
        return self._table.iloc[-1:].reset_index(drop=True)

    def build(self, masks: np.ndarray, references: np.ndarray) -> pd.DataFrame:
        if self._block is not None:
            cells = np.where(masks[:, self._owners], self._block[-1], self._block[references])
            return pd.DataFrame(cells, columns=self._table.columns, copy=False)
        sources = np.where(masks.T, self.references, references)  # (parts, batch)
        columns = {
            name: pd.Series(column.array.take(sources[part]), dtype=column.dtype, copy=False)
            for (name, column), part in zip(self._table.items(), self._owners, strict=True)
        }
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def _differs(self) -> np.ndarray:
        differs = np.zeros((len(self.labels), self.references), dtype=bool)
        for (_, column), part in zip(self._table.items(), self._owners, strict=True):
            codes = pd.factorize(column)[0]
            # None and NaN share a code, but an encoder may tell them apart.
            differs[part] |= (codes[:-1] != codes[-1]) | ((codes[:-1] < 0) & (column.dtype == object))
        return differs.T.copy()

    def differs(self, references: np.ndarray) -> np.ndarray:
        return self._differs[references]

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        return pool_groups(scores, self._owners, len(self.labels))

    def describe(self) -> dict[str, Any]:
        names, cells = (list(self._table.columns), [plain(column.iloc[-1]) for _, column in self._table.items()])

        def shown(label: str, columns: list[int]) -> Label | None:
            if len(columns) == 1:
                return cells[columns[0]]
            if all(str(names[i]).startswith(f"{label}_") and cells[i] in (0, 1) for i in columns):
                return ", ".join(str(names[i])[len(label) + 1 :] for i in columns if cells[i]) or "none of these"
            return ", ".join("missing" if cells[i] is None else str(cells[i]) for i in columns)

        return {"data": tuple(shown(label, columns) for label, columns in self._members.items())}


def plain(cell: Any) -> Label | None:
    """A cell as JSON can hold it."""
    if np.ndim(cell) == 0 and pd.isna(cell):
        return None
    if isinstance(cell, np.floating):
        cell = float(str(cell))  # 0.1 in float32 is still 0.1
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, bool | int) or (isinstance(cell, float) and np.isfinite(cell)):
        return cell
    return str(cell).removesuffix(" 00:00:00").strip()
