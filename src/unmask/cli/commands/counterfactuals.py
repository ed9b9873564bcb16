"""`unmask counterfactuals`: what would change an answer."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core.errors import InputError, listing


def _repeatable(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=f"{help} Repeatable.", show_default=False)


Ranges = Annotated[
    list[str] | None, _repeatable("--range", "COLUMN=LOW:HIGH", "Where a number must lie; an end may be left out.")
]
Derived = Annotated[
    list[str] | None, _repeatable("--derived", "COLUMN=FORMULA", "A column that follows others: total=a+b.")
]
NoDerived = Annotated[bool, Option("--no-derived", help="Do not look for totals and ratios in the data.")]


@dataclass(frozen=True)
class ConstraintOptions:
    fixed: Annotated[list[str] | None, _repeatable("--fixed", "COLUMN", "A column that may not change.")] = None
    increase_only: Annotated[list[str] | None, _repeatable("--increase-only", "COLUMN", "It may only rise.")] = None
    decrease_only: Annotated[list[str] | None, _repeatable("--decrease-only", "COLUMN", "It may only fall.")] = None
    ranges: Ranges = None
    allow: Annotated[list[str] | None, _repeatable("--allow", "COLUMN=VALUE", "A category that it may take.")] = None
    costs: Annotated[list[str] | None, _repeatable("--cost", "COLUMN=N", "How hard it is to change (1).")] = None
    derived: Derived = None
    no_derived: NoDerived = False
    swaps: Annotated[list[str] | None, _repeatable("--swap", "WORD=NEW", "A word that may replace another.")] = None
    no_swaps: Annotated[bool, Option("--no-swaps", help="Only remove words.")] = False

    def arguments(self) -> dict[str, Any]:
        ranges = {
            name: _parse_range(values[-1], "--range") for name, values in _parse_pairs(self.ranges, "--range").items()
        }
        if self.swaps and self.no_swaps:
            raise InputError("--swap does not go with --no-swaps. Drop one.")
        if self.derived and self.no_derived:
            raise InputError("--derived does not go with --no-derived. Drop one.")
        formulas = {name: values[-1] for name, values in _parse_pairs(self.derived, "--derived").items()}
        return {
            "derived": formulas or not self.no_derived,
            "ranges": {**ranges, **_parse_pairs(self.allow, "--allow")},
            "costs": {
                name: _parse_number(values[-1], "--cost") for name, values in _parse_pairs(self.costs, "--cost").items()
            },
            "swaps": _parse_pairs(self.swaps, "--swap") if self.swaps or self.no_swaps else None,
        }

    def columns(self, x: Any) -> dict[str, list[str]]:
        """The constraints that list columns. A comma separates them, unless it is part of a column's name in `x`."""
        return {
            key: options.split_names(getattr(self, key), getattr(x, "columns", ()))
            for key in ("fixed", "increase_only", "decrease_only")
        }


@options.grouped
def counterfactuals(
    model: options.Model,
    file: Annotated[Path | None, Argument(help="A table, a .txt file or an image.")] = None,
    text: Annotated[str | None, Option(metavar="TEXT", help="The text to change, in place of FILE.")] = None,
    row: Annotated[int, Option(min=0, metavar="N", help="The row to change. Data rows count from 0.")] = 0,
    rows: Annotated[
        str | None, Option(metavar="all|FIRST:LAST", help="Change many rows. -o then takes .csv and .xlsx too.")
    ] = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="With --rows, the column that names each row.")
    ] = None,
    column: options.TextColumn = None,
    data: Annotated[
        Path | None,
        Option("--data", "--background", metavar="FILE", help="Real rows (default: FILE itself), or real texts."),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="LABEL|LOW:HIGH", help="The wanted class (default: any other), or the range of a quantity."),
    ] = None,
    count: Annotated[int, Option(min=1, metavar="N", help="The most answers to show.")] = 3,
    max_changes: Annotated[int | None, Option(min=1, metavar="N", help="The most changes in one answer.")] = None,
    confidence: Annotated[float | None, Option(metavar="P", help="The least probability for the class.")] = None,
    margin: Annotated[
        float | None, Option(metavar="P", help="How far past the cut-off, or into the range, an answer must be.")
    ] = None,
    robust: Annotated[bool, Option(help="Give round values that clear a margin and survive a small change.")] = True,
    plausible: Annotated[bool, Option(help="Keep answers near real rows.")] = True,
    prove: Annotated[
        bool | None, Option("--prove/--no-prove", help="Work longer, or not at all, to prove the nearest answer.")
    ] = None,
    regions: Annotated[str | None, Option(metavar="N|RxC", help="For an image: about N regions, or a grid.")] = None,
    budget: options.Budget = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    constraints: ConstraintOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Find small changes to a row, many rows, a text or an image that change the model's answer."""
    source = options.input_source(file, text)
    arguments, read_options = constraints.arguments(), reading.options()
    arguments |= {"count": count, "max_changes": max_changes, "confidence": confidence, "margin": margin}
    arguments |= {"robust": robust, "plausible": plausible, "prove": prove, "budget": budget, "seed": seed}
    if rows is None and id_column:
        raise InputError("--id names many rows. Add --rows all, or drop it.")
    if rows is not None and (file is None or row or column or regions or arguments.pop("swaps") is not None):
        raise InputError("--rows takes a table's rows, and does not go with --row or the options for texts and images.")

    from unmask.cli.output import check_outputs, print_saved, refuse_other_table
    from unmask.readers.many_rows import read_rows
    from unmask.readers.single_input import read_input
    from unmask.workflows.reasons.export import TABLE_SUFFIXES, is_table, write_table

    tables = [path for path in output.outputs or () if rows is not None and is_table(path)]
    check_outputs(tables, [model, file, data], extra=TABLE_SUFFIXES)
    for path in tables:
        refuse_other_table(path, "changed_column", "counterfactuals")
    output = replace(output, outputs=[path for path in output.outputs or () if path not in tables])
    with output.working(model, file, data):
        wrapped = loading.load(model)
        arguments["target"] = _parse_target(target, wrapped)
        if file and rows is not None:
            given = read_rows(wrapped, file, _parse_rows(rows), id_column, data, read_options)
            arguments |= constraints.columns(given.x)
            result: Any = unmask.counterfactuals_many(wrapped, given.x, given.background, **arguments)
        else:
            texts = _read_texts(data, column, read_options) if data and wrapped.input_kind == "text" else None
            given = read_input(wrapped, source, row, column, None if texts else data, read_options, unread=True)
            parts = None if regions is None else options.parse_regions(regions, isinstance(given.x, Path))
            arguments |= constraints.columns(given.x)
            result = unmask.counterfactuals(wrapped, given.x, texts or given.background, parts=parts, **arguments)
    try:
        for path in tables:
            frame = result.to_frame().rename(columns={"part": "changed_column"})
            print_saved(write_table([frame.reset_index(names=id_column or "row", allow_duplicates=True)], path))
    finally:
        output.deliver(result, given.notes, given.origin)


def _parse_rows(argument: str) -> slice:
    if not (ends := re.fullmatch(r"all|([0-9]{0,18}):([0-9]{0,18})", argument)):
        raise InputError(f"--rows takes all or FIRST:LAST, such as 0:99, not {listing([argument])}.")
    return slice(int(ends[1] or 0), int(ends[2]) + 1 if ends[2] else None)


def _read_texts(path: Path, column: str | None, read_options: Any) -> list[str]:
    """Real texts, which suggest words to swap in."""
    from unmask.readers.files import is_prose, read_lines
    from unmask.readers.texts import print_notes, read_texts

    if is_prose(path) and not read_options.separator:
        return read_lines(path, read_options.encoding)
    grid, position = read_texts(path, column, read_options)
    print_notes(grid)
    return [cell for cell in grid.columns[position].tolist() if isinstance(cell, str) and cell.strip()]


def _parse_target(argument: str | None, model: Any) -> Any:
    """A label, LOW:HIGH, or OUTPUT=LOW:HIGH."""
    if argument is None or ":" not in argument or model.output not in (None, "raw") or argument in (model.labels or ()):
        return argument
    output, _, span = argument.rpartition("=")
    return {output: _parse_range(span, "--target")} if output else _parse_range(span, "--target")


def _parse_pairs(argument: list[str] | None, option: str) -> dict[str, list[str]]:
    """The values that a repeatable NAME=VALUE option gives each name."""
    values: dict[str, list[str]] = {}
    for pair in argument or ():
        name, _, value = (piece.strip() for piece in pair.partition("="))
        if not name or not value:
            raise InputError(f"{option} {listing([pair])} needs a name, an equals sign and a value. See --help.")
        values.setdefault(name, []).append(value)
    return values


def _parse_range(argument: str, option: str) -> tuple[Any, ...]:
    if len(ends := argument.split(":")) != 2:
        raise InputError(f"{option} takes LOW:HIGH, such as 12:36 or 12:, not {listing([argument])}.")
    dates = option == "--range" and all(end[4:5] == "-" for end in ends if end)
    return tuple(None if not end.strip() else end if dates else _parse_number(end, option) for end in ends)


def _parse_number(argument: str, option: str) -> float:
    try:
        return float(argument)
    except ValueError:
        raise InputError(f"{option} needs a number, not {listing([argument])}.") from None
