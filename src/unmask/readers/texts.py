"""Find the column of a table that holds the texts."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, Schema, match_names
from unmask.inputs.code import Code
from unmask.inputs.code.languages import NAMES, language_of
from unmask.readers.files import beside
from unmask.readers.grid import Grid
from unmask.readers.layout import name_key
from unmask.readers.options import ReadOptions
from unmask.readers.table import read_grid
from unmask.report.words import printable

LANGUAGE = "language"


def read_texts(path: Path, column: str | None, options: ReadOptions) -> tuple[Grid, int]:
    """A table's cells, and the position of the named column or of the only one that can hold the texts."""
    grid = read_grid(path, text_schema(column), options)
    return grid, find_texts(grid, column, options)


def print_notes(grid: Grid) -> None:
    """Say which lines were left out, where no result carries the grid's notes."""
    for note in grid.notes:
        print(printable(note), file=sys.stderr)


def text_schema(column: str | None) -> Schema | None:
    named = column is not None and not column.isdigit()  # a number names a column of a file with no header
    return Schema((Column(column, "text"),)) if named else None


def text_at(grid: Grid, position: int, row: int) -> str:
    cell, name = grid.columns[position].take([row]).tolist()[0], listing([grid.names[position]])
    if pd.isna(cell) is True or not str(cell).strip():
        raise InputError(f"{grid.where(row)} has no text in column {name}. Pick another row or --column.")
    if not pd.api.types.is_scalar(cell):
        raise InputError(f"{grid.where(row)} has a list or record in column {name}. Pick another --column.")
    return str(cell)


def find_texts(grid: Grid, column: str | None, options: ReadOptions) -> int:
    if column is not None:
        if name_key(column) not in map(name_key, grid.names):
            raise InputError(
                f"{grid.source} has no column {listing([column])}. Give --column one of {listing(grid.names, 20)}."
            )
        return match_names([column], grid.names, grid.source)[0]
    ignored = set(map(name_key, options.ignore))
    samples = {
        position: [cell for cell in grid.columns[position][:200] if isinstance(cell, str) and cell.strip()]
        for position, name in enumerate(grid.names)
        if name_key(name) not in ignored
    }
    worded = [i for i, cells in samples.items() if _mostly(cells, letters=1)]
    prose = [i for i in worded if _mostly(samples[i], letters=2, prose=True)]
    if len(choice := prose or worded or list(samples)) != 1:
        raise InputError(
            f"It is not clear which column of {grid.source} holds the text. Pick one with --column: "
            f"{listing((grid.names[i] for i in choice or range(len(grid.names))), 20)}."
            + " The model then gets that column alone: only `unmask explain --text A --text B` takes a pair."
            * (len(prose) == 2)
        )
    return choice[0]


def as_code(texts: list[str], grid: Grid, rows: Sequence[int], table: Path, options: ReadOptions) -> list[Any]:
    """The rows' texts are code if a column names their programming languages, or if they are source files' paths."""
    languages: list[Any] = [None] * len(texts)
    if LANGUAGE in (keys := list(map(name_key, grid.names))):
        named = [str(own).strip().lower() for own in grid.columns[keys.index(LANGUAGE)].take(list(rows)).tolist()]
        languages = named if NAMES.keys() >= set(named) else languages
    paths = [beside(table, text) for text in texts if len(text) < 250 and "\n" not in text.strip()]
    if len(paths) == len(texts) and all(map(language_of, paths)) and any(map(os.path.isfile, paths)):
        return [Code.read(*own, options.encoding) for own in zip(paths, languages, strict=True)]
    return texts if None in languages else list(map(Code, texts, languages))


def _mostly(cells: list[str], letters: int, prose: bool = False) -> bool:
    """Whether most cells have letters and, for prose, several words or a script that has no spaces."""
    fits = (
        sum(map(str.isalpha, cell[:200])) >= letters
        and (not prose or len(cell.split(None, 1)) > 1 or (len(cell) > 5 and not cell.isascii()))
        for cell in cells
    )
    return 2 * sum(fits) > len(cells)
