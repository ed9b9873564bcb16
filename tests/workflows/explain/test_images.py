"""Images, from the model's preprocessing to the saved result. A red square is the planted answer."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps

import unmask

PIXELS = np.random.default_rng(0).integers(60, 120, (48, 64, 3), np.uint8)
PIXELS[8:16, 40:48] = (250, 20, 20)
PHOTO, CROP = Image.fromarray(PIXELS), PIXELS[:, 8:56]
SQUARE = CROP[..., 0] == 250
MEAN, SPREAD = np.array([0.5, 0.4, 0.3]), np.array([0.2, 0.3, 0.25])


def cropped(image):
    return np.asarray(image)[:, 8:56]


def as_tensor(image):
    return torch.tensor((cropped(image) / 255 - MEAN) / SPREAD, dtype=torch.float32).permute(2, 0, 1)


def redness(images):
    return [np.sum(np.asarray(image)[..., 0] > 200) for image in images]


def total(batch):
    return np.asarray(batch, float).reshape(len(batch), -1).sum(axis=1)


class Red(torch.nn.Module):
    def forward(self, x):
        return (x[:, 0] - 1).relu().sum(dim=(1, 2))


@pytest.mark.parametrize("method", ["auto", "occlusion", "lime", "gradient_x_input", "integrated_gradients", "lrp"])
def test_the_heat_lies_on_the_square_of_the_cropped_picture(method):
    e = unmask.explain((Red(), as_tensor), PHOTO, method=method, check=False)
    np.testing.assert_array_equal(e.picture, CROP)
    assert e.heatmap[SQUARE].mean() > 5 * np.abs(e.heatmap[~SQUARE]).mean()
    assert "top right" in e.parts[e.values.argmax()]
    np.testing.assert_allclose(np.bincount(e.regions.ravel(), e.heatmap.ravel()), e.values, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "preprocess",
    [
        as_tensor,
        lambda image: as_tensor(image)[None],
        cropped,
        lambda image: cropped(image)[None, ..., ::-1] - np.array([104.0, 117.0, 124.0]),
        lambda image: 1 - cropped(image).transpose(2, 0, 1) / 127.5,
    ],
)
def test_the_picture_is_recovered_from_any_layout(preprocess):
    e = unmask.explain((total, preprocess), PHOTO, method="occlusion", parts=4, check=False)
    np.testing.assert_array_equal(e.picture, CROP)
    assert e.output == pytest.approx(np.asarray(preprocess(PHOTO), float).sum())


@pytest.mark.parametrize("axes", [None, (0, 1)])
def test_standardising_each_image_gives_approximate_colours_in_the_right_order(axes):
    def standardise(image):
        backwards = np.asarray(image, float)[..., ::-1]
        return (backwards - backwards.mean(axes)) / backwards.std(axes)

    e = unmask.explain((total, standardise), PHOTO, method="occlusion", parts=4, check=False)
    assert np.abs(e.picture - PIXELS.astype(int)).max() <= 1
    assert "approximate" in e.notes[0]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_grey_photo_gets_the_channels_that_the_model_takes(channels, device):
    layers = torch.nn.Conv2d(channels, 2, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    pair = torch.nn.Sequential(*layers).to(device), lambda image: np.atleast_3d(image).transpose(2, 0, 1) / 255
    e = unmask.explain(pair, PHOTO.convert("L"), method="gradient_x_input", check=False)
    np.testing.assert_array_equal(e.picture, PHOTO.convert("L").convert("RGB"))


def test_the_photo_is_preprocessed_once():
    seen = []
    unmask.explain((Red(), lambda image: seen.append(np.asarray(image)) or as_tensor(image)), PHOTO, parts=8)
    assert sum(np.array_equal(pixels, PIXELS) for pixels in seen) == 1
    assert len(seen) < 20


def test_unusable_models_are_told_what_to_pass():
    rng = np.random.default_rng(0)
    with pytest.raises(unmask.ModelError, match="random"):
        unmask.explain((Red(), lambda i: as_tensor(ImageOps.mirror(i) if rng.random() < 0.5 else i)), PHOTO)
    with pytest.raises(unmask.ModelError, match=r"\(model, preprocess\)"):
        unmask.explain(Red(), PHOTO)
    with pytest.raises(unmask.ModelError, match="shape"):
        unmask.explain((total, lambda image: np.ravel(image)), PHOTO)


@pytest.mark.parametrize(("parts", "count"), [("grid", 48), ((2, 3), 6), (12, 12), (PIXELS[..., 0] == 250, 2)])
def test_parts(parts, count):
    assert len(unmask.explain(redness, PHOTO, parts=parts, method="occlusion", check=False).parts) == count


@pytest.mark.parametrize(
    "wrong",
    [{"parts": parts} for parts in ("word", 0, 10**6, 2.5, np.zeros((5, 5), int), {"a": [1]})]
    + [{"background": background} for background in ("no colour", 0.5, (0, 0, 300), [], np.zeros((48, 64, 3)))],
)
def test_wrong_arguments(wrong):
    with pytest.raises(unmask.InputError, match=r"parts|regions|background"):
        unmask.explain(redness, PHOTO, **wrong)


@pytest.mark.parametrize(
    ("background", "base"),
    [
        (None, 0),
        ("red", 48 * 64),
        ((255, 0, 0), 48 * 64),
        (0, 0),
        (Image.new("RGB", (5, 9), "red"), 48 * 64),
        ([Image.new("RGB", (5, 9), "red"), Image.new("L", (64, 48))], 24 * 64),
    ],
)
def test_backgrounds(background, base):
    e = unmask.explain(redness, PHOTO, background, parts=(2, 2), check=False)
    assert (e.base, e.output, e.exact) == (base, 64, True)


def test_a_function_of_images_needs_no_torch():
    script = (
        "import sys, unmask; from PIL import Image\n"
        "e = unmask.explain(lambda ims: [im.getpixel((1, 1)) for im in ims], Image.radial_gradient('L'), parts=4)\n"
        "e.to_html(); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_check_tells_a_right_heat_map_from_a_wrong_one():
    weights = np.random.default_rng(0).normal(size=(6, 6)).repeat(8, axis=0).repeat(8, axis=1)
    pair, right = (
        (lambda batch: total(batch[:, 0] * weights), lambda i: cropped(i).transpose(2, 0, 1)),
        weights * CROP[..., 0],
    )
    forms = right, np.stack([right] * 3), np.dstack([right] * 3), torch.tensor(right)[None, None]
    assert {unmask.check(pair, PHOTO, form, background=0).verdict for form in forms} == {"faithful"}
    assert unmask.check(pair, PHOTO, -right, background=0).verdict == "unfaithful"
    e = unmask.explain(pair, PHOTO, 0, parts=(3, 3), method="occlusion", check=False)
    assert unmask.check(pair, PHOTO, e, background=0).verdict == "faithful"
    with pytest.raises(unmask.InputError, match="sees 48 by 48"):
        unmask.check(pair, PHOTO, np.zeros((48, 64)))


def test_a_saved_result_draws_the_same_page_and_a_damaged_one_is_refused(tmp_path):
    e = unmask.explain((Red(), as_tensor), PHOTO, method="gradient_x_input")
    path = e.save(tmp_path / "e.json")
    assert unmask.load(path).to_html() == e.to_html()
    assert path.stat().st_size < 3 * CROP.size + 20_000
    for place, wrong in ((0, "object"), (1, [48, 48]), (2, "AAAA"), (2, "")):
        saved = json.loads(e.to_json())
        saved["picture"]["$raster"][place] = wrong
        path.write_text(json.dumps(saved))
        with pytest.raises(unmask.InputError, match="damaged"):
            unmask.load(path)


def test_many_images_are_never_pooled(tmp_path):
    PHOTO.save(tmp_path / "a.png")
    ImageOps.mirror(PHOTO).save(tmp_path / "b.png")
    many = unmask.explain_many((Red(), as_tensor), iter(sorted(tmp_path.iterdir())), parts="grid", method="lrp")
    assert isinstance(many, unmask.Corpus)
    np.testing.assert_allclose(many[0].heatmap, many[1].heatmap[:, ::-1])
    assert "Image 1. " in many.to_html()
    assert unmask.load(many.save(tmp_path / "many.json")).to_html() == many.to_html()
    with pytest.raises(unmask.InputError, match="regions of its own"):
        many.importance()


def test_hugging_face_folder_pipeline_and_pair_give_the_pipelines_answer(tmp_path):
    names = {0: "crane", 1: "tabby, tabby cat", 2: "crane"}
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.ViTConfig(image_size=32, patch_size=8, id2label=names, initializer_range=0.3, **sizes)
        transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    pipeline = transformers.pipeline("image-classification", str(tmp_path), device="cpu")
    expected = next(answer["score"] for answer in pipeline(PHOTO) if answer["label"] == names[1])
    for model in (tmp_path, pipeline, (pipeline.model, pipeline.image_processor)):
        e = unmask.explain(model, PHOTO, target=1, method="gradient_x_input", scale="probability", check=False)
        assert e.output == pytest.approx(expected, abs=1e-6)
        assert set(dict(e.probabilities)) == {"crane (0)", names[1], "crane (2)"}
        np.testing.assert_array_equal(e.picture, PHOTO.resize((32, 32), Image.Resampling.BILINEAR))
    assert unmask.visualize(pipeline, "Tabby cat", steps=2).target == names[1]
    with pytest.raises(unmask.InputError, match=r"crane \(0\)"):
        unmask.visualize(pipeline, "crane")
    with pytest.raises(unmask.InputError, match="reads images"):
        unmask.explain(pipeline, PIXELS / 255)
