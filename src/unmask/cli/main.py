"""The `unmask` command: its subcommands, and how a run ends."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from unmask import __version__
from unmask.cli.commands.audit import audit
from unmask.cli.commands.batch import batch
from unmask.cli.commands.compare import compare
from unmask.cli.commands.counterfactuals import counterfactuals
from unmask.cli.commands.demo import demo
from unmask.cli.commands.drift import drift
from unmask.cli.commands.effects import effects
from unmask.cli.commands.explain import explain
from unmask.cli.commands.fooling import fooling
from unmask.cli.commands.glassbox import glassbox
from unmask.cli.commands.importance import importance
from unmask.cli.commands.influence import influence
from unmask.cli.commands.llm import llm
from unmask.cli.commands.manipulate import manipulate
from unmask.cli.commands.reasons import reasons
from unmask.cli.commands.review import challenge, fairness, performance, review
from unmask.cli.commands.serve import serve
from unmask.cli.commands.slices import slices
from unmask.cli.commands.visualize import visualize
from unmask.cli.streams import OutputError, guarded_streams
from unmask.core.errors import UnmaskError

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    explain,
    batch,
    reasons,
    compare,
    review,
    performance,
    fairness,
    challenge,
    importance,
    drift,
    audit,
    slices,
    effects,
    manipulate,
    fooling,
    counterfactuals,
    influence,
    visualize,
    serve,
    demo,
):
    app.command()(command)
app.add_typer(llm, name="llm")
app.add_typer(glassbox, name="glassbox")


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Explain any model's answer, and show how far the explanation can be trusted.

    New here? Run `unmask demo`.
    """
    if version or context.invoked_subcommand is None:
        print(f"unmask {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return the exit status."""
    with guarded_streams():
        return _run(arguments)


def _run(arguments: Sequence[str] | None) -> int:
    try:
        status = app(arguments, prog_name="unmask", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except OutputError as error:
        return _fail(_with_notes(error), 1 if error.closed else 2)
    except UnmaskError as error:
        return _fail(_with_notes(error))
    except MemoryError:
        return _fail("There is not enough memory. Use a smaller file, or a lower --budget.")
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's usage errors, whose class moves between releases
            raise
        where = getattr(getattr(error, "ctx", None), "command_path", "unmask")
        return _fail(f"{error.format_message().rstrip('.')}. See `{where} --help`.".replace("?.", "?"))


def _with_notes(error: Exception) -> str:
    return " ".join([str(error), *getattr(error, "__notes__", ())])


def _fail(message: str, status: int = 2) -> int:
    from unmask.report.terminal import printable

    print(f"unmask: {printable(message)}", file=sys.stderr)
    return status
