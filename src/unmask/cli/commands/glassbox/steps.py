"""`unmask glassbox trace`, `eliza` and `integrate`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unmask import glassbox
from unmask.cli import options
from unmask.core.errors import InputError


@options.grouped
def trace(
    model: options.Model,
    file: Annotated[Path, Argument(help="A table (CSV, TSV, Excel, Parquet, JSON Lines) or a .txt file.")],
    row: Annotated[int, Option(min=0, metavar="N", help="The row to trace. Data rows count from 0.")] = 0,
    column: options.TextColumn = None,
    surrogate: Annotated[bool, Option("--surrogate", help="Copy even a traceable model with a shallow tree.")] = False,
    depth: Annotated[int, Option(metavar="N", help="The depth of a surrogate tree.")] = 3,
    background: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to fit and measure a surrogate on. Default: FILE itself.")
    ] = None,
    target: options.Target = None,
    seed: options.Seed = 0,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
    *,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Work out the answer of a tree, a linear model or a small network. Any other model gets a surrogate tree."""
    from unmask.readers.single_input import read_input

    output = options.OutputOptions(outputs, as_json)
    with output.working(model, file, background):
        wrapped = loading.load(model)
        single = read_input(wrapped, file, row, column, background, reading.options(), background_optional=True)
        result = glassbox.trace(
            wrapped, single.x, single.background, target=target, surrogate=surrogate, depth=depth, seed=seed
        )
    output.deliver(result, single.notes, single.origin)


def eliza(
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help="What you say, turn by turn. Without any, chat.")
    ] = None,
    script: Annotated[Path | None, Option(metavar="FILE", help="A script in the 1966 format. Default: ours.")] = None,
    steps: Annotated[bool, Option(help="Show the rules behind each reply.")] = True,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
) -> None:
    """Talk to ELIZA, and see the keyword, pattern, reassembly and memory behind each reply.

    -o saves the last reply, and --json prints a line for each. Type quit to end a chat.
    """
    from unmask.cli.output import check_files, deliver
    from unmask.report.words import printable

    check_files(outputs or [], [script])
    bot = glassbox.Eliza(script)
    if not texts:
        if outputs or as_json:
            raise InputError("-o and --json do not go with a chat. Give what you say as arguments.")
        bot.chat(steps, input if sys.stdin.isatty() else lambda _: input())
        return
    for turn, text in enumerate(texts, 1):
        reply = bot.reply(text)
        files = outputs if outputs and turn == len(texts) else []
        if steps or as_json:
            if turn > 1 and not as_json:
                print()
            deliver(reply, files, as_json, False)
        else:
            print(printable(reply.text))
            for file in files:
                reply.save(file)


def integrate(
    formula: Annotated[str, Argument(help='Such as "x e^x". Put -- before one that starts with a minus sign.')],
    variable: Annotated[str | None, Option(metavar="LETTER", help="Default: x, or the only letter.")] = None,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="When to give up.")] = 10,
    outputs: options.Outputs = None,
    as_json: options.Json = False,
) -> None:
    """Integrate a formula rule by rule, and verify the result by differentiating."""
    from unmask.cli.output import check_files, deliver

    check_files(outputs or [])
    deliver(glassbox.integrate(formula, variable, time_limit=time_limit), outputs or [], as_json, False)


COMMANDS: tuple[Callable[..., None], ...] = (trace, eliza, integrate)
