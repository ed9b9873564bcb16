"""Read inputs together with their labels: a table, a table of texts, code or paths, or a folder for each class."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.protocols import Generative
from unmask.core.schema import Column, match_names
from unmask.inputs.code import Code
from unmask.inputs.code.languages import language_of
from unmask.readers.convert import Converter, Rule
from unmask.readers.files import IMAGES, beside, files_in, format_of, is_prose, read_lines, read_text
from unmask.readers.grid import Grid
from unmask.readers.layout import name_key
from unmask.readers.options import ReadOptions
from unmask.readers.table import Table, check_ignored, choose_columns, read_grid, take_kinds
from unmask.readers.texts import LANGUAGE, as_code, find_texts, text_at, text_schema


class _Kind(NamedTuple):
    """Files that hold an input each."""

    name: str
    example: str
    fits: Callable[[Path], Any]
    read: Callable[[Path, str], Any]


_IMAGES = _Kind("images", "wolf/1.jpg", lambda file: format_of(file) in IMAGES, lambda file, _: file)
_CODE = _Kind("source files", "flawed/1.c", language_of, lambda file, encoding: Code.read(file, None, encoding))
_TEXTS = _Kind(".txt files", "spam/1.txt", is_prose, read_text)


@dataclass(frozen=True)
class Labelled:
    inputs: Any
    labels: pd.Series
    groups: dict[str, pd.Series] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    table: Table | None = None
    #: The files in a folder whose contents are the inputs.
    sources: tuple[Path, ...] = ()

    @property
    def files(self) -> list[Path]:
        """The files that a table or a folder led to."""
        listed = self.inputs if isinstance(self.inputs, list) else []
        return [*self.sources, *(item for item in listed if isinstance(item, Path))]


def read_labelled(
    path: Path,
    model: Model,
    label: str | None,
    column: str | None,
    sensitive: list[str],
    options: ReadOptions,
    like: Table | None = None,
    optional: bool = False,
    option: str = "--sensitive",
) -> Labelled:
    """Where labels are `optional` and none are named, there are none in the result. `option` named `sensitive`."""
    if path.is_dir():
        if sensitive:
            raise InputError(
                f"A folder has no columns for {option}. List the paths, labels and that column in a table."
            )
        return _folders(path, optional, model, options)
    if label is None and not optional:
        raise InputError(f"Say which column of {path} holds the right answers, with --label COLUMN.")
    if label is None and model.input_kind == "text" and is_prose(path) and not (column or options.separator):
        note = f"Each line of {path.name} was read as a text. If it is a table, name the texts' --column."
        return Labelled(read_lines(path, options.encoding), pd.Series(), notes=(note,))
    rows = not (model.input_kind is not None or column)
    if column and model.schema and model.input_kind != "text":
        raise InputError(f"This model reads the columns {listing(model.schema.names)}, so --column does not apply.")
    grid = read_grid(path, model.schema if rows and model.schema else text_schema(label or column), options)
    needed = model.schema.names if model.schema and model.schema.named else []
    if label is not None and name_key(label) in map(name_key, needed):
        raise InputError(f"The model reads {listing([label])} as an input, so it cannot be the label. Check --label.")
    labels = pd.Series() if label is None else _labels(grid, label, model, options)
    groups = {name: cells_of(grid, name, option, options) for name in sensitive}
    check_ignored(model.schema, grid.names, options)
    options = replace(options, ignore=(*options.ignore, *filter(None, [label])))
    if not rows:
        tags = [LANGUAGE] * (len(grid.names) > 2)
        position = find_texts(grid, column, replace(options, ignore=(*options.ignore, *sensitive, *tags)))
        texts: list[Any] = [text_at(grid, position, row) for row in range(len(grid.lines))]
        if model.input_kind == "image" or (
            model.input_kind != "text" and all(format_of(Path(t[-50:].strip())) in IMAGES for t in texts)
        ):
            texts = [beside(path, text) for text in texts]
        else:
            texts = as_code(texts, grid, range(len(texts)), path, options)
        return Labelled(texts, labels, groups, tuple(grid.notes))
    rules = choose_columns(grid, model.schema, options)
    if like:
        take_kinds(rules, like)
    converter = Converter(rules, options)
    table = Table(converter(grid), replace(grid, columns=[]), rules, grid.notes + converter.remarks(grid.source))
    return Labelled(table.frame, labels, groups, tuple(table.notes), table)


def _labels(grid: Grid, name: str, model: Model, options: ReadOptions) -> pd.Series:
    labels = cells_of(grid, name, "--label", options)
    if isinstance(model, Generative):  # its answers are texts, "007" and "NA" among them
        position = find_texts(grid, name, options)
        return pd.Series([text_at(grid, position, row) for row in range(len(labels))], name=name)
    if labels.isna().any():  # a class may be called "None" or "NA"
        spelt = cells_of(grid, name, "--label", options, "category")
        known = spelt.astype(str).str.casefold().isin([str(own).casefold() for own in model.labels or ()])
        if (gaps := spelt.isna() | (labels.isna() & ~known)).any():
            raise InputError(f"{grid.where(int(gaps.argmax()))} has no label. Fill it in, or remove the row.")
        return spelt
    return labels


def cells_of(grid: Grid, name: str, option: str, options: ReadOptions, *kind: Any) -> pd.Series:
    """The column that an option names."""
    if name_key(name) not in map(name_key, grid.names):
        raise InputError(
            f"{grid.source} has no column {listing([name])}. Give {option} one of {listing(grid.names, 20)}."
        )
    rule = Rule(match_names([name], grid.names, grid.source)[0], Column(name, *kind))
    return Converter([rule], options)(grid)[name]


def _folders(folder: Path, optional: bool, model: Model, options: ReadOptions) -> Labelled:
    """Images, source files or texts: the first kind that the model may read and the folder has."""
    kinds = [_IMAGES, _CODE, _TEXTS]
    if model.input_kind is not None:
        kinds = (
            [_IMAGES] if model.input_kind == "image" else [_CODE] if model.input_kind == "graph" else [_CODE, _TEXTS]
        )
    found = files_in(folder)
    nested = [own for own in found if own.parent != folder]
    for kind in kinds:
        loose, files = (
            [own for own in found if own.parent == folder and kind.fits(own)],
            list(filter(kind.fits, nested)),
        )
        if optional and loose and not (kind is _TEXTS and files):  # a text beside the classes is a README
            return Labelled([kind.read(own, options.encoding) for own in loose], pd.Series(), sources=tuple(loose))
        labels = pd.Series([own.relative_to(folder).parts[0] for own in files])
        if labels.nunique() > 1:
            inputs = [kind.read(own, options.encoding) for own in files]
            classes = labels.astype(int) if labels.str.isdecimal().all() else labels
            return Labelled(inputs, classes, sources=tuple(files))
    first, *others = kinds
    also = f" {' or '.join(own.name for own in others).capitalize()} will do too." if others else ""
    raise InputError(f"{folder} needs a folder of {first.name} for each class, such as {folder / first.example}.{also}")
