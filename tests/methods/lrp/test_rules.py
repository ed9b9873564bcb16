"""Each rule against plain matrix algebra."""

import copy

import numpy as np
import pytest
from scipy.special import expit, softmax

import unmask

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
from architectures import Wrapped, build  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(1)
        yield


def relevance(network, x, method="lrp", **options):
    return unmask.explain(network.double(), x, method=method, check=False, **options).values


def share(rule, a, w, b, above):
    """One layer by the book. `w` is (outputs, inputs)."""
    terms = np.column_stack([a * w, b])
    z = terms.sum(axis=1, keepdims=True)
    if rule == "box":
        terms = np.column_stack([a * w + 3 * w.clip(0) - 4 * w.clip(None, 0), 0 * b])
    elif rule == "gamma":
        terms = terms + 0.25 * np.where(z > 0, terms.clip(0), terms.clip(None, 0))
    elif rule == "z+":
        terms = terms.clip(0)
    elif rule == "excitation":
        terms = np.column_stack([(a * w).clip(0), 0 * b])
    return above / (terms.sum(axis=1) + (rule == "epsilon") * 0.1 * np.sign(z[:, 0]) + 1e-300) @ terms[:, :-1]


METHODS = {
    "epsilon": unmask.LRP("epsilon", epsilon=0.1),
    "gamma": unmask.LRP("gamma"),
    "z+": unmask.LRP("z+"),
    "box": unmask.LRP("gamma", box=(-3, 4)),
    "excitation": unmask.ExcitationBackprop(),
}


@pytest.mark.parametrize("rule", METHODS)
@pytest.mark.parametrize("kind", ["dense", "convolution and batch norm"])
def test_a_layer_shares_as_its_rule_says(rule, kind, device):
    x = np.random.default_rng(0).normal(size=(2, 3, 3)) * (np.arange(3) > 0)  # the box rule gives zeros a share too
    norm = nn.BatchNorm2d(3)
    for tensor, low in ((norm.weight, -2), (norm.bias, -1), (norm.running_mean, -1), (norm.running_var, 0.5)):
        tensor.data.uniform_(low, 1)
    layers = (nn.Flatten(), nn.Linear(18, 12)) if kind == "dense" else (nn.Conv2d(2, 3, 2), norm, nn.Flatten())
    first, last = nn.Sequential(*layers).double().eval(), nn.Linear(12, 1).double()
    with torch.no_grad():
        last.bias += 1
        b = first(torch.zeros(1, 2, 3, 3).double())[0].numpy()
        w = (first(torch.eye(18).double().view(18, 2, 3, 3)).numpy() - b).T
        hidden, v, c = (w @ x.ravel() + b).clip(0), last.weight.detach().numpy(), last.bias.detach().numpy()
    top = np.ones(1) if rule == "excitation" else v @ hidden + c
    expected = share(rule, x.ravel(), w, b, share("gamma" if rule == "box" else rule, hidden, v, c, top))
    network = nn.Sequential(first, nn.ReLU(inplace=True), last).to(device)
    assert relevance(network, x, METHODS[rule]) == pytest.approx(expected, abs=1e-6)


def test_on_a_relu_network_the_plain_rule_is_gradient_times_input(device):
    network, x = build("CNN", device, biased=True)
    plain = relevance(network, x, unmask.LRP("epsilon"), scale="margin")
    assert plain == pytest.approx(relevance(network, x, "gradient_x_input", scale="margin"))


def test_a_bare_residual_sum_shares_and_does_not_double(device):
    network = Wrapped(lambda x, layer: (x + layer(x)).sum(1), nn.Linear(1, 1, bias=False).to(device))
    network.layers[0].weight.data.fill_(-0.25)
    for rule in ("epsilon", "gamma", "z+"):
        assert relevance(network, np.array([4.0]), unmask.LRP(rule)) == pytest.approx([3])


@pytest.mark.parametrize("attention", ["attnlrp", "cp"])
@pytest.mark.parametrize("form", ["eager", "einsum", "fused"])
def test_attention_against_its_explicit_rules(attention, form):
    def attend(x):
        q, k, v = x.unbind(1)
        if form == "fused":
            return functional.scaled_dot_product_attention(q, k, v, scale=1.0).sum((1, 2))
        if form == "einsum":
            return torch.einsum("bij,bjd->b", [torch.einsum("bid,bjd->bij", q, k).softmax(-1), v])
        return (functional.softmax(q @ k.mT, dim=-1) @ v).sum((1, 2))

    q, k, v = x = np.random.default_rng(0).normal(size=(3, 4, 2))
    a = softmax(q @ k.T, axis=1)
    of_a, of_v = a * v.sum(axis=1) / 2, v * a.sum(axis=0)[:, None] / 2
    halves = (of_a - a * of_a.sum(axis=1, keepdims=True)) / 2  # the softmax rule, over the scores, halved
    expected = [q * (halves @ k), k * (halves.T @ q), of_v] if attention == "attnlrp" else [0 * q, 0 * k, 2 * of_v]
    assert relevance(Wrapped(attend), x, unmask.LRP(attention=attention)) == pytest.approx(np.ravel(expected))


def test_an_lstm_gives_all_to_its_signal(device):
    layer = nn.LSTM(3, 2, batch_first=True).double()
    w, u, *biases = (parameter.detach().numpy().copy() for parameter in layer.parameters())
    x, hidden, cell, steps = np.random.default_rng(0).normal(size=(4, 3)), np.zeros(2), np.zeros(2), []
    for step in x:
        take, keep, z, show = np.split(w @ step + u @ hidden + sum(biases), 4)
        kept, new = expit(keep) * cell, expit(take) * np.tanh(z)
        steps.append((step, hidden, z, kept, new))
        cell = kept + new
        hidden = expit(show) * np.tanh(cell)
    of_hidden, of_cell, expected = hidden, 0, []
    for step, before, z, kept, new in reversed(steps):
        of_cell, of_z = ((of_cell + of_hidden) * term / (kept + new) for term in (kept, new))
        expected.insert(0, step * (of_z / z @ w[4:6]))
        of_hidden = before * (of_z / z @ u[4:6])
    network = Wrapped(lambda x, layer: layer(x)[0][:, -1].sum(1), layer).to(device)
    assert relevance(network, x) == pytest.approx(np.ravel(expected))


def by_hand(x):
    centred = x - x.mean(-1, keepdim=True)
    x = centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()
    x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3)
    x = 0.5 * x * (1 + torch.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * torch.pow(x, 3.0))))
    return x * torch.sigmoid(x)


def test_norms_and_activations_written_by_hand_get_the_rules_of_the_built_in_ones():
    built_in = nn.Sequential(nn.LayerNorm(6), nn.RMSNorm(6, 1e-3), nn.GELU("tanh"), nn.SiLU(), head := nn.Linear(6, 1))
    x = np.random.default_rng(0).normal(size=6)
    e = unmask.explain(nn.Sequential(Wrapped(by_hand), head).double(), x, method="lrp")
    assert e.values == pytest.approx(relevance(built_in, x)) and "without a rule" not in e.settings


def test_an_operation_without_a_rule_is_named():
    network, x = Wrapped(lambda x: (x.sin() + x.abs()).sum(1)), np.linspace(1.0, 2.5, 10)
    e = unmask.explain(network, x, method="lrp")
    lost = (np.sin(x) - x * np.cos(x)).sum() / e.output
    assert e.settings["without a rule"] == "sin" and e.settings["relevance lost"] == pytest.approx(lost)
    assert f"{lost:.1%}" in e.summary()


class OwnGradient(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.sin())
    backward = staticmethod(lambda ctx, gradient: gradient)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("scripted", [False, True])
def test_what_cannot_be_seen_is_named(scripted, jit):
    x, network = np.linspace(1.0, 2.5, 10), Wrapped(lambda x: OwnGradient.apply(x).sum(1))
    if scripted:
        network = jit("script")(nn.Sequential(nn.Tanh(), nn.AdaptiveAvgPool1d(1)))
    assert "unseen" in unmask.explain(network, x, method="lrp").settings
    assert unmask.explain(network, x, check=False).method == "shapley"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_follows_full(dtype, device):
    network, x = build("in-place residual", device, biased=True)
    x[:, :8] = 0
    half = unmask.explain(copy.deepcopy(network).to(dtype), x, target=0, method="lrp", check=False)
    assert np.corrcoef(half.values, relevance(network, x, target=0))[0, 1] > 0.95


def test_rules_are_chosen_from_the_operations(device):
    pictures, words = (unmask.explain(*build(name, device), method="lrp", check=False) for name in ("ViT", "Llama"))
    assert pictures.settings["rule for a convolution"].startswith("gamma")
    assert words.settings["rule for a dense layer"] == "epsilon"


@pytest.mark.parametrize("options", [{"rule": "beta"}, {"gamma": -1}, {"box": (1, 0)}, {"box": (0, 0.1)}])
def test_bad_settings_are_refused(options):
    with pytest.raises(unmask.InputError, match=next(iter(options))):
        unmask.explain(*build("MLP"), method=unmask.LRP(**options))


def test_a_box_that_no_layer_can_use_is_refused():
    network = nn.Sequential(nn.Tanh(), nn.Linear(3, 1))
    with pytest.raises(unmask.InputError, match="Leave box out"):
        relevance(network, np.ones(3), unmask.LRP(box=(0, 1)))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_packed_batch_gets_what_its_sequences_get_alone(kind, device):
    torch.manual_seed(0)
    layer, lengths = kind(3, 3, 2, bidirectional=True).double(), (2, 5, 4)

    def read(layer, steps, first):
        last = layer(steps, (first, first / 2) if kind is nn.LSTM else first)[1]
        return (sum(last) if kind is nn.LSTM else last).sum()

    def together(x, layer):
        packed = nn.utils.rnn.pack_sequence([x[0, :length] for length in lengths], enforce_sorted=False)
        return read(layer, packed, x[0, :4, None].repeat(1, 3, 1))[None]

    def alone(x, layer):
        return sum(read(layer, x[0, :length, None], x[0, :4, None]) for length in lengths)[None]

    x = np.random.default_rng(0).normal(size=(5, 3))
    actual, expected = (relevance(Wrapped(forward, layer).to(device), x) for forward in (together, alone))
    assert actual == pytest.approx(expected) and np.abs(expected).min() > 0
