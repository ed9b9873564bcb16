"""Columns that the model does not read, such as labels and ids, are found in a Parquet file."""

from importlib import import_module

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import unmask
from unmask.cli.main import main
from unmask.readers.labelled import read_labelled
from unmask.readers.options import ReadOptions

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
ROWS = X.assign(y=(X.a > X.b**2 - 1).astype(int), sex=["f", "m"] * 30, loan=range(500, 560))
MODEL = LogisticRegression().fit(X, ROWS.y)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(MODEL, "model.joblib")
    return lambda line: main([*line.split(), "--trust-pickle"])


def test_labels_and_groups(run):
    ROWS.to_parquet("rows.parquet")
    assert run("fairness model.joblib rows.parquet --label y --sensitive sex -o groups.json") == 0
    accuracy = unmask.load("groups.json").to_frame().set_index("group")["accuracy"]
    assert accuracy.to_dict() == pytest.approx((MODEL.predict(X) == ROWS.y).groupby(ROWS.sex).mean().to_dict())


@pytest.mark.parametrize("rows", [ROWS, ROWS.drop(columns="loan").set_axis(pd.RangeIndex(500, 560, name="loan"))])
def test_ids(run, rows):
    rows.to_parquet("rows.parquet")
    assert run("counterfactuals model.joblib rows.parquet --rows 0:1 --id loan -o advice.csv") == 0
    assert set(pd.read_csv("advice.csv")["loan"]) == {500, 501}


def test_a_function_gets_the_columns_beside_the_label(tmp_path):
    ROWS[["a", "b", "y"]].to_parquet(tmp_path / "rows.parquet")
    data = read_labelled(tmp_path / "rows.parquet", unmask.wrap(lambda x: x.a), "y", None, [], ReadOptions())
    assert data.inputs.to_numpy().tolist() == X.to_numpy().tolist() and data.labels.tolist() == ROWS.y.tolist()


@pytest.mark.parametrize(
    ("file", "dtypes"), [("x.csv", {}), ("x.parquet", {}), ("x.parquet", {"owner": "boolean", "grade": "Int64"})]
)
def test_booleans_and_integers_with_gaps_arrive_as_pandas_reads_them(file, dtypes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "text_scorecard.py").write_text(
        "def score(rows):\n    return 1.0 * (rows.owner.astype(str) == 'True') + 2 * (rows.grade.astype(str) == '3')\n"
    )
    rows = pd.DataFrame({"owner": [True, False, None] * 20, "grade": [1, 2, 3, None] * 15, "age": 30}).astype(dtypes)
    getattr(rows, f"to_{file[2:]}")(file, index=False)
    expected = import_module("text_scorecard").score(getattr(pd, f"read_{file[2:]}")(file))
    assert main(["batch", "text_scorecard:score", file, "out", "--background", file, "--output-kind", "raw"]) == 0
    assert pd.read_parquet("out")["output"].tolist() == expected.tolist() and expected.max() == 1 + 2 * bool(dtypes)
