"""`unmask influence`: which training examples caused an answer, and which training labels look wrong."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core import progress
from unmask.core.errors import InputError
from unmask.core.protocols import Generative


@options.grouped
def influence(
    model: options.Model,
    train: Annotated[
        Path,
        Argument(help="The training data: a table of rows, texts or image paths, or a folder for each class."),
    ],
    test: Annotated[
        Path | None,
        Argument(help="Examples to trace, in the same form, or one image. Without any, wrong labels are listed."),
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the right answers.")] = None,
    text: Annotated[list[str] | None, Option(metavar="T", help="Trace the answer for this text. Repeatable.")] = None,
    row: Annotated[
        list[int] | None, Option(min=0, metavar="N", help="A row of TEST, from 0. Repeatable. Default: the first 10.")
    ] = None,
    suspects: Annotated[bool, Option("--suspects", help="List likely wrong labels as well.")] = False,
    method: Annotated[Literal["auto", "exact", "cg", "ekfac", "tracin"], Option(help="How to estimate.")] = "auto",
    checkpoint: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Weights from during training, for TracIn. Repeatable.")
    ] = None,
    factors: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the fitted curvature here, and reuse it next time.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="The column of training sample weights.")] = None,
    layer: Annotated[list[str] | None, Option(metavar="NAME", help="Follow only this layer. Repeatable.")] = None,
    damping: Annotated[float | None, Option(metavar="X", help="Added to the curvature of the mean loss.")] = None,
    top: Annotated[int, Option(min=1, metavar="N", help="The examples to show on each side.")] = 5,
    column: options.TextColumn = None,
    no_check: Annotated[bool, Option("--no-check", help="Do not retrain a scikit-learn model.")] = False,
    seed: options.Seed = 0,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    loading: options.Loading,
    reading: options.Reading,
) -> None:
    """Find the training examples that most helped and hurt an answer, or list likely wrong labels."""
    from unmask.cli.output import check_files, check_outputs, deliver
    from unmask.cli.progress import working

    if text and test:
        raise InputError("Give either a TEST file or --text, not both.")
    if row and not test:
        raise InputError("--row picks from a TEST file. Give one after the training data.")
    check_files(outputs, model, train, test, str(factors or ""), *checkpoint or (), folders=True)
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        if text and handle.schema and handle.input_kind != "text":
            raise InputError("This model reads table rows, so --text does not apply. Give it a TEST file.")
        own = _read(train, handle, label, column, weight, reading.options(), None)
        queries: Any = text
        notes = list(own.notes)
        check_outputs(outputs or [], own.files)
        if test:
            tests = _read(test, handle, label, column, None, reading.options(), own)
            check_outputs(outputs or [], tests.files)
            queries = _picked(tests, row, test, notes)
        result = unmask.influence(
            handle,
            (own.inputs, own.labels),
            queries,
            method,
            self_influence=suspects,
            check=not no_check,
            checkpoints=checkpoint,
            factors=factors,
            sample_weight=own.groups[weight] if weight else None,
            damping=damping,
            layers=layer,
            top=top,
            seed=seed,
        )
    deliver(replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes)))), outputs or [], as_json, expert)


def _read(
    path: Path, model: Any, label: str | None, column: str | None, weight: str | None, how: Any, like: Any
) -> Any:
    """A language model's texts, and test examples, may come without labels."""
    from unmask.readers.files import IMAGES, beside, format_of, is_prose, read_lines
    from unmask.readers.labelled import Labelled, cells_of, read_labelled
    from unmask.readers.layout import name_key
    from unmask.readers.table import read_grid, read_table
    from unmask.readers.texts import read_texts, text_at, text_schema

    nothing: Any = None
    if like and format_of(path) in IMAGES:
        return Labelled([path], nothing)
    if model.input_kind == "text" and is_prose(path) and not (column or how.separator or weight):
        lines = read_lines(path, how.encoding)
        if label is None or (like and not _is_header(label, lines[0])):
            return Labelled(lines, nothing)
    texts = model.input_kind in ("text", "image") or column
    if like and label and not path.is_dir():
        names = read_grid(path, text_schema(column) if texts else model.schema, how).names
        label = label if name_key(label) in map(name_key, names) else None
    if label or path.is_dir() or not (like or isinstance(model, Generative)):
        how = replace(how, ignore=(*how.ignore, weight)) if weight else how
        return read_labelled(
            path, model, label, column, [weight] if weight else [], how, like and like.table, option="--weight"
        )
    if not texts:
        table = read_table(path, model.schema, how, like=like.table)
        return Labelled(table.frame, nothing, notes=tuple(table.notes))
    grid, position = read_texts(path, column, how)
    cells = [text_at(grid, position, row) for row in range(len(grid.lines))]
    weights = {weight: cells_of(grid, weight, "--weight", how)} if weight else {}
    inputs = [beside(path, cell) for cell in cells] if model.input_kind == "image" else cells
    return Labelled(inputs, nothing, weights, tuple(grid.notes))


def _is_header(label: str, line: str) -> bool:
    from unmask.readers.layout import name_key

    return name_key(label) in (name_key(cell.strip('" ')) for cell in re.split("[\t;|,]", line))


def _picked(data: Any, rows: list[int] | None, path: Path, notes: list[str]) -> tuple[Any, Any]:
    from unmask.workflows.influence.examples import rows_of
    from unmask.workflows.influence.result import SHOWN_TESTS

    size = len(data.inputs)
    if rows and max(rows) >= size:
        raise InputError(f"--row is {max(rows)}, but the rows of {path} go from 0 to {size - 1}.")
    notes += data.notes
    if rows:
        notes.append(f"The test examples are, in order, these rows of {path.name}: {', '.join(map(str, rows))}.")
    elif size > SHOWN_TESTS:
        notes.append(f"These are the first {SHOWN_TESTS} of the {size:,} rows of {path.name}. Pick others with --row.")
    rows = rows or list(range(min(size, SHOWN_TESTS)))
    return rows_of(data.inputs, rows), rows_of(data.labels, rows)
