"""Read any table into the frame that a model expects."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, Schema, fold_name, match_names
from unmask.readers.convert import ColumnRule, Converter
from unmask.readers.files import format_of
from unmask.readers.grid import Grid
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
    rules: list[ColumnRule]
    notes: list[str]


def read_table(
    path: Path,
    schema: Schema | None = None,
    options: ReadOptions | None = None,
    like: Table | None = None,
    unread: bool = False,
) -> Table:
    """Read the columns that the model needs, and if `unread` the others too.

    Those of unknown kind take the kind that they have in `like`.
    """
    options = options or ReadOptions()
    return convert_grid(read_grid(path, schema, options, None if unread else ()), schema, options, like, unread)


def read_with_background(
    path: Path, background: Path | None, schema: Schema | None, options: ReadOptions, unread: bool = False
) -> tuple[Table, Table]:
    """Read a table and its background alike. Without a background file, the two are the same object."""
    reference = read_table(background or path, schema, options, unread=unread)
    table = reference if background in (None, path) else read_table(path, schema, options, reference, unread)
    check_ignored(schema, [*table.grid.names, *reference.grid.names], options)
    return table, reference


def convert_grid(
    grid: Grid, schema: Schema | None, options: ReadOptions, like: Table | None = None, unread: bool = False
) -> Table:
    rules = choose_columns(grid, schema, options)
    if like:
        copy_kinds(rules, like)
    converter = Converter(rules, options)
    frame = converter(grid)
    if unread and schema and schema.named:
        others = other_columns(grid, rules, options).reset_index(drop=True)
        others.attrs = frame.attrs  # a join keeps only those that both have
        frame = frame.join(others)
    return Table(frame, replace(grid, columns=[]), rules, grid.notes + converter.all_notes(grid.source))


def other_columns(grid: Grid, rules: Sequence[ColumnRule], options: ReadOptions) -> pd.DataFrame:
    """The named columns that have no rule and are not ignored, by line. A cell that cannot be read is missing."""
    taken = {*(fold_name(grid.names[rule.position]) for rule in rules), *map(fold_name, options.ignore)}
    decimal, columns = next(filter(None, (rule.decimal for rule in rules)), None), {}
    for position, name in enumerate(grid.names if grid.header else ()):
        if fold_name(name) not in taken:
            with suppress(InputError):
                rule = ColumnRule(position, Column(name), decimal=decimal)
                columns[name] = Converter([rule], options).fit([grid], lenient=True)[0]
    return pd.DataFrame(columns, grid.lines)


def copy_kinds(rules: list[ColumnRule], like: Table) -> None:
    """Give each rule the kind that was inferred for the column of the same name in `like`."""
    kinds = {fold_name(rule.column.name): rule.inferred for rule in like.rules}
    for rule in rules:
        kind = kinds.get(fold_name(rule.column.name))
        # A background of plain integers does not make the category 07 a number.
        rule.inferred = None if kind == "number" and rule.column.kind == "category" else kind


def has_column(names: Iterable[Hashable], name: str) -> bool:
    return fold_name(name) in map(fold_name, names)


def find_column(grid: Grid, name: str, option: str) -> int:
    """The position of the column that a command-line option names."""
    if not has_column(grid.names, name):
        raise InputError(
            f"{grid.source} has no column {listing([name])}. Give {option} one of {listing(grid.names, 20)}."
        )
    return match_names([name], grid.names, grid.source)[0]


def reader_of(path: Path) -> str:
    return _READERS.get(format_of(path), "delimited")


def is_table(path: Path) -> bool:
    """Whether the name says so. A file of any other name may still hold delimited text."""
    return format_of(path) in (*_READERS, ".csv", ".tsv", ".tab")


def read_grid(
    path: Path, schema: Schema | None, options: ReadOptions, extra_columns: Sequence[str] | None = None
) -> Grid:
    """A file's data rows, with a name for every column that has a header or a cell.

    With `extra_columns`, any column that is neither among them nor in the schema may be left out.
    """
    reader = reader_of(path)
    read = getattr(import_module(f"{__package__}.{reader}"), f"read_{reader}")
    grid: Grid = read(path, schema, extra_columns if reader == "parquet" else options)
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


def choose_columns(grid: Grid, schema: Schema | None, options: ReadOptions) -> list[ColumnRule]:
    """Pair the file's columns with the model's: by name where both have names, else in order."""
    ignored = set(map(fold_name, options.ignore))
    positions = [i for i, name in enumerate(grid.names) if fold_name(name) not in ignored]
    names = [grid.names[i] for i in positions]
    if schema and schema.named and grid.header:
        if needed := [name for name in schema.names if fold_name(name) in ignored]:
            raise InputError(f"The model needs the column {listing(needed)}. Remove it from --ignore.")
        if grid.separator and len(names) == 1 < len(schema.names) and all(str(n) in names[0] for n in schema.names):
            raise InputError(f"{grid.source} has one column, {listing(names)}. Name its separator with --separator.")
        matches = match_names(schema.names, names, grid.source)
        return [
            ColumnRule(positions[i], column, is_input=True)
            for i, column in zip(matches, schema.spelt_as(names).columns, strict=True)
        ]
    if schema and not grid.header and len(positions) == len(schema.trained_on) > 0:
        positions = [positions[schema.trained_on.index(name)] for name in schema.names]
        names = [grid.names[i] for i in positions]
    if not options.verbatim:
        names = [name.strip() for name in names]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{grid.source} has more than one column named {listing(duplicates)}. Rename one.")
    if not positions:
        raise InputError(f"{grid.source} has no columns left to read. Check the file, and --ignore.")
    if schema and names[0] == "Unnamed: 0" and len(names) == len(schema.columns) + 1:  # the index that pandas saves
        positions, names = positions[1:], names[1:]
    if schema and len(positions) != len(schema.columns):
        raise _wrong_width(grid, names, schema)
    if not grid.header:
        grid.notes.append(
            f"{grid.source} has no header, so its columns went to the model in their order. "
            "If its first row is one, pass --header."
        )
    labels: list[Hashable] = [name if grid.header else int(name) for name in names]  # as pandas names them
    if schema is None:
        return [ColumnRule(i, Column(name), is_input=True) for i, name in zip(positions, labels, strict=True)]
    return [
        ColumnRule(i, column if schema.named else replace(column, name=name), is_input=True)
        for i, name, column in zip(positions, labels, schema.columns, strict=True)
    ]


def check_ignored(schema: Schema | None, names: list[str], options: ReadOptions) -> None:
    """Refuse an --ignore that names no column: the one that was meant would reach a model that takes any."""
    absent = [name for name in options.ignore if not has_column(names, name)]
    if absent and not (schema and schema.named):
        raise InputError(f"--ignore names {listing(absent)}, but the columns are {listing(dict.fromkeys(names), 20)}.")


def _is_empty(cells: np.ndarray) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def _wrong_width(grid: Grid, names: list[str], schema: Schema) -> InputError:
    count = len(schema.columns)
    if len(names) > count:  # naming a guess would shift the columns where it is wrong
        fix = "Drop the others, such as the label or an id, with --ignore COLUMN."
        fix += "" if grid.header else " The columns are numbered from 0."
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
