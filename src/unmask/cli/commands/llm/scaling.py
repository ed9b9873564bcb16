"""`unmask llm scaling-law`: fit loss against size and data from a file of runs."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.prompting import Run
from unmask.cli.reading.options import ReadOptions
from unmask.core.errors import InputError, listing

#: For each option, the names by which its column is known without it.
_KNOWN = {
    "parameters": "parameters,params,n,model size,n params,num params,n parameters,num parameters,parameter count",
    "tokens": "tokens,d,training tokens,train tokens,n tokens,num tokens,tokens seen,dataset size,data size",
    "flop": "flop,flops,c,compute,training flop,training flops,training compute",
    "loss": "loss,l,final loss,val loss,valid loss,validation loss,eval loss,test loss,train loss,training loss",
}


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
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    reading: options.Reading,
) -> None:
    """Fit how loss falls with size and data, and find the best split of a compute budget."""
    if tokens is not None and flop is not None:
        raise InputError("--flop stands in for --tokens. Give one of them.")

    def work() -> Any:
        given = {"parameters": parameters, "tokens": tokens, "flop": flop, "loss": loss}
        runs = _read(file, given, reading.options())
        return unmask.llm.scaling_law(*runs, compute=compute, drop_highest=drop_highest, seed=seed)

    Run(outputs, as_json, expert).deliver(work, file)


def _read(file: Path, given: dict[str, str | None], how: ReadOptions) -> tuple[Any, Any, Any]:
    from unmask.cli.reading.layout import name_key
    from unmask.cli.reading.table import read_grid, read_table
    from unmask.core.schema import Column, Schema
    from unmask.report.words import printable

    ignored = set(map(name_key, how.ignore))
    grid = read_grid(file, None, how)
    names = [name for name in grid.names if name_key(name) not in ignored]
    if not grid.header:
        raise InputError(f"{file} has no header. Add a first line such as: parameters,tokens,loss")
    found = {
        role: [own for own in names if name_key(own) in ([name_key(asked)] if asked else _KNOWN[role].split(","))]
        for role, asked in given.items()
    }
    data = "flop" if given["flop"] or (found["flop"] and not found["tokens"] and not given["tokens"]) else "tokens"
    roles = ("parameters", data, "loss")
    for role in roles:
        if len(found[role]) != 1:
            problem = f"has no column {listing([given[role]])}" if given[role] else f"has no one column for the {role}"
            raise InputError(f"{file} {problem}. Give --{role} one of {listing(found[role] or names, 20)}.")
    if len(set(chosen := [found[role][0] for role in roles])) < 3:
        raise InputError(f"The {listing(roles)} would be read from {listing(chosen)}. Name three different columns.")
    table = read_table(file, Schema(tuple(Column(name, "number") for name in chosen)), how)
    values = table.frame.to_numpy(dtype=float, na_value=float("nan"))
    for row, column in zip(*(~(values > 0)).nonzero(), strict=True):
        raise InputError(
            f"{table.grid.where(row)} has no positive number in {listing([chosen[column]])}. Fix or drop it."
        )
    used = ", ".join(f"{role} from {listing([name])}" for role, name in zip(roles, chosen, strict=True))
    print(printable("\n".join([f"Read {used}.", *table.notes])), file=sys.stderr)
    sizes, amounts, losses = values.T
    return sizes, amounts / (6 * sizes) if data == "flop" else amounts, losses


COMMANDS: tuple[Callable[..., None], ...] = (scaling_law,)
