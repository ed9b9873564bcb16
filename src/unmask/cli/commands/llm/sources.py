"""`unmask llm sources`: which parts of a context led to an answer."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.options import MODEL_HELP, LLMOptions
from unmask.cli.commands.llm.server_options import ServerOptions


@options.grouped
def sources(
    model: Annotated[str, Argument(help=f"{MODEL_HELP} Or a function. With --server, the model's name there.")],
    context: Annotated[list[Path], Argument(help="A text file, or several, each of which is then one source.")],
    question: Annotated[str, Option(metavar="TEXT", help="What was asked about the context.")],
    answer: Annotated[str | None, Option(metavar="TEXT", help="The answer to trace. Default: the model's own.")] = None,
    select: Annotated[str | None, Option(metavar="TEXT", help="Trace only this part of the answer.")] = None,
    parts: Annotated[Literal["document", "sentence", "line", "word"] | None, Option(help="What one source is.")] = None,
    template: Annotated[
        str | None, Option(metavar="TEXT", help="The prompt's wording, with {context} and {question}.")
    ] = None,
    judge: Annotated[
        str | None,
        Option(metavar="MODEL", help="What judges support: an entailment model, module:function, self or none."),
    ] = None,
    method: options.Method = "auto",
    budget: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The most passes of the model, or requests to a server or function."),
    ] = None,
    temperature: Annotated[float | None, Option(metavar="T", help="For a server. Default: its own.")] = None,
    length: Annotated[int | None, Option(min=1, metavar="N", help="The longest reply from a server.")] = None,
    cache_key: Annotated[
        str | None,
        Option(metavar="NAME", help="Cache a function's replies under this name. Change it with the function."),
    ] = None,
    seed: options.Seed = 0,
    no_check: options.NoCheck = False,
    encoding: options.Encoding = "utf-8",
    *,
    remote: ServerOptions,
    run: LLMOptions,
) -> None:
    """Find the sentences or documents of a context that led to an answer, and check that."""
    from unmask.readers.files import read_text

    texts = [read_text(path, encoding) for path in context]
    settings = remote.arguments() | {"cache_key": cache_key, "temperature": temperature, "length": length}
    settings |= {"template": template, "method": method, "budget": budget, "seed": seed, "check": not no_check}
    with run.working(model, judge, *context):
        sources = texts if len(texts) > 1 else texts[0]
        settings["judge"] = run.load_judge(judge)
        result = unmask.llm.sources(remote.model(model, run), sources, question, answer, select, parts, **settings)
    run.deliver(result)


COMMANDS = (sources,)
