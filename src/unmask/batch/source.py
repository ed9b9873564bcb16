"""Settle once how the data file is read, so that any chunk can be turned into inputs anywhere."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from unmask.batch.request import Request
from unmask.core import progress
from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, Schema, fold_name, match_categories, match_names, unknown_category
from unmask.readers.chunks import Chunk, chunks
from unmask.readers.convert import Converter
from unmask.readers.grid import Grid
from unmask.readers.profiling import Profile
from unmask.readers.table import Table, check_ignored, choose_columns, copy_kinds, name_columns
from unmask.readers.texts import find_texts, text_at

_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_TEXTS = 1000, 1_000_000, 32
_SUGGESTIONS = 10  # unknown values in a chunk's column for which the nearest category is looked up

#: A table's rows or a Series of texts, indexed by row number.
Inputs = Any
#: Why rows cannot be explained, by row number.
Faults = dict[int, str]


@dataclass(frozen=True)
class Source:
    #: The file's columns that count, and their names. Other positions are among these.
    places: list[int]
    names: list[str]
    kept: list[int]
    #: Where the texts are; or for a table its settled rules, and the type of each whole column.
    text: int | None = None
    converter: Converter | None = None
    dtypes: tuple[Any, ...] = ()
    allow_unseen: bool = False

    def inputs(self, chunk: Chunk) -> tuple[Inputs, Faults]:
        grid, faults = self.named(chunk.grid), {row: cause for row, _, cause in chunk.malformed}
        if self.converter is None:
            assert self.text is not None
            texts = {}
            for place, row in enumerate(chunk.rows.tolist()):
                try:
                    texts[row] = text_at(grid, self.text, place)
                except InputError as error:
                    faults[row] = str(error)
            return pd.Series(texts, dtype=object), faults
        frame, bad = self.converter.convert_valid(grid)
        for rule, dtype in zip(self.converter.rules, self.dtypes, strict=True):
            column, cells = rule.column, frame[rule.column.name]
            if column.categories is not None and not self.allow_unseen:
                bad.update(_unknown(cells, column))
            elif column.categories is None and dtype.kind in "fM" and cells.dtype != dtype:
                # This chunk happens to hold only whole numbers, one time zone, or nothing.
                empty = cells.isna().all()
                frame[column.name] = pd.Series(index=cells.index, dtype=dtype) if empty else cells.astype(dtype)
        numbers = pd.Series(chunk.rows, grid.lines)
        frame = frame.drop(index=list(bad), errors="ignore") if bad else frame
        faults |= dict(zip(numbers.loc[list(bad)].tolist(), bad.values(), strict=True))
        return frame.set_axis(numbers.loc[frame.index].to_numpy()), faults

    def kept_cells(self, chunk: Chunk) -> list[Any]:
        """Arrow columns: of a Parquet file's own types, else text as it is written, so that 007 stays 007."""
        places = [self.places[i] for i in self.kept]
        if chunk.table is not None:
            return [chunk.table.column(place) for place in places]
        columns = (chunk.grid.columns[place].tolist() for place in places)
        return [pa.array([_text(cell) for cell in cells], pa.string()) for cells in columns]

    def named(self, grid: Grid) -> Grid:
        return replace(grid, names=self.names, columns=[grid.columns[place] for place in self.places])


def _unknown(cells: pd.Series, column: Column) -> dict[int, str]:
    """Why cells match no category, by line. New ids can come by the thousand, so this makes one pass for all."""
    values = [value for value in cells.dropna().unique().tolist() if isinstance(value, str | int | float)]
    known = match_categories(values, column.categories or ())
    causes = {
        value: str(unknown_category(column, value, "The row", suggest=turn < _SUGGESTIONS))
        for turn, value in enumerate(value for value in values if value not in known)
    }
    bad = cells[cells.isin(causes)] if causes else cells.iloc[:0]
    return {line: causes[value] for line, value in zip(bad.index.tolist(), bad.tolist(), strict=True)}


def _text(cell: Any) -> bytes | None:
    return None if cell is None else str(cell).encode(errors="replace")


def survey(request: Request, schema: Schema | None, texts: bool) -> Profile:
    """Read the whole file once. A column that is missing stops it at the first chunk."""
    path = request.data
    stream = chunks(path, schema, request.reading, extra_columns=request.keep)
    if (first := next(stream, None)) is None:
        raise InputError(f"{path} has no rows of data. Add at least one.")
    if first.grid.header:
        start = _bare(request, first.grid, schema).named(first.grid)
        if schema and schema.named and not texts:
            choose_columns(start, schema, request.reading)
    size = _SAMPLE_TEXTS if texts else int(np.clip(_SAMPLE_CELLS // len(first.grid.names), 50, _SAMPLE_ROWS))
    found = Profile(first, schema, size, request.arguments["seed"], texts)
    for chunk in chain([first], stream):
        found.add(chunk)
        progress.report(f"Reading {path.name}", found.count, None)
    if not len(found.sample):
        raise InputError(f"No row of {path} fits the table. {first.malformed[0][2]}")
    return found


def text_source(request: Request, found: Profile, schema: Schema | None) -> Source:
    source = _bare(request, _whole(found), schema)
    return replace(source, text=find_texts(source.named(found.first.grid), request.column, request.reading))


def table_source(
    request: Request, found: Profile, schema: Schema | None, background: Table | None
) -> tuple[Source, list[str]]:
    """With what a reader must know about the choices made."""
    whole = _whole(found)
    source = _bare(request, whole, schema)
    check_ignored(schema, source.names + (background.grid.names if background else []), request.reading)
    rules = choose_columns(source.named(whole), schema, request.reading)
    if background:
        copy_kinds(rules, background)
    converter = Converter(rules, request.reading)
    columns = converter.fit([source.named(found.column(source.places[rule.position])) for rule in rules], True)
    settled = replace(
        source,
        converter=Converter(rules, request.reading),
        dtypes=tuple(column.dtype for column in columns),
        allow_unseen=request.loading.allow_unseen,
    )
    return settled, converter.all_notes(whole.source)


def _whole(found: Profile) -> Grid:
    """Enough of each unnamed column to tell whether it is empty."""
    grid = found.first.grid
    return replace(grid, columns=[None if name else found.column(i).columns[i] for i, name in enumerate(grid.names)])


def _bare(request: Request, grid: Grid, schema: Schema | None) -> Source:
    places, names = name_columns(grid, schema)
    if absent := [name for name in request.keep if fold_name(name) not in map(fold_name, names)]:
        raise InputError(f"--keep names {listing(absent)}, but the columns are {listing(names, 20)}.")
    return Source(places, names, match_names(list(dict.fromkeys(request.keep)), names, grid.source))
