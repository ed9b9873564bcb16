"""Read many rows of a table, each under its id."""

from pathlib import Path
from typing import Any

import pandas as pd

from unmask.core.errors import InputError
from unmask.readers.options import ReadOptions
from unmask.readers.single_input import SingleInput
from unmask.readers.table import check_ignored, convert_grid, find_column, has_column, read_grid, read_table, reader_of


def read_rows(
    model: Any, file: Path, rows: slice, id_column: str | None, background: Path | None, options: ReadOptions
) -> SingleInput:
    """Rows are labelled by their ids as written, or else by their numbers. Without `background`, `file` is that too."""
    schema = model.schema
    if id_column and not (schema and schema.named and has_column(schema.names, id_column)):
        options = options.ignoring(id_column)
    grid = read_grid(file, None if reader_of(file) == "parquet" else schema, options, [id_column] if id_column else [])
    ids = pd.Index(grid.columns[find_column(grid, id_column, "--id")], name=id_column) if id_column else None
    if rows.start >= min(len(grid.lines), rows.stop or len(grid.lines)):
        raise InputError(f"--rows picks no row. Those of {grid.source} go from 0 to {len(grid.lines) - 1}.")
    reference = read_table(background, schema, options, unread=True) if background else None
    table = convert_grid(grid, schema, options, reference, unread=True)
    reference = reference or table
    check_ignored(schema, [*table.grid.names, *reference.grid.names], options)
    frame = table.frame if ids is None else table.frame.set_axis(ids)
    origin = f"These rows are from {Path(grid.source).name}{'' if id_column else ' (rows count from 0)'}."
    return SingleInput(frame.iloc[rows], reference.frame, origin, tuple(dict.fromkeys(table.notes + reference.notes)))
