"""`unmask batch`: every row of a file."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from unmask.cli import options
from unmask.cli.streams import OutputError


@options.grouped
def batch(
    model: options.Model,
    data: Annotated[Path, Argument(help="CSV and its relatives, Parquet, or a folder of Parquet files or images.")],
    out: Annotated[Path, Argument(help="A new or empty folder for the Parquet parts, or one with a job to resume.")],
    background: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rows of real data that stand in for a removed column. Trees can do without."),
    ] = None,
    column: options.TextColumn = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an id, to the result. Repeatable.")
    ] = None,
    as_json: options.Json = False,
    *,
    sharing: options.JobOptions,
    explaining: options.ExplainOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Explain every row of a file into Parquet parts. Run it again to resume."""
    sharing.check()

    from rich.console import Console

    from unmask.batch.checkpoints import BAD_ROWS
    from unmask.batch.explainer import ChunkExplainer
    from unmask.batch.planning import make_plan
    from unmask.batch.request import Request
    from unmask.batch.run import Task, run
    from unmask.batch.summary import page, summarise
    from unmask.cli.progress import working
    from unmask.report.terminal import printable, show

    arguments = explaining.arguments()
    request = Request(
        model, data, background, column, tuple(keep or ()), sharing.rows_per_part, arguments, loading, reading.options()
    )
    with working():
        task = Task(make_plan, ChunkExplainer, summarise)
        summary = run(task, request, out.expanduser(), sharing.workers, sharing.scheduler)
    try:
        if as_json:
            print(json.dumps(summary.to_dict()))
        else:
            show(page(summary, out), Console())
        sys.stdout.flush()
    except OutputError as error:
        error.add_note(f"The values and their summary are saved in {out}.")
        raise
    if left_out := summary.rows - summary.explained:
        print(printable(f"unmask: rows left out: {left_out:,}. See {out / BAD_ROWS}."), file=sys.stderr)
        raise Exit(3)
