"""`unmask effects`: how the output follows each column."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import unmask
from unmask.cli import labelled, options
from unmask.core.errors import InputError, listing


def _repeatable(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=f"{help} Repeatable.", show_default=False)


Increasing = Annotated[
    list[str] | None, _repeatable("--increasing", "COLUMN", "Test that the output never falls as this column rises.")
]
Decreasing = Annotated[
    list[str] | None, _repeatable("--decreasing", "COLUMN", "Test that the output never rises as this column rises.")
]


def stated_directions(increasing: list[str] | None, decreasing: list[str] | None) -> dict[str, Any] | None:
    rising, falling = options.split_names(increasing), options.split_names(decreasing)
    if both := set(rising) & set(falling):
        raise InputError(f"{listing(both)} is given to both --increasing and --decreasing. Drop one.")
    return dict.fromkeys(rising, "increasing") | dict.fromkeys(falling, "decreasing") or None


@options.grouped
def effects(
    model: options.Model,
    file: Annotated[Path, Argument(help="Rows of real data: CSV and its relatives, Excel or Parquet.")],
    columns: Annotated[
        list[str] | None, _repeatable("--column", "COLUMN", "A column to follow. Default: the six that matter most.")
    ] = None,
    pairs: Annotated[list[str] | None, _repeatable("--pair", "COL,COL", "Two columns to map together.")] = None,
    kind: Annotated[
        Literal["auto", "pdp", "ale"], Option(help="Partial dependence or ALE. auto takes ALE for correlated columns.")
    ] = "auto",
    grids: Annotated[list[str] | None, _repeatable("--grid", "COLUMN=A,B", "The values to try.")] = None,
    increasing: Increasing = None,
    decreasing: Decreasing = None,
    target: Annotated[
        str | None, Option(metavar="LABEL", help="The class to follow. Default: the positive of two, or else each.")
    ] = None,
    scale: options.Scale = "auto",
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Use only this many of the rows.")] = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledRowOptions,
) -> None:
    """Show how the output follows columns. Exits with 1 if a stated direction is broken."""
    monotone, grid = stated_directions(increasing, decreasing), {}
    for text in grids or ():
        name, equals, values = text.partition("=")
        if not equals:
            raise InputError(f"--grid {listing([text])} is not COLUMN=A,B. Try --grid age=20,40,60.")
        grid[name.strip()] = options.split_names([values])
    paired = [tuple(options.split_names([pair])) for pair in pairs or ()]
    if any(len(pair) != 2 for pair in paired):
        raise InputError("--pair takes two columns, as in --pair age,income.")
    chosen = [*options.split_names(columns), *paired] or None
    with output.working(model, file):
        data = reading.read(wrapped := loading.load(model), file, output, optional=True)
        result = unmask.effects(
            wrapped,
            data.inputs,
            chosen,
            kind,
            grid or None,
            scale,
            target=target,
            monotone=monotone,
            sample=sample,
            seed=seed,
        )
    output.deliver(result, data.notes)
    if result.concerns:
        print(f"unmask: stated directions that are broken: {len(result.concerns)}.", file=sys.stderr)
        raise Exit(1)
