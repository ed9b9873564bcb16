import dataclasses
import pickle
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest
import records
import shap

import unmask
from unmask.core.fields import seal

TEXTS = ["Good film", "good GOOD plot", "bad film", "a good one", "BAD and zany", "good Straße", "bad STRASSE"]
EFFECTS = {"good": 1.0, "bad": -0.9, "zany": 2.5, "film": 0.1, "straße": 0.2, "strasse": 0.2}


@pytest.mark.parametrize("result", [records.many(30), records.corpus(TEXTS, EFFECTS)], ids=repr)
def test_saving_and_pickling_change_nothing(result, tmp_path):
    for copy in (unmask.load(result.save(tmp_path / "r.json")), pickle.loads(pickle.dumps(result))):
        assert type(copy) is type(result) and copy.to_json() == result.to_json()
        assert copy.to_html() == result.to_html()
        assert not copy.values[0].flags.writeable


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"parts": ("a",)}, "values"),
        ({"values": np.full((5, 4), np.nan)}, "values must be finite"),
        ({"base": [0.0]}, "base"),
        ({"errors": -np.ones((5, 4))}, "errors"),
        ({"targets": [2] * 5}, "targets"),
        ({"predictions": [0.5] * 5}, "predictions"),
        ({"probabilities": np.ones((5, 3))}, "probabilities"),
        ({"categories": (None, ("one",), None, None)}, "categories"),
        ({"shape": (3, 2)}, "shape"),
        ({"interactions": np.zeros((5, 4))}, "interactions"),
        ({"pairs": ((0, 4, 1.0),)}, "pairs"),
        ({"checked": (5,)}, "checked"),
        ({"checks": ()}, "check"),
    ],
)
def test_fields_that_disagree_are_refused(changes, named):
    with pytest.raises(unmask.InputError, match=named):
        records.many(5, **changes)


@pytest.mark.parametrize("items", [(), (records.text(), records.text(scale="raw"))])
def test_a_corpus_needs_inputs_on_one_scale(items):
    with pytest.raises(unmask.InputError, match="Corpus"):
        unmask.Corpus(items)


def test_an_array_is_copied_unless_it_is_handed_over():
    mine, given = np.ones((50_000, 4)), np.ones((50_000, 4))
    many = records.many(50_000, values=mine)
    mine[0] = 7
    assert many.values[0, 0] == 1
    tracemalloc.start()
    taken = dataclasses.replace(many, values=seal(given))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(taken.values, given) and peak < given.nbytes / 4
    assert not given.flags.writeable and not np.shares_memory(taken[0].values, given)
    for array in (many.values, taken.values):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_importance_and_the_frame_hold_the_values():
    many = records.many(70_000)
    np.testing.assert_allclose(many.importance(), np.sort(np.abs(many.values).mean(axis=0))[::-1])
    assert list(many.importance().index) == ["age", "job", "dose", "noise"]
    frame = many.to_frame()
    np.testing.assert_array_equal(frame["job"], many.values[:, 1])
    frame.iloc[0, 0] = 99
    assert many.values[0, 0] != 99
    assert repr(many) == "<Explanations of 'yes': 70,000 inputs, 4 columns, shapley, log-odds, faithful>"


def test_words_count_in_any_case_and_one_seen_once_does_not_lead():
    corpus = records.corpus(TEXTS, EFFECTS)
    expected = {"good": 5, "bad": 2.7, "zany": 2.5, "straße": 0.4, "film": 0.2}
    top = corpus.importance()[:5] * len(TEXTS)
    assert list(top.index) == list(expected) and top.to_dict() == pytest.approx(expected)
    assert "toward “yes” came from “good” and “zany”." in corpus.summary()
    assert "toward “no” came from “bad”." in corpus.summary()
    assert corpus.parts[1] == ("good", "GOOD", "plot") and not corpus.exact
    np.testing.assert_allclose(corpus.to_frame().groupby("input")["value"].sum(), corpus.output - corpus.base)


def test_shap_draws_them():
    plt.switch_backend("agg")
    converted = records.many(60).to_shap()
    assert set(converted.data[:, 1]) == {"clerk", "cook", "pilot"}
    shap.plots.bar(converted, show=False)
    shap.plots.beeswarm(converted, show=False)
    shap.plots.waterfall(converted[5], show=False)
    shap.plots.scatter(converted[:, "age"], color=converted[:, "job"], show=False)
    shap.plots.scatter(converted[:, "job"], show=False)
    assert "pilot" in [tick.get_text() for axes in plt.gcf().axes for tick in axes.get_xticklabels()]
    for texts in (TEXTS, TEXTS[:1] * 2):
        converted = records.corpus(texts, EFFECTS).to_shap()
        assert "film" in shap.plots.text(converted, display=False)
    shap.plots.bar(records.corpus(TEXTS, EFFECTS).to_shap().abs.sum(0), show=False)
    plt.close("all")


def test_shap_is_not_given_mixed_classes_in_silence():
    with pytest.warns(UserWarning, match="own predicted class"):
        records.many(4, targets=[0, 1, 0, 1]).to_shap()
