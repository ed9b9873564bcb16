"""`unmask fooling`: does a model hide a column from LIME and SHAP?"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options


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
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Test whether a table model hides a column from LIME and SHAP by answering their samples differently."""
    from unmask.readers.table import read_with_background

    read_options = reading.options()
    with output.working(model, file, background):
        wrapped = loading.load(model)
        table, reference = read_with_background(file, background, wrapped.schema, read_options)
        result = unmask.fooling(wrapped, table.frame, reference.frame if background else None, target, seed=seed)
    output.deliver(result, [*table.notes, *reference.notes])
