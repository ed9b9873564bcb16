"""The time that the first call on a tree model spends compiling, in a new process with an empty cache.

With nowhere to write, as in a read-only install without a home folder, every process takes this time.
"""

import json
import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory
from time import process_time

from common import header, show, timed

CALLS = {"explain": 1, "explain_many": 1000}


def measure(call, writable):
    import lightgbm
    from numba.core import caching
    from sklearn.datasets import make_friedman1

    import unmask

    if not writable:
        caching.CacheImpl._locator_classes.clear()  # numba then finds no folder, even for root
    rows, labels = make_friedman1(2000, 30, random_state=0)
    model = lightgbm.LGBMRegressor(max_depth=6, verbose=-1).fit(rows, labels)
    work, start = partial(getattr(unmask, call), model, rows[: CALLS[call]], rows[-100:]), process_time()
    return {"elapsed": timed(work)[1], "processor": process_time() - start}


def in_new_process(call, cache):
    command = [sys.executable, __file__, call, cache]
    return json.loads(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(measure(sys.argv[1], bool(sys.argv[2]))))
elif __name__ == "__main__":
    header("The first call, in seconds", "numba", "lightgbm")
    for name in CALLS:
        with TemporaryDirectory() as folder:
            cases = {"empty cache": folder, "next process": folder, "nowhere to write": ""}
            times = {case: in_new_process(name, place) for case, place in cases.items()}
        for measured in times.values():
            measured["of which compiling"] = measured["processor"] - times["next process"]["processor"]
        print(f"## {name}\n")
        show(times, turned=True)
