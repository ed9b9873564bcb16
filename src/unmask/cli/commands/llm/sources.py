"""`unmask llm sources`: which parts of a context led to an answer."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.options import Model, Run


@options.grouped
def sources(
    model: Model,
    context: Annotated[list[Path], Argument(help="A text file, or several, each of which is then one source.")],
    question: Annotated[str, Option(metavar="TEXT", help="What was asked about the context.")],
    answer: Annotated[str | None, Option(metavar="TEXT", help="The answer to trace. Default: the model's own.")] = None,
    select: Annotated[str | None, Option(metavar="TEXT", help="Trace only this part of the answer.")] = None,
    parts: Annotated[Literal["document", "sentence", "line", "word"] | None, Option(help="What one source is.")] = None,
    method: options.Method = "auto",
    budget: options.Budget = None,
    seed: options.Seed = 0,
    no_check: options.NoCheck = False,
    encoding: options.Encoding = "utf-8",
    *,
    run: Run,
) -> None:
    """Find the sentences or documents of a context that led to an answer, and check that."""
    from unmask.readers.files import read_text

    texts = [read_text(path, encoding) for path in context]

    def work() -> Any:
        handle, given = run.load(model), texts if texts[1:] else texts[0]
        asking = {"method": method, "budget": budget, "seed": seed, "check": not no_check}
        return unmask.llm.sources(handle, given, question, answer, select, parts, **asking)

    run.deliver(work, model, *context)


COMMANDS = (sources,)
