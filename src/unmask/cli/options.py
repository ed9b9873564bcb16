"""The arguments that commands share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass, replace
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from unmask.core import progress
from unmask.core.errors import InputError, listing, require
from unmask.models.options import LoadOptions
from unmask.readers.options import ReadOptions
from unmask.readers.options import split_names as split_names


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
    Literal["probability", "logits", "multi-label", "raw", "embedding"] | None,
    _option(help="What the model's numbers are, where that cannot be detected."),
]
Offset = Annotated[str | None, _option(metavar="COLUMN", help="A column that is added to the margin (base_margin).")]
Exposure = Annotated[str | None, _option(metavar="COLUMN", help="A column that multiplies a log-link prediction.")]
Missing = Annotated[float | None, _option(metavar="NUMBER", help="What an XGBoost file's model reads as missing.")]
Threshold = Annotated[
    str | None, _option(metavar="P", help="A cut-off on the second of two classes' probability, or CLASS=P.")
]
AllowUnseen = Annotated[bool, _option("--allow-unseen", help="Pass on new categories that would be refused.")]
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
    str | None, _option(metavar="TEXT", help="Another class, answer or passage: why the target and not this?")
]
Method = Annotated[str, _option(metavar="NAME", help="auto (default), shapley, lime, occlusion, ...")]
Scale = Annotated[str, _option(metavar="NAME", help="auto (default), probability, log-odds, margin, log or raw.")]
Parts = Annotated[
    Literal["column", "correlated", "token", "word", "sentence", "statement", "line"] | None,
    _option(
        help="The unit. Default: columns for a table, words for a text, lines for code. 'correlated' joins columns."
    ),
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
LabelColumn = Annotated[str | None, _option(metavar="COLUMN", help="The column that holds the right answers.")]
TextColumn = Annotated[str | None, _option(metavar="NAME", help="The column that holds the text.")]
Language = Annotated[
    str | None,
    _option(metavar="c|cpp|python", help="Read the text as source code. Default: told by a suffix such as .c or .py."),
]
Ignore = Annotated[
    list[str] | None,
    _option(metavar="COLUMN", help="Keep a column, such as the label, from the model. Repeatable."),
]
LogKeys = Annotated[
    list[str] | None,
    _option("--key", metavar="FIELD=KEY", help="Where a log has a field, as in answer=reply. Repeatable."),
]
Sheet = Annotated[str | None, _option(metavar="NAME", help="The sheet of a workbook.")]
Encoding = Annotated[str, _option(metavar="NAME", help="utf-8 (default), cp1252, utf-16, ...")]
Separator = Annotated[str | None, _option(metavar="CHAR", help="What separates cells: a character, or tab.")]
Header = Annotated[bool | None, _option("--header/--no-header", help="Whether the table has a header row.")]
NoQuotes = Annotated[bool, _option("--no-quotes", help="Quotes in the file are plain text.")]
Decimal = Annotated[str | None, _option(metavar="MARK", help="The decimal mark: . or ,")]
DateFormat = Annotated[str | None, _option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y.")]
Verbatim = Annotated[
    bool, _option("--verbatim", help="Keep missing markers, spaces, dates and codes such as 007 as written.")
]


@dataclass(frozen=True)
class ModelOptions(LoadOptions):
    labels: Labels = None
    output_kind: OutputKind = None
    allow_unseen: AllowUnseen = False
    threshold: Threshold = None
    offset: Offset = None
    exposure: Exposure = None
    missing: Missing = None
    trust_pickle: TrustPickle = False
    trust_remote_code: TrustRemoteCode = False

    def load(self, model: str) -> Any:
        progress.report("Loading the model", 0, None)
        return self.wrap(model)


@dataclass(frozen=True)
class QuestionOptions:
    """What is explained, whatever the method."""

    target: Target = None
    scale: Scale = "auto"
    parts: Parts = None
    groups: Groups = None
    budget: Budget = None
    exclude: Exclude = None
    seed: Seed = 0

    def arguments(self) -> dict[str, Any]:
        """As the library's calls take them."""
        if self.groups and self.parts not in (None, "column"):
            raise InputError(
                f"--group joins the columns of a table, so it does not go with --parts {self.parts}. Drop one."
            )
        return {
            "target": self.target,
            "scale": self.scale,
            "parts": parse_groups(self.groups) if self.groups else self.parts,
            "budget": self.budget,
            "exclude": tuple(split_names(self.exclude)),
            "seed": self.seed,
        }


@dataclass(frozen=True)
class ExplainOptions(QuestionOptions):
    method: Method = "auto"
    no_check: NoCheck = False

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"method": self.method, "check": not self.no_check}


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a file is split into cells."""

    sheet: Sheet = None
    encoding: Encoding = "utf-8"
    separator: Separator = None
    header: Header = None
    no_quotes: NoQuotes = False

    def options(self) -> ReadOptions:
        separator = "\t" if self.separator in ("tab", r"\t") else self.separator
        return ReadOptions(self.encoding, separator, quotes=not self.no_quotes, header=self.header, sheet=self.sheet)


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions):
    ignore: Ignore = None
    decimal: Decimal = None
    date_format: DateFormat = None
    verbatim: Verbatim = False

    def options(self) -> ReadOptions:
        options = super().options().ignoring(*self.ignore or ())
        return replace(options, decimal=self.decimal, date_format=self.date_format, verbatim=self.verbatim)


@dataclass(frozen=True, kw_only=True)
class TextColumnOptions(FileOptions):
    column: TextColumn = None

    def rows(self, file: Path) -> list[str]:
        from unmask.readers.texts import print_notes, read_texts, texts_at

        grid, position = read_texts(file, self.column, self.options())
        print_notes(grid)
        return texts_at(grid, position)


@dataclass(frozen=True)
class JobOptions:
    """How the rows of a whole file are divided and shared."""

    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Share the work among N processes on this machine.")
    ] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Share the work on a running Dask cluster.")] = None
    rows_per_part: Annotated[
        int | None, Option(min=1, metavar="N", help="The rows that are explained and saved together.")
    ] = None

    def check(self) -> None:
        if self.workers and self.scheduler:
            raise InputError("--workers works on this machine and --scheduler on a cluster. Drop one of them.")
        require("pyarrow", "parquet")
        if self.scheduler:
            require("distributed", "cluster")


@dataclass(frozen=True)
class OutputOptions:
    """Where the result goes. A command works inside `working`, and ends with `deliver`."""

    outputs: Outputs = None
    as_json: Json = False
    expert: Expert = False

    @contextmanager
    def working(self, *inputs: Path | str | None, folders: bool = False, of_code: bool = False) -> Iterator[None]:
        """Check the inputs and outputs as `check_files` does, then show the progress of the block."""
        from unmask.cli.output import check_files
        from unmask.cli.progress import working

        check_files(self.outputs or [], inputs, folders, of_code)
        with working():
            yield

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuse to overwrite inputs that only came to light in a table or a folder."""
        from unmask.cli.output import check_outputs

        check_outputs(self.outputs or [], inputs)

    def deliver(self, result: Any, notes: Sequence[str] = (), first_note: str | None = None) -> None:
        """Add notes to the result's own, then save and print it."""
        from unmask.cli.output import deliver

        if first_note:
            result = replace(result, notes=(first_note, *result.notes))
        if notes:
            result = replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes))))
        deliver(result, self.outputs or [], self.as_json, self.expert)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's dataclass parameters as options, and hand the command the dataclasses."""
    parameters = signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}
    fields = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flattened(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    flat = [p for name in parameters for p in fields.get(name, {name: parameters[name]}).values()]
    flattened.__signature__ = Signature([p.replace(kind=Parameter.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    flattened.__annotations__ = {p.name: p.annotation for p in flat}
    return flattened


def parse_keys(keys: Sequence[str] | None) -> dict[str, str]:
    if bad := [key for key in keys or () if not key.partition("=")[2]]:
        raise InputError(f"Write --key as FIELD=KEY, as in answer=reply, not {bad[0]!r}.")
    return dict(key.partition("=")[::2] for key in keys or ())


def parse_groups(groups: list[str]) -> dict[str, list[str]]:
    parsed: dict[str, list[str]] = {}
    for group in groups:
        name, _, listed = (piece.strip() for piece in group.partition("="))
        columns = split_names([listed])
        if not name or not all(columns):
            raise InputError(f"--group {listing([group])} is not NAME=COL,COL. Try --group place=city,country.")
        if name in parsed:
            raise InputError(f"Two groups are named {listing([name])}. Rename one.")
        parsed[name] = columns
    return parsed


def parse_regions(value: str, applies: bool) -> int | tuple[int, ...]:
    if not applies:
        raise InputError("--regions cuts an image, and does not go with a table, a text, --parts or --group. Drop it.")
    if not re.fullmatch(r"\d{1,9}(x\d{1,9})?", value):
        raise InputError(f"--regions {listing([value])} is neither a number, such as 30, nor a grid, such as 7x7.")
    return tuple(map(int, value.split("x"))) if "x" in value else int(value)


def input_source(file: Path | None, text: str | None) -> Path | str:
    """Whichever of FILE and --text was given."""
    if file is not None and text is None:
        return file
    if file is not None or text is None:
        raise InputError("Say what to explain with either a FILE or --text, but not both.")
    if not text.strip():
        raise InputError("--text is empty. Give the text to explain.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("--text is not in this terminal's encoding. Put it in a .txt file and name its --encoding.")
    return text
