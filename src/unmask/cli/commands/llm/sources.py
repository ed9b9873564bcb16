"""`unmask llm sources`: which parts of a context led to an answer."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.options import LLMOptions, Model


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
    run: LLMOptions,
) -> None:
    """Find the sentences or documents of a context that led to an answer, and check that."""
    from unmask.readers.files import read_text

    texts = [read_text(path, encoding) for path in context]
    with run.working(model, *context):
        sources = texts if len(texts) > 1 else texts[0]
        settings = {"method": method, "budget": budget, "seed": seed, "check": not no_check}
        result = unmask.llm.sources(run.load(model), sources, question, answer, select, parts, **settings)
    run.deliver(result)


COMMANDS = (sources,)
