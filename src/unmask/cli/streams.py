"""Standard output and error that may be closed, or on a full disk."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from unmask.core.errors import UnmaskError


class OutputError(UnmaskError):
    """Standard output cannot be written."""

    def __init__(self, error: OSError) -> None:
        self.closed = isinstance(error, BrokenPipeError)
        cause = "the program that was reading it has closed the pipe" if self.closed else error.strerror or error
        super().__init__(f"Cannot write to standard output: {cause}.")


@contextmanager
def guarded_streams() -> Iterator[None]:
    """A failure of standard output raises OutputError. One of standard error is ignored, so that work goes on."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character still shows the rest
    with ExitStack() as stack:
        out, err = (stream or stack.enter_context(open(os.devnull, "w")) for stream in (sys.stdout, sys.stderr))  # noqa: PTH123
        with (
            redirect_stdout(_GuardedStream(out, essential=True)),
            redirect_stderr(_GuardedStream(err, essential=False)),
        ):
            yield


class _GuardedStream:
    def __init__(self, stream: Any, essential: bool) -> None:
        self._stream, self._essential = stream, essential

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._handling_errors():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._handling_errors():
            self._stream.flush()

    @contextmanager
    def _handling_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())  # or the flush at exit fails again
            if self._essential:
                raise OutputError(error) from error
