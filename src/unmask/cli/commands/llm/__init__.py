"""`unmask llm ...`: the commands for causal language models."""

from typer import Typer

from unmask.cli.commands.llm import internals, scaling, sources, trust

llm = Typer(help="Follow a prompt through a language model, find its sources, and test its answers.")
for command in (*internals.COMMANDS, *sources.COMMANDS, *trust.COMMANDS, *scaling.COMMANDS):
    llm.command()(command)
