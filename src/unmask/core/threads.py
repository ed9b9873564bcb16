"""How many threads the compiled kernels use, and settings that leave the caller's other threads alone."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from unmask.core.arguments import whole_number

_cores = cache(cpu_count)  # it reads the container's limits from files
_ignored: ContextVar[type[Warning] | None] = ContextVar("unmask_ignored_warnings", default=None)


def thread_count(threads: int | None = None) -> int:
    """By default, the cores that this process may use, or the number in OMP_NUM_THREADS."""
    if threads is None:
        setting = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, int(setting)) if setting.isdecimal() else _cores()
    return whole_number("threads", threads)


@cache
def _numpys_blas() -> ThreadpoolController:
    """Only the copies that come inside numpy and scipy, since a shared one may be torch's too."""
    return ThreadpoolController().select(prefix="libscipy_openblas")


def idle_blas() -> AbstractContextManager[object]:
    """After a product, OpenBLAS's threads spin for a tenth of a second, and halve the speed of a network's next pass.

    The limit holds for the whole process, so it is set only if there is no other thread to notice it.
    """
    return _numpys_blas().limit(limits=1) if threading.active_count() == 1 else nullcontext()


class _MatchesIgnored(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return (ignored := _ignored.get()) is not None and issubclass(category, ignored)


class _Ignored(Warning, metaclass=_MatchesIgnored):
    """As a filter's category, it matches whatever the thread that warns is ignoring."""


@contextmanager
def ignoring_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    """For this thread alone. `catch_warnings` silences all threads, and two that overlap leave the filters changed."""
    rule, token = ("ignore", None, _Ignored, None, 0), _ignored.set(category)
    filters: Any = warnings.filters
    filters.insert(0, rule)
    try:
        yield
    finally:
        _ignored.reset(token)
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(rule)


class _FilterGuard:
    """scikit-learn and pandas use `catch_warnings` inside. When calls overlap, one may put back another's stand-in for
    the list of filters, so the last call to end puts back the list that the first one found."""

    def __init__(self) -> None:
        self._lock, self._filters, self._overlapped = threading.Lock(), warnings.filters, False
        self._threads: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads:
                self._filters, self._overlapped = warnings.filters, False
            self._threads.append(threading.get_ident())
            self._overlapped |= len(set(self._threads)) > 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads.remove(threading.get_ident())
            if self._overlapped and not self._threads:
                warnings.filters = self._filters


FILTER_GUARD = _FilterGuard()
