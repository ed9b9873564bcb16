"""The default for photos, on networks with a planted answer and on the common architectures."""

import numpy as np
import pytest
from PIL import Image

import unmask

torch = pytest.importorskip("torch")
nn = torch.nn
from architectures import build  # noqa: E402

GRID = (8, 8)


def preprocess(photo):
    return torch.tensor(np.array(photo) / 255).float().permute(2, 0, 1)


def photo_with(*red_cells):
    pixels = np.full((32, 32, 3), 40, np.uint8)
    for cell in red_cells:
        row, column = divmod(cell, 8)
        pixels[4 * row : 4 * row + 4, 4 * column : 4 * column + 4, 0] = 250
    return Image.fromarray(pixels)


class RedDetector(nn.Module):
    """Counts red cells, up to `most`."""

    def __init__(self, most=100.0, sign=1):
        super().__init__()
        self.most, self.sign, self.convolution = most, sign, nn.Conv2d(3, 1, 4, stride=4)
        self.convolution.weight.data = torch.tensor([2 / 16, 0, 0]).view(1, 3, 1, 1).repeat(1, 1, 4, 4)
        self.convolution.bias.data.fill_(-0.96)

    def forward(self, x):
        return self.sign * self.convolution(x).relu_().sum((2, 3)).clamp(max=self.most)


def explain(network, photo, **options):
    model = unmask.wrap((network, preprocess), output="raw")
    return unmask.explain(model, photo, **{"parts": GRID, "method": "masked_cam", "check": False} | options)


def test_it_finds_redundant_evidence_where_the_gradient_at_the_photo_is_zero():
    cells, network = [9, 14, 49, 54], RedDetector(most=2.5)
    x = preprocess(photo_with(*cells))[None].requires_grad_()
    assert not torch.autograd.grad(network(x), x)[0].any()
    assert sorted(np.argsort(-explain(network, photo_with(*cells)).values)[:4]) == cells


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("background", [None, "black", [photo_with(), photo_with(60)]], ids=["none", "one", "two"])
def test_values_have_the_effect_s_sign_and_add_up_to_the_user_s_own_output(sign, background):
    network, photo = RedDetector(sign=sign), photo_with(10, 29)
    e = explain(network, photo, background=background)
    assert sorted(np.argsort(-sign * e.values)[:2]) == [10, 29]
    assert e.additive and e.base + e.values.sum() == pytest.approx(network(preprocess(photo)[None]).item())
    assert e.heatmap.sum() == pytest.approx(e.values.sum(), rel=1e-4)


@pytest.mark.parametrize("name", ["CNN", "ResNet", "ConvNeXt", "ViT", "Swin"])
def test_each_architecture_has_late_layers(name, device):
    network, x = build(name, device, biased=True)
    e = unmask.explain(network, x, target=0, method="masked_cam", scale="margin", parts=(1, 2), check=False)
    output = network(torch.stack([x, 0 * x]))
    whole, nothing = getattr(output, "logits", output)[:, 0].tolist()
    assert e.values.sum() == pytest.approx(whole - nothing, rel=1e-3, abs=1e-5) and e.settings["layers"] >= 1


class Shortcut(RedDetector):
    """Skips its layers for a picture with no red."""

    def forward(self, x):
        return super().forward(x) if x.max() > 0.9 else 0 * x.mean((1, 2, 3))[:, None]


class WithoutMaps(nn.Module):
    def forward(self, x):
        return (x[:, 0] - 0.5).relu().flatten(1).sum(1, keepdim=True)


@pytest.mark.parametrize(
    ("network", "method"), [(RedDetector, "masked_cam"), (WithoutMaps, "shapley"), (Shortcut, "shapley")]
)
def test_auto_takes_it_for_a_photo_where_calls_are_few_and_else_falls_back(network, method):
    e = explain(network(), photo_with(29), method="auto", budget=200)
    assert e.method == method and e.values.argmax() == 29
    assert any("masked_cam was passed over" in note for note in e.notes) == (method != "masked_cam")
