"""Compile functions with numba, and cache the machine code where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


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


def jit(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit(cache=True)`, but for a process that has nowhere to write, which compiles anew.

    A shared temporary folder is no fallback: numba's cache is a pickle, so another user could plant code there.
    """

    def decorate(function: Any) -> Any:
        compiled = njit(**options)(function)
        with suppress(RuntimeError):  # numba found no writable folder
            compiled._cache = _OptionalCache(function)
        return compiled

    return decorate
