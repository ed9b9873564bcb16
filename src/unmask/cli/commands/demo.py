"""`unmask demo`: a first report, from a model and data that need no download."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import unmask
from unmask.cli import options
from unmask.cli.commands.serve import NoOpen
from unmask.core.errors import InputError


def demo(
    outputs: Annotated[
        list[Path] | None,
        Option("-o", "--output", metavar="OUT", help="Where to save the report. Default: unmask-demo.html."),
    ] = None,
    gallery: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Instead, write every kind of report that the installed extras allow."),
    ] = None,
    serve: Annotated[bool, Option("--serve", help="Instead, open the workbench on the demo's model.")] = False,
    no_open: NoOpen = False,
    as_json: options.Json = False,
    expert: options.Expert = False,
) -> None:
    """Train a small loan model on made-up data, and explain why it declines one applicant."""
    from unmask.demo import loans

    if serve:
        if outputs or gallery or as_json or expert:
            raise InputError("--serve opens the workbench, so it does not go with -o, --gallery, --json or --expert.")
        past, later = loans.history(), loans.history(1000, seed=1)
        model, challenger = loans.train(*past), loans.train(past[0][:300], past[1][:300])
        print("This is a demo. The loan applicants are made up.")
        settings: dict[str, Any] = {"train": past, "sensitive": "Housing", "favourable": "approved"}
        unmask.serve(model, *later, challenger=challenger, open_browser=not no_open, **settings).wait()
        return
    if gallery is not None:
        if outputs or as_json or expert:
            raise InputError("--gallery writes its own pages, so it does not go with -o, --json or --expert. Drop one.")
        _write_gallery(gallery.expanduser())
        return
    output = options.OutputOptions(outputs or [Path("unmask-demo.html")], as_json, expert)
    with output.working():
        applicants, decisions = loans.history()
        model = loans.train(applicants, decisions)
        result = unmask.explain(model, loans.APPLICANT, background=applicants.head(100))
    note = (
        "This is a demo. The loan applicants are made up, and the model was just trained on "
        f"{len(applicants):,} of them. The explanation and its check are real."
    )
    output.deliver(result, first_note=note)


def _write_gallery(folder: Path) -> None:
    from rich.console import Console

    from unmask.cli.output import print_saved
    from unmask.cli.progress import working
    from unmask.demo.gallery import write
    from unmask.report.terminal import show

    with working():
        index, _ = write(folder)
    show(index, Console(), "plain")
    print_saved(folder / "index.html")
