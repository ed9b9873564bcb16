"""JSON Lines, and JSON files that hold one list of records."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import InputError
from unmask.core.schema import Schema, fold_name
from unmask.readers import files
from unmask.readers.grid import Grid
from unmask.readers.options import ReadOptions


def read_jsonl(path: Path, schema: Schema | None, options: ReadOptions) -> Grid:
    columns: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    lines: list[int] = []
    unit = "line"
    with files.open_text(path, options.encoding) as file:
        for unit, line, record in _records(files.lines_of(file, path, options.encoding), path):
            if not isinstance(record, dict):
                raise InputError(
                    f'{unit.capitalize()} {line} of {path} is no record. Write each as {{"column": value}}.'
                )
            if record.keys() != columns.keys():
                record = _respell(record, columns, spellings)
                files.check_size(path, rows=len(lines), columns=len(columns.keys() | record.keys()))
                columns.update({key: [None] * len(lines) for key in record if key not in columns})
            for key, cells in columns.items():
                cells.append(record.get(key))
            lines.append(line)
            if len(lines) % 5000 == 0:
                files.check_size(path, rows=len(lines), columns=len(columns))
                progress.report(f"Reading {path.name}", len(lines), None)
    if len(lines) == 1 and columns and all(isinstance(cells[0], dict | list) for cells in columns.values()):
        raise InputError(
            f"{path} holds one object of lists or objects, not records. Write a record for each row, as pandas does "
            'with to_json(orient="records").'
        )
    arrays = [np.fromiter(cells, object, len(lines)) for cells in columns.values()]
    return Grid(str(path), list(columns), arrays, np.array(lines), unit)


def _respell(record: dict[str, Any], columns: dict[str, Any], spellings: dict[str, str]) -> dict[str, Any]:
    """Give each key the spelling that it first had, so that "Age" in one record is not a gap in "age"."""
    respelled: dict[str, Any] = {}
    for key, value in record.items():
        first = key if key in columns else spellings.setdefault(fold_name(key), key)
        respelled[key if first in record or first in respelled else first] = value
    return respelled


def _records(lines: Iterator[str], path: Path) -> Iterator[tuple[str, int, Any]]:
    started = False
    for number, line in enumerate(lines, 1):
        if not (text := line.strip()):
            continue
        if not started and (text.startswith("[") or text == "{"):
            document = _parse("".join(chain([line], lines)), number, path)
            records = document if isinstance(document, list) else [document]
            yield from (("record", index, record) for index, record in enumerate(records, 1))
            return
        started = True
        yield "line", number, _parse(text, number, path)


def _parse(text: str, line: int, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"Line {line} of {path} is not valid JSON ({getattr(error, 'msg', error)}). "
            'Write one record a line, as {"column": value}.'
        ) from error
