"""`unmask llm scaling-law`: fit loss against size and data from a file of runs."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core.errors import InputError


def _column(holds: str) -> Any:
    return Option(metavar="COLUMN", help=f"The column of {holds}. Default: told by its name.")


@options.grouped
def scaling_law(
    file: Annotated[Path, Argument(help="A table with a training run in each row.")],
    parameters: Annotated[str | None, _column("model sizes")] = None,
    tokens: Annotated[str | None, _column("training tokens")] = None,
    flop: Annotated[str | None, _column("training compute, in place of tokens")] = None,
    loss: Annotated[str | None, _column("final losses")] = None,
    compute: Annotated[float | None, Option(metavar="FLOP", help="The budget to split, such as 5.76e23.")] = None,
    drop_highest: Annotated[int, Option(min=0, metavar="N", help="Leave out the N runs of highest loss.")] = 0,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    reading: options.TableOptions,
) -> None:
    """Fit how loss falls with size and data, and find the best split of a compute budget."""
    if tokens is not None and flop is not None:
        raise InputError("--flop stands in for --tokens. Give one of them.")

    from unmask.readers.training_runs import read_runs
    from unmask.report.words import printable

    with output.working(file):
        named = {"parameters": parameters, "tokens": tokens, "flop": flop, "loss": loss}
        runs, notes = read_runs(file, named, reading.options())
        print(printable("\n".join(notes)), file=sys.stderr)
        result = unmask.llm.scaling_law(*runs, compute=compute, drop_highest=drop_highest, seed=seed)
    output.deliver(result)


COMMANDS: tuple[Callable[..., None], ...] = (scaling_law,)
