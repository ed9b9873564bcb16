"""How many threads the compiled kernels use, and numpy beside a network."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from unmask.core.arguments import whole_number

_cores = cache(cpu_count)  # it reads the container's limits from files
_limiting = Lock()


def thread_count(threads: int | None = None) -> int:
    """By default, the cores that this process may use, or the number in OMP_NUM_THREADS."""
    if threads is None:
        stated = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, int(stated)) if stated.isdecimal() else _cores()
    return whole_number("threads", threads)


@cache
def _numpys_blas() -> ThreadpoolController:
    """Only the copies that come inside numpy and scipy, since a shared one may be torch's too."""
    return ThreadpoolController().select(prefix="libscipy_openblas")


@contextmanager
def idle_blas() -> Iterator[None]:
    """After a product, OpenBLAS's threads spin for a tenth of a second, and halve the speed of a network's next pass.

    Of blocks that overlap, only the first sets the limit and takes it back.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _numpys_blas().limit(limits=1):
            yield
    finally:
        _limiting.release()
