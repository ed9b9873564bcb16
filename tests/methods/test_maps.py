"""Class activation maps and guided backpropagation, against their definitions worked with hooks on named layers."""

import numpy as np
import pytest

import unmask

torch = pytest.importorskip("torch")
nn = torch.nn
from architectures import build  # noqa: E402


def by_definition(network, x, layer, grid):
    """Grad-CAM for class 0. `grid` turns the layer's output into (1, channels, height, width)."""
    kept = []
    with network.get_submodule(layer).register_forward_hook(lambda _, __, output: kept.append(output)):
        output = network(x[None])
    (gradient,) = torch.autograd.grad(getattr(output, "logits", output)[0, 0], kept[-1])
    coarse = (grid(gradient).mean((2, 3), keepdim=True) * grid(kept[-1])).sum(1, keepdim=True).relu()
    fine = nn.functional.interpolate(coarse, x.shape[1:], mode="bilinear")[0, 0].detach().cpu().numpy()
    return fine * coarse.numel() / fine.size


def same(maps):
    return maps


@pytest.mark.parametrize(
    ("name", "layer", "grid"),
    [
        ("CNN", "4", same),
        ("ResNet", "resnet.encoder.stages.1", same),
        ("ConvNeXt", "convnext.encoder.stages.1", same),
        ("ViT", None, lambda tokens: tokens[:, 1:].mT.unflatten(2, (8, 8))),
        ("Swin", "swin.layernorm", lambda tokens: tokens.mT.unflatten(2, (4, 4))),
    ],
)
def test_grad_cam_finds_the_layer_and_its_grid(name, layer, grid, device):
    network, x = build(name, device, biased=True)
    layer = layer or [name for name, _ in network.named_modules() if name.endswith("layernorm_before")][-1]
    expected = by_definition(network, x, layer, grid)
    for method in ("grad_cam", unmask.GradCAM(layer), unmask.GradCAM(network.get_submodule(layer))):
        e = unmask.explain(network, x, target=0, method=method, scale="margin", parts=(1, 2), check=False)
        assert e.values.reshape(32, 32) == pytest.approx(expected, abs=1e-4 * float(expected.max()))
    assert expected.any() or "found none" in e.summary()


def test_cam_adds_up_to_the_output_less_its_bias(device):
    network, x = build("ResNet", device, biased=True)
    e = unmask.explain(network, x, target=1, method="cam", scale="margin", check=False)
    assert e.values.sum() + network.classifier[1].bias[1].item() == pytest.approx(e.output, rel=1e-3)


@pytest.mark.parametrize("layout", ["channels last", "flat"])
def test_the_map_lies_over_an_input_that_the_network_rearranges(layout, device):
    network, x = build("CNN", device)
    expected = unmask.explain(network, x, method="grad_cam", check=False).values.reshape(x.shape)
    turned = layout == "channels last"
    network.register_forward_pre_hook(lambda _, x: x[0].movedim(3, 1) if turned else x[0].view(-1, 3, 32, 32))
    e = unmask.explain(network, x.movedim(0, 2) if turned else x.flatten(), method="grad_cam", check=False)
    assert expected.any() and e.values == pytest.approx(np.ravel(np.moveaxis(expected, 0, 2) if turned else expected))


@pytest.mark.parametrize(
    ("name", "method", "cause"),
    [
        ("CNN", "cam", "ends by averaging"),
        ("ViT", "cam", "ends by averaging"),
        ("MLP", "grad_cam", "no feature map"),
        ("ViT", unmask.GradCAM("vit.layernorm"), "No gradient reaches"),
        ("CNN", unmask.GradCAM("8"), "not a feature map"),
        ("ResNet", unmask.GradCAM("resnet.encodr"), "resnet.encoder"),
        ("GRU", "guided_backprop", "needs ReLU"),
    ],
)
def test_a_network_that_does_not_suit_is_refused_and_left_without_hooks(name, method, cause):
    network, x = build(name, biased=True)
    with pytest.raises(unmask.InputError, match=cause):
        unmask.explain(network, x, method=method)
    assert not any(layer._forward_hooks for layer in network.modules())


def test_guided_backprop_with_one_in_place_relu_used_twice(device):
    first, second, last = (nn.Linear(6, width).double() for width in (6, 6, 1))
    rng, relu = np.random.default_rng(3), nn.ReLU(inplace=True)
    for layer in (first, second, last):
        layer.weight.data, layer.bias.data = torch.tensor(rng.normal(size=layer.weight.shape)), layer.bias * 0
    (u, v, w), x = (layer.weight.detach().numpy() for layer in (first, second, last)), rng.normal(size=6)
    expected = ((((w[0].clip(0) * (v @ (u @ x).clip(0) > 0)) @ v).clip(0)) * (u @ x > 0)) @ u
    e = unmask.explain(nn.Sequential(first, relu, second, relu, last).to(device), x, method="guided_backprop")
    assert expected.any() and e.values == pytest.approx(expected)
