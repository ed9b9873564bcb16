"""Decide once how the data file is read, so that any chunk can be turned into inputs anywhere."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from unmask.batch.request import Request
from unmask.core import progress
from unmask.core.errors import InputError, listing
from unmask.core.schema import Schema, match_categories, match_names, unknown_category
from unmask.readers.chunks import Chunk, chunks
from unmask.readers.convert import Converter
from unmask.readers.grid import Grid
from unmask.readers.profiling import Profile
from unmask.readers.table import (
    Table,
    check_ignored,
    choose_columns,
    copy_kinds,
    has_column,
    name_columns,
    other_columns,
)
from unmask.readers.texts import find_texts, text_at

_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_TEXTS = 1000, 1_000_000, 32

#: A table's rows or a Series of texts or images' paths, indexed by row number.
Inputs = Any
#: Why rows cannot be explained, by row number.
RowErrors = dict[int, str]


@dataclass(frozen=True)
class Source:
    #: The file's columns that count, and their names. Other positions are among these.
    positions: list[int]
    names: list[str]
    #: The columns that are copied to the result: each one's name there, and its position in the file.
    kept: list[tuple[str, int]]
    #: Where the texts are; or for a table its fitted rules, and the type of each whole column.
    text: int | None = None
    converter: Converter | None = None
    dtypes: tuple[Any, ...] = ()
    #: For images, the folder that the texts are paths in.
    folder: Path | None = None
    #: Columns that the model does not read, which the inputs hold too if the file has them.
    unread: tuple[str, ...] = ()

    def inputs(self, chunk: Chunk) -> tuple[Inputs, RowErrors]:
        grid, row_errors = self.named(chunk.grid), {row: cause for row, _, cause in chunk.malformed}
        if self.converter is None:
            assert self.text is not None
            texts: dict[int, str | Path] = {}
            for position, row in enumerate(chunk.rows.tolist()):
                try:
                    text = text_at(grid, self.text, position)
                    texts[row] = self.folder / text if self.folder else text
                except InputError as error:
                    row_errors[row] = str(error)
            return pd.Series(texts, dtype=object), row_errors
        frame, bad = self.converter.convert_valid(grid)
        for rule, dtype in zip(self.converter.rules, self.dtypes, strict=True):
            column, cells = rule.column, frame[rule.column.name]
            is_text = column.kind == "category" or column.categories is not None or rule.inferred == "words"
            if not is_text and dtype.kind in "fM" and cells.dtype != dtype:
                # This chunk happens to hold only whole numbers, one time zone, or nothing.
                empty = cells.isna().all()
                frame[column.name] = pd.Series(index=cells.index, dtype=dtype) if empty else cells.astype(dtype)
        if self.unread:
            frame = frame.join(other_columns(grid, self.converter.rules, self.converter.options))
        numbers = pd.Series(chunk.rows, grid.lines)
        frame = frame.drop(index=list(bad), errors="ignore") if bad else frame
        row_errors |= dict(zip(numbers.loc[list(bad)].tolist(), bad.values(), strict=True))
        return frame.set_axis(numbers.loc[frame.index].to_numpy()), row_errors

    def kept_cells(self, chunk: Chunk) -> list[Any]:
        """Arrow columns: of a Parquet file's own types, else text as it is written, so that 007 stays 007."""
        positions = [position for _, position in self.kept]
        if chunk.table is not None:
            return [chunk.table.column(position) for position in positions]
        columns = (chunk.grid.columns[position].tolist() for position in positions)
        return [pa.array([_encode_cell(cell) for cell in cells], pa.string()) for cells in columns]

    def named(self, grid: Grid) -> Grid:
        return replace(grid, names=self.names, columns=[grid.columns[position] for position in self.positions])


def _encode_cell(cell: Any) -> bytes | None:
    return None if cell is None else str(cell).encode(errors="replace")


def profile_file(request: Request, schema: Schema | None, texts: bool, unread: tuple[str, ...] = ()) -> Profile:
    """Read the whole file once. A column that is missing stops it at the first chunk."""
    path = request.data
    stream = chunks(path, schema, request.reading, extra_columns=request.keep + unread)
    if (first := next(stream, None)) is None:
        raise InputError(f"{path} has no rows of data. Add at least one.")
    if first.grid.header:
        start = _base_source(request, first, first.grid, schema).named(first.grid)
        if schema and schema.named and not texts:
            choose_columns(start, schema, request.reading)
    size = _SAMPLE_TEXTS if texts else int(np.clip(_SAMPLE_CELLS // len(first.grid.names), 50, _SAMPLE_ROWS))
    profile = Profile(first, schema, size, request.arguments["seed"], texts)
    for chunk in chain([first], stream):
        profile.add(chunk)
        progress.report(f"Reading {path.name}", profile.count, None)
    if not len(profile.sample):
        raise InputError(f"No row of {path} fits the table. {first.malformed[0][2]}")
    return profile


def text_source(request: Request, profile: Profile, schema: Schema | None) -> Source:
    source = _base_source(request, profile.first, _overview(profile), schema)
    if request.has_images:
        return replace(source, text=0, kept=[(source.names[0], 0)], folder=request.data.resolve())
    return replace(source, text=find_texts(source.named(profile.first.grid), request.column, request.reading))


def table_source(
    request: Request, profile: Profile, schema: Schema | None, background: Table | None
) -> tuple[Source, list[str]]:
    """The source, and notes on how its cells are read."""
    overview = _overview(profile)
    source = _base_source(request, profile.first, overview, schema)
    check_ignored(schema, source.names + (background.grid.names if background else []), request.reading)
    rules = choose_columns(source.named(overview), schema, request.reading)
    if background:
        copy_kinds(rules, background)
    converter = Converter(rules, request.reading)
    columns = converter.fit([source.named(profile.column(source.positions[rule.position])) for rule in rules], True)
    for rule, cells in zip(rules, columns, strict=True):
        known = rule.column.categories
        if (
            known
            and len(cells)
            and not request.loading.allow_unseen
            and cells.notna().all()
            and not match_categories(cells.unique(), known)
        ):
            where = f"In one column of {request.data}, no row has a known category. One"
            raise unknown_category(rule.column, cells.iloc[0], where)
    fitted = replace(source, converter=replace(converter, notes=[]), dtypes=tuple(c.dtype for c in columns))
    return fitted, converter.all_notes(overview.source)


def _overview(profile: Profile) -> Grid:
    """A grid with enough cells of each unnamed column to tell whether it is empty."""
    grid = profile.first.grid
    return replace(grid, columns=[None if name else profile.column(i).columns[i] for i, name in enumerate(grid.names)])


def _base_source(request: Request, first: Chunk, grid: Grid, schema: Schema | None) -> Source:
    positions, names = name_columns(grid, schema)
    if absent := [name for name in request.keep if not has_column(names, name)]:
        raise InputError(f"--keep names {listing(absent)}, but the columns are {listing(names, 20)}.")
    kept = [(names[i], positions[i]) for i in match_names(list(dict.fromkeys(request.keep)), names, grid.source)]
    return Source(positions, names, kept or _saved_index(first, names))


def _saved_index(chunk: Chunk, names: list[str]) -> list[tuple[str, int]]:
    """The index that pandas saved with the rows: marked in Parquet, and elsewhere a first column without a name."""
    if chunk.table is None:
        return [("index", 0)] if names[:1] == ["Unnamed: 0"] else []
    stored = chunk.table.column_names
    return [("index" if name.startswith("__") else name, stored.index(name)) for name in chunk.index]
