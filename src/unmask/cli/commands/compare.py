"""`unmask compare`: which method suits this model?"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core.errors import InputError


@options.grouped
def compare(
    model: options.Model,
    file: Annotated[Path, Argument(help="A table of rows, texts or paths, a .txt file of lines, or a folder.")],
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help="A method to score. Repeatable. Default: all that suit."),
    ] = None,
    label: options.LabelColumn = None,
    count: Annotated[int, Option(min=1, metavar="N", help="The most inputs to use.")] = 30,
    column: options.TextColumn = None,
    background: options.Background = None,
    foil: options.Foil = None,
    *,
    question: options.QuestionOptions,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Score explanation methods on a model and its inputs, and recommend one."""
    from unmask.readers.labelled import read_labelled
    from unmask.readers.table import read_table

    read_options = reading.options()
    arguments = question.arguments()
    with output.working(model, file, background, folders=True):
        wrapped = loading.load(model)
        reference = None
        if background:
            if wrapped.input_kind is not None or column or file.is_dir():
                raise InputError("Only the rows of a table are compared with a background. Drop --background.")
            reference = read_table(background, wrapped.schema, read_options.ignoring(label))
        data = read_labelled(file, wrapped, label, column, [], read_options, like=reference, optional=True)
        output.protect(data.files)
        rows = reference.frame if reference else None
        names = options.split_names(methods) or None
        result = unmask.compare(wrapped, data.inputs, names, rows, data.labels, count=count, foil=foil, **arguments)
    output.deliver(result, [*data.notes, *(reference.notes if reference else ())])
