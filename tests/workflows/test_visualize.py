"""Inputs made to raise a class or a unit, on models whose best input is known."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import unmask

WEIGHTS = torch.tensor([[1.0, -2.0, 0.5, -0.1], [-1.0, 1.0, 1.0, 3.0], [0.0, 0.0, 1.0, 0.0]])


def preprocess(image):
    return (np.asarray(image.resize((24, 16)))[..., ::-1].transpose(2, 0, 1) / 255 - 0.4) / 0.3


@pytest.fixture
def colours(device):
    """Class i likes channel i and dislikes the others. With `preprocess`, those are blue, green and red."""
    model = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model[0].weight.data, model[0].bias.data = (2 * torch.eye(3) - 1)[..., None, None], torch.zeros(3)
    return model.to(device)


@pytest.fixture
def linear(device):
    model = nn.Linear(4, 3)
    model.weight.data, model.bias.data = WEIGHTS.clone(), torch.zeros(3)
    return model.to(device)


def test_the_picture_is_the_class_and_its_score_is_the_models_own(colours, device):
    v = unmask.visualize(unmask.wrap((colours, preprocess), output="logits"), target=2)
    red, green, blue = v.picture.mean(axis=(0, 1))
    assert (v.picture.shape, v.prediction) == ((16, 24, 3), 2)
    assert red > 150 > 105 > max(green, blue)
    shown = torch.tensor(preprocess(Image.fromarray(v.picture))[None], dtype=torch.float32, device=device)
    assert v.score == pytest.approx(colours.eval()(shown)[0, 2].item(), rel=1e-5)


def test_a_unit_is_raised_and_the_model_is_left_as_it_was(colours):
    before, state = {key: weight.clone() for key, weight in colours.state_dict().items()}, torch.get_rng_state()
    v = unmask.visualize((colours, preprocess), layer=colours[0], unit=1, steps=40)
    assert (v.layer, v.unit, v.picture.mean(axis=(0, 1)).argmax()) == ("0", 1, 1)
    assert all(torch.equal(weight, before[key]) for key, weight in colours.state_dict().items())
    assert colours.training
    assert not colours[0]._forward_hooks
    assert colours[0].weight.grad is None
    assert torch.equal(state, torch.get_rng_state())


class Fragile(nn.Module):
    """Passes its input on. In bfloat16 it may fail, or turn the gradient round."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def forward(self, x):
        if x.dtype == torch.bfloat16 and self.fault == "no kernel":
            raise RuntimeError("not implemented for 'BFloat16'")
        return -x if x.dtype == torch.bfloat16 and self.fault == "wrong gradient" else x


@pytest.mark.parametrize("fault", [None, "no kernel", "wrong gradient"])
def test_bfloat16_is_used_only_where_its_gradient_agrees(colours, monkeypatch, fault):
    monkeypatch.setattr("unmask.models.torch.network.Network.has_low_precision", True)
    model = nn.Sequential(colours.cpu(), Fragile(fault)).eval()
    v = unmask.visualize(unmask.wrap((model, preprocess), output="logits"), target=2)
    assert any("bfloat16" in note for note in v.notes) == (fault is None)
    red, green, blue = v.picture.mean(axis=(0, 1))
    assert red > 150 > 105 > max(green, blue)
    shown = torch.tensor(preprocess(Image.fromarray(v.picture))[None], dtype=torch.float32)
    assert v.score == pytest.approx(model(shown)[0, 2].item(), rel=1e-5)


def test_a_linear_model_ends_in_the_corner_of_its_bounds(linear):
    v = unmask.visualize(linear, 0, example=np.array([2.0, 5.0, 3.0, 3.0]))
    np.testing.assert_allclose(v.input, [5, 2, 5, 2], atol=0.05)
    assert v.picture is None


def test_a_unit_that_is_silent_on_the_blank_is_found(linear):
    linear.bias.data -= 1.5
    v = unmask.visualize(nn.Sequential(linear, nn.ReLU()), layer="1", unit=0, shape=4)
    assert (v.start, v.score) == (0, pytest.approx(2.1, abs=0.15))
    linear.bias.data -= 100
    with pytest.raises(unmask.ModelError, match="gradient was zero"):
        unmask.visualize(nn.Sequential(linear, nn.ReLU()), layer="1", unit=0, shape=4, steps=5)


def test_units_of_a_sequence_lie_on_the_last_axis(linear):
    v = unmask.visualize(nn.Sequential(linear, nn.Tanh()), layer="0", unit=1, shape=(7, 4))
    np.testing.assert_allclose(v.input, np.tile(WEIGHTS[1].sign().numpy(), (7, 1)), atol=0.05)


@pytest.mark.parametrize("picture", [True, False])
def test_it_is_seeded_and_saves_like_any_result(colours, linear, tmp_path, picture):
    model, shape = (colours, (3, 16, 16)) if picture else (linear, 4)
    first, same, other = (unmask.visualize(model, 1, shape=shape, steps=8, seed=seed) for seed in (0, 0, 1))
    assert first.to_json() == same.to_json()
    assert not np.array_equal(first.input, other.input)
    assert unmask.load(first.save(tmp_path / "v.json")).to_html() == first.to_html()
    assert first.save(tmp_path / "v.svg").stat().st_size
    assert "output 1" in first.summary()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": 4}, "Pass one as the target"),
        ({"target": 0}, "shape of one input"),
        ({"target": 0, "shape": 4, "bounds": (1, 0)}, "bounds"),
        ({"target": 0, "shape": (10**5, 10**5)}, "limit"),
        ({"target": 0, "shape": 4, "steps": 0}, "steps"),
        ({"target": 0, "shape": 5}, "failed on its input"),
        ({"layer": "", "shape": 4}, "either a target"),
        ({"layer": "", "unit": 3, "shape": 4}, "from 0 to 2"),
        ({"layer": "absent", "unit": 0, "shape": 4}, "no layer"),
    ],
)
def test_wrong_arguments(linear, arguments, message):
    with pytest.raises(unmask.UnmaskError, match=message):
        unmask.visualize(linear, **arguments)


def test_a_black_box_is_refused():
    with pytest.raises(unmask.ModelError, match="following gradients"):
        unmask.visualize(lambda batch: batch.sum(axis=1), shape=4)


@pytest.mark.parametrize(
    ("last", "scale"), [(nn.Identity(), "output"), (nn.LogSoftmax(1), "log-probability"), (nn.Softmax(1), "log-odds")]
)
def test_the_score_is_on_the_scale_that_it_names(linear, device, last, scale):
    v = unmask.visualize(nn.Sequential(linear, last), target=1, shape=4, steps=20)
    logits = linear(torch.tensor(v.input, dtype=torch.float32, device=device))
    truth = {"output": logits, "log-probability": logits.log_softmax(0), "log-odds": logits.softmax(0).logit()}
    assert v.scale == scale and v.score == pytest.approx(truth[scale][1].item(), abs=1e-3)
