"""LRP: conservation on networks without biases, its cost on real models, and the memory of the methods that sample."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from common import SENTIMENT_MODEL, device, header, show, timed
from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification

import unmask
from unmask.core.question import Question
from unmask.inputs.kinds import make_parts
from unmask.methods.lrp.rules import Rules
from unmask.methods.lrp.tracer import Tracer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from architectures import ARCHITECTURES, build

DEVICE = device()
PEAK = """
import pathlib, re, torch, unmask
network = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 5), torch.nn.Tanh(), torch.nn.AdaptiveAvgPool2d(1))
unmask.explain(network, torch.randn(3, 224, 224), method=unmask.{}, parts=1, check=False, budget=10**6)
print(int(re.search("VmHWM:(.*)kB", pathlib.Path("/proc/self/status").read_text())[1]) / 1024)
"""


def conservation(name):
    network, x = build(name, DEVICE)
    row = {}
    for rule in ("epsilon", "gamma"):
        e = unmask.explain(network, x, method=unmask.LRP(rule, attention="cp"), scale="margin", check=False)
        row[rule] = abs(e.values.sum() / e.output - 1)
    surface = unmask.wrap(network).differentiable(x[None])
    tracer = Tracer(Rules("gamma", 0.25, 0, None, "cp"))
    plain, traced = (surface.backward(surface.point[None], np.ones_like, watch)[0] for watch in (None, tracer.watching))
    return row | {"change in the outputs": np.abs(traced - plain).max() / np.abs(plain).max()}


def cost(network, x):
    """Against a pass forward and back that, like LRP, needs no gradients for the weights."""
    network.to(DEVICE).eval().requires_grad_(False)
    handle, x = unmask.wrap(network), x.to(DEVICE)
    question, surface = Question(handle, make_parts(handle, x, None, 0), budget=10**6), handle.differentiable(x[None])
    plain = timed(lambda: surface.backward(surface.point[None], np.ones_like), 5)[1]
    rules = {rule: timed(lambda r=rule: unmask.LRP(r)(question, None), 5)[1] for rule in ("epsilon", "gamma", "auto")}
    return {"plain pass, ms": 1e3 * plain} | {f"{rule}, times that": seconds / plain for rule, seconds in rules.items()}


class Reader(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = torch.nn.LSTM(200, 300, batch_first=True, bidirectional=True), torch.nn.Linear(600, 2)

    def forward(self, x):
        return self.head(self.lstm(x)[0].mean(1))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header(f"LRP on {DEVICE}", "torch", "transformers")
    torch.backends.cudnn.allow_tf32 = False
    print("## Relative error of the total\n")
    show({name: conservation(name) for name in ARCHITECTURES}, 2, turned=True)
    print("## Cost\n")
    pictures = ("microsoft/resnet-50", "google/vit-base-patch16-224")
    models = {name: (AutoModelForImageClassification, torch.randn(3, 224, 224)) for name in pictures}
    models[SENTIMENT_MODEL] = AutoModelForSequenceClassification, torch.arange(2000, 2032)
    costs = {name: cost(auto.from_pretrained(name, dtype=torch.float32), x) for name, (auto, x) in models.items()}
    show(costs | {"BiLSTM, 300 units, 50 steps": cost(Reader(), torch.randn(50, 200))}, turned=True)
    print("## Peak memory in MB\n")
    forms = ("SmoothGrad({})", "IntegratedGradients(0, {})")
    peaks = {
        form.format(count): float(subprocess.check_output([sys.executable, "-c", PEAK.format(form.format(count))]))
        for form in forms
        for count in (100, 400)
    }
    show({"peak": peaks}, 4)
