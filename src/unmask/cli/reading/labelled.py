"""Read inputs together with their labels: a table, a table of texts or of image paths, or a folder for each class."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from unmask.cli.reading.convert import Converter, Rule
from unmask.cli.reading.files import format_of
from unmask.cli.reading.grid import Grid
from unmask.cli.reading.layout import name_key
from unmask.cli.reading.options import ReadOptions
from unmask.cli.reading.table import Table, choose_columns, read_grid, take_kinds
from unmask.cli.reading.texts import find_texts, text_at, text_schema
from unmask.cli.subject import IMAGES, check_ignored
from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.schema import Column, match_names


@dataclass(frozen=True)
class Labelled:
    inputs: Any
    labels: pd.Series
    groups: dict[str, pd.Series] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    table: Table | None = None


def read_labelled(
    path: Path,
    model: Model,
    label: str | None,
    column: str | None,
    sensitive: list[str],
    options: ReadOptions,
    like: Labelled | None = None,
    optional: bool = False,
) -> Labelled:
    """Where labels are `optional` and none are named, there are none in the result."""
    if path.is_dir():
        if sensitive:
            raise InputError("A folder has no sensitive columns. List the images' paths, labels and groups in a table.")
        return _folders(path, optional)
    if label is None and not optional:
        raise InputError(f"Say which column of {path} holds the right answers, with --label COLUMN.")
    rows = not (model.reads_text or model.reads_images or column)
    if column and model.schema and not model.reads_text:
        raise InputError(f"This model reads the columns {listing(model.schema.names)}, so --column does not apply.")
    grid = read_grid(path, model.schema if rows and model.schema else text_schema(label or column), options)
    needed = model.schema.names if model.schema and model.schema.named else []
    if label is not None and name_key(label) in map(name_key, needed):
        raise InputError(f"The model reads {listing([label])} as an input, so it cannot be the label. Check --label.")
    labels = pd.Series() if label is None else _cells(grid, label, "--label", options)
    if labels.isna().any():
        raise InputError(f"{grid.where(int(labels.isna().argmax()))} has no label. Fill it in, or remove the row.")
    groups = {name: _cells(grid, name, "--sensitive", options) for name in sensitive}
    check_ignored(model.schema, grid.names, options)
    options = replace(options, ignore=(*options.ignore, *filter(None, [label])))
    if not rows:
        position = find_texts(grid, column, replace(options, ignore=(*options.ignore, *sensitive)))
        texts: list[Any] = [text_at(grid, position, row) for row in range(len(grid.lines))]
        if model.reads_images or (
            not model.reads_text and all(format_of(Path(t[-50:].strip())) in IMAGES for t in texts)
        ):
            texts = [path.parent / text.strip() for text in texts]
        return Labelled(texts, labels, groups, tuple(grid.notes))
    rules = choose_columns(grid, model.schema, options)
    if like and like.table:
        take_kinds(rules, like.table)
    converter = Converter(rules, options)
    table = Table(converter(grid), replace(grid, columns=[]), rules, grid.notes + converter.remarks(grid.source))
    return Labelled(table.frame, labels, groups, tuple(table.notes), table)


def _cells(grid: Grid, name: str, option: str, options: ReadOptions) -> pd.Series:
    if name_key(name) not in map(name_key, grid.names):
        raise InputError(
            f"{grid.source} has no column {listing([name])}. Give {option} one of {listing(grid.names, 20)}."
        )
    rule = Rule(match_names([name], grid.names, grid.source)[0], Column(name))
    return Converter([rule], options)(grid)[name]


def _folders(folder: Path, optional: bool) -> Labelled:
    try:
        loose = [file for file in sorted(folder.glob("[!.]*")) if format_of(file) in IMAGES and file.is_file()]
        if optional and loose:
            return Labelled(loose, pd.Series())
        found = [
            (file, file.relative_to(folder).parts)
            for own in sorted(folder.iterdir())
            for file in sorted(own.rglob("*"))
            if format_of(file) in IMAGES and file.is_file()
        ]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check the folder.") from error
    found = [(file, parts) for file, parts in found if not any(part.startswith((".", "__MACOSX")) for part in parts)]
    if len({parts[0] for _, parts in found}) < 2:
        raise InputError(f"{folder} needs a folder of images for each class, such as {folder / 'wolf' / '1.jpg'}.")
    labels = pd.Series([parts[0] for _, parts in found])
    return Labelled([file for file, _ in found], labels.astype(int) if labels.str.isdecimal().all() else labels)
