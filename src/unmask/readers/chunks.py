"""A file's rows, a fixed number at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import require
from unmask.core.schema import Schema
from unmask.readers.delimited import stream_delimited
from unmask.readers.grid import Grid, Misfit, Row, gather
from unmask.readers.options import ReadOptions
from unmask.readers.parquet import as_grid, open_parquet
from unmask.readers.table import read_grid, reader_of


@dataclass(frozen=True)
class Chunk:
    #: The rows that fit the table, and their numbers among the file's data rows.
    grid: Grid
    rows: np.ndarray
    #: The others: each one's number, line and fault.
    misfits: Sequence[tuple[int, int, str]] = ()
    #: A Parquet file's rows in its own types.
    table: Any = None

    def __len__(self) -> int:
        return len(self.rows) + len(self.misfits)

    def only(self, rows: Sequence[int]) -> "Chunk":
        """With just the rows of these numbers."""
        places, wanted = np.flatnonzero(np.isin(self.rows, rows)), set(rows)
        misfits = [misfit for misfit in self.misfits if misfit[0] in wanted]
        table = None if self.table is None else self.table.take(places)
        return Chunk(self.grid.take(places), self.rows[places], misfits, table)


def chunks(
    path: Path, schema: Schema | None, options: ReadOptions, size: int | None = None, also: Sequence[str] = ()
) -> Iterator[Chunk]:
    """All but the last have `size` rows. Workbooks and JSON are read whole first. Notes are complete at the end."""
    if reader_of(path) == "delimited":
        return _delimited(path, schema, options, size)
    if reader_of(path) == "parquet":
        return _parquet(path, schema, size, also)
    grid = read_grid(path, schema, options)
    rows, step = np.arange(len(grid.lines)), size or _comfortable(len(grid.names))
    return (Chunk(grid.take(some), some) for some in np.split(rows, rows[step::step]))


def _comfortable(width: int) -> int:
    return int(np.clip(200_000 // max(width, 1), 200, 5000))


def _delimited(path: Path, schema: Schema | None, options: ReadOptions, size: int | None) -> Iterator[Chunk]:
    def fitting(rows: Iterator[Row], first: int, misfits: list[tuple[int, int, str]]) -> Iterator[Row]:
        for number, row in enumerate(rows, first):
            if isinstance(row[1], Misfit):
                misfits.append((number, row[0], row[1].cause))
            else:
                yield row

    with stream_delimited(path, schema, options, streamed=True) as stream:
        names, header = list(stream.layout.names), stream.layout.header
        size = size or _comfortable(len(names))
        for first in count(0, size):
            misfits: list[tuple[int, int, str]] = []
            with progress.listening(None):
                columns, lines = gather(fitting(islice(stream.rows, size), first, misfits), len(names), object, path)
            if not (length := len(lines) + len(misfits)):
                return
            rows = first + np.delete(np.arange(length), [number - first for number, _, _ in misfits])
            grid = Grid(str(path), names, columns, lines, header=header, separator=stream.separator)
            yield Chunk(replace(grid, notes=stream.notes), rows, misfits)


def _parquet(path: Path, schema: Schema | None, size: int | None, also: Sequence[str]) -> Iterator[Chunk]:
    with open_parquet(path, schema, also, streamed=True) as (source, names):
        size = size or _comfortable(len(names))
        batches = source.iter_batches(size, columns=names, use_threads=False)
        for first, table in zip(count(0, size), _evenly(batches, size)):
            grid = as_grid(table, path, first)
            yield Chunk(grid, grid.lines, table=table)


def _evenly(batches: Iterator[Any], size: int) -> Iterator[Any]:
    """Arrow promises only an upper bound on a batch, and a resumed job must meet the same chunks."""
    arrow, held = require("pyarrow", "parquet"), list[Any]()
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= size:
            table = arrow.Table.from_batches(held)
            yield table.slice(0, size)
            held = table.slice(size).to_batches()
    if sum(map(len, held)):
        yield arrow.Table.from_batches(held)
