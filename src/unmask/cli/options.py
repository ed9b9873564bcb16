"""The arguments that commands share."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from unmask.core.errors import InputError, listing
from unmask.models.options import LoadOptions
from unmask.readers.options import ReadOptions


def _option(*names: str, help: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False)


# The model
Model = Annotated[
    str,
    Argument(
        help="A Hugging Face name or folder, a booster file, .skops, .onnx, module:attribute or a pickle.",
    ),
]
Labels = Annotated[str | None, _option(metavar="A,B", help="The names of the model's classes, in its order.")]
OutputKind = Annotated[
    Literal["probability", "logits", "multi-label", "raw"] | None,
    _option(help="What the model's numbers are, where that cannot be detected."),
]
AllowUnseen = Annotated[bool, _option("--allow-unseen", help="Pass on categories that the model never saw.")]
TrustPickle = Annotated[bool, _option("--trust-pickle", help="Load a pickle or joblib file, which runs its code.")]
TrustRemoteCode = Annotated[bool, _option("--trust-remote-code", help="Run a Hugging Face model's own code.")]

# The explanation
Background = Annotated[
    Path | None,
    _option(metavar="FILE", help="Rows of real data that stand in for a removed column. Default: FILE itself."),
]
Target = Annotated[
    str | None, _option(metavar="LABEL", help="The class or output to explain. Default: the predicted one.")
]
Foil = Annotated[
    str | None, _option(metavar="TEXT", help="For a model that answers with a text: why the target and not this?")
]
Method = Annotated[str, _option(metavar="NAME", help="auto (default), shapley, lime, occlusion, ...")]
Scale = Annotated[str, _option(metavar="NAME", help="auto (default), probability, log-odds, margin or raw.")]
Parts = Annotated[
    Literal["column", "token", "word", "sentence", "statement", "line"] | None,
    _option(help="The unit. Default: columns for a table, words for a text, lines for code."),
]
Groups = Annotated[
    list[str] | None,
    _option("--group", metavar="NAME=COL,COL", help="Treat columns as one part. Repeatable."),
]
Budget = Annotated[
    int | None, Option(min=1, metavar="N", help="The most inputs that the method may pass to the model.")
]
Exclude = Annotated[list[str] | None, _option(metavar="NAME", help="Keep a method out of auto. Repeatable.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
NoCheck = Annotated[bool, _option("--no-check", help="Do not test the explanation against the model.")]

# The result
Outputs = Annotated[
    list[Path] | None,
    _option("-o", "--output", metavar="OUT", help="Save as .html, .json, .png or .svg. Repeatable."),
]
Json = Annotated[bool, _option("--json", help="Print JSON, and nothing else, to standard output.")]
Expert = Annotated[bool, _option("--expert", help="Show error bars, scales and settings.")]

# Reading files
TextColumn = Annotated[str | None, _option(metavar="NAME", help="The column that holds the text.")]
Language = Annotated[
    str | None,
    _option(metavar="c|cpp|python", help="Read the text as source code. Default: told by a suffix such as .c or .py."),
]
Ignore = Annotated[
    list[str] | None,
    _option(metavar="COLUMN", help="Keep a column, such as the label, from the model. Repeatable."),
]
Sheet = Annotated[str | None, _option(metavar="NAME", help="The sheet of a workbook.")]
Encoding = Annotated[str, _option(metavar="NAME", help="utf-8 (default), cp1252, utf-16, ...")]
Separator = Annotated[str | None, _option(metavar="CHAR", help="What separates cells: a character, or tab.")]
Header = Annotated[bool | None, _option("--header/--no-header", help="Whether the table has a header row.")]
NoQuotes = Annotated[bool, _option("--no-quotes", help="Quotes in the file are plain text.")]
Decimal = Annotated[str | None, _option(metavar="MARK", help="The decimal mark: . or ,")]
DateFormat = Annotated[str | None, _option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y.")]
Verbatim = Annotated[
    bool, _option("--verbatim", help="Keep text as written, where the model does not reveal its categories.")
]


@dataclass(frozen=True)
class Loading(LoadOptions):
    labels: Labels = None
    output_kind: OutputKind = None
    allow_unseen: AllowUnseen = False
    trust_pickle: TrustPickle = False
    trust_remote_code: TrustRemoteCode = False


@dataclass(frozen=True)
class Asking:
    target: Target = None
    method: Method = "auto"
    scale: Scale = "auto"
    parts: Parts = None
    groups: Groups = None
    budget: Budget = None
    exclude: Exclude = None
    seed: Seed = 0
    no_check: NoCheck = False

    def arguments(self) -> dict[str, Any]:
        """As `unmask.explain` takes them."""
        if self.groups and self.parts not in (None, "column"):
            raise InputError(
                f"--group joins the columns of a table, so it does not go with --parts {self.parts}. Drop one."
            )
        return {
            "target": self.target,
            "method": self.method,
            "scale": self.scale,
            "parts": _parse_groups(self.groups) if self.groups else self.parts,
            "budget": self.budget,
            "exclude": tuple(name for names in self.exclude or () for name in _split(names)),
            "seed": self.seed,
            "check": not self.no_check,
        }


@dataclass(frozen=True)
class Reading:
    ignore: Ignore = None
    sheet: Sheet = None
    encoding: Encoding = "utf-8"
    separator: Separator = None
    header: Header = None
    no_quotes: NoQuotes = False
    decimal: Decimal = None
    date_format: DateFormat = None
    verbatim: Verbatim = False

    def options(self) -> ReadOptions:
        return ReadOptions(
            encoding=self.encoding,
            separator="\t" if self.separator in ("tab", r"\t") else self.separator,
            quotes=not self.no_quotes,
            header=self.header,
            sheet=self.sheet,
            decimal=self.decimal,
            date_format=self.date_format,
            verbatim=self.verbatim,
            ignore=tuple(self.ignore or ()),
        )


@dataclass(frozen=True, kw_only=True)
class ReadingTexts:
    """The part of `Reading` that bears on a column of texts."""

    column: TextColumn = None
    sheet: Sheet = None
    encoding: Encoding = "utf-8"
    separator: Separator = None
    header: Header = None
    no_quotes: NoQuotes = False

    def rows(self, file: Path) -> list[str]:
        from unmask.readers.texts import print_notes, read_texts, text_at

        how = Reading(None, self.sheet, self.encoding, self.separator, self.header, self.no_quotes).options()
        grid, position = read_texts(file, self.column, how)
        print_notes(grid)
        return [text_at(grid, position, row) for row in range(len(grid.lines))]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's dataclass parameters as options, and hand the command the dataclasses."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    fields = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**given: Any) -> None:
        made = {name: group(**{field: given.pop(field) for field in fields[name]}) for name, group in groups.items()}
        command(**given, **made)

    shown = [each for name in own for each in fields.get(name, {name: own[name]}).values()]
    flat.__signature__ = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in shown])  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in shown}
    return flat


def _split(items: str) -> list[str]:
    return [item.strip() for item in items.split(",")]


def _parse_groups(groups: list[str]) -> dict[str, list[str]]:
    parsed: dict[str, list[str]] = {}
    for group in groups:
        name, _, columns = (piece.strip() for piece in group.partition("="))
        if not name or not all(_split(columns)):
            raise InputError(f"--group {listing([group])} is not NAME=COL,COL. Try --group place=city,country.")
        if name in parsed:
            raise InputError(f"Two groups are named {listing([name])}. Rename one.")
        parsed[name] = _split(columns)
    return parsed
