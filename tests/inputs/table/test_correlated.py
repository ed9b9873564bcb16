"""Planted groups of correlated columns are found, and independent columns are left alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import unmask
from unmask.cli.main import main
from unmask.inputs.table.grouping import group_columns

RNG = np.random.default_rng(0)
A, B, C = RNG.normal(size=(3, 100))
X = pd.DataFrame({"income": np.exp(A), "age": B, "tax": A + 0.2 * RNG.normal(size=100), "noise": C})
WEIGHTS = np.array([1.0, 2.0, -3.0, 0.5])
MODEL = LinearRegression().fit(X, X @ WEIGHTS)
GROUPED = ("income + tax", "age", "noise")


def groups(table):
    return [label for label, columns in group_columns(table, "correlated")[0].items() if len(columns) > 1]


def advice(notes):
    return [note for note in notes if 'parts="correlated"' in note]


def test_numbers_categories_dates_and_dummies_are_joined():
    city = RNG.integers(8, size=100)
    table = pd.DataFrame(
        {
            "city": np.array(list("abcdefgh"))[city],
            "country": pd.Categorical(city % 3),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(A, "D"),
            "tenure": pd.array(np.where(RNG.random(100) < 0.4, None, np.round(-100 * A)), "Int64"),
            "band_low": B < 0,
            "band_high": B >= 0,
            "score": B,
            "id": [f"c{i}" for i in range(100)],
            "tags": [[i] for i in range(100)],
            "noise": C,
            "constant": 1.0,
            "empty": np.nan,
        }
    )
    assert groups(table) == ["city + country", "day + tenure", "band + score"]


@pytest.mark.parametrize("rows", [2, 5, 12, 30, 100, 1000])
def test_independent_columns_are_left_alone(rows):
    for rng in map(np.random.default_rng, range(10)):
        gaps = rng.random((rows, 1)) < 0.9
        blocks = [
            rng.normal(size=(rows, 15)),
            rng.random((rows, 15)) < 0.03,
            np.where(gaps, np.nan, rng.normal(size=(rows, 15))),
            rng.zipf(1.5, (rows, 15)).astype(str),
            rng.integers(2, size=(rows, 15)).astype(str),
        ]
        assert not groups(pd.concat(map(pd.DataFrame, blocks), axis=1, ignore_index=True))


def test_groups_are_found_anywhere_in_a_wide_table():
    table = pd.DataFrame(RNG.normal(size=(100, 700)))
    table[699], table[200] = -table[3], table[130] ** 3
    assert groups(table) == ["x3 + x699", "x130 + x200"]


def test_the_note_comes_once_and_only_if_the_parts_were_not_chosen():
    for result in (
        unmask.explain(MODEL, X[:1], X),
        unmask.explain_many(MODEL, X[:9], X),
        unmask.explain_many(MODEL, X),
    ):
        (note,) = advice(result.notes)
        assert "'income' and 'tax'" in note and result.to_html().count("--parts correlated") == 1
    assert not any(advice(unmask.explain(MODEL, X[:1], X, parts=parts).notes) for parts in ("column", "correlated"))


def test_a_group_gets_its_columns_joint_effect():
    each = (X - X.mean()).to_numpy() * WEIGHTS
    expected = np.column_stack([each[:, 0] + each[:, 2], each[:, 1], each[:, 3]])
    e = unmask.explain(MODEL, X[:1], X, parts="correlated")
    assert e.parts == GROUPED and e.values == pytest.approx(expected[0])
    assert unmask.check(MODEL, X[:1], e, X, parts="correlated").verdict == "faithful"
    assert unmask.explain_many(MODEL, X, X, parts="correlated").values == pytest.approx(expected)
    assert unmask.Explainer(MODEL, X, parts="correlated").values(X) == pytest.approx(expected)
    rows = X.to_numpy()
    assert advice(unmask.explain(lambda batch: batch @ WEIGHTS, rows[0], rows).notes)
    e = unmask.explain(lambda batch: batch @ WEIGHTS, rows[0], rows, parts="correlated")
    assert e.parts == ("x0 + x2", "x1", "x3") and e.values == pytest.approx(expected[0])


def test_reasons_compare_and_counterfactuals_take_the_groups():
    model = LogisticRegression().fit(X, X @ WEIGHTS > 1)
    assert len(advice(unmask.reasons(model, X[:9], X, adverse=True).notes)) == 1
    given = unmask.reasons(model, X, X, adverse=True, parts="correlated").to_frame()["reason_1"]
    assert GROUPED[0] in set(given) and set(given.dropna()) <= set(GROUPED)
    assert not advice(unmask.compare(model, X[:3], ["occlusion", "lime"], X[:60], parts="correlated").notes)
    (option, *_) = unmask.counterfactuals(model, X[:1], X, parts="correlated").options
    assert {change.part for change in option.changes} <= set(GROUPED)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(MODEL))
    X.to_csv("rows.csv", index=False)
    common = ["model.pkl", "rows.csv", "--background", "rows.csv", "--trust-pickle"]
    assert main(["explain", *common, "--parts", "correlated", "-o", "one.json"]) == 0
    assert unmask.load("one.json").parts == GROUPED
    assert main(["batch", *common, "--rows-per-part", "30", "apart"]) == 0
    assert " ".join(capsys.readouterr().out.split()).count("--parts correlated") == 1
    assert main(["batch", *common, "--rows-per-part", "30", "joined", "--parts", "correlated"]) == 0
    assert any(GROUPED[0] in name for name in pd.read_parquet("joined"))
