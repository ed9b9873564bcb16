"""Share pieces of work among threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

CHUNKS = 8  # pieces of a walk; fixed, so that the sums do not depend on the number of threads

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
#: Called with the share of the work that is done, on the caller's thread, while any others work on.
Tick = Callable[[float], None]


@contextmanager
def thread_map(threads: int) -> Iterator[Map]:
    pool = ThreadPoolExecutor(threads)  # it starts no thread until it is given work
    try:
        yield lambda work, pieces: (pool.map if min(threads, len(pieces)) > 1 else map)(work, pieces)
    finally:
        pool.shutdown(cancel_futures=True)  # on Ctrl-C, only the running pieces finish


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
