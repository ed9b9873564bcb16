"""`unmask slices`: where does the model do worst?"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options


@options.grouped
def slices(
    model: options.Model,
    file: Annotated[
        Path,
        Argument(
            help="Labelled data: a table of rows, texts or image paths, or a folder with a folder for each class."
        ),
    ],
    label: options.LabelColumn = None,
    metadata: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Also slice by this column of the file. Repeatable.")
    ] = None,
    examples: Annotated[bool, Option(help="Show the worst errors, with their inputs and reasons.")] = True,
    column: options.TextColumn = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Find the segments on which a model does worst, and its worst errors."""
    from unmask.readers.labelled import read_labelled

    with output.working(model, file, folders=True):
        wrapped = loading.load(model)
        data = read_labelled(file, wrapped, label, column, metadata or [], reading.options(), extra_option="--metadata")
        output.protect(data.files)
        result = unmask.slices(wrapped, data.inputs, data.labels, data.columns or None, examples, seed)
    output.deliver(result, data.notes)
