"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core.errors import InputError, require
from unmask.core.schema import Schema, fold_name
from unmask.readers import files
from unmask.readers.folders import open_source
from unmask.readers.grid import Grid
from unmask.readers.layout import wanted_names
from unmask.readers.options import ReadOptions


def read_parquet(path: Path, schema: Schema | None, options: ReadOptions) -> Grid:
    with open_parquet(path, schema) as (source, names):
        metadata = source.metadata
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        files.check_size(path, size, metadata.num_rows, len(names))
        return as_grid(source.read(columns=names), path)


@contextmanager
def open_parquet(
    path: Path, schema: Schema | None, extra_columns: Sequence[str] = (), streamed: bool = False
) -> Iterator[tuple[Any, list[str]]]:
    """The file, and the names of the columns worth reading."""
    arrow = require("pyarrow", "parquet")
    try:
        with open_source(path, streamed) as source:
            names = [name for name in source.schema_arrow.names if not name.startswith("__index_level_")]
            wanted = wanted_names(schema) and wanted_names(schema) | set(map(fold_name, extra_columns))
            if wanted and wanted <= set(map(fold_name, names)):
                names = [name for name in names if fold_name(name) in wanted]
            yield source, names
    except arrow.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Save it again.") from error


def index_columns(source: Any) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    stored = (source.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    return [name for name in stored if name in source.schema_arrow.names]


def as_grid(table: Any, path: Path, first: int = 0) -> Grid:
    columns = [column.to_pandas(date_as_object=False) for column in table.columns]
    return Grid(str(path), table.column_names, columns, first + np.arange(table.num_rows), unit="row", typed=True)
