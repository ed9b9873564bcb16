"""Read inputs together with their labels: a table, a table of texts, code or paths, or a folder for each class."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.protocols import Generative
from unmask.core.schema import Column
from unmask.inputs.code import Code
from unmask.inputs.code.languages import language_of
from unmask.readers.convert import PADDED_CODE, ColumnRule, Converter
from unmask.readers.files import files_in, is_image_file, is_prose, read_lines, read_text, resolve_cell_path
from unmask.readers.grid import Grid
from unmask.readers.label_sets import read_label_sets
from unmask.readers.options import ReadOptions, split_names
from unmask.readers.table import Table, check_ignored, convert_grid, find_column, has_column, read_grid
from unmask.readers.texts import LANGUAGE, as_code, find_texts, text_schema, texts_at


class _FileKind(NamedTuple):
    """Files that each hold one input."""

    name: str
    example: str
    matches: Callable[[Path], Any]
    read: Callable[[Path, str], Any]


_IMAGES = _FileKind("images", "wolf/1.jpg", is_image_file, lambda file, _: file)
_CODE = _FileKind("source files", "flawed/1.c", language_of, lambda file, encoding: Code.read(file, None, encoding))
_TEXTS = _FileKind(".txt files", "spam/1.txt", is_prose, read_text)
#: For a model's input kind, the files to look for in a folder, in order.
_FILE_KINDS: dict[str | None, list[_FileKind]] = {
    "image": [_IMAGES],
    "graph": [_CODE],
    "text": [_CODE, _TEXTS],
    None: [_IMAGES, _CODE, _TEXTS],
}


@dataclass(frozen=True)
class LabelledData:
    inputs: Any
    #: For a multi-label model, a set of labels for each input, or a column of booleans for each label.
    labels: pd.Series | pd.DataFrame | None = None
    #: Further columns that were asked for, such as sensitive attributes or sample weights.
    columns: dict[str, pd.Series] = field(default_factory=dict)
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
    extra_columns: list[str],
    options: ReadOptions,
    like: Table | None = None,
    optional: bool = False,
    extra_option: str = "--sensitive",
) -> LabelledData:
    """Read a file or folder. Labels may be absent if `optional`. `extra_option` names `extra_columns` in messages."""
    if path.is_dir():
        if extra_columns:
            raise InputError(
                f"A folder has no columns for {extra_option}. List the paths, labels and that column in a table."
            )
        return _read_folder(path, optional, model, options)
    if label is None and not optional:
        raise InputError(f"Say which column of {path} holds the right answers, with --label COLUMN.")
    if label is None and model.input_kind == "text" and is_prose(path) and not (column or options.separator):
        note = f"Each line of {path.name} was read as a text. If it is a table, name the texts' --column."
        return LabelledData(read_lines(path, options.encoding), notes=(note,))
    if column and model.schema and model.input_kind != "text":
        raise InputError(f"This model reads the columns {listing(model.schema.names)}, so --column does not apply.")
    is_tabular = model.input_kind is None and not column
    if is_tabular and model.schema:
        wanted = [*extra_columns, *split_names(extra_columns)]
        grid = read_grid(path, model.schema, options, [label, *wanted] if label else wanted)
    else:
        grid = read_grid(path, text_schema(label or column), options)
    names = split_names([] if label is None else [label], grid.names)
    extra_columns = split_names(extra_columns, grid.names)
    several = len(names) > 1 or (model.output == "multi-label" and len(model.labels or ()) != 1)
    for name in names:
        if model.schema and model.schema.named and has_column(model.schema.names, name):
            raise InputError(
                f"The model reads {listing([name])} as an input, so it cannot be the label. Check --label."
            )
    labels = None
    if label is not None:
        labels = read_label_sets(grid, names) if several else _read_labels(grid, label, model, options)
    columns = {name: _read_groups(grid, name, extra_option, options) for name in extra_columns}
    check_ignored(model.schema, grid.names, options)
    options = options.ignoring(*names)
    if is_tabular:
        table = convert_grid(grid, model.schema, options, like)
        return LabelledData(table.frame, labels, columns, tuple(table.notes), table)
    inputs = _read_inputs(grid, path, model, column, options.ignoring(*extra_columns))
    return LabelledData(inputs, labels, columns, tuple(grid.notes))


def _read_inputs(grid: Grid, path: Path, model: Model, column: str | None, options: ReadOptions) -> list[Any]:
    """The inputs in one column: image paths, code or texts."""
    if len(grid.names) > 2:
        options = options.ignoring(LANGUAGE)
    texts = texts_at(grid, find_texts(grid, column, options))
    if model.input_kind == "image" or (
        model.input_kind != "text" and all(is_image_file(Path(text[-50:].strip())) for text in texts)
    ):
        return [resolve_cell_path(path, text) for text in texts]
    return texts if isinstance(model, Generative) else as_code(texts, grid, range(len(texts)), path, options)


def _read_labels(grid: Grid, name: str, model: Model, options: ReadOptions) -> pd.Series:
    labels = _read_column(grid, name, "--label", options)
    if isinstance(model, Generative):  # its answers are texts, "007" and "NA" among them
        return pd.Series(texts_at(grid, find_column(grid, name, "--label")), name=name)
    if not labels.isna().any():
        return labels
    written = _read_column(grid, name, "--label", options, "category")  # a class may be called "None" or "NA"
    is_class = written.astype(str).str.casefold().isin([str(label).casefold() for label in model.labels or ()])
    missing = written.isna() | (labels.isna() & ~is_class)
    if missing.any():
        raise InputError(f"{grid.where(int(missing.argmax()))} has no label. Fill it in, or remove the row.")
    return written


def _read_groups(grid: Grid, name: str, option: str, options: ReadOptions) -> pd.Series:
    """Among texts, "None" or "NA" names a group. So does a code such as 01046."""
    values, written = (_read_column(grid, name, option, options, kind) for kind in (None, "category"))
    is_text = pd.api.types.infer_dtype(values) in ("string", "empty")
    return written if is_text or PADDED_CODE.search("\n".join(map(str, written.unique()))) else values


def _read_column(grid: Grid, name: str, option: str, options: ReadOptions, kind: Any = None) -> pd.Series:
    rule = ColumnRule(find_column(grid, name, option), Column(name, kind))
    return Converter([rule], options)(grid)[name]


def _read_folder(folder: Path, optional: bool, model: Model, options: ReadOptions) -> LabelledData:
    """Read images, source files or texts: the first kind that the model may take and the folder has."""
    kinds, files = _FILE_KINDS[model.input_kind], files_in(folder)
    for kind in kinds:
        matching = list(filter(kind.matches, files))
        top_level = [file for file in matching if file.parent == folder]
        nested = [file for file in matching if file.parent != folder]
        if optional and top_level and not (kind is _TEXTS and nested):  # a text beside the classes is a README
            return LabelledData([kind.read(file, options.encoding) for file in top_level], sources=tuple(top_level))
        labels = pd.Series([file.relative_to(folder).parts[0] for file in nested])
        if labels.nunique() > 1:
            inputs = [kind.read(file, options.encoding) for file in nested]
            classes = labels.astype(int) if labels.str.isdecimal().all() else labels
            return LabelledData(inputs, classes, sources=tuple(nested))
    first, *others = kinds
    also = f" {' or '.join(kind.name for kind in others).capitalize()} will do too." if others else ""
    raise InputError(f"{folder} needs a folder of {first.name} for each class, such as {folder / first.example}.{also}")
