import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from oracles import bumpy, play
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask
from unmask.core.progress import listening


def test_auto_is_exact_where_it_can_be_and_stops_there():
    e = play(bumpy(8), 8)
    assert (e.method, e.exact, len(e.tried)) == ("shapley", True, 1)


def test_auto_spends_more_only_after_a_poor_verdict():
    def redundant(rows):  # occlusion sees only the last two parts
        return 5 * rows[:, :6].reshape(-1, 3, 2).max(axis=2) @ [1, -1, 1] + 0.1 * rows[:, 6] - 0.1 * rows[:, 7]

    e = play(redundant, 12, exclude=["shapley"])
    assert [(run["method"], run["verdict"] == "faithful") for run in e.tried] == [("occlusion", False), ("lime", True)]
    assert len(play(lambda rows: rows @ np.arange(12), 12, exclude=["shapley"]).tried) == 1


def test_auto_finds_a_method_that_fits_a_small_budget():
    e = play(bumpy(30), 30, budget=40, check=False)
    assert e.method == "occlusion" and e.calls <= 40
    checked = play(bumpy(30), 30, budget=40)
    assert checked.check.calls >= 16 and checked.calls + checked.check.calls <= 40


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "shap"}, "no method 'shap'"),
        ({"exclude": ["limes"]}, "no method 'limes'"),
        ({"method": "gradient"}, "needs gradients"),
        ({"method": unmask.Lime}, "configured object"),
        ({"budget": 0.5}, "number of model calls"),
        ({"seed": -1}, "seed"),
        ({"scale": "percent"}, "no scale"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(unmask.InputError, match=cause):
        play(bumpy(5), 5, **options)


def test_nan_after_a_removal_is_named():
    with pytest.raises(unmask.ModelError, match="NaN"):
        play(lambda rows: np.where(rows[:, 0], 1, np.nan), 5)


def test_work_reports_its_progress():
    heard = []
    with listening(lambda *report: heard.append(report)):
        play(bumpy(30), 30)
    assert {stage for stage, *_ in heard} == {"Explaining", "Checking"}
    assert all(done <= total for _, done, total in heard)


def test_a_table_user_imports_no_torch():
    script = (
        "import sys, unmask; unmask.explain(lambda r: r.sum(1), [1.0, 2.0]).to_html(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_a_one_hot_pipeline_on_adult(shared):
    table = pd.read_csv(shared / "adult" / "adult_train.csv.gz", skipinitialspace=True)
    rows, labels = table.iloc[:, :-1], table.iloc[:, -1]
    encode = (OneHotEncoder(), make_column_selector(dtype_exclude="number"))
    model = make_pipeline(make_column_transformer(encode, remainder=StandardScaler()), LogisticRegression())
    model.fit(rows, labels)
    e = unmask.explain(model, table.iloc[8], table[:100])
    assert e.parts == tuple(rows.columns) and e.check.verdict == "faithful"
    assert e.base + e.values.sum() == pytest.approx(abs(model.decision_function(rows[8:9])[0]))
