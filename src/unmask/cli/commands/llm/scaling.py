"""`unmask llm scaling-law`: fit loss against size and data from a file of runs."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.options import Run
from unmask.core.errors import InputError, listing
from unmask.readers.options import ReadOptions

#: For each option, the names by which its column is known without it.
_KNOWN = {
    "parameters": "parameters,params,n,model size,n params,num params,n parameters,num parameters,parameter count",
    "tokens": "tokens,d,training tokens,train tokens,n tokens,num tokens,tokens seen,dataset size,data size",
    "flop": "flop,flops,c,compute,training flop,training flops,training compute",
    "loss": "loss,l,final loss,val loss,valid loss,validation loss,eval loss,test loss,train loss,training loss",
}
_UNITS = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "g": 1e9, "billion": 1e9}
_UNITS |= {"t": 1e12, "trillion": 1e12}
_UNIT = f"({'|'.join(_UNITS)})s?"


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
    from unmask.core.schema import Column, Schema
    from unmask.readers.convert import Converter
    from unmask.readers.layout import name_key
    from unmask.readers.table import choose_columns, read_grid
    from unmask.report.words import printable

    ignored = set(map(name_key, how.ignore))
    grid = read_grid(file, None, how)
    names = [name for name in grid.names if name_key(name) not in ignored]
    if not grid.header:
        raise InputError(f"{file} has no header. Add a first line such as: parameters,tokens,loss")
    found = {
        role: [own for own in names if (name_key(own) == name_key(asked) if asked else _heading(own, role)[0])]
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
    rules = choose_columns(grid, Schema(tuple(Column(name, "number") for name in chosen)), how)
    columns, units = list(grid.columns), [_heading(*own)[1] for own in zip(chosen, roles, strict=True)]
    factors = []
    for rule, unit in zip(rules[:2], units, strict=False):
        columns[rule.position], own = _without_units(columns[rule.position], unit)
        factors.append(own)
    converter = Converter(rules, how)
    values = converter(replace(grid, columns=columns)).to_numpy(dtype=float, na_value=float("nan"))
    for row, column in zip(*(~(values > 0)).nonzero(), strict=True):
        raise InputError(f"{grid.where(row)} has no positive number in {listing([chosen[column]])}. Fix or drop it.")
    used = ", ".join(
        f"{role} from {listing([name])}" + f" times {unit:,.0f}" * (unit > 1)
        for role, name, unit in zip(roles, chosen, units, strict=True)
    )
    print(printable("\n".join([f"Read {used}.", *grid.notes, *converter.remarks(grid.source)])), file=sys.stderr)
    sizes, amounts = values.T[:2] * factors
    return sizes, amounts / (6 * sizes) if data == "flop" else amounts, values[:, 2]


def _heading(name: str, role: str) -> tuple[bool, float]:
    """Whether a column's name tells this role, and the unit that it states, as "Params (M)" and "tokens_b" do."""
    known, words = _KNOWN[role].split(","), " ".join(re.findall(r"[^\W_]+", name.casefold()))
    found = re.fullmatch(f"(.+?) (?:in )?{_UNIT}", words)
    if found and role != "loss" and (found[1] in known or name.rstrip().endswith((")", "]"))):
        return found[1] in known, _UNITS[found[2]]
    stem, _, last = words.rpartition(" ")
    return words in known or (stem in known and last in (*known, "nats")), 1.0


def _without_units(cells: Any, unit: float) -> tuple[Any, list[float]]:
    """The cells with 1.3 for "1.3B", and what each is to be multiplied by. `unit` is for those that state none."""
    import numpy as np

    found = [re.fullmatch(rf"(.*[0-9])\s*{_UNIT}", str(own).strip().casefold()) for own in cells]
    if any(found):
        cells = np.array([own[1] if own else cell for own, cell in zip(found, cells, strict=True)], dtype=object)
    return cells, [_UNITS[own[2]] if own else unit for own in found]


COMMANDS: tuple[Callable[..., None], ...] = (scaling_law,)
