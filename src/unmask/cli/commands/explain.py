"""`unmask explain`: one answer of one model."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core import progress
from unmask.core.errors import InputError, ModelError, listing


@options.grouped
def explain(
    model: options.Model,
    file: Annotated[
        Path | None,
        Argument(help="A table (CSV, TSV, Excel, Parquet, JSON Lines), a .txt file, source code or an image."),
    ] = None,
    text: Annotated[str | None, Option(metavar="TEXT", help="The text to explain, in place of FILE.")] = None,
    row: Annotated[int, Option(min=0, metavar="N", help="The row to explain. Data rows count from 0.")] = 0,
    column: options.TextColumn = None,
    language: options.Language = None,
    regions: Annotated[
        str | None, Option(metavar="N|RxC", help="For an image: about N regions (default 50), or a grid such as 7x7.")
    ] = None,
    background: options.Background = None,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    *,
    asking: options.Asking,
    loading: options.Loading,
    reading: options.Reading,
) -> None:
    """Explain a model's answer for one table row, text, image or source file, and check the explanation.

    For source code, OUT may also be a .sarif file.
    """
    source = _source(file, text)
    arguments, read_options = asking.arguments(), reading.options()

    from unmask.cli.output import check_outputs, deliver
    from unmask.cli.reading.files import format_of, readable
    from unmask.cli.subject import IMAGES, find_code, find_subject, is_code
    from unmask.cli.working import working
    from unmask.parts.code import Code
    from unmask.parts.photo import open_photo
    from unmask.results.storage import SARIF, check_destination

    for path in filter(None, (file, background)):
        with readable(path):  # a mistyped name should not wait for a large model to load
            if format_of(path) in IMAGES:
                open_photo(path)
    code = is_code(source, language)
    logs = [own for own in outputs or [] if code and own.suffix.lower() == SARIF and own != file]
    for log in logs:
        check_destination(log, of_code=True)
    check_outputs([own for own in outputs or [] if own not in logs], [model, file, background])
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        if code:
            subject = find_code(handle, source, row, column, background, read_options, language)
        else:
            subject = find_subject(handle, source, row, column, background, read_options)
        if regions is not None:
            arguments["parts"] = _regions(regions, isinstance(subject.x, Path) and arguments["parts"] is None)
        try:
            result = unmask.explain(handle, subject.x, subject.background, **arguments)
        except ModelError as error:
            if handle.schema is not None or isinstance(subject.x, str | Path | Code):
                raise
            raise ModelError(
                f"{error} The model got every column: {listing(subject.x.columns, 20)}. If one is not an "
                "input, such as the label, drop it with --ignore COLUMN."
            ) from error
    notes = (*filter(None, [subject.origin]), *result.notes, *subject.notes)
    deliver(replace(result, notes=notes), outputs or [], as_json, expert)


def _regions(given: str, apply: bool) -> int | tuple[int, ...]:
    if not apply:
        raise InputError("--regions cuts an image, and does not go with a table, a text, --parts or --group. Drop it.")
    if not re.fullmatch(r"\d{1,9}(x\d{1,9})?", given):
        raise InputError(f"--regions {listing([given])} is neither a number, such as 30, nor a grid, such as 7x7.")
    return tuple(map(int, given.split("x"))) if "x" in given else int(given)


def _source(file: Path | None, text: str | None) -> Path | str:
    if file is not None and text is None:
        return file
    if file is not None or text is None:
        raise InputError("Say what to explain with either a FILE or --text, but not both.")
    if not text.strip():
        raise InputError("--text is empty. Give the text to explain.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("--text is not in this terminal's encoding. Put it in a .txt file and name its --encoding.")
    return text
