"""Parquet files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, require
from unmask.core.schema import Schema, fold_name
from unmask.readers import files
from unmask.readers.folders import PartitionedParquet, open_source
from unmask.readers.grid import Grid
from unmask.readers.layout import wanted_names

_NULLABLE = re.compile(r"U?Int\d+|boolean|(?:u?int\d+|bool)\[pyarrow\]")


def read_parquet(path: Path, schema: Schema | None, extra_columns: Sequence[str] | None) -> Grid:
    """The schema's columns and `extra_columns`, or all columns if that is None."""
    with open_parquet(path, None if extra_columns is None else schema, extra_columns or ()) as (source, names):
        metadata = source.metadata
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        files.check_size(path, size, metadata.num_rows, len(names))
        table, (index, labels) = source.read(columns=names), saved_index(source)
        if labels and fold_name(index[0]) in map(fold_name, extra_columns or ()):
            table = table.append_column(index[0], [list(labels)])
        return as_grid(table, path)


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


def saved_index(source: Any) -> tuple[list[str], Iterator[int | None] | None]:
    """The names of the index that pandas saved, and each row's label if any file has a RangeIndex for it.

    pandas stores a RangeIndex in the metadata, not as a column. One that only numbers the rows from 0 is left out.
    """
    folder = isinstance(source, PartitionedParquet)
    parts = source.files if folder else [(source.schema_arrow, source.metadata.num_rows)]
    names, ranges = dict[str, None](), list[range | None]()
    for schema, rows in parts:
        ranges.append(None)
        for level in (schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(level, str):
                names |= {level: None} if level in schema.names else {}
            elif len(labels := range(level["start"], level["stop"], level["step"])) == rows:  # else rows were dropped
                name = "__index_level_0__" if level["name"] is None else str(level["name"])
                if name not in schema.names:
                    ranges[-1] = labels
                    names |= {name: None} if level["name"] is not None or labels != range(rows) else {}
    if len(names) != 1 or not any(ranges):
        return [name for name in names if name in source.schema_arrow.names], None
    each = (labels or repeat(None, rows) for labels, (_, rows) in zip(ranges, parts, strict=True))
    return list(names), chain.from_iterable(each)


def as_grid(table: Any, path: Path, first: int = 0) -> Grid:
    """Integers and booleans with gaps get the nullable type with which pandas saved them, as in `pd.read_parquet`."""
    saved = {
        column["field_name"]: column["numpy_type"] for column in (table.schema.pandas_metadata or {}).get("columns", ())
    }
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_nullable = column.null_count and _NULLABLE.fullmatch(saved.get(name, ""))
        types = {column.type: pd.api.types.pandas_dtype(saved[name])} if is_nullable else {}
        columns.append(column.to_pandas(date_as_object=False, types_mapper=types.get))
    return Grid(str(path), table.column_names, columns, first + np.arange(table.num_rows), unit="row", typed=True)
