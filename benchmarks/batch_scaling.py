"""Time and peak memory of `unmask batch` on N and 10 N rows. The target is at most 11 and 1.2 times.

Usage: batch_scaling.py [N, default 100000] [further options of unmask batch]. The memory is the client process's.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from common import header, show, timed
from xgboost import XGBClassifier

COLUMNS, BLOCK = 19, 50_000
# A child inherits its parent's peak memory, so a small process in between starts the command and reports on it.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))"""


def rows(count, seed):
    """Decimals and whole numbers."""
    cells = np.random.default_rng(seed).normal(size=(count, COLUMNS))
    return pd.DataFrame({f"x{i}": c.round(5) if i % 3 else (1000 * c).astype(int) for i, c in enumerate(cells.T)})


def write(path, count):
    blocks = (pa.table(rows(min(BLOCK, count - start), start)) for start in range(0, count, BLOCK))
    table = pa.concat_tables(blocks)
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)


def measure(folder, suffix, count, options):
    data, out = folder / f"{count}{suffix}", folder / f"out-{count}{suffix}"
    write(data, count)
    command = [sys.executable, "-m", "unmask", "batch", folder / "model.json", data, out, *options]
    command += ["--background", folder / "background.csv"]
    peak, seconds = timed(lambda: subprocess.check_output([sys.executable, "-c", MEASURE, *command]))
    assert json.loads((out / "_summary.json").read_text())["explained"] == count
    return pd.Series({"seconds": seconds, "peak MB": float(peak)})


if __name__ == "__main__":
    count, options = int(sys.argv[1]) if sys.argv[1:] else 100_000, sys.argv[2:]
    header(f"batch: 100 trees of depth 6, {COLUMNS} columns, 100 background rows", "numba", "pyarrow", "pandas")
    with TemporaryDirectory() as name:
        folder, train = Path(name), rows(10_000, 1)
        labels = train["x1"] * train["x2"] + np.sin(train).sum(axis=1) > 0
        XGBClassifier(n_estimators=100, max_depth=6).fit(train, labels).save_model(folder / "model.json")
        train[:100].to_csv(folder / "background.csv", index=False)
        measure(folder, ".csv", 999, options)  # compiles the kernels, if this is their first use
        for suffix in (".csv", ".parquet"):
            small, large = (measure(folder, suffix, size, options) for size in (count, 10 * count))
            print(suffix)
            show({f"{count:,} rows": small, f"{10 * count:,} rows": large, "ratio": large / small}, 4)
