"""A table's cells as a file holds them, before they have types."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from unmask.cli.reading.files import check_size
from unmask.core import progress

#: A row's line in the file, and its cells.
Row = tuple[int, list[Any]]

TEXT = np.dtypes.StringDType()  # a quarter of the memory of Python strings


@dataclass
class Grid:
    """All the data rows of a file, or one chunk of them."""

    #: The file's name, for messages.
    source: str
    #: Without a header, the positions: "0", "1", ...
    names: list[str]
    #: One array a column: TEXT for delimited files, objects for cells that have a type of their own.
    columns: list[Any]
    #: Where each row is in the file, and what such a place is called there.
    lines: np.ndarray
    unit: str = "line"
    header: bool = True
    separator: str | None = None
    #: The file's own column types count (Parquet).
    typed: bool = False
    notes: list[str] = field(default_factory=list)

    def where(self, row: int) -> str:
        return f"{self.unit.capitalize()} {self.lines[row]} of {self.source}"


def gather(rows: Iterable[Row], width: int, dtype: Any, path: Path) -> tuple[list[np.ndarray], np.ndarray]:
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
