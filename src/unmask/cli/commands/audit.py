"""`unmask audit`: is the model right for the wrong reasons?"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import unmask
from unmask.cli import options
from unmask.core import progress


@options.grouped
def audit(
    model: options.Model,
    file: Annotated[
        Path,
        Argument(
            help="Labelled data: a table of rows, texts or image paths, or a folder with a folder for each class."
        ),
    ],
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the right answers.")] = None,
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
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    loading: options.Loading,
    reading: options.Reading,
) -> None:
    """Look for shortcuts, leaks, unfairness, fragility and memorised training data."""
    from unmask.cli.output import check_files, check_outputs, deliver
    from unmask.cli.progress import working
    from unmask.readers.labelled import read_labelled

    read_options = reading.options()
    check_files(outputs, model, file, train, folders=True)
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        own = read_labelled(file, handle, label, column, sensitive or [], read_options)
        other = train and read_labelled(train, handle, label, column, [], read_options, like=own.table)
        check_outputs(outputs or [], own.files + (other.files if other else []))
        pair = (other.inputs, other.labels) if other else None
        result = unmask.audit(handle, own.inputs, own.labels, pair, own.groups or None, budget, seed)
    notes = tuple(dict.fromkeys((*result.notes, *own.notes, *(other.notes if other else ()))))
    deliver(replace(result, notes=notes), outputs or [], as_json, expert)
    if fail_on and (failed := result.at_least(fail_on)):
        print(f"unmask: findings of level {fail_on} or worse: {len(failed)}.", file=sys.stderr)
        raise Exit(1)
