from contextlib import nullcontext
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from models.oracles import shapley
from threadpoolctl import threadpool_info, threadpool_limits

import unmask

torch = pytest.importorskip("torch")
nn = torch.nn
X = np.array([1.0, -2.0, 0.5, 3.0], dtype="float32")
WEIGHTS = [0.5, 1.0, -2.0, 0.25]
METHODS = ["shapley", "integrated_gradients"]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


class Around(nn.Module):
    """Layers, and a function of them and the input."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(*self.layers, x)


def linear():
    layer = nn.Linear(4, 1)
    layer.weight.data = torch.tensor([WEIGHTS])
    return layer


def mlp(outputs=3):
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(), nn.Linear(8, outputs))


def run(module, batch):
    with torch.no_grad():
        return module(torch.as_tensor(batch, device=next(module.parameters()).device)).cpu().double().numpy()


def log_odds(logits, index):
    return logits[:, index] - np.logaddexp.reduce(np.delete(logits, index, axis=1), axis=1)


def state(module):
    return (
        [layer.training for layer in module.modules()],
        {name: (value.tolist(), value.dtype, value.device) for name, value in module.state_dict().items()},
        [(weight.requires_grad, weight.grad) for weight in module.parameters()],
        [(len(m._forward_hooks), len(m._forward_pre_hooks), len(m._backward_hooks)) for m in module.modules()],
        torch.get_rng_state().tolist(),
        [each.tolist() for each in torch.cuda.get_rng_state_all()],
        np.random.get_state()[1].tolist(),  # noqa: NPY002
        (torch.is_grad_enabled(), torch.backends.cudnn.enabled),
    )


@pytest.mark.parametrize("form", [lambda net: net, lambda net: net.forward], ids=["module", "forward"])
def test_a_model_left_in_train_mode_is_explained_in_eval_mode_and_put_back(form, device):
    net = mlp().to(device)
    net[2].eval()
    before, frozen = state(net), deepcopy(net).eval()
    e = unmask.explain(unmask.wrap(form(net), output="logits"), X)
    assert state(net) == before
    assert (e.scale, e.target) == ("log-odds", run(frozen, X[None]).argmax())
    np.testing.assert_allclose(e.values, shapley(lambda m: log_odds(run(frozen, m * X), e.target), 4), atol=1e-5)


def test_a_layer_that_merges_weights_in_eval_mode_is_unmerged_again(device):
    class Merging(nn.Linear):
        def train(self, mode=True):
            self.weight.data *= 1 if mode == self.training else 0.5 if mode else 2
            return super().train(mode)

    net = Merging(4, 1).to(device)
    before = state(net)
    unmask.explain(net, X)
    assert state(net) == before


def test_dropout_that_ignores_eval_mode_is_refused(device):
    net = Around(lambda layer, x: layer(nn.functional.dropout(x)), linear()).to(device)
    before = state(net)
    with pytest.raises(unmask.ModelError, match="random numbers"):
        unmask.explain(net, X)
    assert state(net) == before


@pytest.mark.parametrize("fails_at", [1, 2, 3, 4, None])
def test_no_hooks_or_changes_are_left_behind_even_by_an_exception(fails_at, device):
    calls = []

    def forward(table, body, ids):
        calls.append(1)
        body[1].running_mean += 1e-9
        if len(calls) == fails_at:
            raise KeyError("boom")
        return body(table(ids).mean(1))

    net = Around(forward, nn.Embedding(9, 4), mlp()).to(device)
    before = state(net)
    with pytest.raises(unmask.ModelError, match="boom") if fails_at else nullcontext():
        unmask.explain(net, np.array([1, 5, 7]), method="integrated_gradients")
    assert state(net) == before


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "pack",
    [
        lambda y: (y, None),
        lambda y: {"hidden": -y, "logits": y},
        lambda y: {"y": y},
        lambda y: SimpleNamespace(logits=y),
    ],
    ids=["tuple", "dict", "single entry", "object"],
)
def test_tuple_and_dict_outputs_are_unwrapped_and_the_predicted_class_is_the_target(pack, method, device):
    layer = nn.Linear(4, 2).to(device)
    e = unmask.explain(Around(lambda layer, x: pack(layer(x)), layer), X, method=method, scale="log-odds", check=False)
    chosen, weights = run(layer, X[None]).argmax(), layer.weight.detach().cpu().numpy()
    assert e.target == e.prediction == chosen
    np.testing.assert_allclose(e.values, (weights[chosen] - weights[1 - chosen]) * X, atol=1e-5)


def test_several_outputs_are_numbers_that_labels_name(device):
    layer = nn.Linear(4, 2).to(device)
    e = unmask.explain(unmask.wrap(layer, labels=["price", "days"]), X, target="days")
    assert (e.scale, e.notes, e.probabilities) == ("raw", (), ())
    np.testing.assert_allclose(e.values, layer.weight[1].detach().cpu().numpy() * X, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("head", "outputs"), [(nn.Softmax(1), 2), (nn.LogSoftmax(1), 2), (nn.Sigmoid(), 1)])
def test_a_last_softmax_or_sigmoid_is_not_applied_twice(head, outputs, method, device):
    layer = nn.Linear(4, outputs).to(device)
    weights = layer.weight.detach().cpu().numpy()
    e = unmask.explain(nn.Sequential(layer, head), X, target=1, method=method, scale="log-odds", check=False)
    np.testing.assert_allclose(e.values, (weights[1] - weights[0] if outputs == 2 else weights[0]) * X, atol=1e-4)


def test_logits_that_sum_to_about_one_by_luck_are_not_taken_for_probabilities(device):
    layer = nn.Linear(2, 2, bias=False).to(device)
    layer.weight.data = torch.eye(2, device=device)
    np.testing.assert_allclose(unmask.explain(layer, [0.7, 0.301], scale="log-odds").values, [0.7, -0.301], atol=1e-6)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_frozen_weights_and_switched_off_gradients_still_give_gradients(mode, device):
    net = linear().to(device).requires_grad_(False)
    with mode():
        before = state(net)
        e = unmask.explain(net, torch.tensor(X, device=device), method="gradient")
        assert state(net) == before
    np.testing.assert_allclose(e.values, WEIGHTS)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_half_precision_gives_finite_values_where_an_input_equals_its_baseline(dtype, method, device):
    net, baseline = linear().to(device, dtype), np.array([1.0, 0, 0, 0])
    e = unmask.explain(net, torch.tensor(X).to(device, dtype), baseline, method=method)
    np.testing.assert_allclose(e.values, (X - baseline) * WEIGHTS, atol=0.02)
    assert (e.values[0], net.weight.dtype) == (0, dtype)


def test_a_recurrent_model_on_time_by_features_gets_gradients_without_dropout(device):
    lstm = nn.LSTM(2, 5, num_layers=2, dropout=0.5, batch_first=True)
    net = Around(lambda lstm, head, x: head(lstm(x)[0][:, -1]), lstm, nn.Linear(5, 1)).to(device)
    x, frozen = torch.randn(4, 2).to(device), deepcopy(net).eval()
    with torch.backends.cudnn.flags(enabled=False):
        slopes = torch.autograd.functional.jacobian(lambda x: frozen(x[None]).sum(), x).cpu().numpy()
    e = unmask.explain(net, x[None], method="gradient", check=False)
    np.testing.assert_allclose(e.values.reshape(e.shape), slopes, atol=1e-5)
    steps = shapley(lambda masks: run(frozen, masks[:, :, None] * x.cpu().numpy())[:, 0], 4)
    np.testing.assert_allclose(unmask.explain(net, x, parts=0).values, steps, atol=1e-5)


def test_recurrent_layers_get_ready_for_cudnns_backward_pass_and_keep_their_answers(monkeypatch, device):
    lstm, seen = nn.LSTM(2, 5, num_layers=2, dropout=0.5, batch_first=True), set()
    net, x = Around(lambda lstm, x: lstm(x)[0][:, -1, 0], lstm).to(device).eval(), torch.randn(1, 4, 2).to(device)
    expected = net(x).item()
    lstm.register_forward_hook(lambda layer, *_: seen.add((layer.training, torch.backends.cudnn.enabled)))
    monkeypatch.setattr(torch.backends.cudnn, "is_available", lambda: True)
    assert unmask.explain(net, x, method="gradient").output == pytest.approx(expected, abs=1e-6)
    assert seen == {(True, True)} and (lstm.training, lstm.dropout) == (False, 0.5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("background", [None, np.zeros(3)], ids=["default", "float zeros"])
@pytest.mark.parametrize("time_first", [False, True])
def test_token_ids_are_explained_at_their_embedding_and_summed_by_token(time_first, background, method, device):
    def forward(words, places, head, ids):
        embedded = words(ids.T).transpose(0, 1) if time_first else words(ids)
        return head(embedded + places(torch.arange(3, device=ids.device))).sum(1)

    words, ids = nn.Embedding(9, 4), [4, 8, 2]
    expected = (words.weight[ids] - words.weight[0]).detach().numpy() @ WEIGHTS
    net = Around(forward, words, nn.Embedding(3, 4), linear()).to(device)
    np.testing.assert_allclose(unmask.explain(net, ids, background, method=method).values, expected, atol=1e-5)


def test_a_fractional_background_is_not_rounded_to_a_tensor_of_whole_numbers(device):
    e = unmask.explain(lambda x: x.sum(1), torch.tensor([1, 2], device=device), [0.5, 0.25])
    np.testing.assert_allclose(e.values, [0.5, 1.75])


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_is_halved_when_memory_runs_out(method, device):
    refused = []

    def forward(layer, x):
        if len(x) > 2:
            refused.append(len(x))
            raise torch.OutOfMemoryError("out of memory")
        return layer(x)

    e = unmask.explain(Around(forward, linear()).to(device), X, method=method, check=False)
    np.testing.assert_allclose(e.values, X * WEIGHTS, atol=1e-5)
    assert refused


@pytest.mark.parametrize("method", METHODS)
def test_a_row_with_mixed_and_nullable_types_reaches_a_network_in_its_own_order(method, device):
    table = pd.DataFrame({"a": [1, 0, 4], "b": [True, False, True], "c": [0.5, 1, 2], "d": [3, 1, 1]}).convert_dtypes()
    e = unmask.explain(linear().to(device), table.iloc[2:, ::-1], table[:2], method=method)
    numbers = table.to_numpy(float)[:, ::-1]
    np.testing.assert_allclose(e.values, (numbers[2] - numbers[:2].mean(0)) * WEIGHTS, atol=1e-5)


def test_a_detached_input_is_refused_rather_than_given_zeros(device):
    with pytest.raises(unmask.ModelError, match="No gradient"):
        unmask.explain(Around(lambda layer, x: layer(x.detach()), linear()).to(device), X, method="gradient")


def test_habits_from_captum_work_or_get_advice():
    network, x = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, 3)), torch.ones(4, 2, 3)
    assert unmask.explain(network, x[0], target=torch.tensor([2])).target == 2
    with pytest.raises(unmask.ModelError, match="For 4 inputs, use explain_many"):
        unmask.explain(network, x)
    with pytest.raises(unmask.ModelError, match=r"pass its pathlib\.Path"):
        unmask.explain((network, lambda image: image.convert("RGB")), "photos/cat.JPG")


def test_a_lone_channel_is_not_taken_for_a_batch_by_a_network_that_flattens_anything():
    class Digits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.head = torch.nn.Conv2d(1, 2, 3), torch.nn.Linear(32, 3)

        def forward(self, x):
            return self.head(self.convolution(x).relu().view(-1, 32))

    network, x = Digits(), torch.linspace(-1, 1, 36).view(1, 6, 6)
    assert unmask.explain(network, x).values == pytest.approx(unmask.explain(network, x[None]).values)


def test_a_dict_of_tensors_for_a_module_of_one_input_is_named():
    with pytest.raises(unmask.ModelError, match="not dict"):
        unmask.explain(torch.nn.Linear(3, 2), {"input_ids": torch.ones(1, 3), "attention_mask": torch.ones(1, 3)})


def test_numpy_keeps_to_one_thread_beside_a_large_network_and_gets_its_own_back(monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)

    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["prefix"] == "libscipy_openblas"}

    network, seen = torch.nn.Linear(1100, 1000), []
    network.register_forward_hook(lambda *_: seen.append(threads()))
    with threadpool_limits(2, "blas"):
        if not (before := threads()):
            pytest.skip("numpy has another BLAS here")
        with unmask.wrap(network).session():  # one inside another
            unmask.explain(network, torch.ones(1100), method="gradient", check=False)
        assert seen[-1] == {1} and threads() == before == {2}
