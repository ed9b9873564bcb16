"""How many threads the compiled kernels use."""

import os

from joblib import cpu_count

from unmask.core.arguments import whole_number


def thread_count(threads: int | None = None) -> int:
    """By default, the cores that this process may use, or the number in OMP_NUM_THREADS."""
    if threads is None:
        stated = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, int(stated)) if stated.isdecimal() else cpu_count()
    return whole_number("threads", threads)
