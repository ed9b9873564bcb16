import numpy as np
import pytest

import unmask

torch = pytest.importorskip("torch")
from architectures import Wrapped  # noqa: E402


@pytest.mark.parametrize(("budget", "methods"), [(150, ["lrp"]), (600, ["lrp", "shapley"])])
def test_values_that_beat_chance_are_not_replaced_by_a_thin_sample(budget, methods):
    """LRP cannot see the odd elements, which act by keeping a unit off."""
    weights = torch.tensor(np.random.default_rng(0).normal(size=25))
    network = Wrapped(lambda x: (x[:, ::2] + 1.4 * (0.9 - x[:, 1::2]).relu()) @ weights)
    e = unmask.explain(network, np.ones(50), budget=budget)
    assert e.tried[0]["verdict"] == "weak" and [run["method"] for run in e.tried] == methods
