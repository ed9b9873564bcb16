"""The arguments that commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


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
Method = Annotated[str, _option(metavar="NAME", help="auto (default), shapley, lime, occlusion, ...")]
Scale = Annotated[str, _option(metavar="NAME", help="auto (default), probability, log-odds, margin or raw.")]
Parts = Annotated[
    Literal["column", "token", "word", "sentence", "line"] | None,
    _option(help="The unit. Default: columns for a table, words for a text."),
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
