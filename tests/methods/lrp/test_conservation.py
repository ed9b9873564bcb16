import numpy as np
import pytest

import unmask

torch = pytest.importorskip("torch")
from architectures import ARCHITECTURES, build  # noqa: E402

from unmask.methods.lrp.rules import Rules  # noqa: E402
from unmask.methods.lrp.tracer import Tracer  # noqa: E402
from unmask.models.wrap import wrap  # noqa: E402

every_architecture = pytest.mark.parametrize("name", ARCHITECTURES)


@every_architecture
@pytest.mark.parametrize("rule", ["epsilon", "gamma"])
def test_all_relevance_arrives_in_a_network_without_biases(name, rule, device):
    network, x = build(name, device)
    e = unmask.explain(network, x, method=unmask.LRP(rule, attention="cp"), scale="margin", check=False)
    assert abs(e.output) > 1e-4 and e.values.sum() == pytest.approx(e.output, rel=1e-3)
    assert "without a rule" not in e.settings and "unseen" not in e.settings


@every_architecture
def test_the_forward_pass_is_unchanged(name, device):
    network, x = build(name, device, biased=True)
    surface = wrap(network).differentiable(x[None])
    rules = Rules("gamma", 0.25, 1e-6, None, "attnlrp")
    plain, traced = (surface.backward(surface.point[None], np.ones_like, w) for w in (None, Tracer(rules).watching))
    assert traced[0] == pytest.approx(plain[0], rel=1e-5, abs=1e-6)
    assert not np.allclose(traced[1], plain[1], rtol=1e-3, atol=0)


@pytest.mark.parametrize("scale", ["log-odds", "probability"])
@pytest.mark.parametrize("head", [torch.nn.Identity(), torch.nn.Softmax(1), torch.nn.LogSoftmax(1)], ids=repr)
def test_the_total_is_the_rise_of_the_score_on_any_scale(scale, head, device):
    network, x = build("MLP", device)
    e = unmask.explain(network.append(head), 30 * x, method="lrp", scale=scale, target=1, check=False)
    assert e.values.sum() == pytest.approx(e.output - e.base, rel=1e-3)
    assert abs(e.settings["relevance lost"]) < 1e-3


@pytest.mark.parametrize("target", [0, 1])
def test_a_sigmoid_at_the_end_keeps_the_signs_of_a_linear_model(target, device):
    network = torch.nn.Sequential(torch.nn.Linear(3, 1, bias=False), torch.nn.Sigmoid()).to(device)
    network[0].weight.data = torch.tensor([[1.0, -2, -3]], device=device)
    e = unmask.explain(network, np.ones(3), method="lrp", target=target, scale="log-odds")
    assert e.values == pytest.approx(np.array([1, -2, -3]) * (2 * target - 1), rel=1e-3)
