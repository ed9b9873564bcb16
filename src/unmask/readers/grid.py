"""A table's cells as a file holds them, before they have types."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.readers.files import check_size

#: A row's line in the file, and its cells.
Row = tuple[int, list[Any]]

TEXT = np.dtypes.StringDType()  # a quarter of the memory of Python strings


class MalformedRow(list[Any]):
    """The cells of a row that does not fit the table, in a stream that goes on after it."""

    def __init__(self, cells: list[Any], cause: str) -> None:
        super().__init__(cells)
        self.cause = cause


@dataclass
class Grid:
    """All the data rows of a file, or one chunk of them."""

    #: The file's name, for messages.
    source: str
    #: Without a header, the positions: "0", "1", ...
    names: list[str]
    #: One array a column: strings for delimited files, a Series for Parquet, else cells of any type.
    columns: list[Any]
    #: Where each row is in the file, and what such a place is called there.
    lines: np.ndarray
    unit: str = "line"
    header: bool = True
    separator: str | None = None
    #: The file's own column types count (Parquet).
    typed: bool = False
    notes: list[str] = field(default_factory=list)
    #: The columns of a delimited file whose numbers are quoted, while other columns' are not.
    quoted: frozenset[str] = frozenset()

    def where(self, row: int) -> str:
        return f"{self.unit.capitalize()} {self.lines[row]} of {self.source}"

    def only(self, position: int) -> "Grid":
        """With the cells of one column alone."""
        return replace(self, columns=[cells if i == position else None for i, cells in enumerate(self.columns)])

    def take(self, rows: np.ndarray) -> "Grid":
        return replace(
            self,
            columns=[None if cells is None else cells.take(rows) for cells in self.columns],
            lines=self.lines[rows],
        )


def concatenate(pieces: Sequence[Any]) -> Any:
    """One column from pieces of it."""
    return pd.concat(pieces, ignore_index=True) if isinstance(pieces[0], pd.Series) else np.concatenate(pieces)


def to_columns(rows: Iterable[Row], width: int, dtype: Any, path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """Turn rows of one width into columns and line numbers, a block at a time."""
    check_size(path, columns=width)
    rows, blocks, lines = iter(rows), [np.empty((0, width), dtype)], list[int]()
    while block := list(islice(rows, max(10, 20_000 // width))):
        lines.extend(line for line, _ in block)
        check_size(path, rows=len(lines), columns=width)
        blocks.append(np.array([cells for _, cells in block], dtype=dtype))
        progress.report(f"Reading {path.name}", len(lines), None)
    columns = [np.concatenate([block[:, position] for block in blocks]) for position in range(width)]
    return columns, np.array(lines, dtype=np.int64)
