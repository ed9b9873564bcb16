"""`unmask llm sources`: which parts of a context led to an answer."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core import progress


def sources(
    model: options.Model,
    context: Annotated[list[Path], Argument(help="A text file, or several, each of which is then one source.")],
    question: Annotated[str, Option(metavar="TEXT", help="What was asked about the context.")],
    answer: Annotated[str | None, Option(metavar="TEXT", help="The answer to trace. Default: the model's own.")] = None,
    select: Annotated[str | None, Option(metavar="TEXT", help="Trace only this part of the answer.")] = None,
    parts: Annotated[Literal["document", "sentence", "line", "word"] | None, Option(help="What one source is.")] = None,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    expert: options.Expert = False,
    method: options.Method = "auto",
    budget: options.Budget = None,
    seed: options.Seed = 0,
    no_check: options.NoCheck = False,
    encoding: options.Encoding = "utf-8",
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Find the sentences or documents of a context that led to an answer, and check that."""
    from unmask.cli.output import check_outputs, deliver
    from unmask.cli.reading.files import read_text
    from unmask.cli.working import working

    texts = [read_text(path, encoding) for path in context]
    check_outputs(outputs or [], [model, *context])
    with working():
        progress.report("Loading the model", 0, None)
        handle, given = unmask.wrap(model, trust_remote_code=trust_remote_code), texts if texts[1:] else texts[0]
        asking = {"method": method, "budget": budget, "seed": seed, "check": not no_check}
        result = unmask.llm.sources(handle, given, question, answer, select, parts, **asking)
    deliver(result, outputs or [], as_json, expert)


COMMANDS = (sources,)
