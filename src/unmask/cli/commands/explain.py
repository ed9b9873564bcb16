"""`unmask explain`: one answer of one model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.reading.options import ReadOptions
from unmask.core import progress
from unmask.core.errors import InputError, ModelError, listing


def explain(
    model: options.Model,
    file: Annotated[
        Path | None,
        Argument(help="A table (CSV, TSV, Excel, Parquet, JSON Lines) or a .txt file."),
    ] = None,
    text: Annotated[str | None, Option(metavar="TEXT", help="The text to explain, in place of FILE.")] = None,
    row: Annotated[int, Option(min=0, metavar="N", help="The row to explain. Data rows count from 0.")] = 0,
    column: Annotated[str | None, Option(metavar="NAME", help="The column that holds the text.")] = None,
    background: options.Background = None,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    target: options.Target = None,
    method: options.Method = "auto",
    scale: options.Scale = "auto",
    parts: options.Parts = None,
    groups: options.Groups = None,
    budget: options.Budget = None,
    exclude: options.Exclude = None,
    seed: options.Seed = 0,
    no_check: options.NoCheck = False,
    labels: options.Labels = None,
    output_kind: options.OutputKind = None,
    allow_unseen: options.AllowUnseen = False,
    trust_pickle: options.TrustPickle = False,
    trust_remote_code: options.TrustRemoteCode = False,
    ignore: options.Ignore = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    header: options.Header = None,
    no_quotes: options.NoQuotes = False,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
    verbatim: options.Verbatim = False,
) -> None:
    """Explain a model's answer for one table row or one text, and check the explanation."""
    source = _source(file, text)
    if groups and parts not in (None, "column"):
        raise InputError(f"--group joins the columns of a table, so it does not go with --parts {parts}. Drop one.")
    units = _parse_groups(groups) if groups else parts
    reading = ReadOptions(
        encoding=encoding,
        separator="\t" if separator in ("tab", r"\t") else separator,
        quotes=not no_quotes,
        header=header,
        sheet=sheet,
        decimal=decimal,
        date_format=date_format,
        verbatim=verbatim,
        ignore=tuple(ignore or ()),
    )

    from unmask.cli.output import check_outputs, deliver
    from unmask.cli.reading.files import readable
    from unmask.cli.subject import find_subject
    from unmask.cli.working import working

    for path in filter(None, (file, background)):
        with readable(path):  # a mistyped name should not wait for a large model to load
            pass
    check_outputs(outputs or [], [model, file, background])
    with working():
        progress.report("Loading the model", 0, None)
        handle = unmask.wrap(
            model,
            labels=_split(labels) if labels else None,
            output=output_kind,
            allow_unseen=allow_unseen,
            trust_pickle=trust_pickle,
            trust_remote_code=trust_remote_code,
        )
        subject = find_subject(handle, source, row, column, background, reading)
        try:
            result = unmask.explain(
                handle,
                subject.x,
                background=subject.background,
                target=target,
                method=method,
                scale=scale,
                parts=units,
                budget=budget,
                exclude=tuple(name for names in exclude or () for name in _split(names)),
                seed=seed,
                check=not no_check,
            )
        except ModelError as error:
            if handle.schema is not None or isinstance(subject.x, str):
                raise
            raise ModelError(
                f"{error} The model got every column: {listing(subject.x.columns, 20)}. If one is not an "
                "input, such as the label, drop it with --ignore COLUMN."
            ) from error
    notes = (*filter(None, [subject.origin]), *result.notes, *subject.notes)
    deliver(replace(result, notes=notes), outputs or [], as_json, expert)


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
