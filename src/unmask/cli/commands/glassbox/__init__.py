"""`unmask glassbox`: systems whose every step can be shown."""

import typer

from unmask.cli.commands.glassbox import ngrams, steps

glassbox = typer.Typer(no_args_is_help=False, rich_markup_mode=None, help="Systems whose every step can be shown.")
for command in (*steps.COMMANDS, *ngrams.COMMANDS):
    glassbox.command()(command)
