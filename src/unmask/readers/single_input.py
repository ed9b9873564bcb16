"""Read the one input to explain: a table's row, a text, an image or source code."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.protocols import Generative
from unmask.core.schema import match_categories, unknown_category
from unmask.inputs.code import Code
from unmask.inputs.code.kind import refuse_unsuited
from unmask.inputs.code.languages import language_of
from unmask.readers.files import format_of, is_image_file, is_prose, read_text
from unmask.readers.grid import Grid
from unmask.readers.options import ReadOptions
from unmask.readers.table import Table, is_table, read_with_background
from unmask.readers.texts import as_code, read_texts, text_at

#: Source code that has no parser here, and is explained as a text.
_UNPARSED = ".java .js .ts .go .rs .cs .php .rb .kt .swift .scala .sol .sh .sql".split()  # noqa: SIM905


@dataclass(frozen=True)
class SingleInput:
    x: str | Path | Code | pd.DataFrame
    background: Path | pd.DataFrame | None = None
    #: Which row of which file this is, in a sentence.
    origin: str | None = None
    notes: tuple[str, ...] = ()


def read_input(
    model: Any,
    source: str | Path,
    row: int,
    column: str | None,
    background: Path | None,
    options: ReadOptions,
    background_optional: bool = False,
    unread: bool = False,
) -> SingleInput:
    """`source` is the text itself, or a file. A row needs others to compare with, unless `background_optional`.

    If `unread`, rows keep the columns that the model does not read.
    """
    if model.input_kind == "image" or (isinstance(source, Path) and is_image_file(source)):
        if isinstance(source, str):
            raise InputError("This model reads images, so --text does not apply. Give it an image FILE.")
        _refuse_table_options(row, column, "one image")
        return SingleInput(source, background)
    takes_table = model.schema is not None and model.input_kind != "text"
    is_one_text = isinstance(source, str) or (_is_one_text(source) and options.separator is None)
    if takes_table and (isinstance(source, str) or column is not None):
        raise InputError(
            f"This model reads table rows with the columns {listing(model.schema.names)}, so "
            f"{'--column' if column else '--text'} does not apply. Give it a FILE that has them."
        )
    if isinstance(source, Path) and (takes_table or not (model.input_kind == "text" or is_one_text or column)):
        return _table_row(model, source, row, background, options, background_optional, unread)
    if background is not None:
        raise InputError("A text needs no background: its parts are removed, not replaced. Drop --background.")
    if isinstance(source, Path) and (column or not is_one_text):
        return _text_row(source, row, column, options, may_be_code=not isinstance(model, Generative))
    _refuse_table_options(row, column, "one whole text")
    return SingleInput(source if isinstance(source, str) else read_text(source, options.encoding))


def _refuse_table_options(row: int, column: str | None, what: str) -> None:
    if row or column:
        raise InputError(f"{'--row' if row else '--column'} picks from a table, but this is {what}. Drop it.")


def _is_one_text(file: Path) -> bool:
    return is_prose(file) or is_code(file, None) or format_of(file) in _UNPARSED


def is_code(source: str | Path, language: str | None) -> bool:
    return language is not None or (isinstance(source, Path) and language_of(source) is not None)


def read_code(
    model: Any,
    source: str | Path,
    row: int,
    column: str | None,
    background: Path | None,
    options: ReadOptions,
    language: str | None,
) -> SingleInput:
    """Source code: the text itself, a file of it, or with --column a table's cell."""
    refuse_unsuited(model)
    if background is not None:
        raise InputError("Code needs no background: its parts are removed, not replaced. Drop --background.")
    if isinstance(source, Path) and language and language_of(source) is None:
        if column:
            cell = _text_row(source, row, column, options)
            return replace(cell, x=Code(str(cell.x), language))
        if is_table(source):
            raise InputError(f"{source} is a table. Say which column holds the code, with --column.")
    _refuse_table_options(row, column, "source code")
    if isinstance(source, Path):
        return SingleInput(Code.read(source, language, options.encoding))
    return SingleInput(Code(source, language or ""))


def _table_row(
    model: Any,
    file: Path,
    row: int,
    background: Path | None,
    options: ReadOptions,
    background_optional: bool,
    unread: bool,
) -> SingleInput:
    table, reference = read_with_background(file, background, model.schema, options, unread)
    origin = _origin(table.grid, row)
    single = table is reference and len(table.frame) == 1
    if single and not background_optional:
        raise InputError(
            f"{file} has one row, and an explanation compares it with others. Add --background with a file "
            "of typical rows, such as the training data."
        )
    if not model.allow_unseen:
        _refuse_unseen(table, row)
    notes = tuple(dict.fromkeys(table.notes + reference.notes))
    if table is reference and not (options.verbatim or model.allow_unseen):
        notes += _respell(table, row)
    return SingleInput(table.frame.iloc[[row]], None if single else reference.frame, origin, notes)


def _respell(table: Table, row: int) -> tuple[str, ...]:
    """Give a row's texts the spelling that they have in the rest of its file, which is its background."""
    notes = []
    for name in (rule.column.name for rule in table.rules if rule.inferred == "words"):
        value, rest = table.frame.at[row, name], table.frame[name].drop(index=row).dropna()
        if not isinstance(value, str):
            continue
        known = match_categories([value], rest.unique()).get(value, value)
        if known != value:
            table.frame.at[row, name] = known
            notes.append(f"{listing([value])} in {listing([name])} was read as {listing([known])}, as in other rows.")
    return tuple(notes)


def _refuse_unseen(table: Table, row: int) -> None:
    for column in (rule.column for rule in table.rules if rule.column.categories is not None):
        value = table.frame[column.name].iloc[row]
        if isinstance(value, str) and not match_categories([value], column.categories or ()):
            raise unknown_category(column, value, table.grid.where(row))


def _text_row(file: Path, row: int, column: str | None, options: ReadOptions, may_be_code: bool = False) -> SingleInput:
    grid, position = read_texts(file, column, options)
    origin, name = _origin(grid, row), listing([grid.names[position]])
    texts = [text_at(grid, position, row)]
    (x,) = as_code(texts, grid, [row], file, options) if may_be_code else texts
    return SingleInput(x, None, f"{origin[:-1]}, column {name}.", tuple(grid.notes))


def _origin(grid: Grid, row: int) -> str:
    if row >= len(grid.lines):
        raise InputError(f"--row is {row}, but the rows of {grid.source} go from 0 to {len(grid.lines) - 1}.")
    place = f"{grid.unit} {grid.lines[row]}; " if grid.unit == "line" else ""
    return f"This is row {row} of {Path(grid.source).name} ({place}rows count from 0)."
