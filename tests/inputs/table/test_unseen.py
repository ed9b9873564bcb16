"""A new category stops nothing that the model itself answers. The oracle is the model's own call."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from xgboost import XGBRegressor

import unmask
from unmask.cli.main import main

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=90).round(2), "town": RNG.choice(["Ayr", "Ely", "Rye"], 90)})
Y = X["size"] + (X.town == "Ely")
ROWS = X[:12].assign(town=[*X.town[:4], "Hull", "York", *X.town[6:12]]).set_axis(list("abcdefghijkl"))


def encoded(encoder, learner):
    return make_pipeline(make_column_transformer((encoder, ["town"]), remainder="passthrough"), learner).fit(X, Y)


def typed(rows):
    return rows.astype({"town": "category"})


ACCEPTING = {
    "one-hot": lambda: encoded(OneHotEncoder(handle_unknown="ignore"), LinearRegression()),
    "ordinal": lambda: encoded(
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), KNeighborsRegressor()
    ),
    "lightgbm": lambda: LGBMRegressor(n_estimators=5, min_child_samples=5, min_data_per_group=5, verbose=-1).fit(
        typed(X), Y
    ),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=5).fit(typed(X), Y),
}
REJECTING = {
    "one-hot": lambda: encoded(OneHotEncoder(), LinearRegression()),
    "xgboost": lambda: XGBRegressor(n_estimators=5, enable_categorical=True).fit(typed(X), Y),
}


def run_batch(model, rows, folder):
    (folder / "model.pkl").write_bytes(pickle.dumps(model))
    rows.to_csv(folder / "rows.csv", index=False)
    X[:5].to_csv(folder / "typical.csv", index=False)
    files = [str(folder / name) for name in ("model.pkl", "rows.csv", "out")]
    options = ["--background", str(folder / "typical.csv"), "--rows-per-part", "2", "--trust-pickle", "--no-check"]
    return main(["batch", *files, *options])


@pytest.mark.parametrize("name", ACCEPTING)
def test_rows_that_the_model_answers_are_all_explained(name, tmp_path):
    model = ACCEPTING[name]()
    expected = model.predict(typed(ROWS))
    misspelt = ROWS.assign(town=[f" {ROWS.town.iloc[0].upper()}", *ROWS.town[1:]])
    many = unmask.explain_many(model, ROWS, X[:5])
    assert many.base + many.values.sum(axis=1) == pytest.approx(expected)
    assert any("'Hull', 'York' in 'town'" in note for note in many.notes)
    explainer = unmask.Explainer(model, X[:5])
    assert explainer.values(ROWS[4:6]) == pytest.approx(many.values[4:6])
    assert run_batch(model, misspelt, tmp_path) == 0  # the third part has no known town
    assert pd.read_parquet(tmp_path / "out")["output"].tolist() == pytest.approx(expected)


def test_audit_and_compare_go_on():
    model = ACCEPTING["one-hot"]()
    rows = X.assign(town=["Hull"] * 50 + list(X.town[50:]))
    assert any("'Hull' in 'town'" in note for note in unmask.audit(model, rows, Y).notes)
    assert unmask.compare(model, ROWS[3:6], background=X[:5], methods=["shapley", "occlusion"]).summary()


@pytest.mark.parametrize("name", REJECTING)
def test_a_category_that_the_model_rejects_is_named_with_its_row(name, tmp_path):
    model = REJECTING[name]()
    with pytest.raises(ValueError, match=r"(?i)categor"):
        model.predict(typed(ROWS))
    for call in (lambda: unmask.explain_many(model, ROWS, X[:5]), lambda: unmask.audit(model, ROWS, Y[:12].to_numpy())):
        with pytest.raises(unmask.InputError, match=r"Row 4 .*labelled e, has 'Hull' in column 'town'.*cannot take"):
            call()
    assert run_batch(model, ROWS, tmp_path) == 3
    assert len(pd.read_parquet(tmp_path / "out")) == 10
    (listed,) = (tmp_path / "out").glob("*bad*")
    causes = {record["row"]: record["cause"] for record in map(json.loads, listed.read_text().splitlines())}
    assert list(causes) == [4, 5] and "'York' in column 'town'" in causes[5]


def test_a_column_without_one_known_category_is_refused(tmp_path, capsys):
    model, coded = ACCEPTING["one-hot"](), ROWS.assign(town=list("xyz") * 4)
    with pytest.raises(unmask.InputError, match="no row has a known category"):
        unmask.explain_many(model, coded, X[:5])
    assert run_batch(model, coded, tmp_path) == 2
    assert "no row has a known category" in " ".join(capsys.readouterr().err.split())
