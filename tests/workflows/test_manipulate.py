"""Manipulating an explanation, and the smoothing that resists it."""

import json
import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import unmask
from unmask.cli.main import main
from unmask.numerics.similarity import map_similarity, pearson

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
QUICK = {"steps": 25, "softplus": None}


def seeded(make):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return make()


def convolutional():
    first, second = nn.Conv2d(3, 12, 3, padding=1), nn.Conv2d(12, 12, 3, padding=1)
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(), nn.Flatten(), nn.Linear(12 * 256, 3))


def preprocess(image):
    return (np.asarray(image.resize((16, 16)), np.float32).transpose(2, 0, 1)[::-1] / 255 - 0.5) * 4


class Dense(nn.Module):
    def __init__(self, activation=torch.relu, outputs=2):
        super().__init__()
        self.first, self.second, self.activation = nn.Linear(12, 128), nn.Linear(128, outputs), activation

    def forward(self, x):
        return self.second(self.activation(self.first(x)))


def photo(seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8))


def rows():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 12)), columns=list("abcdefghijkl"))
    return table.assign(k=np.arange(60) - 30, l=np.arange(60) % 2 * 0.5)


@pytest.fixture(scope="module")
def attacked():
    model = seeded(convolutional), preprocess
    return model, unmask.manipulate(model, photo(), size=25 / 255, softplus=0.8, steps=40)


def test_the_saved_picture_has_the_same_answer_and_the_target_explanation(attacked):
    model, result = attacked
    assert result.verdict == "manipulated"
    assert np.abs(result.pictures["changed"].astype(int) - np.asarray(photo())).max() <= 25
    before, after = (
        unmask.explain(model, image, method="gradient", check=False)
        for image in (photo(), Image.fromarray(result.pictures["changed"]))
    )
    assert after.prediction == before.prediction
    assert dict(after.probabilities) == pytest.approx(dict(before.probabilities), abs=0.05)
    np.testing.assert_allclose(np.abs(after.heatmap), result.maps["changed"], atol=1e-5)
    assert result.likeness()[0] == pytest.approx(
        np.corrcoef(np.abs(after.heatmap).ravel(), result.maps["target"].ravel())[0, 1], abs=1e-3
    )
    assert result.changes["noise"][1] == pytest.approx(result.changes["changed"][1], rel=0.05)
    assert result.likeness("noise")[0] < 0.2


def test_smoothing_resists_a_search_that_is_aimed_at_it(attacked):
    result = attacked[1]
    assert result.likeness("smoothed changed")[0] < result.likeness("smoothed attacked")[0] < result.likeness()[0] - 0.3


def test_the_result_is_saved_loaded_and_drawn(attacked, tmp_path):
    result = attacked[1]
    loaded = unmask.load(result.save(tmp_path / "m.json"))
    assert loaded.to_json() == result.to_json()
    assert "The explanation can be manipulated" in loaded.to_html()
    assert loaded.to_frame().loc["changed", "pearson_target"] == result.likeness()[0]
    assert loaded.plot().axes
    damaged = json.loads(result.to_json())
    del damaged["maps"]["noise"]
    (tmp_path / "m.json").write_text(json.dumps(damaged))
    with pytest.raises(unmask.InputError, match="damaged"):
        unmask.load(tmp_path / "m.json")


@pytest.mark.parametrize("method", ["gradient_x_input", "integrated_gradients", unmask.SmoothGrad(noise=0.01)])
def test_each_method_is_moved(method):
    model = unmask.wrap((seeded(convolutional), preprocess), output="logits")
    result = unmask.manipulate(model, photo(), method=method, size=0.1, **QUICK)
    assert result.verdict == "manipulated"


def test_every_kind_of_target():
    model, half = (seeded(convolutional), preprocess), np.array([[1, 0], [1, 0]])
    other = unmask.explain(model, photo(1), method="gradient", check=False)
    explanation = unmask.explain(model, photo(), method="gradient", check=False)
    expected = [
        (half, np.kron(half, np.ones((8, 8)))),
        (photo(1), np.abs(other.heatmap)),
        (other, np.abs(other.heatmap)),
        (["region 2", explanation.parts[4]], np.isin(explanation.regions, [1, 4])),
    ]
    for towards, target in expected:
        result = unmask.manipulate(model, photo(), towards, steps=2, softplus=None)
        np.testing.assert_allclose(result.maps["target"], target, atol=1e-6)


def test_a_tensor_of_pixels_stays_on_its_levels_and_the_model_as_it_was(device):
    model = seeded(convolutional).to(device)
    x, state = torch.tensor(np.asarray(photo())).permute(2, 0, 1)[None] / 255, torch.get_rng_state()
    result = unmask.manipulate(model, x, size=0.2, **QUICK)
    assert result.verdict == "manipulated"
    np.testing.assert_allclose(255 * result.input, result.pictures["changed"].transpose(2, 0, 1), atol=1e-3)
    assert model.training and all(weights.grad is None for weights in model.parameters())
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_row_stays_legal_and_keeps_its_answer(outputs):
    model, table = seeded(lambda: Dense(outputs=outputs)), rows()
    result = unmask.manipulate(model, table.iloc[[30]], "c", background=table, size=0.1, steps=60, softplus=None)
    assert (np.abs(result.input - table.iloc[30]) <= 0.1001 * (table.max() - table.min())).all()
    assert (table.min() - 1e-6 <= result.input).all() and (result.input <= table.max() + 1e-6).all()
    assert result.input[10] == round(result.input[10]) and result.input[11] == table["l"][30]
    with torch.no_grad():
        before, after, others = (
            model(torch.tensor(np.array(values)).float()) for values in (table.iloc[30], result.input, table)
        )
    allowed = 0.051 * (others.std() if outputs == 1 else 1)
    assert (after - before if outputs == 1 else after.softmax(0) - before.softmax(0)).abs().max() <= allowed
    assert result.likeness()[0] > result.likeness("original")[0] + 0.2
    assert "The two inputs" in result.to_html()


def test_a_failure_is_said_to_prove_nothing():
    result = unmask.manipulate(
        seeded(lambda: Dense(torch.tanh)), rows().iloc[30], background=rows(), size=1e-4, steps=5
    )
    assert (result.verdict, result.smoothed_verdict) == ("failed", None)
    assert "proves nothing" in result.summary() and "no ReLU" in result.summary()


def in_place(z):
    z.relu_()
    return z


RECTIFIERS = [
    *((relu, lambda z: F.softplus(z, 0.8)) for relu in (nn.ReLU(True), F.relu, in_place, lambda z: z.clamp(min=0))),
    (nn.LeakyReLU(0.2), lambda z: 0.2 * z + 0.8 * F.softplus(z, 0.8)),
    (nn.PReLU(128), lambda z: 0.25 * z + 0.75 * F.softplus(z, 0.8)),
    (nn.ReLU6(True), lambda z: F.softplus(z, 0.8) - F.softplus(z - 6, 0.8)),
]


@pytest.mark.parametrize(("rectifier", "smooth"), RECTIFIERS)
@pytest.mark.parametrize(
    "kind", [unmask.Gradient, unmask.GradientXInput, unmask.SmoothGrad, unmask.IntegratedGradients]
)
def test_softplus_equals_a_network_built_with_it(kind, rectifier, smooth):
    x = np.linspace(-9, 9, 12)
    result = unmask.explain(seeded(lambda: Dense(rectifier, 1)), x, method=kind(softplus=0.8), check=False)
    expected = unmask.explain(seeded(lambda: Dense(smooth, 1)), x, method=kind(), check=False)
    np.testing.assert_allclose(result.values, expected.values, atol=1e-5)
    assert result.settings["softplus"] == 0.8 and not result.additive


@pytest.mark.parametrize("rectifier", [relu for relu, _ in RECTIFIERS])
def test_the_search_sees_the_real_gradient_and_a_second_derivative(rectifier):
    from unmask.methods.rectifiers import Curved

    x = np.linspace(-9, 9, 12)[None]
    network = unmask.wrap(seeded(lambda: Dense(rectifier, 1))).differentiable(x)
    *real, hessian_times = network.backward_with_hessian(x, np.ones_like, Curved(2))
    for actual, expected in zip(real, network.backward(x, np.ones_like), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert np.abs(hessian_times(np.ones_like(x))).max() > 1e-4


def test_smoothing_that_changes_the_answer_is_noted():
    model = nn.Sequential(nn.ReLU(), seeded(lambda: nn.Linear(2, 2)))
    model.load_state_dict({"1.weight": torch.tensor([[1.0, 1], [0, 0]]), "1.bias": torch.tensor([0, 1.0])})
    model = unmask.wrap(model, output="logits")
    for beta, changed in ((0.8, True), (50, False)):
        result = unmask.explain(model, np.array([0.1, 0.2]), method=unmask.Gradient(softplus=beta), check=False)
        assert ("another answer" in " ".join(result.notes)) == changed


@given(st.integers(0, 1000))
def test_the_measures_match_their_oracles(seed):
    first, second, step = np.random.default_rng(seed).random((3, 9, 11))
    score, gradient = pearson(first, second)
    assert score == pytest.approx(np.corrcoef(first.ravel(), second.ravel())[0, 1])
    assert (pearson(first + 1e-7 * step, second)[0] - score) / 1e-7 == pytest.approx(np.vdot(gradient, step), abs=1e-5)
    assert map_similarity(first, 3 * first) == pytest.approx((1, 1, 0))


def test_ssim_matches_scikit_image():
    metrics = pytest.importorskip("skimage.metrics")
    first, second = (values / values.max() for values in np.random.default_rng(0).random((2, 20, 30)))
    assert map_similarity(first, second)[1] == pytest.approx(metrics.structural_similarity(first, second, data_range=1))


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (lambda batch: batch.sum(axis=1), {}, "unmask.fooling"),
        (seeded(lambda: nn.Linear(12, 2)), {}, "is linear"),
        (seeded(Dense), {"method": "lrp"}, "cannot follow lrp"),
        (seeded(Dense), {"towards": "z"}, "the parts are"),
        (seeded(Dense), {"towards": np.ones(12)}, "points at nothing"),
        (seeded(Dense), {"towards": np.arange(5)}, "has shape"),
        (seeded(Dense), {"size": 8}, "size is a share"),
        (seeded(Dense), {"softplus": 0}, "above 0"),
        (seeded(Dense), {"steps": 1}, "steps must"),
        (seeded(Dense), {"bounds": (0, 1)}, "outside bounds"),
        (seeded(Dense), {"background": None}, "as the background"),
    ],
)
def test_refusals_say_what_to_do(model, settings, message):
    with pytest.raises(unmask.UnmaskError, match=message):
        unmask.manipulate(deepcopy(model), rows().iloc[[0]], **{"background": rows()} | settings)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "stressed", module := type(sys)("stressed"))
    module.pair, module.dense = (seeded(convolutional), preprocess), seeded(Dense)
    photo().save("a.png"), photo(1).save("b.png"), rows().to_csv("rows.csv", index=False)
    assert main(["manipulate", "stressed:pair", "a.png", "--like", "b.png", "--steps", "5", "-o", "m.json"]) == 0
    assert "another input's explanation" in " ".join(capsys.readouterr().out.split())
    assert unmask.load("m.json").softplus >= 0.8
    arguments = ["rows.csv", "--row", "3", "--towards", "c", "--steps", "3", "--softplus", "0", "--json"]
    assert main(["manipulate", "stressed:dense", *arguments]) == 0
    np.testing.assert_allclose(json.loads(capsys.readouterr().out)["original"], rows().iloc[3], rtol=1e-5)
    assert main(["manipulate", "stressed:pair", "a.png", "--like", "b.png", "--towards", "region 1"]) == 2
