"""`unmask drift`: what changed between two periods, and what moved the output?"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options


@options.grouped
def drift(
    model: options.Model,
    before: Annotated[Path, Argument(help="The earlier inputs: a table of rows, texts or image paths, or a folder.")],
    after: Annotated[Path, Argument(help="The later inputs, in the same form.")],
    target: Annotated[str | None, Option(metavar="CLASS", help="The class whose probability is followed.")] = None,
    column: options.TextColumn = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Measure how the inputs shifted between two periods, and which columns moved the output."""
    from unmask.readers.labelled import read_labelled

    read_options = reading.options()
    with output.working(model, before, after, folders=True):
        wrapped = loading.load(model)
        first = read_labelled(before, wrapped, None, column, [], read_options, optional=True)
        second = read_labelled(after, wrapped, None, column, [], read_options, first.table, optional=True)
        output.protect([*first.files, *second.files])
        result = unmask.drift(wrapped, first.inputs, second.inputs, target, seed)
    output.deliver(result, first.notes + second.notes)
