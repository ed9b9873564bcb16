"""Images in every mode, size and orientation, against the user's own call on the untouched image."""

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image, ImageOps

import unmask

QUICK = {"method": "occlusion", "parts": (2, 2), "check": False}
NOISE = np.random.default_rng(0).integers(0, 256, (24, 32, 4), np.uint8)


def tagged():
    image, exif = Image.fromarray(NOISE[..., :3]), Image.Exif()
    exif[0x112] = 6
    image.info["exif"] = exif.tobytes()
    return image


IMAGES = {
    **{mode: Image.fromarray(NOISE).convert(mode) for mode in ("RGB", "RGBA", "L", "LA", "CMYK", "1")},
    "P": Image.fromarray(NOISE[..., :3]).quantize(16),
    "I;16": Image.fromarray(NOISE[..., 0].astype(np.uint16) * 13),
    "F": Image.fromarray(NOISE[..., 0].astype(np.float32) * 8 - 1000),
    "EXIF": tagged(),
}


def weighted(array):
    values = np.asarray(array, float).ravel()
    return values @ np.sin(np.arange(len(values)))


def each(batch):
    return [weighted(item) for item in batch]


def numbers(image):
    return np.asarray(image, float)


def upright_numbers(image):
    return numbers(ImageOps.exif_transpose(image))


def colours(image):
    return numbers(image.convert("RGB"))


@pytest.mark.parametrize("transform", [numbers, upright_numbers, colours])
@pytest.mark.parametrize("name", IMAGES)
def test_a_transform_gets_the_image_as_it_was_given(name, transform):
    image = IMAGES[name]
    expected = pytest.approx(weighted(transform(image)))
    assert unmask.explain((each, transform), image, **QUICK).output == expected
    assert unmask.explain_many((each, transform), [image], **QUICK)[0].output == expected


@pytest.mark.parametrize("name", IMAGES)
def test_a_function_gets_the_image_and_its_variants_in_one_form(name):
    image, seen = IMAGES[name], []
    e = unmask.explain(lambda images: seen.extend(images) or each(images), image, **QUICK)
    assert e.output == pytest.approx(weighted(image))
    assert {(one.mode, one.size, one.getexif().get(0x112)) for one in seen} == {
        (image.mode, image.size, image.getexif().get(0x112))
    }
    changed = [(np.atleast_3d(one) != np.atleast_3d(image)).any(axis=2) for one in seen]
    assert {tuple(np.unique(e.regions[pixels])) for pixels in changed} >= {(0,), (1,), (2,), (3,)}


@pytest.mark.parametrize("name", ["RGBA", "P", "I;16"])
def test_a_file_is_read_in_its_own_mode(name, tmp_path):
    IMAGES[name].save(path := tmp_path / "a.png")
    for model in each, (each, numbers):
        assert unmask.explain(model, path, **QUICK).output == pytest.approx(weighted(IMAGES[name]))


def test_a_model_that_fails_on_the_images_own_mode_gets_what_a_viewer_shows():
    image = IMAGES["P"]
    e = unmask.explain(lambda images: [weighted(np.asarray(one)[:, :, 2]) for one in images], image, **QUICK)
    assert e.output == pytest.approx(weighted(image.convert("RGB").getchannel(2)))
    assert "own mode, P" in e.notes[0]


def roughness(images):
    return [np.abs(np.diff(np.asarray(image, float)[..., 0], axis=1)).mean() for image in images]


def striped(width, start):
    """Stripes of one pixel, which a reduction would blur away."""
    pixels = np.full((8, width, 3), 128, np.uint8)
    pixels[:, start::2], pixels[:, start + 1 :: 2] = 0, 255
    return Image.fromarray(pixels)


def test_a_function_gets_a_large_photo_with_its_detail_and_a_removal_takes_that_away():
    photo = striped(4096, 2048)
    e = unmask.explain(roughness, photo, method="occlusion", parts=(1, 2), check=False)
    assert e.output == roughness([photo])[0]
    np.testing.assert_allclose(e.values, [0, e.output], atol=0.1)


def test_audits_and_counterfactuals_give_a_function_the_large_photo():
    def rough(images):
        return [[0.1, 0.9] if value > 50 else [0.9, 0.1] for value in roughness(images)]

    model = unmask.wrap(rough, output="probability")
    photos, labels = [striped(2048, start) for start in (0, 2040) * 15], [1, 0] * 15
    assert unmask.audit(model, photos, labels, budget=500).performance.value == 1
    result = unmask.counterfactuals(model, striped(2048, 1024), parts=(1, 2))
    assert (result.answer, [change.place for change in result.options[0].changes]) == (1, [1])


def pipeline(kind=hf.ImageClassificationPipeline, labels=3, **settings):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        config = hf.ViTConfig(image_size=16, patch_size=8, num_labels=labels, initializer_range=0.3, **sizes)
        model = hf.ViTForImageClassification(config).eval()
    processor = hf.ViTImageProcessor(size={"height": 16, "width": 16}, image_mean=0.3, resample=0)
    return kind(model=model, image_processor=processor, device="cpu", **settings)


class Mirroring(hf.ImageClassificationPipeline):
    def preprocess(self, image):
        return super().preprocess(ImageOps.mirror(image))


@pytest.mark.parametrize(
    "settings", [{}, {"function_to_apply": "sigmoid"}, {"labels": 1}, {"kind": Mirroring}], ids=str
)
def test_every_setting_of_an_image_pipeline_counts(settings):
    pipe = pipeline(**settings)
    for name in "RGB", "RGBA", "P", "I;16", "EXIF":
        expected = {answer["label"]: answer["score"] for answer in pipe(IMAGES[name])}
        assert dict(unmask.explain(pipe, IMAGES[name], **QUICK).probabilities) == pytest.approx(expected, abs=1e-5)


def test_an_audit_gives_a_transform_each_image_in_its_own_mode():
    def brightness(image):
        return np.asarray(image.convert("L"), float) / 255

    def bright(batch):
        return np.eye(2)[(batch.mean(axis=(1, 2)) > 0.25).astype(int)]

    images = [IMAGES["RGB"], IMAGES["P"], IMAGES["I;16"], Image.new("RGBA", (32, 24))] * 8
    labels = bright(np.array([brightness(image) for image in images])).argmax(axis=1)
    assert unmask.audit((bright, brightness), images, labels, budget=500).performance.value == 1


def test_a_folder_turns_a_photo_upright_as_its_pipeline_does(tmp_path):
    (pipe := pipeline()).save_pretrained(tmp_path)
    best = pipe(tagged())[0]
    assert unmask.explain(tmp_path, tagged(), **QUICK).probabilities[0] == (best["label"], pytest.approx(best["score"]))


def pil_only(image):
    return numbers(image.resize((16, 12)))


def array_only(image):
    return image[::2, ::2, ::-1].reshape(12, 16, 3) / 255


@pytest.mark.parametrize("transform", [pil_only, array_only])
def test_a_photo_as_an_array_reaches_the_transform_in_the_form_that_it_takes(transform):
    photo = NOISE[..., :3].copy()
    expected = pytest.approx(weighted(transform(Image.fromarray(photo) if transform is pil_only else photo)))
    e = unmask.explain((each, transform), photo, **QUICK)
    assert (e.output, e.picture.shape) == (expected, (12, 16, 3))
    for photos in [photo, photo], np.stack([photo, photo]):
        assert unmask.explain_many((each, transform), photos, photos, **QUICK)[1].output == expected
    assert (photo == NOISE[..., :3]).all()


def to_tensor(image):
    """As torchvision's ToTensor, which takes a batch of grey photos for one photo of many channels."""
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1) / 255


def standardised(image):
    return (image - image.mean()) / image.std()


def flattening(batch):
    return each(batch.reshape(-1, 24 * 32))


@pytest.mark.parametrize("transform", [to_tensor, standardised])
@pytest.mark.parametrize("photo", [NOISE[..., 0], NOISE[..., :1]], ids=["flat", "one channel"])
def test_a_grey_array_reaches_a_transform_of_one_photo_alone(transform, photo):
    model, photos = (flattening, transform), np.stack([photo, photo // 3])
    expected = [pytest.approx(weighted(transform(item))) for item in photos]
    e = unmask.explain(model, photo, **QUICK)
    assert (e.output, e.picture.shape) == (expected[0], (24, 32, 3))
    assert unmask.Explainer(model, **QUICK)(photo).output == expected[0]
    assert [e.output for e in unmask.explain_many(model, photos, photos, **QUICK)] == expected


def test_influence_reads_grey_arrays_as_it_reads_their_images():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Flatten(0), torch.nn.Unflatten(0, (-1, 48)), torch.nn.Linear(48, 3))
    photos, labels = NOISE[..., 0].reshape(16, 6, 8), np.arange(16) % 3
    result = unmask.influence((net, to_tensor), (photos, labels), (photos[:2], labels[:2]))
    logits = net(torch.tensor(np.stack([to_tensor(photo) for photo in photos[:2]])).float())
    own = torch.nn.functional.cross_entropy(logits, torch.tensor(labels[:2]), reduction="none")
    assert result.test_losses == pytest.approx(own.detach().numpy(), abs=1e-5)


def test_floats_that_a_transform_of_one_photo_would_scramble_are_refused():
    floats = NOISE[..., 0] / 1
    with pytest.raises(unmask.ModelError, match="mixes its inputs up"):
        unmask.explain((flattening, to_tensor), floats)
    steps_first = (lambda batch: each(batch.swapaxes(0, 1)), lambda batch: batch.swapaxes(0, 1))
    assert unmask.explain(steps_first, floats[:3, :3], check=False).output == pytest.approx(weighted(floats[:3, :3]))


def test_a_grey_array_reaches_a_transform_of_pil_images():
    photo = NOISE[..., 0]
    assert unmask.explain((each, pil_only), photo, **QUICK).output == weighted(pil_only(Image.fromarray(photo)))


def test_a_preprocessing_that_treats_one_photo_and_a_batch_differently_is_refused():
    with pytest.raises(unmask.ModelError, match="with different results"):  # to BGR, or mirrored
        unmask.explain((each, lambda pixels: pixels[:, :, ::-1] / 255), NOISE[..., :3])


@pytest.mark.parametrize("shape", [(3, 2), (1, 3, 2), (1, 6)])
def test_bytes_behind_a_preprocessing_of_either_form_stay_an_array(shape):
    x = NOISE[0, :6, 0].reshape(shape)
    e = unmask.explain((each, lambda batch: batch / 255), x, check=False)
    assert (e.output, e.picture) == (pytest.approx(weighted(x / 255)), None)


def test_a_preprocessing_of_batches_keeps_its_array():
    e = unmask.explain((each, lambda batch: batch[:, :, :, 0] / 255), NOISE[:2, :2, :3], check=False)
    assert (e.output, e.picture) == (pytest.approx(weighted(NOISE[:2, :2, 0] / 255)), None)


def test_a_pipeline_takes_a_photo_as_bytes_and_refuses_floats():
    model, photo = pipeline(), NOISE[..., :3]
    own = model(Image.fromarray(photo))[0]
    e = unmask.explain(model, photo, scale="probability", **QUICK)
    assert (e.target, e.output) == (own["label"], pytest.approx(own["score"], abs=1e-5))
    with pytest.raises(unmask.InputError, match="uint8"):
        unmask.explain(model, photo / 255)


def test_a_timm_folder_is_read_with_its_own_transform_and_labels(tmp_path):
    timm = pytest.importorskip("timm")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        net = timm.create_model("test_resnet", num_classes=3).eval()
    timm.models._hub.save_for_hf(net, tmp_path, {"label_names": ["a", "b", "c"]}, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    own = net(transform(IMAGES["RGB"])[None]).softmax(1)[0]
    e = unmask.explain(tmp_path, IMAGES["RGB"], scale="probability", **QUICK)
    assert (e.target, e.output) == ("abc"[own.argmax()], pytest.approx(own.max().item(), abs=1e-6))
