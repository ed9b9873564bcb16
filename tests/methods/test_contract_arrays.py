"""What every method promises beyond test_contract.py: the verdict, the count of calls, and groups of parts."""

import random

import numpy as np
import pytest

import unmask
from unmask.methods.registry import METHODS

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.parametrize("method", [name for name, row in METHODS.items() if not row.needs_graphs])
X = np.linspace(0.8, 1.2, 14, dtype=np.float32)


class Averaging(torch.nn.Module):
    """The like, for methods that need a feature map."""

    def __init__(self):
        super().__init__()
        self.register_buffer("kernel", torch.ones(1, 1, 1))
        self.weight = torch.nn.Parameter(1 + 9 * torch.eye(14)[3])

    def forward(self, x):
        return torch.nn.functional.conv1d((x * self.weight)[:, None], self.kernel).relu().mean(2)


@pytest.fixture
def network(device, method):
    """Leans on element 3, and is left in training mode."""
    if "cam" in method:
        return Averaging().to(device)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = [torch.nn.Linear(14, 16), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(16, 1)]
    with torch.no_grad():
        layers[0].weight[:, 3] += 3
        layers[3].weight.abs_()
    return torch.nn.Sequential(*layers).to(device)


def test_the_planted_part_comes_first(network, method):
    e = unmask.explain(network, X, method=method)
    assert (e.method, e.values.argmax(), e.check.verdict) == (method, 3, "faithful")
    assert e.output == pytest.approx(
        network.eval()(torch.tensor(X[None], device=next(network.parameters()).device)).item()
    )


def test_one_seed_gives_one_result_and_global_state_is_left_alone(network, method):
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = state()
    first = unmask.explain(network, X, method=method, seed=5, budget=200)
    assert state() == before
    torch.rand(1)
    assert unmask.explain(network, X, method=method, seed=5, budget=200).to_json() == first.to_json()
    assert network.training and all(parameter.grad is None for parameter in network.parameters())


@pytest.mark.parametrize("references", [1, 50])
def test_the_budget_holds_and_calls_are_counted(network, method, references):
    seen = []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    background = np.random.default_rng(0).normal(size=(references, 14))
    e = unmask.explain(network, X, background, method=method, budget=300)
    assert e.calls <= 300
    assert e.calls + e.check.calls == sum(seen)


def test_too_small_a_budget_is_refused(network, method):
    with pytest.raises(unmask.InputError, match="budget of at least"):
        unmask.explain(network, X, method=method, budget=1)


def test_groups_are_parts(network, method):
    e = unmask.explain(network, X, method=method, parts=np.arange(14) // 2)
    assert (len(e.values), e.values.argmax()) == (7, 1)


def test_a_single_part(network, method):
    e = unmask.explain(network, X, method=method, parts=np.zeros(14, dtype=int))
    assert e.values[0] > 0 and e.check.verdict == "inconclusive"


def test_the_result_shows_and_saves(network, method, tmp_path):
    e = unmask.explain(network, X, method=method)
    assert "x[3]" in e.to_html() and "x[3]" in e.summary("expert")
    assert unmask.load(e.save(tmp_path / "e.json")).to_json() == e.to_json()
