"""No harm: during and after a call, and for every thread, the model and the process behave as before."""

import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from models.test_transformers import TEXT, build
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_info

import unmask
from unmask import glassbox, llm
from unmask.core.threads import ignoring_warnings
from unmask.methods.registry import METHODS

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
nn = torch.nn
from graph_zoo import Net, graph  # noqa: E402
from tiny_language_models import tiny  # noqa: E402

ROWS = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
LABELS = (ROWS[:, 0] > 0).astype(int)
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8))
PROMPT = "The cat sat on the"
QUICK = {"gnn_explainer": unmask.GNNExplainer(1, 5), "pg_explainer": unmask.PGExplainer(3)}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2), nn.Softmax(1))


def cnn():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    )


def pixels(image):
    return torch.tensor(np.array(image.convert("RGB").resize((16, 16)))).permute(2, 0, 1) / 255


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.attention = nn.LSTM(1, 4, batch_first=True), nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, x):
        states = self.lstm(x[..., None])[0]
        states = self.attention(states, states, states, need_weights=False)[0][:, None]
        mask = torch.ones(4, 4, dtype=torch.bool).tril()
        return nn.functional.scaled_dot_product_attention(states, states, states, mask).sum((1, 2, 3))


def process_state():
    return (
        torch.get_rng_state().numpy().tobytes(),
        np.random.get_state()[1].tobytes(),  # noqa: NPY002
        random.getstate(),
        list(warnings.filters),
        (torch.backends.cudnn.enabled, torch.backends.cuda.flash_sdp_enabled(), torch._dynamo.eval_frame._stance),
        torch.utils._python_dispatch.is_in_torch_dispatch_mode(),
        transformers.logging.get_verbosity(),
        list(sys.path),
    )


def module_state(module):
    def entry(value):
        return list(value) if isinstance(value, dict) else value if isinstance(value, int | float) else id(value)

    return (
        [{name: entry(value) for name, value in vars(layer).items()} for layer in module.modules()],
        [(tensor.numpy().tobytes(), tensor.data_ptr()) for tensor in module.state_dict().values()],
        [(weight.requires_grad, weight.grad) for weight in module.parameters()],
        getattr(getattr(module, "config", None), "_attn_implementation", None),
    )


def text_model():
    return deepcopy(build("bert", "cpu"))


def pipeline():
    model, tokenizer = text_model()
    return transformers.pipeline("text-classification", model, tokenizer=tokenizer, truncation=True, max_length=6)


def edges(model, x):
    return np.abs(model(torch.tensor(x)[None]).detach().numpy()[0, 0] * x)


CALLS = {
    "text": (text_model, lambda pair: unmask.explain(pair, TEXT, method="integrated_gradients")),
    "pipeline": (pipeline, lambda pipeline_call: unmask.explain(pipeline_call, TEXT, method="lrp")),
    "audit": (mlp, lambda net: unmask.audit(net, ROWS, LABELS)),
    "many": (mlp, lambda net: unmask.explain_many(net, ROWS[:3], ROWS[:8])),
    "method of a module": (mlp, lambda net: unmask.explain(net.__call__, torch.ones(4))),
    "check": (mlp, lambda net: unmask.check(net, ROWS[0], np.arange(4.0), ROWS[:8])),
    "compare": (mlp, lambda net: unmask.compare(net, ROWS[:8], methods=["lrp", edges], count=2)),
    "manipulate": (Attending, lambda net: unmask.manipulate(net, ROWS[0], steps=2, softplus=None)),
    "visualize": (cnn, lambda net: unmask.visualize(net, layer=net[0], unit=1, shape=(3, 16, 16), steps=2)),
    "grad_cam": (cnn, lambda net: unmask.explain((net, pixels), PHOTO, method=unmask.GradCAM(net[1]), check=False)),
    "influence": (mlp, lambda net: unmask.influence(net, (ROWS[:8], LABELS[:8]), (ROWS[:1], LABELS[:1]))),
    "tracin": (mlp, lambda net: unmask.influence(net, (ROWS[:8], LABELS[:8]), checkpoints=[net.state_dict()])),
    "counterfactuals": (mlp, lambda net: unmask.counterfactuals(net, ROWS[0], ROWS)),
    "trace": (mlp, lambda net: glassbox.trace(net, ROWS[0])),
    "inspect": (tiny, lambda pair: llm.inspect(pair, PROMPT)),
    "patch": (tiny, lambda pair: llm.patch(pair, PROMPT, "The cat sat on Mary", "mat", method="gradient")),
    "prompt": (tiny, lambda pair: unmask.explain(pair, PROMPT, method="lrp")),
    "graph": (lambda: Net().double(), lambda net: unmask.explain(net, graph())),
    "walks": (lambda: Net().double(), lambda net: unmask.explain(net, graph(), method="gnn_lrp", check=False)),
}


@pytest.mark.parametrize("name", CALLS)
def test_at_every_pass_the_model_and_the_process_are_as_the_caller_left_them(name):
    """A hook of the user's looks at the moments at which another thread could, so nothing is left to chance."""
    make, call = CALLS[name]
    model, seen = make(), []
    module = (model[0] if isinstance(model, tuple) else getattr(model, "model", model)).train()
    call(model)  # imports may add filters of their own

    def state():
        with torch._C.DisableTorchFunction():  # as for any other thread
            return module_state(module), process_state()

    look = [state]  # in a list, it goes on seeing the user's own module
    first = next(layer for layer in module.modules() if not list(layer.children()))
    first.register_forward_hook(lambda *_: seen.append(look[0]() == before))
    before = look[0]()
    call(model)
    assert seen and all(seen) and look[0]() == before


@contextmanager
def repeating(work):
    """Collect what `work` returns in another thread, from before the block begins until it ends."""
    results, started, stop = [], threading.Event(), threading.Event()

    def loop():
        started.set()
        while not results or not stop.wait(1e-4):
            results.append(work())

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(loop)
        started.wait()
        try:
            yield results
        finally:
            stop.set()
        running.result()


def test_a_thread_that_serves_the_model_gets_its_own_answers():
    model, tokenizer = pair = text_model()

    def serve():
        inputs = tokenizer(["a dull film a dull film", "a"], truncation=True, max_length=5, padding=True)
        return model(**inputs.convert_to_tensors("pt")).logits.tolist()

    expected, alone = serve(), unmask.explain(text_model(), TEXT, method="integrated_gradients").values
    with repeating(serve) as served:
        repeats = [unmask.explain(pair, TEXT, method="integrated_gradients").values for _ in range(3)]
    assert all(answer == expected for answer in served) and all(np.array_equal(values, alone) for values in repeats)
    assert tokenizer.backend_tokenizer.truncation["max_length"] == 5


def test_a_tokenizer_keeps_its_truncation_and_its_new_tokens_count():
    _, tokenizer = pair = tiny()
    tokenizer(PROMPT, truncation=True, max_length=2)
    assert len(llm.tokens(pair, PROMPT).ids) > 2 and tokenizer.backend_tokenizer.truncation["max_length"] == 2
    tokenizer.add_tokens("cat sat")
    assert llm.tokens(pair, PROMPT).ids.tolist() == tokenizer(PROMPT)["input_ids"]


def test_a_thread_that_trains_the_model_ends_with_the_weights_that_it_would_have_alone():
    def step(net):
        net(torch.tensor(ROWS))[:, 0].mean().backward()
        for weight in net.parameters():
            weight.data -= 0.1 * weight.grad
            weight.grad = None

    net = mlp()
    twin, start = deepcopy(net), torch.get_rng_state()
    with repeating(partial(step, net)) as steps:
        for method in ("shapley", "integrated_gradients", "shapley"):
            e = unmask.explain(net, ROWS[0], ROWS[:4], method=method)
            assert e.base + e.values.sum() == pytest.approx(e.output, abs=0.02)
    torch.set_rng_state(start)
    for _ in steps:
        step(twin)
    assert all(map(torch.equal, net.state_dict().values(), twin.state_dict().values()))


def test_a_thread_that_draws_is_not_rewound_and_no_model_is_taken_for_random():
    class Noisy(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, row):
            return torch.tensor(ROWS[row]) + torch.randn(4) * torch.rand(1) * torch.randint(2, ()), LABELS[row]

    net, pair, generator = mlp(), text_model(), torch.Generator()
    alone = unmask.influence(net, Noisy()).self_influence
    generator.set_state(torch.get_rng_state())
    with repeating(lambda: torch.rand(1).item()) as draws:
        unmask.explain(pair, TEXT)
        assert np.array_equal(unmask.influence(net, Noisy()).self_influence, alone)
    assert draws == [torch.rand(1, generator=generator).item() for _ in draws]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_network_keeps_its_mode_and_one_that_draws_is_refused(jit):
    net = mlp()
    script = jit("script")(deepcopy(net))
    actual, expected = (unmask.explain(model, ROWS[0], method="gradient").values for model in (script, net))
    assert actual == pytest.approx(expected, abs=1e-6) and all(layer.training for layer in script.modules())
    noisy, before = jit("trace")(nn.Dropout(), torch.ones(1, 4), check_trace=False), process_state()
    with pytest.raises(unmask.ModelError, match="random numbers"):
        unmask.explain(noisy, ROWS[0])
    assert process_state() == before


def forest():
    table = pd.DataFrame(ROWS, columns=list("abcd"))
    return RandomForestClassifier(5, random_state=0).fit(table, LABELS), table[:1], table[:4]


def counting():
    """It takes ids, with no nn.Embedding to show that."""
    net = nn.Linear(5, 1)
    net.register_forward_pre_hook(lambda _, ids: nn.functional.one_hot(ids[0], 5).sum(1).float())
    return net, np.array([1, 4, 4]), None


ON_ARRAYS = [name for name, row in METHODS.items() if not row.needs_graphs]
PARALLEL = {
    "photo": (lambda: ((cnn(), pixels), PHOTO, None), ON_ARRAYS),
    "text": (lambda: (text_model(), TEXT, None), ["shapley", "lrp", "integrated_gradients"]),
    "pipeline": (lambda: (pipeline(), TEXT, None), ["occlusion", "lrp"]),
    "prompt": (lambda: (tiny(), PROMPT, None), ["occlusion", "lrp"]),
    "graph": (lambda: (Net().double(), graph(), None), ["integrated_gradients", "gnn_lrp", "lrp", *QUICK]),
    "forest": (forest, ["shapley", "lime"]),
    "ids": (counting, ["occlusion"]),
}


@pytest.mark.parametrize("name", PARALLEL)
def test_eight_threads_on_one_handle_get_the_serial_results(name):
    make, methods = PARALLEL[name]
    model, x, background = make()

    def explain(handle, turn):
        method, parts = methods[turn % len(methods)], (2, 2) if name == "photo" else None
        method = QUICK.get(method, method)
        return unmask.explain(handle, x, background, method=method, parts=parts, seed=turn, check=turn == 0).values

    turns = range(max(8, len(methods)))
    serial = [explain(model, turn) for turn in turns]
    before = process_state()
    with ThreadPoolExecutor(8) as pool:
        parallel = list(pool.map(partial(explain, unmask.wrap(model)), turns))
    assert all(map(np.array_equal, parallel, serial)) and process_state() == before


class Tapped(nn.Module):
    """Reads an inner layer through hooks, and reaches its head through a closure."""

    def __init__(self):
        super().__init__()
        self.body, self.head, self.taken = mlp(), nn.Sequential(nn.Dropout(), nn.Linear(8, 1)), {}
        names, taken = {self.body[3]: "hidden"}, self.taken
        self.body[3].register_forward_hook(lambda layer, _, output: taken.update({names[layer]: output}))
        self.finish = lambda hidden: self.head(hidden)

    def forward(self, x):
        self.body(x)
        return self.finish(self.taken["hidden"])


def test_hooks_and_closures_of_the_users_follow_the_replica():
    net = Tapped()
    e = unmask.explain(net, ROWS[0], method="gradient")
    assert not net.taken and net.training
    x = torch.tensor(ROWS[:1], requires_grad=True)
    assert e.values == pytest.approx(torch.autograd.grad(net.eval()(x), x)[0][0].numpy(), abs=1e-6)


def test_a_handle_follows_later_changes_to_the_model():
    net = nn.Sequential(nn.Linear(4, 1))
    unmask.explain(handle := unmask.wrap(net), ROWS[0])
    net[0] = nn.Linear(4, 1)
    assert unmask.explain(handle, ROWS[0], method="gradient").values == pytest.approx(net[0].weight[0].tolist())


def test_a_large_model_shares_its_memory_but_for_what_it_writes_to_and_must_hold_still(monkeypatch):
    monkeypatch.setattr("unmask.models.torch.replica._MAX_COPIED", 10)
    net, addresses = nn.Sequential(nn.Embedding(5, 4, max_norm=0.1), nn.Flatten(), nn.Linear(12, 1)), set()
    net[2].register_forward_hook(lambda layer, *_: addresses.add(layer.weight.data_ptr()))
    before, ids = module_state(net), np.array([1, 4, 2])
    unmask.explain(net, ids, method="integrated_gradients")
    assert module_state(net) == before and addresses == {net[2].weight.data_ptr()}
    bias = [net[2].bias.detach()]
    net.register_forward_hook(lambda *_: bias[0].add_(1) is None or None)
    with pytest.raises(unmask.ModelError, match="changed during the call"):
        unmask.explain(net, ids)


def test_a_function_that_reaches_the_network_by_its_own_route_meets_the_random_weights():
    net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    route = {"predict": lambda x: net(x)}

    def saliency(x):
        x = torch.tensor(x[None], requires_grad=True)
        return torch.autograd.grad(route["predict"](x), x)[0][0]

    scores = unmask.compare(net, ROWS[:8], methods=["gradient", saliency], count=4).tests.randomisation
    assert scores["saliency"] == pytest.approx(scores["gradient"]) and scores["gradient"] < 0.99


def test_compiled_code_runs_uncompiled_and_still_compiles_for_its_owner():
    graphs = []

    class Compiled(nn.Linear):
        @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph.forward)
        def forward(self, x):
            return super().forward(x).tanh()

    net = Compiled(4, 1)
    unmask.explain(net, ROWS[0], method="lrp")
    assert not graphs
    net(torch.ones(1, 4))
    assert graphs


def test_unfused_layers_give_the_fused_answers():
    from unmask.models.torch.unfused import Unfused

    net, x = Attending(), torch.tensor(ROWS[:2], requires_grad=True)
    with Unfused():
        plain = net(x)
    assert plain.tolist() == pytest.approx(net(x).tolist(), abs=1e-5)


def test_warnings_are_ignored_for_one_thread_alone():
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        with ignoring_warnings(), ThreadPoolExecutor(1) as pool:
            warnings.warn("ours", stacklevel=1)
            pool.submit(warnings.warn, "theirs").result()
        assert [str(warning.message) for warning in heard] == ["theirs"] and warnings.filters == before


def test_numpy_keeps_its_threads_while_another_thread_may_need_them():
    net, seen = nn.Linear(1100, 1000), []
    net.register_forward_hook(lambda *_: seen.append([pool["num_threads"] for pool in threadpool_info()]))
    net(torch.ones(1100))
    with repeating(lambda: None):
        unmask.explain(net, torch.ones(1100), target=0, method="gradient", check=False)
    assert seen[-1] == seen[0]


def test_loading_by_name_changes_nothing_for_other_threads(tmp_path, monkeypatch):
    for piece in text_model():
        piece.save_pretrained(tmp_path / "saved")
    (tmp_path / "a_sibling.py").write_text("import sys\npath = list(sys.path)\n")
    (tmp_path / "a_model.py").write_text("import a_sibling\ndef predict(x):\n    return x.sum(1)\n")
    monkeypatch.chdir(tmp_path)
    unmask.wrap("saved")  # imports may add filters of their own
    before = process_state()
    with repeating(transformers.logging.get_verbosity) as levels:
        unmask.wrap("saved"), unmask.wrap("a_model:predict")
    assert process_state() == before and sys.modules["a_sibling"].path == sys.path and len(set(levels)) == 1
