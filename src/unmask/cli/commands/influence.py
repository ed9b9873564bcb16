"""`unmask influence`: which training examples caused an answer, and which training labels look wrong."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core.errors import InputError
from unmask.readers.options import ReadOptions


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
    label: options.LabelColumn = None,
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
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Find the training examples that most helped and hurt an answer, or list likely wrong labels."""

    if text and test:
        raise InputError("Give either a TEST file or --text, not both.")
    if row and not test:
        raise InputError("--row picks from a TEST file. Give one after the training data.")
    with output.working(model, train, test, str(factors or ""), *checkpoint or (), folders=True):
        wrapped = loading.load(model)
        if text and wrapped.schema and wrapped.input_kind != "text":
            raise InputError("This model reads table rows, so --text does not apply. Give it a TEST file.")
        training = _read_training(train, wrapped, label, column, weight, reading.options())
        output.protect(training.files)
        queries: Any = text
        notes = list(training.notes)
        if test:
            tests = _read_tests(test, wrapped, label, column, reading.options(), training)
            output.protect(tests.files)
            queries = _select_rows(tests, row, test, notes)
        result = unmask.influence(
            wrapped,
            (training.inputs, training.labels),
            queries,
            method,
            self_influence=suspects,
            check=not no_check,
            checkpoints=checkpoint,
            factors=factors,
            sample_weight=training.columns[weight] if weight else None,
            damping=damping,
            layers=layer,
            top=top,
            seed=seed,
        )
    output.deliver(result, notes)


def _read_training(
    path: Path, model: Any, label: str | None, column: str | None, weight: str | None, read_options: ReadOptions
) -> Any:
    """Read the training data. A language model's texts may come without labels."""
    from unmask.core.protocols import Generative
    from unmask.readers.files import read_lines
    from unmask.readers.labelled import LabelledData, read_labelled

    if label is None and weight is None and _holds_lines(path, model, column, read_options):
        return LabelledData(read_lines(path, read_options.encoding))
    weights = [weight] if weight else []
    optional = isinstance(model, Generative) and not path.is_dir()
    return read_labelled(
        path, model, label, column, weights, read_options.ignoring(weight), optional=optional, extra_option="--weight"
    )


def _read_tests(
    path: Path, model: Any, label: str | None, column: str | None, read_options: ReadOptions, training: Any
) -> Any:
    """Read the test examples, which may lack the label and the ignored columns."""
    from unmask.readers.files import is_image_file, read_lines
    from unmask.readers.labelled import LabelledData, read_labelled
    from unmask.readers.table import has_column, read_grid
    from unmask.readers.texts import text_schema

    if is_image_file(path):
        return LabelledData([path])
    if path.is_dir():
        return read_labelled(path, model, label, column, [], read_options)
    if _holds_lines(path, model, column, read_options):
        lines = read_lines(path, read_options.encoding)
        header = [cell.strip('" ') for cell in re.split("[\t;|,]", lines[0])]
        if label is None or not has_column(header, label):
            return LabelledData(lines)
    schema = text_schema(column) if model.input_kind in ("text", "image") or column else model.schema
    names = read_grid(path, schema, read_options).names
    if label and not has_column(names, label):
        label = None
    read_options = replace(read_options, ignore=tuple(name for name in read_options.ignore if has_column(names, name)))
    return read_labelled(path, model, label, column, [], read_options, like=training.table, optional=True)


def _holds_lines(path: Path, model: Any, column: str | None, read_options: ReadOptions) -> bool:
    """Whether the file may hold a text on each line."""
    from unmask.readers.files import is_prose

    return model.input_kind == "text" and is_prose(path) and not (column or read_options.separator)


def _select_rows(data: Any, rows: list[int] | None, path: Path, notes: list[str]) -> tuple[Any, Any]:
    """The inputs and labels of the chosen rows. Adds to `notes` which they are."""
    from unmask.workflows.influence.batches import rows_of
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
