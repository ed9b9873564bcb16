"""`unmask serve`: a workbench in the browser."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import labelled, options
from unmask.core.errors import InputError

NoOpen = Annotated[bool, Option("--no-open", help="Only print the address, and open no browser.")]


@options.grouped
def serve(
    model: options.Model,
    file: Annotated[
        Path,
        Argument(help="A table of rows, texts or image paths; a folder of images; or a log of questions and passages."),
    ],
    train: labelled.Train = None,
    sensitive: labelled.Sensitive = None,
    favourable: labelled.Favourable = None,
    challenger: Annotated[str | None, Option(metavar="MODEL", help="Another model, to see beside the first.")] = None,
    keys: options.LogKeys = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any other lets others connect, with the token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="By default any free one.")] = 0,
    no_open: NoOpen = False,
    *,
    rival: labelled.ChallengerOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Browse the cases, change a value and see what happens, in a browser. Ctrl-C stops it."""
    from unmask.models.loading import open_model
    from unmask.readers.answer_log import holds_questions

    output = options.OutputOptions()
    with output.working(model, file, train, challenger, folders=True):
        is_table = bool(reading.label or reading.column or train or sensitive)
        if not is_table and (keys or holds_questions(file, reading.encoding)):
            data = _read_questions(file, reading.encoding, options.parse_keys(keys))
            names = filter(None, (model, challenger))
            models = [open_model(name, loading.trust_pickle, loading.trust_remote_code) for name in names]
        else:
            models = [loading.load(model)]
            if challenger:
                models.append(rival.load(challenger, models[0], loading))
            data = reading.read(models[0], file, output, train, sensitive or (), optional=True)
            if challenger and hasattr(data.inputs, "columns"):
                data = _joined(data, reading.read(models[1], file, output, optional=True))
    for note in data.notes:
        print(note)
    unmask.serve(
        models[0],
        data.inputs,
        data.labels,
        challenger=models[1] if challenger else None,
        train=data.train,
        sensitive=data.pick(sensitive),
        favourable=favourable,
        host=host,
        port=port,
        open_browser=not no_open,
    ).wait()


def _joined(data: labelled.Labelled, challenger: labelled.Labelled) -> labelled.Labelled:
    """One table with the columns of both models, since an edit of a row goes to both."""
    from unmask.core.errors import InputError, listing

    ours, theirs = data.inputs, challenger.inputs
    shared = ours.columns.intersection(theirs.columns)
    if differing := [name for name in shared if not ours[name].astype(object).equals(theirs[name].astype(object))]:
        raise InputError(
            f"The two models read the cells in {listing(differing)} differently, so no one row suits both. Serve each "
            "by itself, and compare them with unmask challenge."
        )
    return data._replace(inputs=ours.join(theirs.drop(columns=shared)), notes=data.notes_beside(challenger))


def _read_questions(file: Path, encoding: str, keys: dict[str, str]) -> labelled.Labelled:
    """The lines of a log that the workbench can show, and a note on the others."""
    from unmask.readers.answer_log import read_log

    cases, problems = [], []
    for record in read_log(file, encoding, keys, needs_answer=False):
        if record.problem or record.messages:
            problems.append(f"Line {record.line}: {record.problem or 'It is a transcript.'}")
        else:
            cases.append({"question": record.question, "passages": record.passages, "answer": record.answer})
    if not cases:
        raise InputError(" ".join([f"No line of {file} could be used.", *problems[:1]]))
    notes = (f"Lines left out: {len(problems):,}. {problems[0]}",) if problems else ()
    return labelled.Labelled(cases, None, None, {}, notes)
