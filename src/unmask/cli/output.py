"""Where a result goes: files, the terminal, or JSON."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from unmask.cli.reading.files import readable
from unmask.core.errors import InputError
from unmask.report.terminal import printable, show
from unmask.results.storage import check_destination


def check_files(
    outputs: Sequence[Path] | None, *inputs: Path | str | None, folders: bool = False, of_code: bool = False
) -> None:
    """Refuse bad inputs and outputs at once, so that a mistyped name does not wait for a large model to load.

    A Path must be a readable file or, with `folders`, a folder. A string, such as a model's name, need be no file.
    """
    for path in inputs:
        if isinstance(path, Path) and not (folders and os.path.isdir(path)):  # noqa: PTH112  (never raises)
            with readable(path):
                pass
    check_outputs(outputs or [], inputs, of_code)


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path | str | None] = (), of_code: bool = False) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    sources = [Path(source) for source in inputs if source]
    for output in outputs:
        file = check_destination(output, of_code)
        if file.exists() and any(_replaces(file, source) for source in sources):
            raise InputError(f"-o {output} would overwrite a file that is being read. Choose another name.")


def _replaces(output: Path, source: Path) -> bool:
    try:
        if source.is_dir():  # a model's folder, whose settings are JSON files
            return output.suffix == ".json" and output.exists() and source.samefile(output.parent)
        return source.samefile(output)
    except OSError:
        return False


def deliver(result: Any, outputs: Sequence[Path], as_json: bool, expert: bool) -> None:
    for output in outputs:  # first, so that a reader who closes the pipe still gets the files
        result.save(output)
    if as_json:
        sys.stdout.buffer.write(result.to_json().rstrip("\n").encode() + b"\n")
    else:
        show(result.page(), Console(), "expert" if expert else "plain")
    sys.stdout.flush()
    for output in outputs:
        hint = " (open it in a browser)" if output.suffix.lower() == ".html" else ""
        print(printable(f"Saved {output.expanduser().absolute()}{hint}"), file=sys.stderr)
