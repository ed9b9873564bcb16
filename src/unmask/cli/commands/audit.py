"""`unmask audit`: is the model right for the wrong reasons?"""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import unmask
from unmask.cli import options


@options.grouped
def audit(
    model: options.Model,
    file: Annotated[
        Path,
        Argument(
            help="Labelled data: a table of rows, texts or image paths, or a folder with a folder for each class."
        ),
    ],
    label: options.LabelColumn = None,
    train: Annotated[Path | None, Option(metavar="FILE", help="The training data, in the same form.")] = None,
    sensitive: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Test fairness between this column's groups. Repeatable.")
    ] = None,
    fail_on: Annotated[
        Literal["high", "medium", "low"] | None, Option(help="Exit with 1 if a finding has this level or a worse one.")
    ] = None,
    column: options.TextColumn = None,
    budget: Annotated[int | None, Option(min=500, metavar="N", help="The most inputs to pass to the model.")] = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Look for shortcuts, leaks, unfairness, fragility and memorised training data."""
    from unmask.readers.labelled import read_labelled

    read_options = reading.options()
    with output.working(model, file, train, folders=True):
        wrapped = loading.load(model)
        data = read_labelled(file, wrapped, label, column, sensitive or [], read_options)
        output.protect(data.files)
        notes, training_pair = data.notes, None
        if train:
            training = read_labelled(train, wrapped, label, column, [], read_options, like=data.table)
            output.protect(training.files)
            notes += training.notes
            training_pair = (training.inputs, training.labels)
        result = unmask.audit(wrapped, data.inputs, data.labels, training_pair, data.columns or None, budget, seed)
    output.deliver(result, notes)
    if fail_on and (failed := result.at_least(fail_on)):
        print(f"unmask: findings of level {fail_on} or worse: {len(failed)}.", file=sys.stderr)
        raise Exit(1)
