"""Networks that mind padding, pad for themselves, bag their tokens, or were made under inference_mode."""

import numpy as np
import pytest
from models.oracles import word_shapley
from models.test_transformers import TEXT, build, good

import unmask

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
nn = torch.nn
from architectures import Wrapped  # noqa: E402

SMALL = {"vocab_size": 12, "pad_token_id": 0, "id2label": {0: "bad", 1: "fine", 2: "good"}, "initializer_range": 0.5}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def test_a_model_that_padding_harms_is_not_padded():
    config = transformers.XLNetConfig(d_model=8, n_layer=1, n_head=2, d_inner=8, **SMALL)
    pair = transformers.XLNetForSequenceClassification(config).eval(), build("bert", "cpu")[1]
    e = unmask.explain(pair, TEXT, target="good")
    np.testing.assert_allclose(e.values, word_shapley(lambda text: good(pair, text), e.parts), atol=1e-4)


def test_a_model_that_padding_does_not_harm_still_gets_full_batches():
    pair, masks = build("bert", "cpu"), []
    with pair[0].register_forward_pre_hook(
        lambda _, __, given: masks.append(given["attention_mask"]), with_kwargs=True
    ):
        unmask.explain(pair, TEXT, check=False)
    assert any(len(mask) > 4 and not mask.all() for mask in masks)


def test_longformer_has_gradients_although_it_pads_the_ids():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.LongformerConfig(attention_window=6, **sizes, **SMALL)
    pair = transformers.LongformerForSequenceClassification(config).eval(), build("bert", "cpu")[1]
    e = unmask.explain(pair, TEXT, target="good", method="integrated_gradients", check=False)
    assert e.values.sum() == pytest.approx(good(pair, TEXT) - good(pair, "[MASK] " * 6), rel=0.02)
    assert unmask.explain(pair, TEXT, method="lrp", check=False).values.all()


@pytest.mark.parametrize("method", ["lrp", "gradient_x_input"])
@pytest.mark.parametrize("offsets", [False, True])
def test_an_embedding_bag_gives_each_token_its_row(offsets, method):
    def forward(ids, bag):
        return (bag(ids.flatten(), torch.arange(len(ids)) * ids.shape[1]) if offsets else bag(ids)).sum(1)

    bag, ids = nn.EmbeddingBag(9, 3, mode="mean", padding_idx=0), np.array([4, 0, 7, 4, 2])
    e = unmask.explain(Wrapped(forward, bag), ids, method=method, check=False)
    assert e.values == pytest.approx(bag.weight.detach().numpy()[ids].sum(1) / 4, abs=1e-6)
    assert not bag._forward_hooks


@pytest.mark.parametrize("method", ["lrp", "integrated_gradients"])
def test_a_model_built_under_inference_mode_has_gradients(method):
    def make():
        torch.manual_seed(0)
        layers = nn.Embedding(9, 4), nn.GRU(4, 4, batch_first=True), nn.BatchNorm1d(4), nn.Linear(4, 1)
        return Wrapped(lambda ids, table, gru, norm, head: head(norm(gru(table(ids))[0][:, -1])), *layers)

    networks = torch.inference_mode()(make)(), make()
    frozen, plain = (unmask.explain(net, np.arange(1, 6), method=method, check=False).values for net in networks)
    assert frozen == pytest.approx(plain, abs=1e-6) and all(
        weight.is_inference() for weight in networks[0].parameters()
    )


def test_an_inference_tensor_out_of_reach_is_named_and_auto_moves_on():
    with torch.inference_mode():
        weights = torch.arange(10.0)
    network, x = Wrapped(lambda x: (x * weights).sum(1)), np.ones(10, np.float32)
    with pytest.raises(unmask.ModelError, match="outside inference_mode"):
        unmask.explain(network, x, method="gradient")
    assert unmask.explain(network, x).values == pytest.approx(np.arange(10), abs=1e-4)
