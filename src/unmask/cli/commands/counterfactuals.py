"""`unmask counterfactuals`: what would change one answer."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.explain import regions_of, source_of
from unmask.core import progress
from unmask.core.errors import InputError, listing


def _repeatable(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=f"{help} Repeatable.", show_default=False)


@dataclass(frozen=True)
class Rules:
    fixed: Annotated[list[str] | None, _repeatable("--fixed", "COLUMN", "A column that may not change.")] = None
    increase_only: Annotated[list[str] | None, _repeatable("--increase-only", "COLUMN", "It may only rise.")] = None
    decrease_only: Annotated[list[str] | None, _repeatable("--decrease-only", "COLUMN", "It may only fall.")] = None
    ranges: Annotated[
        list[str] | None, _repeatable("--range", "COLUMN=LOW:HIGH", "Where a number must lie; an end may be left out.")
    ] = None
    allow: Annotated[list[str] | None, _repeatable("--allow", "COLUMN=VALUE", "A category that it may take.")] = None
    costs: Annotated[list[str] | None, _repeatable("--cost", "COLUMN=N", "How hard it is to change (1).")] = None
    swaps: Annotated[list[str] | None, _repeatable("--swap", "WORD=NEW", "A word that may replace another.")] = None
    no_swaps: Annotated[bool, Option("--no-swaps", help="Only remove words.")] = False

    def arguments(self) -> dict[str, Any]:
        ranges: dict[str, Any] = {name: _span(own[-1], "--range") for name, own in _pairs(self.ranges, "--range")}
        if self.swaps and self.no_swaps:
            raise InputError("--swap does not go with --no-swaps. Drop one.")
        return {
            "fixed": self.fixed or (),
            "increase_only": self.increase_only or (),
            "decrease_only": self.decrease_only or (),
            "ranges": ranges | dict(_pairs(self.allow, "--allow")),
            "costs": {name: _number(own[-1], "--cost") for name, own in _pairs(self.costs, "--cost")},
            "swaps": dict(_pairs(self.swaps, "--swap")) if self.swaps or self.no_swaps else None,
        }


@options.grouped
def counterfactuals(
    model: options.Model,
    file: Annotated[Path | None, Argument(help="A table, a .txt file or an image.")] = None,
    text: Annotated[str | None, Option(metavar="TEXT", help="The text to change, in place of FILE.")] = None,
    row: Annotated[int, Option(min=0, metavar="N", help="The row to change. Data rows count from 0.")] = 0,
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
    plausible: Annotated[bool, Option(help="Keep answers near real rows.")] = True,
    prove: Annotated[
        bool | None, Option("--prove/--no-prove", help="Work longer, or not at all, to prove the nearest answer.")
    ] = None,
    regions: Annotated[str | None, Option(metavar="N|RxC", help="For an image: about N regions, or a grid.")] = None,
    budget: options.Budget = None,
    seed: options.Seed = 0,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    rules: Rules,
    loading: options.Loading,
    reading: options.Reading,
) -> None:
    """Find the smallest changes to a row, text or image that change the model's answer."""
    source, arguments, read_options = source_of(file, text), rules.arguments(), reading.options()

    from unmask.cli.input_files import find_subject
    from unmask.cli.output import check_files, deliver
    from unmask.cli.progress import working

    check_files(outputs, model, file, data)
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        texts = _texts(data, column, read_options) if data and handle.input_kind == "text" else None
        subject = find_subject(handle, source, row, column, None if texts else data, read_options)
        result = unmask.counterfactuals(
            handle,
            subject.x,
            texts or subject.background,
            _target(target, handle),
            count,
            max_changes=max_changes,
            confidence=confidence,
            plausible=plausible,
            prove=prove,
            parts=None if regions is None else regions_of(regions, isinstance(subject.x, Path)),
            budget=budget,
            seed=seed,
            **arguments,
        )
    notes = (*filter(None, [subject.origin]), *result.notes, *subject.notes)
    deliver(replace(result, notes=notes), outputs or [], as_json, expert)


def _texts(path: Path, column: str | None, how: Any) -> list[str]:
    """Real texts, which suggest words to swap in."""
    from unmask.readers.files import is_prose, read_lines
    from unmask.readers.texts import print_notes, read_texts

    if is_prose(path) and not how.separator:
        return read_lines(path, how.encoding)
    grid, position = read_texts(path, column, how)
    print_notes(grid)
    return [own for own in grid.columns[position].tolist() if isinstance(own, str) and own.strip()]


def _target(given: str | None, model: Any) -> Any:
    """A label, LOW:HIGH, or OUTPUT=LOW:HIGH."""
    if given is None or ":" not in given or model.output not in (None, "raw") or given in (model.labels or ()):
        return given
    output, _, span = given.rpartition("=")
    return {output: _span(span, "--target")} if output else _span(span, "--target")


def _pairs(given: list[str] | None, option: str) -> list[tuple[str, list[str]]]:
    found: dict[str, list[str]] = {}
    for pair in given or ():
        name, _, value = (piece.strip() for piece in pair.partition("="))
        if not name or not value:
            raise InputError(f"{option} {listing([pair])} needs a name, an equals sign and a value. See --help.")
        found.setdefault(name, []).append(value)
    return list(found.items())


def _span(given: str, option: str) -> tuple[Any, ...]:
    if len(ends := given.split(":")) != 2:
        raise InputError(f"{option} takes LOW:HIGH, such as 12:36 or 12:, not {listing([given])}.")
    dates = option == "--range" and all(end[4:5] == "-" for end in ends if end)
    return tuple(None if not end.strip() else end if dates else _number(end, option) for end in ends)


def _number(given: str, option: str) -> float:
    try:
        return float(given)
    except ValueError:
        raise InputError(f"{option} needs a number, not {listing([given])}.") from None
