"""Counterfactuals for texts, pictures and arrays, with planted answers."""

import numpy as np
import pytest
from PIL import Image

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


def test_an_array_loses_the_elements_that_matter():
    result = unmask.counterfactuals(lambda batch: batch.sum(axis=(1, 2)), np.diag([5.0, 1, 1]), target=(None, 3))
    assert np.array_equal(result.inputs, [np.diag([0, 1, 1])])


def test_limits_on_columns_are_refused_for_a_text():
    with pytest.raises(InputError, match="'fixed' cannot apply"):
        unmask.counterfactuals(MOOD, "good day", fixed=["good"])
