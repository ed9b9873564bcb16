"""`unmask explain`: one answer of one model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core.errors import InputError, ModelError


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
    pair: Annotated[
        Path | None, Option(metavar="IMAGE", help="For an embedding model: a second image, to compare FILE with.")
    ] = None,
    row: Annotated[int, Option(min=0, metavar="N", help="The row to explain. Data rows count from 0.")] = 0,
    column: options.TextColumn = None,
    language: options.Language = None,
    regions: Annotated[
        str | None, Option(metavar="N|RxC", help="For an image: about N regions (default 50), or a grid such as 7x7.")
    ] = None,
    background: options.Background = None,
    foil: options.Foil = None,
    *,
    output: options.OutputOptions,
    explaining: options.ExplainOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Explain a model's answer for one table row, text, image or source file, and check the explanation.

    For source code, OUT may also be a .sarif file.
    """
    leading_texts = ([] if question is None else [question]) + (text or [])[:-1]
    source = options.input_source(file, text[-1] if text else None)
    if len(leading_texts) > 1:
        raise InputError("A model reads two texts at most. Give --text twice, or --question with one --text or FILE.")
    arguments, read_options = explaining.arguments(), reading.options()

    from unmask.core.protocols import Comparing, takes_text_pairs
    from unmask.inputs.image.loading import open_image
    from unmask.readers.advice import with_columns
    from unmask.readers.files import is_image_file
    from unmask.readers.single_input import is_code, read_code, read_input

    code = is_code(source, language)
    with output.working(model, file, background, of_code=code):
        for path in (file, pair, background):
            if path and is_image_file(path):
                open_image(path)  # a damaged one should not wait for a large model to load
        wrapped = loading.load(model)
        if code:
            single = read_code(wrapped, source, row, column, background, read_options, language)
        else:
            single = read_input(wrapped, source, row, column, background, read_options)
        if regions is not None:
            arguments["parts"] = options.parse_regions(
                regions, isinstance(single.x, Path) and arguments["parts"] is None
            )
        if leading_texts and not (takes_text_pairs(wrapped) and isinstance(single.x, str)):
            raise InputError(f"{wrapped.name} does not read this as a pair of texts. Give one --text or FILE alone.")
        x: Any = (leading_texts[0], single.x) if leading_texts else single.x
        rival: str | Path | None = foil
        if pair is not None:
            if not (isinstance(wrapped, Comparing) and isinstance(single.x, Path)):
                raise InputError("--pair is for an image FILE and a model that gives embeddings. Drop it.")
            x, rival = (single.x, pair), foil and Path(foil)
        try:
            result = unmask.explain(wrapped, x, single.background, foil=rival, **arguments)
        except ModelError as error:
            raise ModelError(with_columns(error, wrapped, single.x)) from error
    output.deliver(result, single.notes, single.origin)
