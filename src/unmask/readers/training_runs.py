"""Read a table of training runs, for a scaling law."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.core.schema import Column, Schema, fold_name
from unmask.readers.convert import Converter
from unmask.readers.options import ReadOptions
from unmask.readers.table import choose_columns, has_column, read_grid

#: For each role, the column names that are recognised without its option.
_ALIASES = {
    "parameters": "parameters,params,n,model size,n params,num params,n parameters,num parameters,parameter count",
    "tokens": "tokens,d,training tokens,train tokens,n tokens,num tokens,tokens seen,dataset size,data size",
    "flop": "flop,flops,c,compute,training flop,training flops,training compute",
    "loss": "loss,l,final loss,val loss,valid loss,validation loss,eval loss,test loss,train loss,training loss",
}
_UNITS = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "g": 1e9, "billion": 1e9}
_UNITS |= {"t": 1e12, "trillion": 1e12}
_UNIT = f"({'|'.join(_UNITS)})s?"


def read_runs(file: Path, named: dict[str, str | None], options: ReadOptions) -> tuple[tuple[Any, Any, Any], list[str]]:
    """The runs' parameters, tokens and losses, and notes on how they were read. `named` maps roles to columns."""
    grid = read_grid(file, None, options)
    if not grid.header:
        raise InputError(f"{file} has no header. Add a first line such as: parameters,tokens,loss")
    chosen = _assign_roles(file, [name for name in grid.names if not has_column(options.ignore, name)], named)
    names = list(chosen.values())
    rules = choose_columns(grid, Schema(tuple(Column(name, "number") for name in names)), options)
    columns, factors, sources = list(grid.columns), [], []
    for rule, (role, name) in zip(rules, chosen.items(), strict=True):
        unit = _parse_heading(name, role)[1]
        sources.append(f"{role} from {listing([name])}" + (f" times {unit:,.0f}" if unit > 1 else ""))
        if role != "loss":
            columns[rule.position], multipliers = _strip_units(columns[rule.position], unit)
            factors.append(multipliers)
    converter = Converter(rules, options)
    values = converter(replace(grid, columns=columns)).to_numpy(dtype=float, na_value=np.nan)
    if not (values > 0).all():
        row, column = np.argwhere(~(values > 0))[0]
        raise InputError(f"{grid.where(row)} has no positive number in {listing([names[column]])}. Fix or drop it.")
    parameters, amounts = values.T[:2] * factors
    tokens = amounts / (6 * parameters) if "flop" in chosen else amounts
    notes = [f"Read {', '.join(sources)}.", *grid.notes, *converter.all_notes(grid.source)]
    return (parameters, tokens, values[:, 2]), notes


def _assign_roles(file: Path, names: list[str], named: dict[str, str | None]) -> dict[str, str]:
    """The columns for parameters, for tokens or flop, and for loss, in that order."""

    def fits(name: str, role: str) -> bool:
        return fold_name(name) == fold_name(named[role]) if named[role] else _parse_heading(name, role)[0]

    matches = {role: [name for name in names if fits(name, role)] for role in named}
    use_flop = named["flop"] or (matches["flop"] and not matches["tokens"] and not named["tokens"])
    roles = ("parameters", "flop" if use_flop else "tokens", "loss")
    for role in roles:
        if len(matches[role]) != 1:
            problem = f"has no column {listing([named[role]])}" if named[role] else f"has no one column for the {role}"
            raise InputError(f"{file} {problem}. Give --{role} one of {listing(matches[role] or names, 20)}.")
    chosen = {role: matches[role][0] for role in roles}
    if len(set(chosen.values())) < len(roles):
        raise InputError(
            f"The {listing(roles)} would be read from {listing(chosen.values())}. Name three different columns."
        )
    return chosen


def _parse_heading(name: str, role: str) -> tuple[bool, float]:
    """Whether a column's name fits this role, and the unit that it states, as "Params (M)" and "tokens_b" do."""
    aliases = _ALIASES[role].split(",")
    words = " ".join(re.findall(r"[^\W_]+", name.casefold()))
    match = re.fullmatch(f"(.+?) (?:in )?{_UNIT}", words)
    if match and role != "loss" and (match[1] in aliases or name.rstrip().endswith((")", "]"))):
        return match[1] in aliases, _UNITS[match[2]]
    stem, _, last = words.rpartition(" ")
    return words in aliases or (stem in aliases and last in (*aliases, "nats")), 1.0


def _strip_units(cells: Any, unit: float) -> tuple[Any, list[float]]:
    """The cells with 1.3 for "1.3B", and what each is to be multiplied by. `unit` is for those that state none."""
    matches = [re.fullmatch(rf"(.*[0-9])\s*{_UNIT}", str(cell).strip().casefold()) for cell in cells]
    if any(matches):
        cells = np.array([match[1] if match else cell for match, cell in zip(matches, cells, strict=True)], object)
    return cells, [_UNITS[match[2]] if match else unit for match in matches]
