import copy
import dataclasses
import pickle

import matplotlib
import numpy as np
import pytest
import records

from unmask.core.errors import InputError


@pytest.mark.parametrize("duplicate", [lambda e: e, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_result_and_its_copies_are_frozen_all_the_way_down(duplicate):
    e = duplicate(records.table(settings={"nested": {"sizes": [1, 2]}}))
    with pytest.raises(dataclasses.FrozenInstanceError):
        e.base = 0
    for array in (e.values, e.errors, e.check.observed, e.check.curves["removed"]):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
    for mapping in (e.settings, e.settings["nested"], e.tried[0], e.check.curves):
        with pytest.raises(TypeError, match="cannot be changed"):
            mapping["new"] = 1


def test_a_result_shares_nothing_with_its_maker_and_holds_python_types():
    values = np.ones(2)
    e = records.explanation(values, target=np.int64(1), exact=np.True_, settings={"fit": np.float32(0.5)})
    values[0] = 7
    assert e.values[0] == 1
    assert [type(x) for x in (e.target, e.exact, e.settings["fit"])] == [int, bool, float]


def test_values_that_are_not_finite_are_refused():
    with pytest.raises(InputError, match="finite"):
        records.explanation([1, np.nan], output=0)


def test_repr_is_short():
    assert repr(records.table()) == "<Explanation of 'yes': 10 columns, shapley, log-odds, faithful>"
    assert repr(records.check()) == "<Check: faithful, score 0.94>"


def test_a_frame_has_a_row_a_part():
    frame = records.table().to_frame()
    assert frame.iloc[0].to_dict() == {"part": "age", "value": 0.9, "error": 0.03, "data": 52}
    frame.loc[0, "value"] = 0  # the frame is the user's own
    words = records.text("so \udc80 good", errors=None).to_frame()
    assert words[["part", "start", "end"]].to_numpy().tolist()[1:] == [["\udc80", 3, 4], ["good", 5, 9]]
    assert words["error"].isna().all()


@pytest.mark.parametrize("build", [records.table, records.text, records.regression])
def test_shap_plots_accept_the_conversion(build):
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt
    import shap

    e = build()
    converted = e.to_shap()
    assert isinstance(converted, shap.Explanation)
    assert converted.base_values + converted.values.sum() == pytest.approx(e.output)
    for plot in (shap.plots.waterfall, shap.plots.bar):
        labels = [label.get_text() for label in plot(converted, show=False).get_yticklabels()]
        plt.close("all")
        assert any(e.parts[np.abs(e.values).argmax()] in label for label in labels)
    if e.text:
        assert "".join(converted.data) == e.text
        assert "great" in shap.plots.text(converted, display=False)


def test_values_that_do_not_add_up_warn_on_the_way_to_shap():
    with pytest.warns(UserWarning, match="do not add up"):
        records.table(additive=False).to_shap()
