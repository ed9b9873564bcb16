"""CPU time and peak memory of each main job at a usual size and at ten times that, with small models.

Usage: scaling.py [FACTOR, default 10] [JOB ... to run only these]

Each measurement is a forked process, after a warm-up that imports and compiles. Memory is the rise of its peak resident
size over what it held once the input and the model were ready. Needs Linux.
"""

import ctypes
import gc
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
import torch
from common import header, show
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from torch_geometric.data import Data
from torch_geometric.nn import GCN

import unmask
from unmask.readers.table import read_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tiny_language_models import tiny

FOLDER = TemporaryDirectory()


def table(rows, columns=12):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)).round(3)).add_prefix("c")
    return x, (x.c0 + x.c1 * x.c2 > 0).astype(int)


@cache
def forest(columns=12):
    return RandomForestClassifier(10, max_depth=6, random_state=0).fit(*table(1000, columns))


def prose(words, seed=0):
    drawn = np.random.default_rng(seed).zipf(1.3, words) % 5000
    return " ".join(f"w{word}." if place % 12 == 11 else f"w{word}" for place, word in enumerate(drawn))


@cache
def reader():
    texts = [prose(20, seed) for seed in range(200)]
    return make_pipeline(HashingVectorizer(n_features=2**12), LogisticRegression()).fit(texts, np.arange(200) % 2)


def reported(work, *arguments, **named):
    return lambda: work(*arguments, **named).to_html()


def read_csv(rows):
    table(rows)[0].to_csv(file := Path(FOLDER.name, "rows.csv"), index=False)
    return lambda: read_table(file)


def explain_row(columns):
    x = table(100, columns)[0]
    return reported(unmask.explain, forest(columns), x[:1], x)


def explain_black_box(rows):
    x, model = table(rows)[0], forest()
    return reported(unmask.explain, lambda batch: model.predict_proba(batch), x[:1], x)


def explain_photo(pixels):
    side = int(pixels**0.5)
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8)).resize((side, side))
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 8, 5, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3))
    pair = model, lambda image: torch.tensor(np.array(image.resize((64, 64)))).permute(2, 0, 1) / 255
    return reported(unmask.explain, pair, photo)


def explain_node(nodes):
    ends = torch.randint(nodes, (2, 2 * nodes))
    graph = Data(x=torch.rand(nodes, 8), edge_index=torch.cat([ends, ends.flip(0)], 1))
    return reported(unmask.explain, GCN(8, 16, 2, 3), unmask.Node(graph, int(ends[0, 0])))


def program(lines):
    return unmask.Code("void f(int a) {\n" + "".join(f"  int w{n} = g(a, {n});\n" for n in range(lines)) + "}\n", "c")


def save_and_load(rows):
    result = unmask.explain_many(forest(), table(rows)[0], check=False)
    return lambda: unmask.load(result.save(Path(FOLDER.name, "result.json")))


def counterfactuals(rows):
    x = table(rows)[0]
    return reported(unmask.counterfactuals, forest(), x[:1], x, prove=False)


def influence(rows):
    x, y = table(rows)
    return reported(unmask.influence, LogisticRegression().fit(x, y), (x, y), x[:5])


def manipulate(side):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(side, 32), nn.ReLU(), nn.Linear(32, 3))
    return reported(unmask.manipulate, model, torch.rand(side), steps=30)


def ngrams(words):
    corpus = prose(words)
    return lambda: unmask.glassbox.NGrams(corpus).provenance(corpus[:2000]).to_html()


def scaling_law(runs):
    sizes, tokens, noise = 10 ** np.random.default_rng(0).uniform([7, 9, -0.003], [10, 12, 0.003], (runs, 3)).T
    return reported(unmask.llm.scaling_law, sizes, tokens, (1.7 + 400 / sizes**0.34 + 400 / tokens**0.28) * noise)


def with_language_model(work):
    return lambda size: reported(getattr(unmask.llm, work.__name__), tiny(window=4096), *work(size))


def sources(sentences):
    return " ".join(f"John gave Mary {n}." for n in range(sentences)), "Who sat?", "Mary"


def memorized(texts):
    return ([prose(30, seed) for seed in range(texts)],)


def inspect(tokens):
    return " cat" * tokens, 10


#: What grows, its usual size, and a function from a size to the work.
JOBS = {
    "read_csv": ("rows", 20_000, read_csv),
    "explain_row": ("columns", 20, explain_row),
    "explain_black_box": ("background rows", 1000, explain_black_box),
    "explain_text": ("words", 60, lambda size: reported(unmask.explain, reader(), prose(size))),
    "explain_photo": ("pixels", 10**6, explain_photo),
    "explain_node": ("nodes", 20_000, explain_node),
    "explain_code": ("lines", 30, lambda size: reported(unmask.explain, reader(), program(size))),
    "code_graph": ("lines", 300, lambda size: program(size).graph),
    "explain_many": ("rows", 10_000, lambda size: reported(unmask.explain_many, forest(), table(size)[0])),
    "save_and_load": ("rows", 5000, save_and_load),
    "compare": ("rows", 1000, lambda n: reported(unmask.compare, forest(), table(n)[0], ["occlusion"], count=5)),
    "audit": ("rows", 5000, lambda size: reported(unmask.audit, forest(), *table(size))),
    "audit_texts": (
        "texts",
        500,
        lambda n: reported(
            unmask.audit, reader(), [prose(20, seed) for seed in range(n)], np.arange(n) % 2, budget=5000
        ),
    ),
    "fooling": ("rows", 2000, lambda size: reported(unmask.fooling, forest(), table(size)[0])),
    "manipulate": ("elements", 1000, manipulate),
    "counterfactuals": ("rows", 5000, counterfactuals),
    "influence": ("training rows", 2000, influence),
    "llm_sources": ("sentences", 5, with_language_model(sources)),
    "llm_memorized": ("texts", 20, with_language_model(memorized)),
    "llm_inspect": ("tokens", 30, with_language_model(inspect)),
    "scaling_law": ("runs", 30, scaling_law),
    "ngrams": ("words", 100_000, ngrams),
}


def megabytes(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(job, size):
    work = JOBS[job][2](size)
    gc.freeze()  # or one sweep over the objects of torch, imported for other jobs, counts as growth
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    held, start = megabytes("VmRSS"), process_time()
    work()
    return process_time() - start, megabytes("VmHWM") - held


def compare_sizes(job, factor):
    grows, size, prepare = JOBS[job]
    prepare(size - 1)()
    measurements = []
    for n in (size, factor * size):
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            measurements.append(pool.submit(measure, job, n).result())
    (time, memory), (more_time, more_memory) = measurements
    print(f"{job} is done", file=sys.stderr, flush=True)
    return {
        "size": f"{size:,} {grows}",
        "s": time,
        f"s at {factor}x": more_time,
        "time grew": more_time / time,
        "MiB": round(memory),
        f"MiB at {factor}x": round(more_memory),
    }


if __name__ == "__main__":
    factor, chosen = int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2:] or JOBS
    header(f"Each job at its usual size and at {factor} times that, on one thread", "numpy", "scikit-learn", "torch")
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rows = {job: compare_sizes(job, factor) for job in chosen}
    show(pd.DataFrame.from_dict(rows, orient="index"))
