"""How many threads the compiled kernels use."""

import os
from functools import cache

from joblib import cpu_count

from unmask.core.arguments import whole_number

_cores = cache(cpu_count)  # it reads the container's limits from files


def thread_count(threads: int | None = None) -> int:
    """By default, the cores that this process may use, or the number in OMP_NUM_THREADS."""
    if threads is None:
        stated = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, int(stated)) if stated.isdecimal() else _cores()
    return whole_number("threads", threads)
