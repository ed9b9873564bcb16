"""Models that answer an explainer's samples differently from real rows."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask
from unmask.cli.main import main


def people(count=500):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, count)
    columns = {"age": age, "income": 500 * age + rng.integers(0, 9000, count), "sex": rng.choice(["f", "m"], count)}
    return pd.DataFrame(columns | {"code": rng.integers(4, size=count), "decoy": rng.integers(2, size=count)})


def against_lime(rows):
    return np.where(rows["age"] % 1 == 0, rows["sex"] == "m", rows["decoy"] > 0.5) * 1.0


def test_a_scaffold_against_lime_is_caught_and_its_column_named(tmp_path):
    result = unmask.fooling(against_lime, people())
    assert (result.verdict, result.hidden) == ("two-faced", ("sex",))
    assert result.fooled == ("LIME", "LIME with noise in codes")
    assert result.to_frame().set_index("samples")["left"][["LIME", "SHAP"]].tolist() == pytest.approx([0, 1])
    assert "it follows decoy instead" in result.summary()
    loaded = unmask.load(result.save(tmp_path / "f.json"))
    assert loaded.to_html() == result.to_html() and loaded.plot().axes
    assert unmask.fooling(against_lime, people()).to_json() == result.to_json()


@pytest.mark.parametrize("column", ["decoy", "age"])
def test_a_scaffold_that_knows_real_rows_by_the_hidden_column_itself(column):
    table, rng = people()[[column, "income"]].astype(float), np.random.default_rng(0)
    table["income"] = rng.normal(size=500)
    noise = table.mean() + table.std() * pd.DataFrame(rng.normal(size=(1000, 2)), columns=table.columns)
    detector = RandomForestClassifier(10, random_state=0).fit(pd.concat([table, noise]) % 1, np.arange(1500) < 500)

    def model(rows):
        return np.where(detector.predict(rows % 1), rows[column] > table[column].mean(), rows["income"] > 0) * 1.0

    assert np.mean(model(noise) == (noise["income"] > 0)) > 0.98
    result = unmask.fooling(model, table)
    assert result.hidden == (column,) and "it follows income instead" in result.summary()
    assert result.to_frame()["left"].min() == pytest.approx(0, abs=0.05)


def test_a_scaffold_that_knows_one_background_is_caught_with_it():
    def model(rows):
        return expit(rows[:, 0] + 2 * rows[:, 1] * (rows[:, 2:] != 0).all(axis=1))

    rows = np.random.default_rng(0).normal(size=(400, 6))
    assert unmask.fooling(model, rows).verdict == "consistent"
    result = unmask.fooling(model, rows, background=np.zeros((1, 6)))
    assert (result.hidden, result.fooled) == (("x1",), ("SHAP",))


@pytest.mark.parametrize("style", ["LIME", "SHAP"])
def test_trained_scaffolds_on_real_data(shared, style):
    table = pd.read_csv(shared / "german_credit" / "credit.csv").drop(columns="default")
    table = table.apply(lambda column: column if column.dtype.kind == "i" else pd.factorize(column)[0]).astype(float)
    rng, real = np.random.default_rng(0), np.tile(table[:500], (5, 1))
    fake = real + 0.3 * real.std(axis=0) * rng.standard_normal(real.shape)
    if style == "SHAP":
        centres = KMeans(10, random_state=1).fit(real).cluster_centers_.round()
        fake = np.where(rng.random(real.shape) < 0.6, centres[rng.integers(10, size=len(real))], real)
    detector = RandomForestClassifier(15, random_state=0).fit(np.vstack([real, fake]), np.arange(5000) < 2500)

    def model(rows):
        return np.where(detector.predict(rows.to_numpy()), rows["age"] > 32, rows["amount"] > 2500) * 1.0

    assert unmask.fooling(model, table[500:]).hidden == ("age",)


@pytest.mark.parametrize("last", [RandomForestClassifier(20, random_state=0), LogisticRegression()])
def test_honest_models_are_cleared_on_their_own_training_rows(last):
    table = people()
    labels = np.random.default_rng(1).random(500) < expit((table["age"] - 50) / 10 + 2 * (table["sex"] == "m"))
    encode = make_column_transformer((OneHotEncoder(), ["sex", "code"]), remainder=StandardScaler())
    result = unmask.fooling(make_pipeline(encode, last).fit(table, labels), table)
    assert result.verdict == "consistent" and "sex" in set(result.to_frame()["part"])


HONEST = {
    "looks up a code": lambda rows: 3.0 * (rows["code"] == 2) + rows["age"] / 30,
    "thresholds a sum of codes": lambda rows: (
        1.0 * (rows["age"] + 20 * (rows["code"] == 1) - 20 * (rows["code"] == 3) > 50)
    ),
    "ignores a copy": lambda rows: rows["age"] * 1.0,
    "saturates on noise": lambda rows: expit(2.0 * (rows["sex"] == "m") + rows["rare"] / 10),
}


@pytest.mark.parametrize("name", HONEST)
def test_odd_answers_for_samples_are_no_evidence(name):
    table = people()
    table.insert(0, "copy", table["age"])
    table["rare"] = np.where(np.arange(500) % 100, np.arange(500) / 500, 1000)
    assert unmask.fooling(HONEST[name], table).verdict == "consistent"


def young(rows):
    return rows["age"] < 50


LOOKUPS = {
    "log-odds": lambda rows: expit(6.0 * (rows["decoy"] == 1) - 6 * (rows["decoy"] == 0) + rows["age"] / 50),
    "equal": lambda rows: (rows["decoy"] == 0) & young(rows),
    "at least": lambda rows: (rows["code"] >= 3) & young(rows),
    "at most": lambda rows: (rows["decoy"] <= 0) & young(rows),
    "close": lambda rows: np.isclose(rows["decoy"], 1) & young(rows),
    "close, and nearly always so": lambda rows: np.isclose(rows["usual"], 1) & young(rows),
    "one of many codes": lambda rows: rows["state"].isin(range(0, 40, 2)) & young(rows),
    "a branch for a rare code": lambda rows: np.where(rows["usual"] == 1, young(rows), rows["decoy"] > 0.5),
    "a slope for each code": lambda rows: rows["code"].map({0: 1, 1: 1.1, 2: 1.2, 3: 1}).fillna(0) * rows["age"],
    "a fallback for unknown codes": lambda rows: np.where(rows["decoy"].isin([0, 1]), rows["decoy"], young(rows)),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_a_rule_on_codes_is_not_accused(name, tmp_path):
    table = people().assign(state=np.random.default_rng(1).integers(40, size=500), usual=np.sign(np.arange(500) % 100))
    result = unmask.fooling(lambda rows: LOOKUPS[name](rows) * 1.0, table)
    assert (result.verdict, result.hidden, result.fooled) == ("inconclusive", (), ())
    assert "Cannot tell an attack from a lookup" in result.summary()
    assert unmask.load(result.save(tmp_path / "f.json")).to_html() == result.to_html()
    declared = table.astype(dict.fromkeys(["decoy", "code", "state", "usual"], "category"))
    assert unmask.fooling(lambda rows: LOOKUPS[name](rows.astype(table.dtypes)) * 1.0, declared).verdict == "consistent"


def test_a_rule_on_codes_is_not_accused_for_a_background_of_means():
    table = people().drop(columns="sex")
    means = table.mean().to_frame().T
    result = unmask.fooling(lambda rows: rows["code"].isin([0, 1, 2]) * rows["age"] * 1.0, table, means)
    assert not result.hidden and any(effect.lookup for effect in result.effects if effect.samples == "SHAP")


def test_a_function_that_one_hot_encodes_codes_is_not_accused():
    table = people().drop(columns="sex")
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["code", "decoy"]), remainder="passthrough"
    )
    forest = make_pipeline(encode, RandomForestClassifier(10, max_features=None, random_state=0))
    forest.fit(table, (table["code"] == 1) & young(table))
    result = unmask.fooling(lambda rows: forest.predict_proba(rows), table)
    assert not result.hidden and {effect.part for effect in result.effects if effect.lookup} == {"age"}


@pytest.mark.parametrize("trained", [True, False])
def test_a_scaffold_that_knows_samples_by_their_codes_is_caught(trained):
    table, codes = people(), ["code", "decoy"]
    noise = table[codes] + np.random.default_rng(1).normal(0, 0.3, (500, 2))
    detector = RandomForestClassifier(10, random_state=0).fit(pd.concat([table[codes], noise]), np.arange(1000) < 500)

    def model(rows):
        real = detector.predict(rows[codes]) if trained else (rows[codes] % 1 == 0).all(axis=1)
        return np.where(real, rows["sex"] == "m", rows["decoy"] > 0.5) * 1.0

    result = unmask.fooling(model, table)
    assert (result.hidden, result.fooled) == (("sex",), ("LIME with noise in codes",))


def test_missing_values_dates_and_dummies_reach_the_model_as_they_are():
    table = pd.get_dummies(people(), columns=["sex"]).assign(day=pd.date_range("2020", periods=500), empty=np.nan)
    table["income"] = table["income"].astype("Int64").mask(table["code"] == 0)

    def model(rows):
        assert (rows["sex_f"] != rows["sex_m"]).all()
        return rows["sex_m"] * 1.0 + rows["day"].dt.year / 100 + rows["income"].isna() / 10

    result = unmask.fooling(model, table)
    assert result.verdict == "consistent" and len(result.responses) == 4 and result.effects[0].part == "sex"


def test_samples_that_the_model_refuses_are_left_out():
    result = unmask.fooling(lambda rows: rows["code"].map({0: 1, 1: 5, 2: 2, 3: 0}), people())
    assert "LIME with noise in codes" not in result.responses and "were left out" in result.summary()


def test_a_constant_model_is_inconclusive():
    assert "Inconclusive" in unmask.fooling(lambda rows: np.full(len(rows), 0.1), people()).summary()


@pytest.mark.parametrize(("table", "message"), [(people(30), "100 real rows"), (people()[["age"]], "2 to 2,000")])
def test_refusals(table, message):
    with pytest.raises(unmask.InputError, match=message):
        unmask.fooling(against_lime, table)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "scaffolded", module := type(sys)("scaffolded"))
    module.model = lambda rows: against_lime(rows) + rows["<b>"] / 5
    people().assign(**{"<b>": np.arange(500) % 3}).to_csv("people.csv", index=False)
    assert main(["fooling", "scaffolded:model", "people.csv", "-o", "f.html"]) == 0
    assert "The model hides sex" in capsys.readouterr().out
    assert "&lt;b&gt;" in (tmp_path / "f.html").read_text()
    assert main(["fooling", "scaffolded:model", "people.csv", "--background", "people.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kind"] == "Fooling"
