"""A file's or a folder's rows, a fixed number at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import require
from unmask.core.schema import Schema, fold_name
from unmask.readers.delimited import stream_delimited
from unmask.readers.folders import FILE_COLUMN, contents_of
from unmask.readers.grid import Grid, MalformedRow, Row, to_columns
from unmask.readers.options import ReadOptions
from unmask.readers.parquet import as_grid, open_parquet, saved_index
from unmask.readers.table import read_grid, reader_of


@dataclass(frozen=True)
class Chunk:
    #: The rows that fit the table, and their numbers among the file's data rows.
    grid: Grid
    rows: np.ndarray
    #: The others: each one's number, line and fault.
    malformed: Sequence[tuple[int, int, str]] = ()
    #: A Parquet file's rows in its own types.
    table: Any = None
    #: The columns of `table` that hold a pandas index. Those that `grid` lacks come last.
    index: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.rows) + len(self.malformed)

    def only(self, rows: Sequence[int]) -> "Chunk":
        """With just the rows of these numbers."""
        positions, wanted = np.flatnonzero(np.isin(self.rows, rows)), set(rows)
        malformed = [row for row in self.malformed if row[0] in wanted]
        table = None if self.table is None else self.table.take(positions)
        return Chunk(self.grid.take(positions), self.rows[positions], malformed, table, self.index)


def chunks(
    path: Path, schema: Schema | None, options: ReadOptions, size: int | None = None, extra_columns: Sequence[str] = ()
) -> Iterator[Chunk]:
    """All but the last have `size` rows. Workbooks and JSON are read whole first. Notes are complete at the end."""
    if path.is_dir() and (contents := contents_of(path)).are_images:
        names = np.array([file.relative_to(path).as_posix() for file in contents.files], dtype=object)
        grid = Grid(str(path), [FILE_COLUMN], [names], np.arange(len(names)), unit="image")
    elif path.is_dir() or reader_of(path) == "parquet":
        return _parquet(path, schema, size, extra_columns)
    elif reader_of(path) == "delimited":
        return _delimited(path, schema, options, size)
    else:
        grid = read_grid(path, schema, options)
    rows, step = np.arange(len(grid.lines)), size or _default_size(len(grid.names))
    return (Chunk(grid.take(positions), positions) for positions in np.split(rows, rows[step::step]))


def _default_size(width: int) -> int:
    return int(np.clip(200_000 // max(width, 1), 200, 5000))


def _delimited(path: Path, schema: Schema | None, options: ReadOptions, size: int | None) -> Iterator[Chunk]:
    def well_formed(rows: Iterator[Row], first: int, malformed: list[tuple[int, int, str]]) -> Iterator[Row]:
        for number, row in enumerate(rows, first):
            if isinstance(row[1], MalformedRow):
                malformed.append((number, row[0], row[1].cause))
            else:
                yield row

    with stream_delimited(path, schema, options, streamed=True) as stream:
        names = stream.layout.names
        size = size or _default_size(len(names))
        for first in count(0, size):
            malformed: list[tuple[int, int, str]] = []
            with progress.listening(None):
                columns, lines = to_columns(
                    well_formed(islice(stream.rows, size), first, malformed), len(names), object, path
                )
            length = len(lines) + len(malformed)
            if not length:
                return
            rows = first + np.delete(np.arange(length), [number - first for number, _, _ in malformed])
            yield Chunk(stream.grid(path, columns, lines), rows, malformed)


def _parquet(path: Path, schema: Schema | None, size: int | None, extra_columns: Sequence[str]) -> Iterator[Chunk]:
    with open_parquet(path, schema, extra_columns, streamed=True) as (source, names):
        size = size or _default_size(len(names))
        index, labels = saved_index(source)
        others = [name for name in index if name not in names]
        stored = [name for name in names + others if name in source.schema_arrow.names]
        width = len(names) + bool(labels and others and fold_name(others[0]) in map(fold_name, extra_columns))
        batches = source.iter_batches(size, columns=stored, use_threads=False)
        for first, table in zip(count(0, size), _rebatch(batches, size)):
            if labels:
                table = _with_labels(table, index[0], list(islice(labels, len(table))))
            grid = as_grid(table.select(range(width)), path, first)
            yield Chunk(grid, grid.lines, table=table, index=index)


def _with_labels(table: Any, name: str, labels: list[int | None]) -> Any:
    """Add the index column, or fill it in where other files of a folder store it."""
    column = require("pyarrow", "parquet").array(labels, "int64")
    if name not in table.column_names:
        return table.append_column(name, column)
    filled = table[name].fill_null(column.cast(table[name].type))
    return table.set_column(table.column_names.index(name), name, filled)


def _rebatch(batches: Iterator[Any], size: int) -> Iterator[Any]:
    """Yield tables of exactly `size` rows: Arrow's batches may be smaller, and a resumed job needs the same chunks."""
    arrow, pending = require("pyarrow", "parquet"), list[Any]()
    for batch in batches:
        pending.append(batch)
        if sum(map(len, pending)) >= size:
            table = arrow.Table.from_batches(pending)
            yield table.slice(0, size)
            pending = table.slice(size).to_batches()
    if sum(map(len, pending)):
        yield arrow.Table.from_batches(pending)
