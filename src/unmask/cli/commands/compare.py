"""`unmask compare`: which method suits this model?"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core import progress
from unmask.core.errors import InputError


@options.grouped
def compare(
    model: options.Model,
    file: Annotated[Path, Argument(help="A table of rows, texts or paths, a .txt file of lines, or a folder.")],
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help="A method to score. Repeatable. Default: all that suit."),
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the right answers.")] = None,
    count: Annotated[int, Option(min=1, metavar="N", help="The most inputs to use.")] = 30,
    column: options.TextColumn = None,
    background: options.Background = None,
    target: options.Target = None,
    foil: options.Foil = None,
    scale: options.Scale = "auto",
    parts: options.Parts = None,
    groups: options.Groups = None,
    budget: options.Budget = None,
    exclude: options.Exclude = None,
    seed: options.Seed = 0,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    loading: options.Loading,
    reading: options.Reading,
) -> None:
    """Score explanation methods on a model and its inputs, and recommend one."""
    from unmask.cli.output import check_files, check_outputs, deliver
    from unmask.cli.progress import working
    from unmask.readers.labelled import read_labelled
    from unmask.readers.table import read_table

    read_options = reading.options()
    asked = options.Asking(target, "auto", scale, parts, groups, budget, exclude, seed).arguments()
    del asked["method"], asked["check"]
    names = [name.strip() for own in methods or () for name in own.split(",")] or None
    check_files(outputs, model, file, background, folders=True)
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        others = None
        if background:
            if handle.input_kind is not None or column or file.is_dir():
                raise InputError("Only the rows of a table are compared with a background. Drop --background.")
            unlabelled = replace(read_options, ignore=(*read_options.ignore, *filter(None, [label])))
            others = read_table(background, handle.schema, unlabelled)
        given = read_labelled(file, handle, label, column, [], read_options, like=others, optional=True)
        check_outputs(outputs or [], given.files)
        rows, notes = (others.frame, (*given.notes, *others.notes)) if others else (None, given.notes)
        labels = given.labels if len(given.labels) else None
        result = unmask.compare(handle, given.inputs, names, rows, labels, count=count, foil=foil, **asked)
    deliver(replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes)))), outputs or [], as_json, expert)
