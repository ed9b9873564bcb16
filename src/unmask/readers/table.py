"""Read any table into the frame that a model expects."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, Schema, match_names
from unmask.readers.convert import Converter, Rule
from unmask.readers.files import format_of
from unmask.readers.grid import Grid
from unmask.readers.layout import name_key
from unmask.readers.options import ReadOptions

#: The module that reads each format. Anything else is delimited text.
_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    #: The file's names and lines, without its cells.
    grid: Grid
    rules: list[Rule]
    notes: list[str]


def read_table(
    path: Path, schema: Schema | None = None, options: ReadOptions | None = None, like: Table | None = None
) -> Table:
    """Read the columns that the model needs. Those of unknown kind take the kind that they have in `like`."""
    options = options or ReadOptions()
    grid = read_grid(path, schema, options)
    rules = choose_columns(grid, schema, options)
    if like:
        take_kinds(rules, like)
    converter = Converter(rules, options)
    frame = converter(grid)
    return Table(frame, replace(grid, columns=[]), rules, grid.notes + converter.remarks(grid.source))


def take_kinds(rules: list[Rule], like: Table) -> None:
    found = {name_key(rule.column.name): rule.found for rule in like.rules}
    for rule in rules:
        rule.found = found.get(name_key(rule.column.name))


def reader_of(path: Path) -> str:
    return _READERS.get(format_of(path), "delimited")


def is_table(path: Path) -> bool:
    """Whether the name says so. A file of any other name may still hold delimited text."""
    return format_of(path) in (*_READERS, ".csv", ".tsv", ".tab")


def read_grid(path: Path, schema: Schema | None, options: ReadOptions) -> Grid:
    """A file's data rows, with a name for every column that has a header or a cell."""
    reader = reader_of(path)
    grid: Grid = getattr(import_module(f"{__package__}.{reader}"), f"read_{reader}")(path, schema, options)
    if not len(grid.lines):
        raise InputError(f"{grid.source} has no rows of data. Add at least one.")
    kept, names = name_columns(grid, schema)
    return replace(grid, names=names, columns=[grid.columns[i] for i in kept])


def name_columns(grid: Grid, schema: Schema | None) -> tuple[list[int], list[str]]:
    """The positions of the columns that count, and their names."""
    kept = [i for i, name in enumerate(grid.names) if name or not _is_empty(grid.columns[i])]
    if not grid.header and kept:  # inside a table without names, an empty column holds its place
        last = max(kept[-1], len(schema.columns) + kept[0] - 1 if schema else 0)
        kept = list(range(kept[0], min(last + 1, len(grid.names))))
    names = [grid.names[i] or f"Unnamed: {i}" for i in kept] if grid.header else map(str, range(len(kept)))
    return kept, list(names)


def choose_columns(grid: Grid, schema: Schema | None, options: ReadOptions) -> list[Rule]:
    """Pair the file's columns with the model's: by name where both have names, else in order."""
    ignored = set(map(name_key, options.ignore))
    places = [i for i, name in enumerate(grid.names) if name_key(name) not in ignored]
    names = [grid.names[i] for i in places]
    if schema and schema.named and grid.header:
        if needed := [name for name in schema.names if name_key(name) in ignored]:
            raise InputError(f"The model needs the column {listing(needed)}. Remove it from --ignore.")
        if grid.separator and len(names) == 1 < len(schema.names) and all(str(n) in names[0] for n in schema.names):
            raise InputError(f"{grid.source} has one column, {listing(names)}. Name its separator with --separator.")
        found = match_names(schema.names, names, grid.source)
        return [Rule(places[i], column) for i, column in zip(found, schema.spelt_as(names).columns, strict=True)]
    if schema and not grid.header and len(places) == len(schema.trained_on) > 0:
        places = [places[schema.trained_on.index(name)] for name in schema.names]
        names = [grid.names[i] for i in places]
    if not options.verbatim:
        names = [name.strip() for name in names]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{grid.source} has more than one column named {listing(twice)}. Rename one.")
    if not places:
        raise InputError(f"{grid.source} has no columns left to read. Check the file, and --ignore.")
    if schema and len(places) != len(schema.columns):
        raise _wrong_width(grid, names, schema)
    if not grid.header:
        grid.notes.append(
            f"{grid.source} has no header, so its columns went to the model in their order. "
            "If its first row is one, pass --header."
        )
    labels: list[Hashable] = [name if grid.header else int(name) for name in names]  # as pandas names them
    if schema is None:
        return [Rule(i, Column(name)) for i, name in zip(places, labels, strict=True)]
    return [
        Rule(i, column if schema.named else replace(column, name=name))
        for i, name, column in zip(places, labels, schema.columns, strict=True)
    ]


def check_ignored(schema: Schema | None, names: list[str], options: ReadOptions) -> None:
    """A mistyped --ignore would let a column through to a model that takes whatever it is given."""
    absent = [name for name in options.ignore if name_key(name) not in map(name_key, names)]
    if absent and not (schema and schema.named):
        raise InputError(f"--ignore names {listing(absent)}, but the columns are {listing(dict.fromkeys(names), 20)}.")


def _is_empty(cells: np.ndarray) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def _wrong_width(grid: Grid, names: list[str], schema: Schema) -> InputError:
    count = len(schema.columns)
    if len(names) > count:
        fix = f"Drop the others, such as the label or an index, with --ignore COLUMN (--ignore {names[-1]!r})."
    else:
        fix = "Add what is missing, or name the separator with --separator."
    if schema.named:
        return InputError(
            f"{grid.source} has no header and {len(names)} columns, but the model reads {count}: "
            f"{listing(schema.names)}. Add a header line, or put the columns in that order. {fix}"
        )
    return InputError(
        f"The model reads {count} columns by position, but {grid.source} has {len(names)}: {listing(names, 20)}. {fix}"
    )
