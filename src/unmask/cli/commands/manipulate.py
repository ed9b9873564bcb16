"""`unmask manipulate`: can a small change to an input move its explanation?"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core.errors import InputError


@options.grouped
def manipulate(
    model: options.Model,
    file: Annotated[Path, Argument(help="An image, or a table of numbers.")],
    towards: Annotated[
        list[str] | None,
        Option(metavar="PART", help="A column or region to point at. Repeatable. Default: where it points least."),
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="FILE", help="Or copy the explanation of another image, or one saved as .json.")
    ] = None,
    row: Annotated[int, Option(min=0, metavar="N", help="The row of a table. Data rows count from 0.")] = 0,
    background: options.Background = None,
    method: Annotated[
        str, Option(metavar="NAME", help="gradient, gradient_x_input, smoothgrad or integrated_gradients.")
    ] = "gradient",
    target: options.Target = None,
    size: Annotated[
        float | None,
        Option(metavar="SHARE", help="The largest change, as a share of the range. Default: 8/255, or 0.05 for a row."),
    ] = None,
    tolerance: Annotated[float, Option(metavar="SHARE", help="How far any probability may move.")] = 0.05,
    softplus: Annotated[
        float | None, Option(metavar="BETA", help="The smoothing to measure; 0 for none. Default: to suit the network.")
    ] = None,
    steps: Annotated[int | None, Option(min=2, metavar="N", help="More steps take longer, and go further.")] = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Look for a barely changed input that keeps a network's answer and moves its explanation."""
    if towards and like:
        raise InputError("--towards and --like both name the target. Drop one.")

    from unmask.readers.single_input import read_input

    with output.working(model, file, background, like):
        aim = unmask.load(like) if like and like.suffix.lower() == ".json" else like or towards or None
        wrapped = loading.load(model)
        single = read_input(wrapped, file, row, None, background, reading.options())
        beta = "auto" if softplus is None else softplus or None
        settings = {"size": size, "tolerance": tolerance, "softplus": beta, "steps": steps, "seed": seed}
        result = unmask.manipulate(wrapped, single.x, aim, method, single.background, target, **settings)
    output.deliver(result, single.notes, single.origin)
