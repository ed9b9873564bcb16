"""`unmask slices`: where does the model do worst?"""

from typing import Annotated

from typer import Option

import unmask
from unmask.cli import labelled, options


@options.grouped
def slices(
    model: options.Model,
    file: labelled.File,
    metadata: labelled.Metadata = None,
    examples: Annotated[bool, Option(help="Show the worst errors, with their inputs and reasons.")] = True,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Find the segments on which a model does worst, and its worst errors."""
    with output.working(model, file, folders=True):
        data = reading.read(wrapped := loading.load(model), file, output, None, metadata or (), "--metadata")
        result = unmask.slices(wrapped, data.inputs, data.labels, data.pick(metadata), examples, seed)
    output.deliver(result, data.notes)
