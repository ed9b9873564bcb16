"""`unmask serve`: a workbench in the browser."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import labelled, options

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
    challenger_threshold: labelled.ChallengerThreshold = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any other lets others connect, with the token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="By default any free one.")] = 0,
    no_open: NoOpen = False,
    *,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Browse the cases, change a value and see what happens, in a browser. Ctrl-C stops it."""
    output = options.OutputOptions()
    with output.working(model, file, train, challenger, folders=True):
        models = [loading.load(model)]
        models += [labelled.load_challenger(challenger, loading, challenger_threshold)] if challenger else []
        data = reading.read(models, file, output, train, sensitive or (), optional=True)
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
