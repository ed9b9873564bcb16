"""Every limit in docs/limits.md is met with a refusal, in a process whose CPU time and memory are capped.

A limit that only gigabytes of real data could pass is lowered for its case.
"""

import gzip
import json
import os
import re
import signal
import struct
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unmask
from unmask import Code, explain
from unmask.cli.commands.glassbox.ngrams import CorpusOptions
from unmask.readers import files
from unmask.readers.table import read_table

SECONDS, BYTES = 20, 2**30  # for each case, beyond what the imports took
PHOTO = Image.new("RGB", (224, 224))


def total(batch):
    return np.asarray(batch, dtype=float).reshape(len(batch), -1).sum(axis=1)


def length(texts):
    return [len(text) for text in texts]


def file(name, content=b"", size=None):
    """Where a size is given, the rest is a hole that takes no room on the disk."""
    Path(name).write_bytes(content)
    os.truncate(name, size or len(content))
    return Path(name)


def lowered(limit, value, work):
    with patch(f"unmask.{limit}", value):
        work()


def saved(**fields):
    return file("a.json", json.dumps({"format": "unmask", "version": 1, "kind": "Check", **fields}).encode())


def nested_settings():
    result = json.loads(Path(__file__).with_name("core").joinpath("version-1", "minimal.json").read_text())
    unmask.load(saved(**result | {"settings": {"a": json.loads("[" * 40 + "]" * 40)}}))


def png(side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(99))]
    packed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return file("a.png", b"\x89PNG\r\n\x1a\n" + b"".join(packed))


def wide(columns, rows=2):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)))


def sparse_background():
    from scipy.sparse import csr_array

    explain(total, wide(2000, 1), csr_array((10**6, 2000)))


def network(*sizes):
    from torch import nn

    return nn.Sequential(*(nn.Linear(a, b) for a, b in zip(sizes, sizes[1:], strict=False)))  # noqa: RUF007


def preprocessed(side):
    import torch

    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    return model, lambda image: torch.tensor(np.array(image.resize((side, side)))).permute(2, 0, 1) / 255


def ring(parts):
    import torch
    from torch_geometric.data import Data

    nodes = torch.arange(1_000_001)
    graph = Data(x=torch.ones(len(nodes), 1), edge_index=torch.stack([nodes, nodes.roll(1)]))
    explain(lambda x, edge_index: x.sum()[None], graph, parts=parts)


def interactions():
    from sklearn.tree import DecisionTreeRegressor

    rows = wide(5000, 21)
    unmask.explain_many(DecisionTreeRegressor(max_depth=1).fit(rows, rows[0]), rows, interactions=True)


def scores():
    from sklearn.linear_model import Ridge

    rows = wide(2, 25_000)
    unmask.influence(Ridge().fit(rows, rows[0]), (rows, rows[0]), (rows, rows[0]))


def outputs():
    from sklearn.linear_model import Ridge

    rows, truth = wide(2, 400), wide(1000, 400).to_numpy()
    unmask.influence(Ridge().fit(rows, truth), (rows, truth))


def factors():
    import torch

    unmask.influence(network(4, 8, 2), (torch.ones(8, 4), torch.arange(8) % 2), method="ekfac")


def llm(function, *arguments, window=256, **named):
    from tiny_language_models import tiny

    getattr(unmask.llm, function)(tiny("GPT2", window=window), *arguments, **named)


def ngrams():
    return unmask.glassbox.NGrams("to be or not to be")


def eliza(rules):
    return unmask.glassbox.Eliza(f"(HI) {rules} (NONE ((0) (GO ON)))")


LINKED = "void f(int a) {" + "if (a) a = 1;" * 300 + "}"
BOMB = gzip.compress(b"1,2\n" * 2**20)

#: Each row of the page: the words that its refusal must hold, and an input past the limit.
CASES = {
    "A file": ("2 GiB", lambda: read_table(file("a.csv", size=2**40))),
    "A file after decompression": (
        "GiB of data",
        lambda: lowered("readers.files.MAX_BYTES", 2**25, lambda: read_table(file("a.csv.gz", BOMB * 2000))),
    ),
    "Cells in a table": (
        "10,000 cells",
        lambda: lowered("readers.files.MAX_CELLS", 10_000, lambda: read_table(file("a.csv.gz", BOMB * 20))),
    ),
    "Columns in a table": ("50,000 columns", lambda: read_table(file("a.csv", b"a," * 10**6))),
    "Characters in a line or cell": ("16,000,000", lambda: read_table(file("a.csv", size=2**31))),
    "Characters in a text file": ("16,000,000", lambda: files.read_text(file("a.txt", size=2**31), "utf-8")),
    "Files in a folder": (
        "more than 1 files",
        lambda: lowered("readers.files.MAX_FILES", 1, lambda: files.files_in(Path(__file__).parent)),
    ),
    "A saved result": ("2 GiB", lambda: unmask.load(file("a.json", size=2**40))),
    "Its pictures, unpacked": (
        "1 GiB of pictures",
        lambda: unmask.load(saved(pictures=[{"$raster": ["uint8", [25_000, 25_000], ""]}] * 1000)),
    ),
    "Nesting in its settings": ("nested too deeply", nested_settings),
    "Nesting anywhere else in it": ("nested too deeply", lambda: unmask.load(file("a.json", b"[" * 10**7))),
    "Characters in a text": ("1,000,000", lambda: explain(length, "a " * 10**7)),
    "Elements in an array": ("50,000,000", lambda: explain(total, np.zeros(50_000_001, np.float32))),
    "Parts of an array": ("1,000,000", lambda: explain(total, np.ones(2 * 10**6))),
    "Cells in a sparse background": ("1,000,000,000", sparse_background),
    "Pixels in an image": ("175 million", lambda: explain(total, png(60_000))),
    "An image file": ("2 GiB", lambda: explain(total, file("a.png", size=2**40))),
    "The preprocessed image": ("2048 by 2048", lambda: explain(preprocessed(2049), PHOTO)),
    "Regions of an image": ("4,096", lambda: explain(total, PHOTO, parts=10**9)),
    "Numbers in the background images": ("1,783", lambda: explain(preprocessed(224), PHOTO, [PHOTO] * 10**5)),
    "Edges of a graph as parts": ("1,000,000 parts", partial(ring, "edge")),
    "Nodes of a graph as parts": ("1,000,000 parts", partial(ring, "node")),
    "Characters of code": ("1,000,000", lambda: Code("a;" * 10**7, "c")),
    "Depth of a syntax tree": ("2,000 deep", lambda: Code(f"int a = {'(' * 10**4}1{')' * 10**4};", "c").syntax()),
    "Depths of indentation in Python": (
        "200 depths",
        lambda: Code("".join(f"{' ' * n}if a:\n" for n in range(1000)), "python").syntax(),
    ),
    "Links from definitions to uses": (
        "10,000 links",
        lambda: lowered("inputs.code.graph.MAX_LINKS", 10_000, Code(LINKED, "c").graph),
    ),
    "Statements times definitions in one function": (
        "exceed 10,000",
        lambda: lowered("inputs.code.reaching_definitions.MAX_BITS", 10_000, Code(LINKED, "c").graph),
    ),
    "Parts for `lemna`": ("2,048", lambda: explain(total, np.ones(10**5), method="lemna")),
    "Interaction values": ("500,000,000", interactions),
    "Counterfactual answers": ("100", lambda: unmask.counterfactuals(length, "a b", count=10**9)),
    "Model calls for counterfactuals": ("10,000,000", lambda: unmask.counterfactuals(length, "a b", budget=10**12)),
    "Columns for counterfactuals": (
        "10,000",
        lambda: unmask.counterfactuals(total, wide(10_001, 1), wide(10_001), (0, 1)),
    ),
    "Parts for counterfactuals": ("10,000", lambda: unmask.counterfactuals(length, "a " * 10**5, target=(0, 1))),
    'Columns for `parts="correlated"`': (
        "2,000",
        lambda: unmask.explain(total, wide(2001, 1), wide(2001, 40), parts="correlated"),
    ),
    "Columns for `fooling`": ("2,000", lambda: unmask.fooling(total, wide(2001, 100))),
    "Steps of `manipulate`": ("100,000", lambda: unmask.manipulate(network(2, 2), np.ones(2), steps=10**9)),
    "Steps of `visualize`": ("100,000", lambda: unmask.visualize(network(2, 2), 0, shape=2, steps=10**9)),
    "Elements that `visualize` makes": ("12,582,912", lambda: unmask.visualize(network(2, 2), 0, shape=(10**6, 10**6))),
    "Influence scores in one call": ("500,000,000", scores),
    "A linear model's examples times its outputs squared": ("too many", outputs),
    "EK-FAC's factors": (
        "the limit is 16",
        lambda: lowered("workflows.influence.network.scorer._MOST_FACTORS", 9, factors),
    ),
    "Characters in a prompt": ("1,000,000", lambda: llm("tokens", "a " * 10**7)),
    "Tokens in a prompt and its answer": ("256", lambda: llm("next_tokens", "a " * 10**4)),
    "Tokens for `attention`": ("4,096", lambda: llm("attention", "7" * 5000, window=8192)),
    "Tokens that `generate` writes": ("4,096", lambda: llm("generate", "a", 10**9)),
    "Parts for `sources` behind an API": ("2,000", lambda: unmask.llm.sources(lambda _: "a", ["a"] * 2001, "a", "a")),
    "Answers for `consistency`": ("2,000", lambda: llm("consistency", "a", samples=10**9)),
    "Tokens in each of them": ("32,768", lambda: llm("consistency", "a", length=10**9)),
    "Texts for `memorized` and `diff`": ("100,000 texts", lambda: llm("memorized", ["a"] * 10**6)),
    "Characters in all of them": ("20,000,000", lambda: llm("memorized", ["a" * 10**6] * 1000)),
    "Runs for `scaling_law`": ("20,000", lambda: unmask.llm.scaling_law(*np.ones((3, 10**6)))),
    "Weights in a traced network": ("1,000,000", lambda: unmask.glassbox.trace(network(2000, 1000), np.ones(2000))),
    "Depth of a surrogate tree": ("1 to 12", lambda: unmask.glassbox.trace(total, wide(2, 1), wide(2), depth=99)),
    "Characters said to ELIZA": ("20,000", lambda: eliza("").reply("a " * 10**6)),
    "Characters in its script": ("2,000,000", lambda: unmask.glassbox.Eliza(file("a.txt", size=2**40))),
    "Nesting in its script": ("deep", lambda: eliza("(" * 10**6)),
    "Jumps in one reply": ("circles", lambda: eliza("(A (=B)) (B (=A))").reply("a")),
    "Characters in a formula": ("1,000", lambda: unmask.glassbox.integrate("x+" * 10**6)),
    "Nesting in a formula": ("deep", lambda: unmask.glassbox.integrate("(" * 400 + "x" + ")" * 400)),
    "Seconds for an integral": ("3,600", lambda: unmask.glassbox.integrate("x", time_limit=10**9)),
    "A corpus": ("1 GiB", lambda: CorpusOptions([file("a.txt", size=2**31)]).index()),
    "Characters in a text that is looked up": ("2,000,000", lambda: ngrams().provenance("a " * 10**7)),
    "Units that n-grams write": ("20,000", lambda: ngrams().generate("to", 10**9)),
    "`max_n` for coverage": ("200", lambda: ngrams().coverage(None, 10**9)),
}


def meet_every_limit():
    import resource

    import torch_geometric  # noqa: F401  (before the caps)

    def too_slow(*_):
        raise TimeoutError

    llm("tokens", "a")
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + BYTES, held + BYTES))
    signal.signal(signal.SIGXCPU, too_slow)
    ends = {}
    for name, (_, work) in CASES.items():
        used = int(sum(os.times()[:2]))
        resource.setrlimit(resource.RLIMIT_CPU, (used + SECONDS, resource.getrlimit(resource.RLIMIT_CPU)[1]))
        try:
            work()
            ends[name] = False, "It was accepted."
        except Exception as error:
            ends[name] = isinstance(error, unmask.UnmaskError), f"{type(error).__name__}: {error}"
    Path("ends.json").write_text(json.dumps(ends))


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
def test_input_past_each_limit_is_refused_within_the_caps(tmp_path):
    alone = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    environment = os.environ | alone | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, __file__], cwd=tmp_path, env=environment, check=True)
    ends = json.loads((tmp_path / "ends.json").read_text())
    for hole in tmp_path.iterdir():
        hole.unlink()
    assert ends.keys() == CASES.keys()
    assert {name: end for name, (refused, end) in ends.items() if not (refused and CASES[name][0] in end)} == {}


def test_the_page_lists_these_limits():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| (.+?) \|", page, re.M)) - {"What"} == CASES.keys()


if __name__ == "__main__":
    meet_every_limit()
