"""Class activation maps and guided backpropagation, against their definitions worked with hooks on named layers."""

import numpy as np
import pytest
from PIL import Image

import unmask

torch = pytest.importorskip("torch")
nn = torch.nn
from architectures import Wrapped, build  # noqa: E402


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


def spotter(channels=3):
    """Its map is the input's brightness."""
    layer = nn.Conv2d(channels, 2, 1, bias=False)
    layer.weight.data.fill_(1)
    return nn.Sequential(layer, nn.ReLU())


def spotted(shape):
    x = torch.zeros(shape)
    x[..., 4:6, 10:12] = 1
    return x


def pasted(x):
    canvas = x.new_zeros(len(x), 3, 20, 30)
    canvas[..., 4:, 14:] = x
    return canvas


CHANGES = {
    "crop": lambda x: x[..., 2:10, 6:],
    "pad": lambda x: nn.functional.pad(x, (9, 0, 0, 5)),
    "flip": lambda x: x.flip(-1),
    "transpose": lambda x: x.mT,
    "turn and roll": lambda x: x.rot90(1, (2, 3)).roll(3, 2),
    "paste": pasted,
    "resize and crop": lambda x: nn.functional.interpolate(x, scale_factor=2)[..., 4:, 8:],
    "standardise and flip": lambda x: ((x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), keepdim=True) + 0.1)).flip(
        2
    ),
    "swap channels": lambda x: torch.cat(x.split(1, 1)[::-1], 1).flip(2),
}


@pytest.mark.parametrize("method", ["cam", "grad_cam"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_map_follows_what_the_forward_does_to_its_input(change, method, device):
    network = Wrapped(lambda x, body: body(CHANGES[change](x)).mean((1, 2, 3)), spotter()).to(device)
    e = unmask.explain(network, x := spotted((3, 16, 16)), method=method, check=False)
    assert e.values == pytest.approx(np.ravel(x / x.sum()) * e.output, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("change", ["crop", "flip", "transpose"])
def test_a_map_that_was_turned_gives_way_to_the_one_before(change):
    network = Wrapped(lambda x, a, b: b(CHANGES[change](a(x))).mean((1, 2, 3)), spotter(), spotter(2))
    e = unmask.explain(network, x := spotted((3, 16, 16)), method="grad_cam", check=False)
    assert np.array_equal(e.values > 0, np.ravel(x > 0))


def test_an_input_that_cannot_be_followed_is_refused():
    network = Wrapped(lambda x, body: body(torch.fft.fft2(x).abs()).mean((1, 2, 3)), spotter())
    with pytest.raises(unmask.InputError, match="cannot be followed"):
        unmask.explain(network, spotted((3, 16, 16)) + 1e-3, method="grad_cam")


def test_a_grey_picture_that_is_repeated_to_three_channels():
    network, x = Wrapped(lambda x, body: body(x.repeat(1, 3, 1, 1)).mean((1, 2, 3)), spotter()), spotted((16, 16))
    pair = network, lambda image: torch.tensor(np.asarray(image.convert("L"))[None] / 255)
    e = unmask.explain(pair, Image.fromarray(255 * x.byte().numpy()), method="cam", check=False)
    assert e.heatmap == pytest.approx((x / x.sum()).numpy() * e.output)


@pytest.mark.parametrize("method", ["grad_cam", "guided_backprop", "lrp"])
def test_a_slice_that_is_assigned_in_place(method):
    def forward(x, layer):
        maps = layer(x) * 2
        part = maps[:, :1]
        maps[:, 1] = 0
        maps[:, :1] = part.relu()
        return maps.mean((1, 2, 3))

    e = unmask.explain(Wrapped(forward, spotter()[0]), x := spotted((3, 16, 16)), method=method, check=False)
    assert np.array_equal(e.values > 0, np.ravel(x > 0))


@pytest.mark.parametrize("flat", [True, False], ids=["conv1d", "conv2d"])
def test_every_branch_of_a_text_cnn_counts(flat):
    """One branch looks for token 1, the other for 2 before 3."""
    table = nn.Embedding.from_pretrained(torch.eye(4))
    kernels = torch.eye(4)[[1]], torch.eye(4)[[2, 3]]

    def forward(ids, table):
        convolve = nn.functional.conv1d if flat else nn.functional.conv2d
        x = table(ids).mT if flat else table(ids)[:, None]
        maps = [(convolve(x, k.T[None] if flat else k[None, None]) - len(k) + 1).relu() for k in kernels]
        return sum(branch.flatten(1).amax(1) for branch in maps)

    ids = np.array([0, 0, 1, 0, 0, 0, 0, 2, 3, 0])
    e = unmask.explain(Wrapped(forward, table), ids, method="grad_cam", check=False)
    assert np.array_equal(e.values > 0, ids > 0)
    assert e.settings["layer"] == "the last feature map of each of 2 branches"


def test_a_transformer_of_tokens_gets_a_map_from_before_its_last_attention():
    e = unmask.explain(*build("BERT", biased=True), method="grad_cam", check=False)
    assert (e.settings["layer"], e.settings["grid"]) == ("the last sequence of tokens", "10") and e.values[1:].any()


def test_a_clamp_guides_as_a_relu_does():
    network, x = build("MLP", biased=True)
    clamped, rectified = (
        unmask.explain(
            nn.Sequential(network[0], rectifier, network[2]), x, method="guided_backprop", check=False
        ).values
        for rectifier in (Wrapped(lambda x: x.clamp(min=0)), nn.ReLU())
    )
    assert clamped == pytest.approx(rectified)


def mixer():
    """Its sixteen channels are as many as the input has places along a side."""
    layer = nn.Conv2d(3, 16, 1, bias=False)
    layer.weight.data.fill_(1)
    return layer


def rms(x):
    return nn.functional.layer_norm(x, x.shape[-1:], eps=1e6).square()


AFTERWARDS = {
    "channels last": lambda maps: maps.permute(0, 2, 3, 1).relu(),
    "rolled": lambda maps: maps.roll(5, 3).relu(),
    "padded": lambda maps: nn.functional.conv2d(nn.functional.pad(maps, (0, 9)), maps.new_ones(1, 16, 1, 1)),
    "side by side": lambda maps: nn.functional.conv2d(
        torch.cat([maps, 0 * maps.detach()], 3), maps.new_ones(1, 16, 1, 1)
    ),
    "einsum": lambda maps: torch.einsum("bchw,cd->bdwh", maps, maps.new_ones(16, 16)).relu(),
    "tokens by column": lambda maps: rms(maps.permute(0, 3, 2, 1).flatten(1, 2) * ramp(maps)),
    "class tokens last": lambda maps: rms(nn.functional.pad(maps.flatten(2).mT * ramp(maps), (0, 0, 0, 3))),
    "time first": lambda maps: rms(maps.flatten(2).permute(2, 0, 1) * ramp(maps)).transpose(0, 1),
    "folded": lambda maps: nn.functional.fold(nn.functional.unfold(maps, 2, stride=2), (16, 16), 2, stride=2).relu(),
}


def ramp(maps):
    return torch.arange(16, device=maps.device)


@pytest.mark.parametrize("change", AFTERWARDS)
def test_the_map_lies_over_its_cause_however_it_is_laid_out(change, device):
    network = Wrapped(lambda x, layer: AFTERWARDS[change](layer(x)).flatten(1).sum(1), mixer()).to(device)
    e = unmask.explain(network, x := spotted((3, 16, 16)), method="grad_cam", check=False)
    assert np.array_equal(e.values > 0, np.ravel(x > 0))


@pytest.mark.parametrize("change", [lambda maps: maps.mT.relu().mT, lambda maps: maps[..., 8:]], ids=["square", "cut"])
def test_a_series_as_long_as_its_channels_are_many_or_cut_short(change):
    def forward(x):
        maps = change(nn.functional.conv1d(x, x.new_ones(16, 2, 1)))
        return nn.functional.conv1d(maps, x.new_ones(16, 16, 1)).mT.relu().sum((1, 2))

    x = torch.zeros(2, 16)
    x[:, 12] = 1
    e = unmask.explain(Wrapped(forward), x, method="grad_cam", parts=1, check=False)
    assert np.flatnonzero(e.values).tolist() == [12]


def test_a_causal_network_is_mapped_after_its_padding_is_cut_off():
    def forward(x):
        for dilation in (1, 4, 16):  # each step passes itself on
            x = nn.functional.conv1d(x, x.new_tensor([[[0, 1]]]), padding=dilation, dilation=dilation)[..., :-dilation]
        return x.relu().mean((1, 2))

    e = unmask.explain(Wrapped(forward), x := torch.eye(16)[12].view(1, 1, 16), method="cam", check=False)
    assert e.values == pytest.approx(np.ravel(x) / 16)


def test_a_backward_hook_does_not_hide_the_later_maps():
    network, x = build("CNN")
    expected = unmask.explain(network, x, method="grad_cam", check=False)
    network[1].register_full_backward_hook(lambda *_: None)
    e = unmask.explain(network, x, method="grad_cam", check=False)
    assert e.settings == expected.settings and expected.values.any() and e.values == pytest.approx(expected.values)
