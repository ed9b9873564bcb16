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
from unmask.core.protocols import takes_text_pairs


@options.grouped
def explain(
    model: options.Model,
    file: Annotated[
        Path | None,
        Argument(help="A table (CSV, TSV, Excel, Parquet, JSON Lines), a .txt file, source code or an image."),
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="TEXT", help="The text to explain, in place of FILE. Twice for a pair.")
    ] = None,
    question: Annotated[
        str | None,
        Option(metavar="TEXT", help="A question or query: the first of a pair. FILE or --text is the second."),
    ] = None,
    row: Annotated[int, Option(min=0, metavar="N", help="The row to explain. Data rows count from 0.")] = 0,
    column: options.TextColumn = None,
    language: options.Language = None,
    regions: Annotated[
        str | None, Option(metavar="N|RxC", help="For an image: about N regions (default 50), or a grid such as 7x7.")
    ] = None,
    background: options.Background = None,
    foil: options.Foil = None,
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
    firsts = ([] if question is None else [question]) + (text or [])[:-1]
    source = source_of(file, text[-1] if text else None)
    if len(firsts) > 1:
        raise InputError("A model reads two texts at most. Give --text twice, or --question with one --text or FILE.")
    arguments, read_options = asking.arguments(), reading.options()

    from unmask.cli.input_files import find_code, find_subject, is_code
    from unmask.cli.output import check_files, deliver
    from unmask.cli.progress import working
    from unmask.inputs.image.loading import open_image
    from unmask.readers.advice import with_columns
    from unmask.readers.files import IMAGES, format_of

    code = is_code(source, language)
    check_files(outputs, model, file, background, of_code=code)
    for path in filter(None, (file, background)):
        if format_of(path) in IMAGES:
            open_image(path)  # a damaged one should not wait for a large model to load
    with working():
        progress.report("Loading the model", 0, None)
        handle = loading.wrap(model)
        if code:
            subject = find_code(handle, source, row, column, background, read_options, language)
        else:
            subject = find_subject(handle, source, row, column, background, read_options)
        if regions is not None:
            arguments["parts"] = regions_of(regions, isinstance(subject.x, Path) and arguments["parts"] is None)
        if firsts and not (takes_text_pairs(handle) and isinstance(subject.x, str)):
            raise InputError(f"{handle.name} does not read this as a pair of texts. Give one --text or FILE alone.")
        x = (firsts[0], subject.x) if firsts else subject.x
        try:
            result = unmask.explain(handle, x, subject.background, foil=foil, **arguments)
        except ModelError as error:
            raise ModelError(with_columns(error, handle, subject.x)) from error
    notes = (*filter(None, [subject.origin]), *result.notes, *subject.notes)
    deliver(replace(result, notes=notes), outputs or [], as_json, expert)


def regions_of(given: str, apply: bool) -> int | tuple[int, ...]:
    if not apply:
        raise InputError("--regions cuts an image, and does not go with a table, a text, --parts or --group. Drop it.")
    if not re.fullmatch(r"\d{1,9}(x\d{1,9})?", given):
        raise InputError(f"--regions {listing([given])} is neither a number, such as 30, nor a grid, such as 7x7.")
    return tuple(map(int, given.split("x"))) if "x" in given else int(given)


def source_of(file: Path | None, text: str | None) -> Path | str:
    if file is not None and text is None:
        return file
    if file is not None or text is None:
        raise InputError("Say what to explain with either a FILE or --text, but not both.")
    if not text.strip():
        raise InputError("--text is empty. Give the text to explain.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("--text is not in this terminal's encoding. Put it in a .txt file and name its --encoding.")
    return text
