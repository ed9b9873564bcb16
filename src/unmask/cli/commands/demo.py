"""`unmask demo`: a first report, from a model and data that need no download."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import unmask
from unmask.cli import options


def demo(
    outputs: Annotated[
        list[Path] | None,
        Option("-o", "--output", metavar="OUT", help="Where to save the report. Default: unmask-demo.html."),
    ] = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
) -> None:
    """Train a small loan model on made-up data, and explain why it declines one applicant."""
    from unmask.cli import loans
    from unmask.cli.output import check_outputs, deliver
    from unmask.cli.working import working

    outputs = outputs or [Path("unmask-demo.html")]
    check_outputs(outputs)
    with working():
        applicants, decisions = loans.history()
        model = loans.train(applicants, decisions)
        result = unmask.explain(model, loans.APPLICANT, background=applicants.head(100))
    note = (
        "This is a demo. The loan applicants are made up, and the model was just trained on "
        f"{len(applicants):,} of them. The explanation and its check are real."
    )
    deliver(replace(result, notes=(note, *result.notes)), outputs, as_json, expert)
