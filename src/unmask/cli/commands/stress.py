"""`unmask manipulate` and `unmask fooling`: can a model's explanation be made to lie?"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core import progress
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
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    loading: options.Loading,
    reading: options.Reading,
) -> None:
    """Look for a barely changed input that keeps a network's answer and moves its explanation."""
    if towards and like:
        raise InputError("--towards and --like both name the target. Drop one.")

    from unmask.cli.input_files import find_subject
    from unmask.cli.output import check_files, deliver
    from unmask.cli.progress import working

    check_files(outputs, model, file, background, like)
    aim = unmask.load(like) if like and like.suffix.lower() == ".json" else like or towards or None
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        subject = find_subject(handle, file, row, None, background, reading.options())
        beta = "auto" if softplus is None else softplus or None
        settings = {"size": size, "tolerance": tolerance, "softplus": beta, "steps": steps, "seed": seed}
        result = unmask.manipulate(handle, subject.x, aim, method, subject.background, target, **settings)
    notes = (*filter(None, [subject.origin]), *result.notes, *subject.notes)
    deliver(replace(result, notes=notes), outputs or [], as_json, expert)


@options.grouped
def fooling(
    model: options.Model,
    file: Annotated[Path, Argument(help="A table of real rows, 100 or more.")],
    background: Annotated[
        Path | None, Option(metavar="FILE", help="The background of your SHAP explainer. Default: FILE itself.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="LABEL", help="The class or output to watch. Default: the one that varies most.")
    ] = None,
    seed: options.Seed = 0,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    loading: options.Loading,
    reading: options.Reading,
) -> None:
    """Test whether a table model hides a column from LIME and SHAP by answering their samples differently."""
    from unmask.cli.output import check_files, deliver
    from unmask.cli.progress import working
    from unmask.readers.table import check_ignored, read_table

    read_options = reading.options()
    check_files(outputs, model, file, background)
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        others = read_table(background or file, handle.schema, read_options)
        table = read_table(file, handle.schema, read_options, like=others) if background else others
        check_ignored(handle.schema, [*table.grid.names, *others.grid.names], read_options)
        result = unmask.fooling(handle, table.frame, others.frame if background else None, target, seed=seed)
    notes = tuple(dict.fromkeys((*result.notes, *table.notes, *others.notes)))
    deliver(replace(result, notes=notes), outputs or [], as_json, expert)
