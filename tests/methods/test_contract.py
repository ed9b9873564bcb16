"""What every method promises, on every kind of input."""

import random
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
import rich.style  # noqa: F401  (its import draws once from `random`)
from graph_zoo import Meeting, meeting_graph, nn, seeded, torch
from PIL import Image

import unmask
from unmask.methods.registry import METHODS

hf, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
pytest.importorskip("tree_sitter")
from tiny_language_models import tiny  # noqa: E402

BUDGET = 150
QUICK = {
    "gnn_explainer": unmask.GNNExplainer(3, 20, 0.1, edge_entropy=0, features=False),
    "pg_explainer": unmask.PGExplainer(60, rate=0.02, edge_size=0.1),
}


class Case(NamedTuple):
    network: nn.Module
    model: Any
    x: Any
    #: The score, from the user's own call of the network.
    output: float
    #: The position of the part that the network was built to rely on.
    planted: int | None
    options: dict[str, Any]


class Averaging(nn.Module):
    """Weights its input, convolves it and averages over places, so that every method applies."""

    def __init__(self, weights):
        super().__init__()
        self.weights, self.kernel = nn.Parameter(weights), nn.Parameter(torch.ones(1, 1, 1))
        self.dropout = nn.Dropout()

    def forward(self, x):
        return nn.functional.conv1d(self.dropout(x * self.weights)[:, None], self.kernel).relu().mean(2)


class WordCounter(nn.Module):
    """Every word adds a little to the score, and "strcpy" adds most."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.tensor([[0.0], [0.1], [2.0]]), freeze=False)
        self.kernel = nn.Parameter(torch.ones(1, 1, 1))

    def forward(self, ids):
        features = nn.functional.conv1d(self.embedding(ids).mT, self.kernel).relu()
        return features.square().sum(2)


def word_tokenizer():
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[PAD]": 0, "?": 1, "strcpy": 2}, "?"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return hf.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="[PAD]")


def array():
    network, x = Averaging(1 + 9 * torch.eye(8)[3]), np.linspace(0.8, 1.2, 8, dtype=np.float32)
    return Case(network, network, x, network.eval()(torch.tensor(x[None])).item(), 3, {})


def table():
    case = array()
    rows = pd.DataFrame(np.array([case.x, case.x / 4, case.x / 3]), columns=list("abcdefgh"))
    return case._replace(x=rows.iloc[0], options={"background": rows[1:]})


def counted_words(x, texts, planted):
    network, tokenizer = WordCounter(), word_tokenizer()
    output = network(tokenizer(*texts, return_tensors="pt").input_ids).item()
    return Case(network, unmask.wrap((network, tokenizer), output="raw"), x, output, planted, {})


def text():
    words = "never call strcpy on user input"
    return counted_words(words, [words], 2)


def pair():
    texts = "is it safe", "it calls strcpy twice"
    return counted_words(texts, texts, 5)


def code():
    source = "void f(char *s) {\n  char b[8];\n  strcpy(b, s);\n  check(b);\n}\n"
    return counted_words(unmask.Code(source, "c"), [source], 2)


def prompt():
    network, tokenizer = tiny("OPT", chat=False)  # it has ReLUs, which guided backpropagation needs
    words = "John gave Mary a bottle of"
    [token] = tokenizer(" milk", add_special_tokens=False).input_ids
    chance = network(tokenizer(words, return_tensors="pt").input_ids).logits[0, -1].double().softmax(0)[token]
    return Case(network, (network, tokenizer), words, chance.logit().item(), None, {"target": "milk"})


def image():
    network = nn.Sequential(nn.Conv2d(3, 1, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network[0].weight.data, network[0].bias.data = torch.tensor([9.0, 0, 0]).view(1, 3, 1, 1), torch.tensor([-3.0])
    pixels = np.full((24, 24, 3), 40, np.uint8)
    pixels[8:16, 16:, 0] = 250

    def preprocess(photo):
        return torch.tensor(np.array(photo) / 255).float().permute(2, 0, 1)

    photo, patches = Image.fromarray(pixels), np.arange(9).reshape(3, 3).repeat(8, 0).repeat(8, 1)
    output = network(preprocess(photo)[None]).item()
    return Case(network, unmask.wrap((network, preprocess), output="raw"), photo, output, 5, {"parts": patches})


def graph():
    network, data = seeded(Meeting), meeting_graph()
    logits = network(data.x.double(), data.edge_index, None)[0]
    return Case(network, unmask.wrap(network, output="logits"), data, (logits[1] - logits[0]).item(), 4, {})


KINDS = {make.__name__: cache(make) for make in (table, text, pair, prompt, image, array, graph, code)}
GRAPH_METHODS = [name for name, spec in METHODS.items() if spec.needs_graphs]
REFUSED = [(kind, method) for kind in KINDS for method in GRAPH_METHODS if kind != "graph"]
REFUSED += [("prompt", "cam")]  # a language model does not end by averaging over positions
REFUSED += [(kind, "masked_cam") for kind in ("text", "pair", "prompt", "graph", "code")]
SUITED = [(kind, method) for kind in KINDS for method in METHODS if (kind, method) not in REFUSED]


def explain(kind, method, **options):
    case = KINDS[kind]()
    return unmask.explain(case.model, case.x, method=method, **{"budget": BUDGET} | case.options | options)


def random_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002


@pytest.mark.parametrize(("kind", "method"), SUITED)
def test_the_contract(kind, method, tmp_path):
    case = KINDS[kind]()
    case.network.train()
    before = random_state()
    e = explain(kind, QUICK.get(method, method), seed=5)

    assert e.method == method and e.calls + e.check.calls <= BUDGET
    assert e.output == pytest.approx(case.output, abs=1e-4)
    assert len(e.values) == len(e.parts) and np.isfinite(e.values).all()
    if case.planted is not None:
        assert e.values[case.planted] == pytest.approx(e.values.max()) and e.values[case.planted] > np.median(e.values)
    assert unmask.load(e.save(tmp_path / "e.json")).to_json() == e.to_json()

    assert random_state() == before
    assert all(layer.training for layer in case.network.modules())
    assert all(parameter.grad is None for parameter in case.network.parameters())
    assert not any(hooks for layer in case.network.modules() for key, hooks in vars(layer).items() if "_hooks" in key)

    torch.rand(1)
    assert explain(kind, QUICK.get(method, method), seed=5).to_json() == e.to_json()
    with pytest.raises(unmask.InputError, match="budget of at least"):
        explain(kind, method, budget=1)


@pytest.mark.parametrize(("kind", "method"), REFUSED)
def test_an_unsuitable_method_is_refused_with_another_to_use(kind, method):
    with pytest.raises(unmask.InputError, match=r"[Uu]se "):
        explain(kind, method)
