"""`unmask visualize`: the input that a class or a unit responds to most."""

from typing import Annotated

from typer import Option

import unmask
from unmask.cli import options
from unmask.core.errors import InputError


@options.grouped
def visualize(
    model: options.Model,
    target: Annotated[str | None, Option(metavar="LABEL", help="The class or output to raise.")] = None,
    layer: Annotated[str | None, Option(metavar="NAME", help="In place of a target: a layer, with --unit.")] = None,
    unit: Annotated[int | None, Option(min=0, metavar="N", help="The channel or neuron of that layer.")] = None,
    shape: Annotated[
        str | None, Option(metavar="1,28,28", help="For a bare torch module, the shape of one input.")
    ] = None,
    bounds: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="With --shape, its range. Default: -1 1.")
    ] = None,
    steps: Annotated[int | None, Option(min=2, metavar="N", help="More steps take longer, and score higher.")] = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
) -> None:
    """Make the picture or array that a class or a unit of a network responds to most."""
    if shape is not None and not all(length.strip().isdecimal() for length in shape.split(",")):
        raise InputError("--shape is whole numbers with commas between them, such as 1,28,28.")
    lengths = None if shape is None else tuple(map(int, shape.split(",")))

    from unmask.workflows.visualize.api import STEPS

    with output.working(model):
        wrapped = loading.load(model)
        result = unmask.visualize(wrapped, target, layer, unit, lengths, bounds=bounds, steps=steps or STEPS, seed=seed)
    output.deliver(result)
