from dataclasses import replace

import numpy as np
import pytest

import unmask
from unmask.methods.auto import Outcome, Problem, Step, next_step
from unmask.methods.registry import candidates

GRADIENTS = "integrated_gradients"
METHODS = ("shapley", GRADIENTS, "occlusion", "lime", "coarse_to_fine")
NETWORK = Problem(METHODS, 40, 1, calls=100, slow=False, always_sampled=16, gradient_method=GRADIENTS)
WEAK = Outcome("shapley", "weak", 0.5, additive=True, sampling_error=0, sought_pairs=True, calls=100, calls_left=10**4)


@pytest.mark.parametrize(
    ("changes", "method"),
    [
        ({}, GRADIENTS),
        ({"parts": 6}, "shapley"),
        ({"calls": 400}, "shapley"),
        ({"always_sampled": 64}, "shapley"),
        ({"calls": 400, "prefers_gradients": True}, GRADIENTS),
        ({"methods": ("shapley", "coarse_to_fine")}, "shapley"),
        ({"methods": ("shapley", "coarse_to_fine"), "parts": 5000}, "coarse_to_fine"),
        ({"methods": ("shapley", "coarse_to_fine"), "parts": 5000, "structured": True}, "shapley"),
    ],
)
def test_the_first_method(changes, method):
    assert next_step(replace(NETWORK, **changes), ()).methods[0] == method


@pytest.mark.parametrize(
    ("problem", "outcome", "step"),
    [
        ({}, {"verdict": "faithful", "score": 0.95, "sought_pairs": False}, None),
        ({}, {"verdict": "faithful", "score": 0.8, "sought_pairs": False}, Step("pairs")),
        ({}, {}, None),
        ({}, {"sought_pairs": False}, Step("pairs")),
        ({}, {"sought_pairs": False, "additive": False}, None),
        ({}, {"sampling_error": 0.2}, Step("attribute", ("shapley",), 3)),
        ({}, {"sampling_error": 0.2, "calls_left": 100}, None),
        ({"slow": True}, {"sampling_error": 0.2}, None),
        ({}, {"verdict": "inconclusive", "score": None, "sampling_error": 0.2}, None),
        ({}, {"method": GRADIENTS}, None),
        ({"calls": 200}, {"method": GRADIENTS}, Step("attribute", ("shapley",))),
        ({"calls": 200, "methods": ("occlusion", "lime")}, {"method": "occlusion"}, Step("attribute", ("lime",))),
    ],
)
def test_the_step_after_a_verdict(problem, outcome, step):
    assert next_step(replace(NETWORK, **problem), (replace(WEAK, **outcome),)) == step


def test_values_are_computed_at_most_twice():
    imprecise = replace(WEAK, sampling_error=0.2)
    assert next_step(NETWORK, (imprecise, imprecise)) is None


def test_auto_never_offers_what_runs_on_lrp():
    torch = pytest.importorskip("torch")
    network = unmask.wrap(torch.nn.Linear(3, 1))
    modules = [type(method).__module__ for _, method in candidates("auto", (), network)]
    assert len(modules) > 5 and not any(".lrp" in module for module in modules)
    assert unmask.explain(network, np.ones(3, np.float32), method="lrp").method == "lrp"
