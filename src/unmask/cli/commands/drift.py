"""`unmask drift`: what changed between two periods, and what moved the output?"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import labelled, options


@options.grouped
def drift(
    model: options.Model,
    before: Annotated[Path, Argument(help="The earlier inputs: a table of rows, texts or image paths, or a folder.")],
    after: Annotated[Path, Argument(help="The later inputs, in the same form.")],
    target: Annotated[str | None, Option(metavar="CLASS", help="The class whose probability is followed.")] = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Measure how the inputs shifted between two periods, and which columns moved the output."""

    with output.working(model, before, after, folders=True):
        wrapped = loading.load(model)
        data = reading.read(wrapped, before, output, after, optional=True)
        assert data.train
        result = unmask.drift(wrapped, data.inputs, data.train[0], target, seed)
    output.deliver(result, data.notes)
