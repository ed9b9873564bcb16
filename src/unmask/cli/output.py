"""Where a result goes: files, the terminal, or JSON."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import Console

from unmask.cli.streams import OutputError
from unmask.core.errors import InputError, UnmaskError
from unmask.core.storage import check_destination
from unmask.readers.files import readable
from unmask.report.terminal import printable, show

#: By suffix, what marks the start of a file that `Result.save` wrote.
_MARKS = {
    ".json": rb'\A\s*\{\s*"format":\s*"unmask"',
    ".html": " · unmask</title>".encode(),
    ".png": rb"tEXtSource\x00unmask",
    ".svg": rb"<dc:source>unmask<",
    ".sarif": rb'"driver":\s*\{\s*"name":\s*"unmask"',
}
_MARKED_BYTES = 65_536


def check_files(
    outputs: Sequence[Path], inputs: Sequence[Path | str | None] = (), folders: bool = False, of_code: bool = False
) -> None:
    """Refuse bad inputs and outputs at once, so that a mistyped name does not wait for a large model to load.

    A Path must be a readable file or, with `folders`, a folder. A string, such as a model's name, need be no file.
    """
    for path in inputs:
        if isinstance(path, Path) and not (folders and os.path.isdir(path)):  # noqa: PTH112  (never raises)
            with readable(path):
                pass
    check_outputs(outputs, inputs, of_code)


def check_outputs(
    outputs: Sequence[Path],
    inputs: Iterable[Path | str | None] = (),
    of_code: bool = False,
    extra: tuple[str, ...] = (),
) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or a foreign file."""
    sources = [Path(os.path.expanduser(source)) for source in inputs if source]  # noqa: PTH111  (never raises)
    for output in outputs:
        file = check_destination(output, of_code, extra)
        if any(_is_same(file, source) for source in sources):
            raise InputError(f"-o {output} would overwrite a file that is being read. Choose another name.")
        if file.exists() and _is_foreign(file):
            raise InputError(
                f"-o {output} would overwrite {file.resolve()}, which is not a result of unmask's. Choose another "
                "name, or delete that file."
            )


def refuse_other_table(file: Path, column: str, what: str) -> None:
    """Refuse to overwrite a table without the `column` that marks `what` a command writes. It may be someone's data."""
    from unmask.readers.chunks import chunks
    from unmask.readers.options import ReadOptions

    if not ((file := file.expanduser()).exists() and file.stat().st_size):
        return
    with suppress(InputError, StopIteration):
        if column in next(chunks(file, None, ReadOptions(header=True), 1)).grid.names:
            return
    raise InputError(f"{file} is there already, and holds no {what}. Choose another name, or delete that file.")


def _is_same(output: Path, source: Path) -> bool:
    try:
        return source.samefile(output)
    except (OSError, ValueError):  # one is yet to be written, as --factors may be
        return os.path.abspath(source) == os.path.abspath(output)  # noqa: PTH100  (never raises)


def _is_foreign(file: Path) -> bool:
    """Whether a file is someone else's, such as a page, a photo, or a model that a module reads by itself."""
    if file.resolve().suffix.lower() != file.suffix.lower():  # a link to another kind of file
        return True
    if not (mark := _MARKS.get(file.suffix.lower())):  # a table, which `refuse_other_table` tests
        return False
    with readable(file, streamed=True), file.open("rb") as opened:
        start = opened.read(_MARKED_BYTES)
    return bool(start.strip()) and not re.search(mark, start)


def deliver(result: Any, outputs: Sequence[Path], as_json: bool, expert: bool) -> None:
    """Save and print a result. Every destination is tried, and if none could keep it, it goes to a temporary file."""
    saved, failures = list[Path](), list[UnmaskError]()
    for output in outputs:
        try:
            saved.append(result.save(output))
        except UnmaskError as error:
            failures.append(error)
    kept = bool(saved)
    try:
        if as_json:
            print(result.to_json())
        else:
            show(result.page(), Console(), "expert" if expert else "plain")
        sys.stdout.flush()
        kept = kept or as_json
    except OutputError as error:
        failures.append(error)
        kept = kept or (error.closed and not as_json and not outputs)  # as with `| head`: the reader has seen enough
    for file in saved:
        print_saved(file)
    if failures:
        for failure in failures[1:]:
            failures[0].add_note(str(failure))
        if not kept:
            failures[0].add_note(_save_to_temporary(result))
        raise failures[0]


def print_saved(file: Path) -> None:
    hint = " (open it in a browser)" if file.suffix.lower() == ".html" else ""
    print(printable(f"Saved {file.absolute()}{hint}"), file=sys.stderr)


def _save_to_temporary(result: Any) -> str:
    """Save the result in a new temporary folder that only this user can read, and say where."""
    try:
        file = result.save(Path(tempfile.mkdtemp(prefix="unmask-"), "result.json"))
    except (OSError, UnmaskError):
        return "The result could not be kept in the temporary folder either."
    return f"The result is kept in {file}, which unmask.load reads."
