"""`unmask audit`: is the model right for the wrong reasons?"""

from typing import Annotated

from typer import Option

import unmask
from unmask.cli import labelled, options


@options.grouped
def audit(
    model: options.Model,
    file: labelled.File,
    train: labelled.Train = None,
    sensitive: labelled.Sensitive = None,
    fail_on: labelled.FailOn = None,
    budget: Annotated[int | None, Option(min=500, metavar="N", help="The most inputs to pass to the model.")] = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Look for shortcuts, leaks, unfairness, fragility and memorised training data."""
    with output.working(model, file, train, folders=True):
        data = reading.read(wrapped := loading.load(model), file, output, train, sensitive or ())
        result = unmask.audit(wrapped, data.inputs, data.labels, data.train, data.pick(sensitive), budget, seed)
    output.deliver(result, data.notes)
    labelled.gate(result.at_least(fail_on) if fail_on else (), fail_on)
