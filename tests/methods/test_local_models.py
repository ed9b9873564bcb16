import numpy as np
import pytest
from oracles import play

import unmask

WEIGHTS = np.array([3, -2, 1, 0, 0.5, -1, 2, 0.1])


def linear(rows):
    return rows @ WEIGHTS + 4


def test_occlusion_is_the_fall_without_each_part():
    e = play(lambda rows: rows[:, 0] * rows[:, 1] + 2 * rows[:, 2], 4, method="occlusion")
    assert e.values.tolist() == [1, 1, 2, 0]
    assert not e.additive


@pytest.mark.parametrize("method", ["lime", "lemna"])
def test_a_linear_model_is_recovered(method):
    e = play(linear, 8, method=method)
    assert e.values == pytest.approx(WEIGHTS, abs=0.01)
    assert e.settings["fit"] > 0.999


def test_a_poor_lime_fit_is_shown_and_fails_the_check():
    e = play(lambda rows: rows.sum(axis=1) % 2 + rows[:, :6].sum(axis=1) % 2, 14, method="lime")
    assert e.settings["fit"] < 0.2
    assert e.check.verdict != "faithful"
    assert "fit is poor" in e.summary()


def test_lemna_finds_the_regime_of_the_input_where_lime_blurs_two():
    near, far = WEIGHTS, WEIGHTS[::-1]

    def model(rows):
        return np.where(rows.sum(axis=1) >= 5, rows @ near, rows @ far - 10)

    assert play(model, 8, method="lemna").values == pytest.approx(near, abs=0.01)
    assert np.abs(play(model, 8, method="lime").values - near).max() > 1


@pytest.mark.parametrize("strongest", [0, 2, 5])
def test_lemna_does_not_lose_a_dominant_word_to_another_component(strongest):
    words = ["one", "two", "three", "four", "five", "six"]
    e = unmask.explain(
        lambda texts: np.array([4.0 * (words[strongest] in text) + 0.01 * len(text.split()) for text in texts]),
        " ".join(words),
        method="lemna",
    )
    assert e.values.argmax() == strongest and e.values[strongest] > 3


def test_lemna_without_room_between_neighbours_gives_one_value():
    e = play(linear, 8, method=unmask.Lemna(components=1, fusion=0))
    assert np.ptp(e.values) < 1e-9 < e.values[0]


@pytest.mark.parametrize("settings", [{"samples": 1}, {"width": 0}, {"penalty": float("nan")}])
def test_bad_settings_are_named(settings):
    with pytest.raises(unmask.InputError, match=next(iter(settings))):
        unmask.Lime(**settings)
