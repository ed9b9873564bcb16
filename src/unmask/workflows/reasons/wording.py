"""Read an organisation's wording and codes for its reasons, from a mapping, a table or a file."""

import json
import os
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, Schema, fold, fold_name
from unmask.readers.files import format_of, read_text
from unmask.readers.options import ReadOptions
from unmask.readers.table import read_grid

#: The headings or keys by which each field is known.
_FIELDS = {
    "column": ("column", "columns", "column name", "feature", "features", "variable", "variables", "field"),
    "reason": ("reason", "text", "wording", "description", "reason text", "statement"),
    "code": ("code", "reason code"),
}
_LISTS = (list, tuple, set, frozenset, pd.Index)
_FORM = 'Write {"column": "wording"}, or {"column": {"reason": "wording", "code": "R01"}}.'


@dataclass(frozen=True)
class Entry:
    """Columns that share a wording and a code. Either may be empty."""

    columns: tuple[Any, ...]
    text: str
    code: str
    #: Where the user wrote it, to begin a message.
    where: str


def read_wording(source: Any) -> tuple[list[Entry], list[str]]:
    """The entries, and notes on how a file was read. A file is UTF-8: the data's encoding could garble it unseen."""
    notes: list[str] = []
    if source is None:
        return [], notes
    if isinstance(source, pd.DataFrame):
        keyed = source.index.name is not None and source.index.name not in source
        source = source.reset_index(drop=not keyed).to_dict("records")
    if not isinstance(source, str | os.PathLike):
        entries = _from_data(source, "The wording")
    elif format_of(path := Path(source).expanduser()) in (".json", ".toml"):
        entries = _from_data(_parse(path), str(path))
    else:
        grid = read_grid(path, Schema(tuple(map(Column, _FIELDS))), ReadOptions(header=True))
        rows = zip(*(cells.tolist() for cells in grid.columns), strict=True)
        _field_names(grid.names, grid.source)
        entries = [_entry(dict(zip(grid.names, row, strict=True)), grid.where(i)) for i, row in enumerate(rows)]
        notes = grid.notes
    return _completed([entry for entry in entries if entry.columns]), notes


def _parse(path: Path) -> Any:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise ValueError(f"the key {listing(repeated)} is there twice")
        return dict(pairs)

    text, form = read_text(path, "utf-8"), format_of(path)[1:].upper()
    try:
        return tomllib.loads(text) if form == "TOML" else json.loads(text, object_pairs_hook=refuse_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as {form}: {error}. Correct the file.") from error


def _from_data(data: Any, where: str) -> list[Entry]:
    if isinstance(data, Mapping) and len(data) == 1 and fold(next(iter(data))) in ("reasons", "reason", "wording"):
        inner = next(iter(data.values()))
        data = inner if isinstance(inner, Mapping | list) else data
    if isinstance(data, Mapping | pd.Series):
        return [_keyed(key, value, where) for key, value in data.items()]
    if isinstance(data, list | tuple) and all(isinstance(item, Entry | Mapping) for item in data):
        return [item if isinstance(item, Entry) else _entry(item, where) for item in data]
    raise InputError(f"{where} is neither a mapping, a list of records nor a file's path. {_FORM}")


def _keyed(key: Any, value: Any, where: str) -> Entry:
    """The key names the columns. Where the value does that, the key is the wording, or else the code."""
    if isinstance(value, _LISTS):
        return _entry({"reason": key, "column": value}, f"{where}, in the list of columns for {listing([key])},")
    if not isinstance(value, Mapping):
        return _entry({"column": key, "reason": value}, where)
    if unknown := [name for name in value if not any(fold_name(name) in known for known in _FIELDS.values())]:
        raise InputError(f"{where} has the unknown key {listing(unknown)} under {listing([key])}. {_FORM}")
    spare = [field for field, known in _FIELDS.items() if not any(fold_name(name) in known for name in value)]
    return _entry({**dict.fromkeys(spare[:1], key), **value}, where)


def _field_names(names: Iterable[Any], where: str) -> dict[str, Any]:
    """Which of a record's names holds each field."""
    names = list(names)
    matches = {field: [name for name in names if fold_name(name) in known] for field, known in _FIELDS.items()}
    for field, found in matches.items():
        if len(found) > 1:
            raise InputError(f"{where} has {listing(found)}, and any could hold the {field}. Rename all but one.")
    unused = [name for name in names if not any(name in found for found in matches.values())]
    if not matches["column"] or not (matches["reason"] or (matches["code"] and not unused)):
        raise InputError(
            f"{where} has the headings {listing(names)}. It needs 'column' and 'reason', and may have 'code'."
        )
    return {field: found[0] for field, found in matches.items() if found}


def _entry(record: Mapping[Any, Any], where: str) -> Entry:
    cells = {field: record[name] for field, name in _field_names(record, where).items()}
    listed = cells["column"] if isinstance(cells["column"], _LISTS) else [cells["column"]]
    columns = tuple(name for name in listed if _text(name, where))
    return Entry(columns, _text(cells.get("reason"), where), _text(cells.get("code"), where), where)


def _text(cell: Any, where: str) -> str:
    if not pd.api.types.is_scalar(cell):
        raise InputError(f"{where} has {listing([cell])} where a text belongs. {_FORM}")
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _completed(entries: list[Entry]) -> list[Entry]:
    """A wording and a code go together one to one, so an entry that has only one of them takes the other."""
    by_code: dict[str, Entry] = {}
    by_text: dict[str, Entry] = {}
    for entry in entries:
        if entry.text and entry.code:
            for other in (by_code.setdefault(entry.code, entry), by_text.setdefault(fold(entry.text), entry)):
                if (other.code, fold(other.text)) != (entry.code, fold(entry.text)):
                    raise InputError(
                        f"{entry.where} gives {listing([entry.text])} the code {listing([entry.code])}, but "
                        f"{listing([other.text])} has the code {listing([other.code])}. Give each reason one wording "
                        "and one code of its own."
                    )
    completed = []
    for entry in entries:
        first = by_text.setdefault(fold(entry.text), entry) if entry.text else by_code.get(entry.code, entry)
        completed.append(replace(entry, text=first.text, code=first.code))
    return completed
