"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from unmask.core.errors import InputError, listing
from unmask.core.schema import Schema, fold
from unmask.readers import files
from unmask.readers.grid import Grid, Row, to_columns
from unmask.readers.layout import HEAD_ROWS, data_rows, find_layout, named_header, wanted_names
from unmask.readers.options import ReadOptions

_STALE, _FORMULA = re.compile(rb'fullCalcOnLoad="(?:1|true)"'), re.compile(rb"<f[ >]")


def read_excel(path: Path, schema: Schema | None, options: ReadOptions) -> Grid:
    with files.readable(path), path.open("rb") as file:
        try:
            if is_zip := zipfile.is_zipfile(file):
                files.check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
            sheet = _choose_sheet(book, path, schema, options.sheet)
            if is_zip and (cell := _uncomputed_formula(file, sheet.name)):
                raise InputError(
                    f"{path} has formulas that were never computed, the first in cell {cell}. Open and save it in a "
                    "spreadsheet program, or write the values in their place."
                )
        except (CalamineError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx, without a "
                "password or stray cells far from the table."
            ) from error
    source = f"{path} (sheet {listing([sheet.name])})" if len(book.sheet_names) > 1 else str(path)
    files.check_size(path, rows=sheet.height, columns=sheet.width)
    layout = find_layout(_head(sheet), schema, options.header, source)
    notes: list[str] = []
    rows = data_rows(_rows(sheet), layout, schema, source, notes)
    columns, lines = to_columns(rows, len(layout.names), object, path)
    return Grid(source, list(layout.names), columns, lines, header=layout.header, notes=notes)


def _uncomputed_formula(file: BinaryIO, sheet: str) -> str | None:
    """The first formula's cell, in a workbook that asks to be computed on opening. Its stored value is empty or 0."""
    archive = zipfile.ZipFile(file)
    if "xl/workbook.xml" not in archive.namelist() or not _STALE.search(archive.read("xl/workbook.xml")):
        return None
    if not any(_FORMULA.search(archive.read(name)) for name in archive.namelist() if name.startswith("xl/worksheets/")):
        return None
    from openpyxl import load_workbook

    cells = (cell for row in load_workbook(file, read_only=True)[sheet].iter_rows() for cell in row)
    return next((cell.coordinate for cell in cells if cell.data_type == "f"), None)


def _choose_sheet(book: CalamineWorkbook, path: Path, schema: Schema | None, name: str | None) -> CalamineSheet:
    if name is not None:
        if not (matches := [other for other in book.sheet_names if fold(other) == fold(name)]):
            raise InputError(f"{path} has no sheet {listing([name])}. Use one of {listing(book.sheet_names)}.")
        return book.get_sheet_by_name(name if name in matches else matches[0], load_merged_cells=False)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    wanted = wanted_names(schema)
    best: list[CalamineSheet] = []
    score = (0, False, False)
    for title in visible or book.sheet_names:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        fit = (named_header(_head(sheet), wanted)[0], sheet.height > 0, min(sheet.height, sheet.width) > 1)
        if fit > score:
            best, score = [], fit
        if fit == score:
            best.append(sheet)
    if not score[1]:
        raise InputError(f"{path} is empty. It needs a header and at least one row of data.")
    if len(best) > 1:
        names = listing(sheet.name for sheet in best)
        raise InputError(f"{path} has several sheets that could hold the data: {names}. Pick one with --sheet.")
    return best[0]


def _head(sheet: CalamineSheet) -> list[Row]:
    return list(islice(_rows(sheet), HEAD_ROWS))


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start:
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        for line, cells in islice(enumerate(rows, 1), sheet.start[0], None):
            yield line, [_plain(cell) for cell in cells]


def _plain(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)  # a workbook stores every number as a float
    return cell.value if isinstance(cell, CellError) else cell
