"""While a command works: progress goes to standard error, and nothing reaches standard output."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from unmask.core.errors import ModelError
from unmask.core.progress import listening
from unmask.models.quiet import quietly
from unmask.report.terminal import printable

BAR_AFTER = 1.0  # seconds of work before a terminal gets a bar
LINE_EVERY = 10.0  # seconds between the lines that a log gets


@contextmanager
def working() -> Iterator[None]:
    display = ProgressDisplay(Console(stderr=True))
    with _stdout_to_stderr(), quietly(), listening(display), closing(display):
        try:
            yield
        except SystemExit as error:  # which must not pass for the command's own status
            raise ModelError(
                f"The model's code ended the program, with sys.exit({error.code!r}). If it is a script, put what it "
                'runs under `if __name__ == "__main__":`.'
            ) from error


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Send what a model prints, from Python or from compiled code, to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # C keeps a buffer of its own
        os.dup2(saved, 1)
        os.close(saved)


class ProgressDisplay:
    """Shows progress once work has turned out to be long."""

    def __init__(self, console: Console) -> None:
        self.console, self.since = console, monotonic()
        self.bar: Progress | None = None
        self.stage: tuple[str, bool] | None = None

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if monotonic() - self.since < (BAR_AFTER if self.console.is_interactive else LINE_EVERY):
            return
        count = f"{done:,} of {total:,}" if total else f"{done:,}" if done else ""
        if not self.console.is_interactive:
            print(f"{printable(stage)}: {count}".removesuffix(": "), file=self.console.file, flush=True)
            self.since = monotonic()
            return
        if self.bar is None:
            words, counts = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[count]}")
            self.bar = Progress(words, BarColumn(), counts, TimeElapsedColumn(), console=self.console, transient=True)
            self.bar.start()
        if self.stage != (stage, total is None):
            for task in self.bar.task_ids:
                self.bar.remove_task(task)
            self.bar.add_task(printable(stage), total=total, count=count)
            self.stage = (stage, total is None)
        self.bar.update(self.bar.task_ids[0], completed=done, total=total, count=count)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
