"""One column's cells, reduced to their distinct values so that each is read once."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.readers.grid import Grid
from unmask.readers.markers import MARKERS

_HALF = re.compile("[\ud800-\udfff]")


class BadCells(InputError):
    """Names the first of some cells that cannot be read, and knows them all."""

    def __init__(self, cells: "Cells", chosen: np.ndarray, why: str) -> None:
        super().__init__(f"{cells.quote(chosen)}, {why}")
        self._cells, self._why = cells, why
        self.rows = np.flatnonzero(chosen[cells.codes])

    def causes(self) -> dict[int, str]:
        """By line."""
        return {int(self._cells.grid.lines[row]): f"{self._cells.at(row)}, {self._why}" for row in self.rows.tolist()}


class Cells:
    def __init__(self, grid: Grid, position: int) -> None:
        self.grid, self.name = grid, grid.names[position].strip()
        column = np.asarray(grid.columns[position].astype(object))
        try:
            codes, distinct = pd.factorize(column)
        except TypeError:  # lists and records count as their JSON text
            codes, distinct = pd.factorize(np.array([_flat(cell) for cell in column], dtype=object))
        if (codes < 0).any():
            codes, distinct = np.where(codes < 0, len(distinct), codes), np.append(distinct, "")
        #: For each row, its place among the distinct values.
        self.codes: np.ndarray = codes
        self.values: list[Any] = list(map(_sound, distinct.tolist()))
        self.texts: list[str] = [str(value).strip() for value in self.values]
        #: Which of the values are not written as missing.
        self.present = np.array([text.lower() not in MARKERS for text in self.texts], dtype=bool)

    def share(self, chosen: np.ndarray) -> float:
        """The share of the cells with a value that the chosen distinct values make up."""
        return float((chosen & self.present)[self.codes].sum() / max(self.present[self.codes].sum(), 1))

    def spread(self, values: list[Any]) -> pd.Series:
        """The column, given what each distinct value stands for."""
        return pd.Series(values).take(self.codes).reset_index(drop=True)

    def quote(self, chosen: np.ndarray) -> str:
        """Start a sentence about the first cell that holds one of the chosen values."""
        return self.at(int(np.argmax(chosen[self.codes])))

    def at(self, row: int) -> str:
        value = listing([self.texts[self.codes[row]]])
        return f"{self.grid.where(row)} has {value} in column {listing([self.name])}"

    def refuse(self, chosen: np.ndarray, why: str) -> None:
        if chosen.any():
            raise BadCells(self, chosen, why)


def _sound(value: Any) -> Any:
    """JSON can hold what a frame cannot: half of an emoji, or an integer past 64 bits."""
    if isinstance(value, str):
        return value if value.isascii() else _HALF.sub("\ufffd", value)
    return float(str(value)) if isinstance(value, int) and abs(value) >= 2**64 else value


def _flat(cell: Any) -> Any:
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else cell
