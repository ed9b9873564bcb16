"""A folder as the rows of one table: a row an image, or the rows of its Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from unmask.core.errors import InputError, listing, require
from unmask.readers.files import files_in, format_of, is_image_file, readable

#: The one column of a folder of images: each one's path inside it.
FILE_COLUMN = "file"
_NULL = "__HIVE_DEFAULT_PARTITION__"
#: What table formats keep beside their Parquet files, some of which then hold deleted rows.
_LOGS = ("_delta_log", ".hoodie", "metadata/*.metadata.json")


class Contents(NamedTuple):
    files: list[Path]
    are_images: bool


def contents_of(folder: Path) -> Contents:
    """Its images or its Parquet files, whichever are more, in order of their paths."""
    files = files_in(folder)
    images = list(filter(is_image_file, files))
    tables = [
        file
        for file in files
        if format_of(file) in (".parquet", ".pq") and not _is_unfinished(file.relative_to(folder))
    ]
    if not (images or tables):
        raise InputError(f"{folder} is a folder with no images and no .parquet files. Name a file in it.")
    if len(images) >= len(tables):
        return Contents(images, True)
    if any(any(folder.glob(log)) for log in _LOGS):
        raise InputError(
            f"{folder} is a Delta, Hudi or Iceberg table, whose files may hold deleted rows. Export it as Parquet."
        )
    return Contents(tables, False)


def _is_unfinished(path: Path) -> bool:
    """Spark and Hive keep work in progress under names such as _temporary."""
    return any(part.startswith("_") and "=" not in part for part in path.parts)


class PartitionedParquet:
    """Parquet files, read as one. A folder named `year=2024` gives its files a column."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        arrow, datasets = require("pyarrow", "parquet"), require("pyarrow.dataset", "parquet")
        footers = map(require("pyarrow.parquet", "parquet").read_metadata, files)
        #: Each file's schema and number of rows.
        self.files = [(footer.schema.to_arrow_schema(), footer.num_rows) for footer in footers]
        stored = [schema for schema, _ in self.files]
        keys = [
            dict(part.split("=", 1) for part in file.parent.relative_to(folder).parts if "=" in part) for file in files
        ]
        columns = [
            {name for name in (*schema.names, *own) if not name.startswith("__index_level_")}
            for schema, own in zip(stored, keys, strict=True)
        ]
        for file, names in zip(files, columns, strict=True):
            if odd := sorted(names ^ columns[0]):
                raise InputError(f"Only one of {files[0]} and {file} has {listing(odd)}. Give all the same columns.")
        schema = arrow.unify_schemas(stored, promote_options="permissive")
        added = arrow.schema(
            (name, _key_type({own[name] for own in keys} - {_NULL})) for name in keys[0] if name not in schema.names
        )
        self.schema_arrow = arrow.unify_schemas([schema, added])
        options = {"partitioning": datasets.HivePartitioning(added), "partition_base_dir": folder.as_posix()}
        self._dataset = datasets.dataset([file.as_posix() for file in files], self.schema_arrow, "parquet", **options)

    def iter_batches(self, size: int, **options: Any) -> Iterator[Any]:
        """As a ParquetFile's. One file at a time, so that the order is fixed and memory stays flat."""
        for fragment in self._dataset.get_fragments():
            yield from fragment.to_batches(self.schema_arrow, batch_size=size, batch_readahead=0, **options)


def _key_type(values: set[str]) -> str:
    """A type that keeps each value as it is written, so that 007 stays 007."""
    if values <= {"true", "false", "True", "False"}:
        return "bool"
    for name, convert in (("int64", int), ("float64", float)):
        with suppress(ValueError):
            if all(str(convert(value)) == value and len(value) < 19 for value in values):
                return name
    return "string"


@contextmanager
def open_source(path: Path, streamed: bool) -> Iterator[Any]:
    """A Parquet file or, if it is to be streamed, a folder of them."""
    if streamed and path.is_dir():
        try:
            yield PartitionedParquet(path, contents_of(path).files)
        except OSError as error:
            raise InputError(f"A file in {path} cannot be read ({error}). Save it again.") from error
        return
    with readable(path, streamed), path.open("rb") as file:
        yield require("pyarrow.parquet", "parquet").ParquetFile(file, buffer_size=2**16, pre_buffer=False)
