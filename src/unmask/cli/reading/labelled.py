"""Read inputs together with their labels: a table, a table of texts, code or paths, or a folder for each class."""

import os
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
from unmask.parts.code import Code
from unmask.parts.code.languages import NAMES, language_of

_LANGUAGE = "language"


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
        return _folders(path, optional, model, options)
    if label is None and not optional:
        raise InputError(f"Say which column of {path} holds the right answers, with --label COLUMN.")
    rows = not (model.reads_text or model.reads_images or model.reads_graphs or column)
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
        beside = [_LANGUAGE] * (len(grid.names) > 2)
        position = find_texts(grid, column, replace(options, ignore=(*options.ignore, *sensitive, *beside)))
        texts: list[Any] = [text_at(grid, position, row) for row in range(len(grid.lines))]
        if model.reads_images or (
            not model.reads_text and all(format_of(Path(t[-50:].strip())) in IMAGES for t in texts)
        ):
            texts = [path.parent / text.strip() for text in texts]
        else:
            texts = _as_code(texts, grid, path.parent, options)
        return Labelled(texts, labels, groups, tuple(grid.notes))
    rules = choose_columns(grid, model.schema, options)
    if like and like.table:
        take_kinds(rules, like.table)
    converter = Converter(rules, options)
    table = Table(converter(grid), replace(grid, columns=[]), rules, grid.notes + converter.remarks(grid.source))
    return Labelled(table.frame, labels, groups, tuple(table.notes), table)


def _as_code(texts: list[str], grid: Grid, folder: Path, options: ReadOptions) -> list[Any]:
    """Texts are code if a column names their programming languages, or if they are the paths of source files."""
    languages: list[Any] = [None] * len(texts)
    if _LANGUAGE in map(name_key, grid.names):
        named = [str(own).strip().lower() for own in _cells(grid, _LANGUAGE, "--column", options)]
        languages = named if NAMES.keys() >= set(named) else languages
    paths = [folder / text.strip() for text in texts if len(text) < 250 and "\n" not in text.strip()]
    if len(paths) == len(texts) and all(map(language_of, paths)) and any(map(os.path.isfile, paths)):
        return [Code.read(*own, options.encoding) for own in zip(paths, languages, strict=True)]
    return texts if None in languages else list(map(Code, texts, languages))


def _cells(grid: Grid, name: str, option: str, options: ReadOptions) -> pd.Series:
    if name_key(name) not in map(name_key, grid.names):
        raise InputError(
            f"{grid.source} has no column {listing([name])}. Give {option} one of {listing(grid.names, 20)}."
        )
    rule = Rule(match_names([name], grid.names, grid.source)[0], Column(name))
    return Converter([rule], options)(grid)[name]


def _folders(folder: Path, optional: bool, model: Model, options: ReadOptions) -> Labelled:
    """Images or, where there are none or the model cannot read them, source files."""
    try:
        files = [
            file
            for own in sorted(folder.iterdir())
            for file in (sorted(own.rglob("*")) if own.is_dir() else [own])
            if not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts) and file.is_file()
        ]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check the folder.") from error
    images, sources = [own for own in files if format_of(own) in IMAGES], list(filter(language_of, files))
    code = model.reads_text or model.reads_graphs or bool(sources and not images and not model.reads_images)

    def read(chosen: list[Path]) -> list[Any]:
        return [Code.read(own, None, options.encoding) if code else own for own in chosen]

    files = sources if code else images
    if optional and (loose := [own for own in files if own.parent == folder]):
        return Labelled(read(loose), pd.Series())
    files = [own for own in files if own.parent != folder]
    labels = pd.Series([own.relative_to(folder).parts[0] for own in files])
    if labels.nunique() < 2:
        only_code = model.reads_text or model.reads_graphs
        kind, example = ("source files", "flawed/1.c") if only_code else ("images", "wolf/1.jpg")
        other = " Source files will do too." * (not (only_code or model.reads_images))
        raise InputError(f"{folder} needs a folder of {kind} for each class, such as {folder / example}.{other}")
    return Labelled(read(files), labels.astype(int) if labels.str.isdecimal().all() else labels)
