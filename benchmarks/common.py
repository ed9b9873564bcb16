"""What the benchmarks share: the data sets, a few models, timing and printing."""

import gzip
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def device():
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def has_bfloat16():
    """Whether the processor has units for it. unmask then uses them by default, so the peers get them too."""
    info = Path("/proc/cpuinfo")
    return info.exists() and "bf16" in info.read_text()


def data(name):
    """A path in the folder of data sets."""
    folder = os.environ.get("UNMASK_DATA")
    if not folder or not (matches := sorted(Path(folder).glob(f"{name}*"))):
        sys.exit(f"{name} is missing. Set UNMASK_DATA to the folder of data sets that benchmarks/README.md lists.")
    return matches[0]


def adult():
    table = pd.read_csv(data("adult/*train"), skipinitialspace=True)
    return table.iloc[:, :-1], table.iloc[:, -1].str.startswith(">").astype(int)


def german_credit():
    table = pd.read_csv(data("german_credit/credit"))
    return table.drop(columns="default"), (table["default"] == 2).astype(int)


def bank_marketing():
    table = pd.read_csv(data("bank_marketing/bank.csv"), sep=";")
    return table.drop(columns="y"), (table["y"] == "yes").astype(int)


def sst2(split="dev"):
    table = pd.read_csv(data(f"sst2/*{split}"), sep="\t", quoting=3)
    return table["sentence"].tolist(), table["label"].to_numpy()


def digits():
    """MNIST's test set: (10000, 28, 28) pixels from 0 to 1, and labels."""
    pixels, labels = (gzip.decompress(data(f"mnist/t10k-{name}").read_bytes()) for name in ("images", "labels"))
    pixels = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28) / np.float32(255)
    return pixels, np.frombuffer(labels, np.uint8, offset=8).astype(int)


def held_out_photos():
    """The paths of 30, in a fixed random order. Every fourth photo served to design the default, and is left out."""
    paths = [path for i, path in enumerate(sorted(data("imagenet_photos").glob("*.png"))) if i % 4]
    return [paths[i] for i in np.random.default_rng(0).permutation(len(paths))]


def coded(table):
    """A table as floats, with a number for each category."""
    columns = [pd.factorize(c)[0] if pd.api.types.is_string_dtype(c) else c for _, c in table.items()]
    return np.column_stack(columns).astype(float)


def timed(work, repeats=1):
    """The result, and the shortest of a few times in seconds."""
    best = np.inf
    for _ in range(repeats):
        start = perf_counter()
        result = work()
        best = min(best, perf_counter() - start)
    return result, best


def in_time(cases, seconds):
    """The cases in order. So that a slow machine finishes too, a run without arguments starts none after `seconds`."""
    end = perf_counter() + (np.inf if sys.argv[1:] else seconds)
    for done, case in enumerate(cases):
        if perf_counter() > end:
            print(f"Out of time after {done} of {len(cases)} cases.\n", flush=True)
            return
        yield case


def share(flags):
    """How many hold, with Wilson's 95% interval. Missing ones do not count."""
    from scipy.stats import binomtest

    flags = pd.Series(flags).dropna().astype(bool)
    if flags.empty:
        return "0 of 0"
    low, high = binomtest(int(flags.sum()), len(flags)).proportion_ci(method="wilson")
    return f"{flags.sum()} of {len(flags)}: {flags.mean():.1%} ({low:.1%} to {high:.1%})"


def header(title, *packages):
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"# {title}\n\nPython {platform.python_version()}, {os.cpu_count()} cores. {versions}\n", flush=True)


def show(table, digits=3, turned=False):
    table = pd.DataFrame(table).T if turned else pd.DataFrame(table)
    print(table.to_string(float_format=lambda number: f"{number:.{digits}g}"), end="\n\n", flush=True)
