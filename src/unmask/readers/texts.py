"""Find the column of a table that holds the texts."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, Schema, fold_name
from unmask.inputs.code import Code
from unmask.inputs.code.languages import NAMES, language_of
from unmask.readers.files import resolve_cell_path
from unmask.readers.grid import Grid
from unmask.readers.options import ReadOptions
from unmask.readers.table import find_column, read_grid
from unmask.report.words import printable

LANGUAGE = "language"


def read_texts(path: Path, column: str | None, options: ReadOptions) -> tuple[Grid, int]:
    """A table's cells, and the position of the named column or of the only one that can hold the texts."""
    grid = read_grid(path, text_schema(column), options, extra_columns=())
    return grid, find_texts(grid, column, options)


def print_notes(grid: Grid) -> None:
    """Say which lines were left out, where no result carries the grid's notes."""
    for note in grid.notes:
        print(printable(note), file=sys.stderr)


def text_schema(column: str | None) -> Schema | None:
    named = column is not None and not column.isdigit()  # a number names a column of a file with no header
    return Schema((Column(column, "text"),)) if named else None


def text_at(grid: Grid, position: int, row: int, advice: str = "") -> str:
    cell, name = grid.columns[position].take([row]).tolist()[0], listing([grid.names[position]])
    if pd.isna(cell) is True or not str(cell).strip():
        raise InputError(f"{grid.where(row)} has no text in column {name}. {advice or 'Pick another row or --column.'}")
    if not pd.api.types.is_scalar(cell):
        raise InputError(
            f"{grid.where(row)} has a list or record in column {name}. {advice or 'Pick another --column.'}"
        )
    return str(cell)


def texts_at(grid: Grid, position: int, advice: str = "") -> list[str]:
    return [text_at(grid, position, row, advice) for row in range(len(grid.lines))]


def find_texts(grid: Grid, column: str | None, options: ReadOptions) -> int:
    if column is not None:
        return find_column(grid, column, "--column")
    ignored = set(map(fold_name, options.ignore))
    samples = {
        position: [cell for cell in grid.columns[position][:200] if isinstance(cell, str) and cell.strip()]
        for position, name in enumerate(grid.names)
        if fold_name(name) not in ignored
    }
    worded = [i for i, cells in samples.items() if _mostly(cells, letters=1)]
    prose = [i for i in worded if _mostly(samples[i], letters=2, prose=True)]
    candidates = prose or worded or list(samples)
    if len(candidates) == 1:
        return candidates[0]
    names = listing((grid.names[i] for i in candidates or range(len(grid.names))), 20)
    message = f"It is not clear which column of {grid.source} holds the text. Pick one with --column: {names}."
    if len(prose) == 2:
        message += " The model then gets that column alone: only `unmask explain --text A --text B` takes a pair."
    raise InputError(message)


def as_code(texts: list[str], grid: Grid, rows: Sequence[int], table: Path, options: ReadOptions) -> list[Any]:
    """The rows' texts are code if a column names their programming languages, or if they are source files' paths."""
    languages: list[Any] = [None] * len(texts)
    keys = list(map(fold_name, grid.names))
    if LANGUAGE in keys:
        named = [str(cell).strip().lower() for cell in grid.columns[keys.index(LANGUAGE)].take(list(rows)).tolist()]
        if NAMES.keys() >= set(named):
            languages = named
    paths = [resolve_cell_path(table, text) for text in texts if len(text) < 250 and "\n" not in text.strip()]
    if len(paths) == len(texts) and all(map(language_of, paths)) and any(map(os.path.isfile, paths)):
        return [Code.read(path, language, options.encoding) for path, language in zip(paths, languages, strict=True)]
    return texts if None in languages else list(map(Code, texts, languages))


def _mostly(cells: list[str], letters: int, prose: bool = False) -> bool:
    """Whether most cells have letters and, for prose, several words or a script that has no spaces."""
    fits = (
        sum(map(str.isalpha, cell[:200])) >= letters
        and (not prose or len(cell.split(None, 1)) > 1 or (len(cell) > 5 and not cell.isascii()))
        for cell in cells
    )
    return 2 * sum(fits) > len(cells)
