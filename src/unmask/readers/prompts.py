"""A file of prompts: a table with a `prompt` column, or a prompt on each line."""

from collections.abc import Iterable
from pathlib import Path

from unmask.core.errors import InputError, listing
from unmask.readers.files import read_lines
from unmask.readers.options import ReadOptions
from unmask.readers.table import find_column, has_column, is_table, read_grid
from unmask.readers.texts import text_schema, texts_at


def read_prompts(path: Path, optional: Iterable[str], encoding: str) -> tuple[dict[str, list[str]], list[str]]:
    """The column `prompt` and those of the `optional` ones that the file has, and notes on how it was read."""
    if not is_table(path):
        return {"prompt": read_lines(path, encoding)}, []
    grid = read_grid(path, text_schema("prompt"), ReadOptions(encoding))
    if not has_column(grid.names, "prompt"):
        raise InputError(f"{path} has no column 'prompt', only {listing(grid.names, 20)}. Rename the prompts' column.")
    names = [name for name in ("prompt", *optional) if has_column(grid.names, name)]
    advice = "Write a text there, or remove the row."
    return {name: texts_at(grid, find_column(grid, name, "--prompts"), advice) for name in names}, grid.notes
