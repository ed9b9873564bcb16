"""How many threads the compiled kernels use."""

import os

from joblib import cpu_count

from unmask.core.errors import InputError


def thread_count(threads: int | None = None) -> int:
    """By default, the cores that this process may use, or the number in OMP_NUM_THREADS."""
    if threads is None:
        stated = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, int(stated)) if stated.isdecimal() else cpu_count()
    if isinstance(threads, bool) or not isinstance(threads, int) or threads < 1:
        raise InputError(f"threads is a whole number, 1 or more, not {threads!r}.")
    return threads
