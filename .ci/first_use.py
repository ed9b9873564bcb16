"""One real job with the core, or with one extra. `.ci/wheel` runs it where nothing else is installed."""

import importlib.util
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import mkdtemp
from urllib.request import urlopen

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import unmask

FOLDER = Path(mkdtemp(dir="."))
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 4)), columns=list("abcd"))
FOREST = RandomForestRegressor(5, max_depth=4, random_state=0).fit(ROWS, 5 * ROWS.a)


def command(*arguments):
    program = Path(sys.executable).with_name("unmask")
    subprocess.run([program, *arguments], cwd=FOLDER, check=True, stdout=subprocess.DEVNULL)


def leader(result):
    assert result.save(FOLDER / "page.html").stat().st_size > 1000
    return result.parts[np.abs(result.values).argmax()]


def core():
    assert importlib.util.find_spec("torch") is None
    assert leader(unmask.explain(FOREST, ROWS.iloc[3], ROWS)) == "a"
    assert unmask.glassbox.Eliza().reply("I am worried about my sister.").text
    command("demo")
    assert (FOLDER / "unmask-demo.html").exists()


def serve():
    with unmask.serve(FOREST, ROWS, 5 * ROWS.a) as workbench:
        assert b"class Desk" in urlopen(workbench.url.replace("/?", "/assets/case.js?")).read()
        assert b"Faithful" in urlopen(workbench.url.replace("/?", "/api/explain?"), b'{"case": 3}').read()


def torch():
    from torch import nn
    from transformers import BertConfig, BertForSequenceClassification

    config = BertConfig(vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    assert leader(unmask.explain(BertForSequenceClassification(config), np.arange(1, 9), method="lrp"))
    line = nn.Linear(4, 1)
    nn.init.ones_(line.weight)
    assert leader(unmask.explain(line, np.array([1.0, 1.0, 9.0, 1.0]))) == "x[2]"


def graph():
    import torch
    from torch_geometric.data import Data
    from torch_geometric.nn import GCN

    ring = torch.tensor([[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]])
    data = Data(torch.eye(5), torch.cat([ring, ring.flip(0)], 1))
    assert leader(unmask.explain(GCN(5, 8, 2, 2), unmask.Node(data, 0)))


def code():
    source = unmask.Code("int n = 4;\ngets(buffer);\nreturn n;\n", "c")
    assert "gets" in leader(unmask.explain(lambda texts: [float("gets" in text) for text in texts], source))


def symbolic():
    assert str(unmask.glassbox.integrate("2 x").result) == "x**2"


def onnx():
    from onnx import parser, save

    header = '<ir_version: 8, opset_import: ["" : 13]>'
    body = "line (float[N, 4] x) => (float[N, 1] y) <float[4, 1] w = {9, 0, 1, 0}> { y = MatMul(x, w) }"
    save(parser.parse_model(f"{header} {body}"), FOLDER / "line.onnx")
    assert leader(unmask.explain(FOLDER / "line.onnx", ROWS.iloc[3], ROWS)) == "a"


def skops():
    from skops.io import dump

    dump(FOREST, FOLDER / "forest.skops")
    assert leader(unmask.explain(FOLDER / "forest.skops", ROWS.iloc[3], ROWS)) == "a"


def parquet(*options):
    from joblib import dump

    dump(FOREST, FOLDER / "forest.joblib")
    ROWS.to_parquet(FOLDER / "rows.parquet")
    command("batch", "forest.joblib", "rows.parquet", "out", "--trust-pickle", *options)
    assert len(pd.read_parquet(FOLDER / "out")) == len(ROWS)


def cluster():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, dashboard_address=None, **loopback) as local:
        parquet("--scheduler", local.scheduler_address)


def openai():
    class Oracle(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": "Paris"}}]}).encode())

    server = HTTPServer(("127.0.0.1", 0), Oracle)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/v1"
    assert "Paris" in unmask.llm.consistency("any", "The capital of France?", server=address).summary()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
