"""One column's cells, reduced to their distinct values so that each is read once."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.markers import MARKERS
from unmask.readers.grid import Grid

_SURROGATE = re.compile("[\ud800-\udfff]")


class CellsError(InputError):
    """Cells that cannot be read. The message names the first, and `rows` holds them all."""

    def __init__(self, cells: "Cells", selected: np.ndarray, reason: str) -> None:
        super().__init__(f"{cells.describe_first(selected)}, {reason}")
        self._cells, self._reason = cells, reason
        self.rows = np.flatnonzero(selected[cells.codes])

    def causes(self) -> dict[int, str]:
        """The message for each cell, by line."""
        return {
            int(self._cells.grid.lines[row]): f"{self._cells.describe(row)}, {self._reason}"
            for row in self.rows.tolist()
        }


class Cells:
    def __init__(self, grid: Grid, position: int) -> None:
        self.grid, self.name = grid, grid.names[position].strip()
        column = np.asarray(grid.columns[position].astype(object))
        try:
            codes, distinct = pd.factorize(column)
        except TypeError:  # lists and records count as their JSON text
            codes, distinct = pd.factorize(np.array([_hashable(cell) for cell in column], dtype=object))
        if (codes < 0).any():
            codes, distinct = np.where(codes < 0, len(distinct), codes), np.append(distinct, "")
        #: For each row, its place among the distinct values.
        self.codes: np.ndarray = codes
        self.values: list[Any] = list(map(_representable, distinct.tolist()))
        self.texts: list[str] = [str(value).strip() for value in self.values]
        #: Which of the values are not written as missing.
        self.present = np.array([text.lower() not in MARKERS for text in self.texts], dtype=bool)

    def share(self, selected: np.ndarray) -> float:
        """The share of the cells with a value that the chosen distinct values make up."""
        return float((selected & self.present)[self.codes].sum() / max(self.present[self.codes].sum(), 1))

    def expand(self, values: list[Any], dtype: Any = None) -> pd.Series:
        """The column, given what each distinct value stands for."""
        return pd.Series(values, dtype=dtype).take(self.codes).reset_index(drop=True)

    def describe_first(self, selected: np.ndarray) -> str:
        """Start a sentence about the first cell that holds one of the chosen values."""
        return self.describe(int(np.argmax(selected[self.codes])))

    def describe(self, row: int) -> str:
        value = listing([self.texts[self.codes[row]]])
        return f"{self.grid.where(row)} has {value} in column {listing([self.name])}"

    def reject(self, selected: np.ndarray, reason: str) -> None:
        """Raise a CellsError if any distinct value is selected."""
        if selected.any():
            raise CellsError(self, selected, reason)


def _representable(value: Any) -> Any:
    """Replace what JSON can hold and a frame cannot: a lone surrogate, or an integer past 64 bits."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    return float(str(value)) if isinstance(value, int) and abs(value) >= 2**64 else value


def _hashable(cell: Any) -> Any:
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else cell
