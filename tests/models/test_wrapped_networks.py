"""Networks as training scripts leave them: wrapped, compiled, checkpointed, and with habits of their own."""

import io

import numpy as np
import pytest
from models.test_transformers import TEXT
from models.test_transformers import build as text_model
from PIL import Image

import unmask

torch = pytest.importorskip("torch")
nn = torch.nn
from architectures import Wrapped, build  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

WATCHING = ["lrp", "grad_cam", "guided_backprop", unmask.Gradient(softplus=2)]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def values(model, x, method, **options):
    attributions = unmask.explain(model, x, method=method, check=False, **options).values
    assert attributions.any()
    return attributions


@pytest.mark.parametrize("method", WATCHING)
@pytest.mark.parametrize("form", ["compiled inside", "checkpointed"])
def test_the_way_that_a_network_is_run_changes_nothing(form, method):
    network, x = build("in-place residual", biased=True)
    if form == "checkpointed":
        other = Wrapped(lambda x, body: checkpoint(body, x, use_reentrant=False), network)
    else:
        other = nn.Sequential(torch.compile(network, backend="eager"))
    assert values(other, x, method) == pytest.approx(values(network, x, method))


def test_reentrant_checkpointing_is_named():
    network, x = build("MLP")
    with pytest.raises(unmask.ModelError, match=r"Call checkpoint\(..., use_reentrant=False"):
        values(Wrapped(lambda x, body: checkpoint(body, x, use_reentrant=True), network), x, "lrp")


@pytest.mark.parametrize("wrapper", [nn.DataParallel, torch.compile])
def test_a_wrapper_hides_neither_labels_nor_layers(wrapper, device):
    model, tokenizer = text_model("bert", device)
    assert unmask.explain((wrapper(model), tokenizer), TEXT, target="good", method="lrp", check=False).target == "good"
    network, x = build("CNN", device)
    wrapped = wrapper(network)
    name = next(name for name, layer in wrapped.named_modules() if layer is network[4])
    assert values(wrapped, x, unmask.GradCAM(name)) == pytest.approx(values(network, x, unmask.GradCAM("4")))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("form", ["frozen", "exported"])
def test_a_network_without_modes(form, jit):
    network, x = build("MLP")
    if form == "frozen":
        other = jit("freeze")(jit("trace")(network, x[None]))
    else:
        other = torch.export.export(network, (x[None],)).module()
    assert values(other, x, "gradient") == pytest.approx(values(network, x, "gradient"))


def test_a_network_that_autocasts_itself_gets_the_gamma_rule():
    network, x = build("in-place residual", biased=True)
    mixed = values(Wrapped(torch.autocast("cpu", torch.bfloat16)(lambda x, body: body(x)), network), x, "lrp", target=0)
    assert np.corrcoef(mixed, values(network, x, "lrp", target=0))[0, 1] > 0.95


@pytest.mark.parametrize("method", ["occlusion", "lrp"])
def test_a_bare_squeeze_may_drop_the_batch_axis(method):
    network, x = build("MLP")
    squeezed = Wrapped(lambda x, body: body(x).squeeze(), network)
    assert values(squeezed, x, method) == pytest.approx(values(network, x, method))


def test_whole_numbers_arrive_as_the_type_that_the_network_takes():
    one_hot = Wrapped(lambda x, layer: nn.functional.one_hot(x, 256)[..., ord("b")].sum(1), nn.Linear(1, 1))
    assert values(one_hot, b"abc", "occlusion").tolist() == [0, 1, 0]
    layer = nn.Linear(3, 1)
    counting = Wrapped(lambda x, layer, places: layer(x) + places.weight[0], layer, nn.Embedding(1, 1))
    assert values(counting, np.array([1, 2, 3]), "lrp") == pytest.approx(layer.weight.detach().numpy()[0] * [1, 2, 3])


def test_ids_that_are_also_read_backwards_get_no_partial_gradient():
    network = Wrapped(lambda x, table: (table(x)[:, 0] + table(x.flip(1))[:, 0]).sum(1), nn.Embedding(20, 2))
    ids = np.arange(1, 11)
    with pytest.raises(unmask.UnmaskError, match="another order"):
        unmask.explain(network, ids, method="integrated_gradients")
    assert np.flatnonzero(unmask.explain(network, ids, check=False).values.round(5)).tolist() == [0, 9]


class Caching(nn.Module):
    def __init__(self):
        super().__init__()
        self.length, self.hidden = 2, None
        self.register_buffer("places", torch.arange(2.0))
        self.register_buffer("neighbours", torch.eye(3).to_sparse())

    def forward(self, x):
        if x.shape[1] > self.length:
            self.length, self.places = x.shape[1], torch.arange(x.shape[1]).float()
        self.hidden = self.seen = x * self.places[: x.shape[1]]
        return self.hidden.sum(1)


def test_a_cache_is_put_back_with_its_length_and_no_graph_is_left_on_the_model():
    network = Caching()
    for _ in range(2):
        assert values(network, np.ones(4), "lrp").tolist() == [0, 1, 2, 3]
        assert (network.length, len(network.places), network.hidden, hasattr(network, "seen")) == (2, 2, None, False)


class Masked(nn.Module):
    def forward(self, x, mask):
        return (x * mask).sum(1)


@pytest.mark.parametrize(
    ("network", "x", "cause"),
    [
        (Masked, np.ones(3), "also needs 'mask'. Pass a dict"),
        (Masked, io.BytesIO(b"an open file"), "not BytesIO"),
        (lambda: nn.LazyLinear(2), np.ones(3), "lazy layers"),
    ],
)
def test_what_cannot_be_run_gets_advice(network, x, cause):
    with pytest.raises(unmask.UnmaskError, match=cause):
        unmask.explain(network(), x)


class Keywords(Wrapped):
    def forward(self, **inputs):
        return self.layers[0](**inputs)

    def get_input_embeddings(self):
        raise NotImplementedError


class SomeKeywords(Wrapped):
    def forward(self, input_ids, **rest):
        return self.layers[0](input_ids, **rest)


class Required(Wrapped):
    def forward(self, input_ids, attention_mask, token_type_ids):
        return self.layers[0](input_ids, attention_mask, token_type_ids)


@pytest.mark.parametrize("family", ["bert", "bert types"])
@pytest.mark.parametrize("kind", [Keywords, SomeKeywords, Required])
def test_a_module_around_a_text_model_gets_all_that_the_tokenizer_gives(kind, family):
    model, tokenizer = text_model(family, "cpu")
    expected = values((model, tokenizer), TEXT, "lrp")
    assert values(unmask.wrap((kind(None, model), tokenizer), output="logits"), TEXT, "lrp") == pytest.approx(
        expected, abs=1e-6
    )


def test_a_photo_in_the_corner_of_its_padding_keeps_its_colours():
    pixels = np.random.default_rng(0).integers(0, 256, (10, 30, 3), np.uint8)

    def preprocess(image):
        return np.pad(np.asarray(image) / 255 - 0.5, ((0, 22), (0, 2), (0, 0)))

    pair = Wrapped(lambda x: x.mean((1, 2, 3))), preprocess
    e = unmask.explain(pair, Image.fromarray(pixels), method="gradient", check=False)
    assert np.array_equal(e.picture[:10, :30], pixels) and not e.notes
