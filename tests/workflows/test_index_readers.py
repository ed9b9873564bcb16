"""A Pipeline that reads the frame's index gets it in every workflow."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import unmask
from unmask.core.errors import ModelError

DAYS = pd.date_range("2023-01-01", periods=140, tz="Europe/Paris", name="day")
DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(140, 2)).round(1), DAYS, ["a", "b"])
SALES = DATA.a - DATA.b + 10 * (DAYS.day_of_week >= 5)


def weekend(frame):
    return frame.assign(weekend=pd.to_datetime(frame.index).day_of_week >= 5)


def joined(frame):
    """Repeated labels would multiply the rows."""
    return frame.join(weekend(frame).weekend)


def fitted(step):
    return make_pipeline(FunctionTransformer(step), LinearRegression()).fit(DATA, SALES)


@pytest.mark.parametrize(("step", "day"), [(weekend, 6), (weekend, 2), (joined, 6)])
def test_counterfactuals_keep_the_rows_label(step, day, tmp_path):
    model, row = fitted(step), DATA.iloc[[day]]
    least = model.predict(row)[0] + 0.95
    result = unmask.counterfactuals(model, row, DATA, (least, None), count=2, budget=200)
    assert result.found and result.value == pytest.approx(model.predict(row)[0])
    found = unmask.load(result.save(tmp_path / "r.json")).inputs
    pd.testing.assert_index_equal(found.index, row.index.repeat(len(found)))
    for place, option in enumerate(result.options):
        assert model.predict(found.iloc[[place]])[0] == pytest.approx(option.value) and option.value >= least


def test_an_audit_scores_the_users_own_call():
    model, labels = fitted(weekend), SALES + np.random.default_rng(1).normal(size=140)
    train, groups = (DATA[:60], labels[:60]), {"a": DATA.a[60:] > 0}
    audit = unmask.audit(model, DATA[60:], labels[60:], train, groups, budget=2000)
    assert audit.performance.value == pytest.approx(model.score(DATA[60:], labels[60:]))
    assert "for 0% of" in audit.tested["fragility"]


def test_a_trend_is_tested_on_each_rows_own_day():
    model = fitted(weekend)
    many = unmask.explain_many(model, DATA[:21], DATA[:4], check=False)
    curve = next(curve for curve in many.dependence if curve.part == 0)
    np.testing.assert_allclose(curve.outputs[:, 0], model.predict(DATA[:21].assign(a=curve.grid[0])))


def test_fooling_refuses_what_its_samples_cannot_hold():
    with pytest.raises(ModelError, match="reads the rows' index"):
        unmask.fooling(fitted(weekend), DATA)
