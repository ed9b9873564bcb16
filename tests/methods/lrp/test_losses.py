"""Relevance that gradient times input would miss, and what is said about relevance that is lost."""

import numpy as np
import pytest

import unmask

torch = pytest.importorskip("torch")
nn = torch.nn
from architectures import Wrapped, build  # noqa: E402

MEAN, SPREAD = torch.tensor([0.5, 0.4, 0.3]).view(3, 1, 1), torch.tensor([0.2, 0.3, 0.25]).view(3, 1, 1)


def by_channel(x):
    x = x.clone()
    for channel in range(3):
        x[:, channel] = (x[:, channel] - MEAN[channel]) / SPREAD[channel]
    return x


NORMALISERS = {
    "plain": lambda x: (x - MEAN) / SPREAD,
    "in place": lambda x: x.clone().sub_(MEAN).div_(SPREAD),
    "by channel": by_channel,
    "inverted": lambda x: 1 - 2 * x,
    "batch norm": lambda x: nn.functional.batch_norm(x, MEAN.ravel(), SPREAD.ravel()),
    "by its own mean": lambda x: (x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), keepdim=True) + 0.1),
}


def lrp(network, x, **options):
    return unmask.explain(network, x, **{"method": "lrp", "check": False} | options)


@pytest.mark.parametrize("name", NORMALISERS)
def test_normalising_inside_the_model_gives_what_normalising_before_it_gives(name):
    (network, x), normalise = build("CNN", biased=True), NORMALISERS[name]
    x = x.sigmoid()
    x[:, 4:12, 4:12] = 0
    outside = lrp(network, normalise(x[None])[0].flip(-1)).values.reshape(x.shape)[..., ::-1]
    inside = lrp(Wrapped(lambda x, body: body(normalise(x).flip(-1)), network), x).values.reshape(x.shape)
    assert outside[:, 4:12, 4:12].any() and inside == pytest.approx(outside, abs=1e-6)


@pytest.mark.parametrize("freeze", [torch.no_grad(), lambda run: lambda x: run(x).detach()], ids=["no_grad", "detach"])
def test_a_branch_without_gradients_is_measured_and_auto_moves_on(freeze):
    network = Wrapped(lambda x: x[:, :5].sum(1) + 3 * freeze(lambda x: x[:, 5:].tanh().sum(1))(x))
    e = lrp(network, np.ones(10))
    assert e.settings["relevance lost without gradients"] == pytest.approx(1 - 5 / e.output)
    assert "no_grad" in e.notes[0]
    assert lrp(network, np.ones(10), method="auto").method == "shapley"


def test_a_large_loss_gets_a_note_and_none_does_not():
    network, x = build("Llama")
    e = lrp(network, x, scale="margin")
    assert abs(e.settings["relevance lost"]) > 0.25 and "AttnLRP's softmax" in " ".join(e.notes)
    assert "relevance" not in " ".join(lrp(network, x, method=unmask.LRP(attention="cp"), scale="margin").notes)


@pytest.mark.parametrize(("target", "expected"), [(0, [0, 0.4, 0.6]), (1, [1, 0, 0])])
@pytest.mark.parametrize("outputs", [1, 2])
def test_excitation_shares_the_evidence_for_a_target_whose_output_is_negative(outputs, target, expected):
    layer = nn.Linear(3, outputs, bias=False)
    layer.weight.data = torch.tensor([[-1.0, 2, 3], [1, -2, -3]])[-outputs:]
    network = nn.Sequential(layer, nn.Sigmoid()) if outputs == 1 else layer
    e = lrp(network, np.ones(3), method="excitation_backprop", target=target, scale="log-odds")
    assert e.values == pytest.approx(expected)
    assert "share of the evidence" in e.to_html()


@pytest.mark.parametrize("name", ["CNN", "ViT", "BERT"])
def test_excitation_adds_up_to_one_for_every_class(name):
    network, x = build(name, biased=True)
    for target in range(3):
        values = lrp(network, x, method="excitation_backprop", target=target).values
        assert values.min() >= 0 and values.sum() == pytest.approx(1)


@pytest.mark.parametrize("power", [3, 2.5, nn.Parameter(torch.tensor([3.0]))], ids=["whole", "fraction", "learnt"])
def test_generalised_mean_pooling_shares_by_the_powers(power):
    network = Wrapped(lambda x: (x.clamp(min=1e-6) ** power).mean(1).pow(1 / power))
    e, powers = lrp(network, np.arange(1.0, 5)), np.arange(1.0, 5) ** torch.as_tensor(power).item()
    assert e.values == pytest.approx(e.output * powers / powers.sum(), rel=1e-4) and not e.notes


def test_a_clamp_gates_as_a_relu_does():
    for rectify in (torch.relu, lambda x: x.clamp(min=0)):
        network = Wrapped(lambda x, rectify=rectify: rectify(x[:, 0]) * x[:, 1])
        assert lrp(network, np.array([2.0, 3]), method=unmask.LRP(attention="cp")).values == pytest.approx([0, 6])


def test_a_column_that_is_looked_up_is_measured_and_auto_moves_on():
    table = nn.Embedding.from_pretrained(torch.arange(5.0)[:, None])
    network = Wrapped(lambda x, table: x[:, :9].sum(1) + table(x[:, 9].long())[:, 0], table)
    e = lrp(network, x := np.r_[np.ones(9), 3])
    assert e.settings["relevance lost without gradients"] == pytest.approx(3 / 12) and "whole numbers" in e.notes[0]
    assert lrp(network, x, method="auto").values == pytest.approx(x)


@pytest.mark.filterwarnings("error")
def test_a_spectrum_loses_nothing():
    e = lrp(Wrapped(lambda x: torch.fft.rfft(x).abs()[:, 2]), np.random.default_rng(0).normal(size=12))
    assert e.values.sum() == pytest.approx(e.output) and not e.notes


def test_where_a_sampler_looks_takes_no_relevance():
    def forward(x):
        grid = x.mean((1, 2, 3)).view(-1, 1, 1, 1).expand(-1, 1, 1, 2) / 25  # the middle of the fourth row and column
        return nn.functional.grid_sample(x, grid, align_corners=True).flatten(1)

    e = lrp(Wrapped(forward), torch.arange(25.0).view(1, 1, 5, 5) + 0.5)
    assert e.values == pytest.approx(18.5 * (np.arange(25) == 18), abs=1e-4) and not e.notes
