"""Parquet files."""

from pathlib import Path

import numpy as np

from unmask.cli.reading import files
from unmask.cli.reading.grid import Grid
from unmask.cli.reading.layout import name_key, wanted_names
from unmask.cli.reading.options import ReadOptions
from unmask.core.errors import InputError, require
from unmask.core.schema import Schema


def read_parquet(path: Path, schema: Schema | None, options: ReadOptions) -> Grid:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    with files.readable(path), path.open("rb") as file:
        try:
            source = parquet.ParquetFile(file)
            names = [name for name in source.schema_arrow.names if not name.startswith("__index_level_")]
            wanted = wanted_names(schema)
            if wanted and wanted <= set(map(name_key, names)):
                names = [name for name in names if name_key(name) in wanted]
            about = source.metadata
            size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
            files.check_size(path, size, about.num_rows, len(names))
            table = source.read(columns=names)
            columns = [column.to_pandas(date_as_object=False) for column in table.columns]
        except arrow.ArrowException as error:
            raise InputError(f"{path} cannot be read as Parquet ({error}). Save it again.") from error
    return Grid(str(path), table.column_names, columns, np.arange(table.num_rows), unit="row", typed=True)
