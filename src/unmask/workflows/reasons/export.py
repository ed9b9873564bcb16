"""Write a table to CSV, Excel or Parquet, a piece at a time, so that its text stays text."""

import csv
import datetime
import math
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unmask.core.errors import InputError, listing, require
from unmask.core.storage import check_destination
from unmask.report.files import atomic_write

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".xlsx", ".parquet")
SHEET_ROWS, _CELL_CHARACTERS, _EXACT_INTEGERS = 1_048_576, 32_767, 10**11  # Excel shows longer ones as 1E+11
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)([\t\r\n]|\s*[=+\-@＝＋－＠])")
# What XML cannot hold or would change, and text that looks like the escape for that.
_ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_table(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in TABLE_SUFFIXES


def write_table(pieces: Iterable["pd.DataFrame"], path: str | os.PathLike[str]) -> Path:
    """Write the columns of one or more frames, whole or not at all."""
    file = check_destination(path, extra=TABLE_SUFFIXES)
    write = {".csv": _write_csv, ".xlsx": _write_excel, ".parquet": _write_parquet}[file.suffix.lower()]
    try:
        with atomic_write(file) as temporary:
            write(iter(pieces), temporary)
    except OSError as error:
        raise InputError(f"Cannot save to {str(file)!r}: {error.strerror or error}. Try another place.") from error
    return file


def _rows(pieces: Iterator["pd.DataFrame"]) -> Iterator[tuple[Any, ...]]:
    """The header, then each row, with None for what is missing."""
    for index, frame in enumerate(pieces):
        if not index:
            yield tuple(map(str, frame.columns))
        yield from zip(*(cells.astype(object).where(cells.notna(), None) for _, cells in frame.items()), strict=True)


def _write_csv(pieces: Iterator["pd.DataFrame"], path: Path) -> None:
    """Excel needs the byte-order mark to read UTF-8, and an apostrophe before text that it would run as a formula."""

    def quoted(cell: Any) -> Any:
        return cell if cell is None or isinstance(cell, int | float) or not _FORMULA.match(str(cell)) else f"'{cell}"

    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(quoted, row) for row in _rows(pieces))


def _write_excel(pieces: Iterator["pd.DataFrame"], path: Path) -> None:
    """Rows past a sheet's limit go on in the next sheet."""
    book, rows = require("openpyxl").Workbook(write_only=True), _rows(pieces)
    header, text_cell = next(rows), require("openpyxl.cell").WriteOnlyCell

    def convert(value: Any) -> Any:
        if _fits_excel(value):
            return value
        text = _ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", _SURROGATE.sub("\ufffd", str(value)))
        if len(text) > _CELL_CHARACTERS:
            raise InputError(f"{listing([value])} is longer than a cell of Excel holds. Save as .csv or .parquet.")
        cell = text_cell(sheet, text)
        cell.data_type = "s"  # not a formula or an error code
        return cell

    try:
        for number, row in enumerate(rows):
            if number % (SHEET_ROWS - 1) == 0:
                sheet = book.create_sheet(f"Reasons {len(book.sheetnames) + 1}".removesuffix(" 1"))
                sheet.freeze_panes = "A2"
                sheet.append(list(map(convert, header)))
            sheet.append(list(map(convert, row)))
    finally:
        book.save(path)  # which also deletes the sheets' temporary files


def _fits_excel(value: Any) -> bool:
    """Whether Excel keeps the value as it is, in a type other than text."""
    if isinstance(value, datetime.date):
        return getattr(value, "tzinfo", None) is None and value.year > 1900
    return value is None or (isinstance(value, int | float) and math.isfinite(value) and abs(value) < _EXACT_INTEGERS)


def _write_parquet(pieces: Iterator["pd.DataFrame"], path: Path) -> None:
    tables = map(to_arrow, pieces)
    first = next(tables)
    with require("pyarrow.parquet", "parquet").ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def to_arrow(frame: "pd.DataFrame") -> Any:
    """An Arrow table. A column of Python objects is text, unless they are all of one other type."""
    arrow = require("pyarrow", "parquet")

    def convert(cells: "pd.Series") -> Any:
        try:
            array = arrow.array(cells, from_pandas=True)
        except (arrow.ArrowException, OverflowError, UnicodeError):
            texts = [_SURROGATE.sub("\ufffd", str(cell)) for cell in cells]
            return arrow.array(texts, arrow.string(), mask=cells.isna().to_numpy())
        return array.cast(arrow.string()) if array.type in (arrow.null(), arrow.large_string()) else array

    return arrow.table({str(name): convert(cells) for name, cells in frame.items()})
