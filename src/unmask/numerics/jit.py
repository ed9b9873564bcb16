"""Compile functions with numba, and cache the machine code where that is possible."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import Any

from numba import njit
from numba.core import config, event
from numba.core.caching import FunctionCache
from rich.console import Console

_STEPS = count(1)


class _OptionalCache(FunctionCache):
    """A cache that cannot be read or written, as on a full disk, costs only the time to compile."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError):
            try:
                return super().load_overload(*arguments)
            except (AttributeError, ImportError):  # an earlier version's index names a class that is gone
                self.flush()
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


@contextmanager
def _compiling(vectorize: bool) -> Iterator[None]:
    """Show progress to a person, and pause the garbage collector, whose passes would take a fifth of the time."""
    console, line = Console(stderr=True), f"unmask is compiling on first use: step {next(_STEPS)}"
    watched, before = console.is_interactive or console.is_jupyter, (gc.isenabled(), config.LOOP_VECTORIZE)
    if watched:
        print(f"\r{line}", end="", file=console.file, flush=True)
    gc.disable()
    config.LOOP_VECTORIZE &= vectorize  # numba compiles one function at a time, so this reaches no other
    try:
        yield
    finally:
        config.LOOP_VECTORIZE = before[1]
        if before[0]:
            gc.enable()
        if watched:
            print(f"\r{' ' * len(line)}\r", end="", file=console.file, flush=True)


class _Watcher(event.Listener):
    """Hears of every function that numba compiles, and not of those that it loads."""

    def __init__(self) -> None:
        self._open: list[ExitStack] = []

    def on_start(self, started: Any) -> None:
        self._open.append(stack := ExitStack())
        if (vectorize := getattr(started.data["dispatcher"], "unmask_vectorize", None)) is not None:
            stack.enter_context(_compiling(vectorize))

    def on_end(self, _: Any) -> None:
        if self._open:  # another thread may have been compiling when this module was imported
            self._open.pop().close()


event.register("numba:compile", _Watcher())


def jit(vectorize: bool = True, **options: Any) -> Callable[[Any], Any]:
    """`numba.njit(cache=True)`, but for a process that has nowhere to write, which compiles anew.

    A shared temporary folder is no fallback: numba's cache is a pickle, so another user could plant code there.
    Without `vectorize`, a function of many short loops compiles sooner.
    """

    def decorate(function: Any) -> Any:
        compiled = njit(no_cfunc_wrapper=True, **options)(function)
        compiled.unmask_vectorize = vectorize
        with suppress(RuntimeError):  # numba found no writable folder
            compiled._cache = _OptionalCache(function)
        return compiled

    return decorate
