"""Counterfactuals for texts, pictures and arrays, with planted answers."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import unmask
from unmask.core.errors import InputError

WEIGHTS = {"good": 2, "fine": 1, "warm": 1, "bad": -2, "odd": -9}


def mood(texts):
    return [sum(WEIGHTS.get(word.lower(), 0) for word in text.split()) - 1.5 for text in texts]


MOOD = unmask.wrap(mood, ["sad", "glad"], "logits")


def test_the_fewest_removals_are_found_and_proved(tmp_path):
    result = unmask.counterfactuals(MOOD, "a good and fine and warm day", swaps={})
    assert sorted(result.inputs) == ["a and and warm day", "a and fine and day"]
    assert result.proved and "Without “good” and" in result.summary()
    assert unmask.load(result.save(tmp_path / "a.json")).to_html() == result.to_html()


def test_swaps_come_from_opposites_the_user_or_the_data():
    text = "Good and fine and warm day"
    assert unmask.counterfactuals(MOOD, text, count=1).inputs == ["Bad and fine and warm day"]
    assert unmask.counterfactuals(MOOD, text, count=1, swaps={"day": "odd"}).inputs == ["Good and fine and warm odd"]
    assert "Good and fine and odd day" in unmask.counterfactuals(MOOD, text, ["long and odd day"]).inputs


def test_a_text_with_more_words_than_the_budget_is_searched_in_blocks():
    words = ["so"] * 1500
    words[700] = "good"
    result = unmask.counterfactuals(MOOD, " ".join(words), swaps={}, budget=400)
    assert [change.place for change in result.options[0].changes] == [700] and result.calls <= 400


def test_a_text_that_cannot_flip_is_proved_so():
    result = unmask.counterfactuals(MOOD, "a <b>plain day")
    assert not result.found and result.proved and "<b>plain" not in result.to_html()


def test_the_smallest_region_is_removed_and_the_picture_shown_is_the_one_confirmed(tmp_path):
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[9:15, 17:23, 0] = 255

    def redness(images):
        return [np.asarray(image)[..., 0].mean() - 1 for image in images]

    model = unmask.wrap(redness, ["empty", "red"], "logits")
    result = unmask.counterfactuals(model, Image.fromarray(pixels), parts=(4, 4))
    assert [[change.place for change in option.changes] for option in result.options] == [[6]]
    assert result.distances[0] == 1 / 16 and result.proved and redness(result.inputs)[0] < 0
    assert result.save(tmp_path / "a.png").stat().st_size


class Crop:
    """Called on an image. As in torchvision's v2 transforms, `transform` is not for callers."""

    def __call__(self, image):
        upright = ImageOps.exif_transpose(image).convert("L")
        return np.asarray(upright.resize((24, 24)).crop((6, 2, 22, 18)), np.float32)[None] / 255

    def transform(self, image, params):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("mode", "scale", "orientation"), [("RGB", 1, 1), ("L", 1, 6), ("P", 1, 1), ("RGBA", 1, 3), ("L", 22, 1)]
)
def test_a_changed_photo_gets_its_answer_through_the_users_own_preprocessing(mode, scale, orientation, tmp_path):
    pixels = np.zeros((48, 48), np.uint8)
    pixels[22:26, 22:26] = pixels[:2, :2] = 255
    photo = Image.fromarray(pixels.repeat(scale, 0).repeat(scale, 1)).convert(mode)
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo.info["exif"] = exif.tobytes()
    weights = (Crop()(photo) > 0.5) * 1.0

    def spot(batch):
        return (np.asarray(batch) * weights).sum(axis=(1, 2, 3)) - 0.5

    model = unmask.wrap((spot, Crop()), ["empty", "spot"], "logits")
    result = unmask.counterfactuals(model, photo, parts=(2, 2), fill=20)
    changed = unmask.load(result.save(tmp_path / "changed.json")).inputs[0]
    assert result.options[0].value == pytest.approx(1 / (1 + np.exp(spot(Crop()(changed)[None])[0])))
    assert changed.mode == ("RGB" if mode == "P" else mode) and changed.convert("L").getpixel((0, 0)) == 255
    painted = np.asarray(changed.convert("L")) == 20
    assert painted.mean() == pytest.approx(result.distances[0] * (16 / 24) ** 2, abs=0.01)


def test_a_large_photo_is_not_reduced_if_that_alone_changes_the_answer():
    photo = Image.linear_gradient("L").resize((1024, 1024))
    photo.putpixel((512, 512), 0)  # the pixel that the preprocessing samples

    def sample(image):
        return np.asarray(image, np.float32)[::64, ::64] / 255

    model = unmask.wrap((lambda batch: 0.1 - batch[:, 8, 8], sample), ["plain", "speck"], "logits")
    result = unmask.counterfactuals(model, photo, parts=(2, 2), fill=128)
    assert [[change.place for change in option.changes] for option in result.options] == [[3]]
    assert result.inputs[0].size == photo.size


def test_an_array_loses_the_elements_that_matter():
    result = unmask.counterfactuals(lambda batch: batch.sum(axis=(1, 2)), np.diag([5.0, 1, 1]), target=(None, 3))
    assert np.array_equal(result.inputs, [np.diag([0, 1, 1])])


def test_limits_on_columns_are_refused_for_a_text():
    with pytest.raises(InputError, match="'fixed' cannot apply"):
        unmask.counterfactuals(MOOD, "good day", fixed=["good"])


@pytest.mark.parametrize("text", ["good good film", "good good good film", "fine good good fine fine"])
@pytest.mark.parametrize("swaps", [None, {}])
def test_edits_of_a_repeated_word_that_give_the_same_text_are_one_option(text, swaps):
    inputs = unmask.counterfactuals(MOOD, text, count=6, swaps=swaps).inputs
    assert len(set(inputs)) == len(inputs) > 0 and max(mood(inputs)) < 0


def test_a_different_text_takes_the_place_of_a_repeated_one():
    result = unmask.counterfactuals(MOOD, "good good film", swaps={"good": "odd", "film": "bad"}, count=4)
    assert {"odd good film", "good odd film", "film", "good bad"} == set(result.inputs)
