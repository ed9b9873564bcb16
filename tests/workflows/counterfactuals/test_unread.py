"""Columns that the model does not read still tie together those that it does."""

import re

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import unmask
from unmask.cli.main import main

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "id": np.arange(400),
        "age": RNG.integers(19, 60, 400),
        "amount": RNG.integers(500, 9000, 400),
        "term": RNG.choice([6, 12, 24, 36, 48], 400),
        "income": RNG.integers(1000, 5000, 400),
        "sex": RNG.choice(["f", "m"], 400),
    }
)


def engineered(rows):
    monthly = rows.amount / rows.term
    return rows.assign(
        young=(rows.age < 30) * 1,
        male=(rows.sex == "m") * 1,
        monthly=monthly,
        burden=monthly / rows.income,
        log_income=np.log(rows.income),
    )


DATA = engineered(DATA)
DATA["bad"] = (DATA.amount / 2000 - DATA.monthly / 400 + 2 * DATA.young + DATA.male + RNG.normal(size=400) > 3) * 1


def fit(*columns):
    return LogisticRegression(solver="newton-cholesky").fit(DATA[list(columns)], DATA.bad)


def declined(model):
    return DATA[model.predict(DATA[model.feature_names_in_]) == 1][:6]


def assert_approved(model, ids, amounts):
    """By the model's own call, on rows whose features are computed anew."""
    rows = engineered(DATA.loc[ids].assign(amount=np.asarray(amounts, float)))
    assert len(rows) >= 3
    assert not model.predict(rows[model.feature_names_in_]).any()
    return rows


@pytest.mark.parametrize(
    ("ratio", "dropped", "arguments"),
    [
        ("monthly", [], {}),
        ("monthly", [], {"fixed": ["term"]}),
        ("monthly", [], {"derived": {"monthly": "amount / term"}}),
        ("monthly", ["term"], {}),
        ("burden", [], {}),
        ("burden", ["term", "income", "monthly"], {}),
    ],
)
def test_a_ratio_follows_at_the_row_s_unread_values(ratio, dropped, arguments):
    model = fit("amount", ratio)
    found = unmask.counterfactuals_many(model, declined(model).drop(columns=dropped), DATA, 0, **arguments).inputs
    np.testing.assert_allclose(found[ratio], assert_approved(model, found.index, found.amount)[ratio])


def test_a_chain_through_an_unread_column_is_recomputed():
    data = DATA.assign(debt=DATA.amount + DATA.age + DATA.term).assign(load=lambda d: d.debt**0.5)
    model = LogisticRegression(solver="newton-cholesky").fit(data[["amount", "load"]], data.bad)
    found = unmask.counterfactuals(model, data.loc[data.amount.idxmax()], data, 0).inputs
    row = data.loc[data.amount.idxmax()]
    assert len(found)
    np.testing.assert_allclose(found.load, (found.amount + row.age + row.term) ** 0.5)


def test_a_declared_formula_needs_its_columns_in_the_row():
    model = fit("amount", "monthly")
    with pytest.raises(unmask.InputError, match="both the data and the row"):
        unmask.counterfactuals(model, DATA[["amount", "monthly"]][:1], DATA, derived={"monthly": "amount / term"})


@pytest.mark.parametrize(
    "columns", [["amount", "income", "young"], ["monthly", "log_income", "young", "male"], ["amount", "term"]]
)
def test_ids_labels_copies_and_sources_freeze_nothing(columns):
    model = fit(*columns)
    data = DATA.assign(total=DATA.amount + DATA.income).sort_values(columns[0])
    data = pd.concat([data[["amount"]].add_prefix("asked_"), data.assign(id=np.arange(400))], axis=1)
    wide, narrow = (unmask.counterfactuals(model, d.loc[[declined(model).index[0]]], d) for d in (data, data[columns]))
    assert wide.found
    pd.testing.assert_frame_equal(wide.inputs, narrow.inputs)


def test_a_regressor_s_label_is_no_source():
    data = DATA.assign(worth=DATA.amount + DATA.income)[["worth", "amount", "income"]]
    model = LinearRegression().fit(data[["amount", "income"]], data.worth)
    found = unmask.counterfactuals(model, data.loc[data.worth.idxmin()], data, (6000, None)).inputs
    assert len(found)
    assert (model.predict(found) >= 6000).all()


@pytest.mark.parametrize("data", [DATA, DATA.assign(tags=[["new"]] * 400)])
def test_what_follows_from_an_unread_column_is_barred_and_held(data):
    model = fit("young", "male", "amount")
    found = unmask.reasons(model, data[:40], data, 1, barred=["age", "sex"], advice=True, check=False).to_frame()
    assert set(found.filter(like="reason_").stack().dropna()) == {"amount"}
    assert found.censored.any()
    assert found.advice.dropna().str.fullmatch(r"amount from [^;]*").all()
    assert unmask.counterfactuals(model, data[:1], data, fixed=["age", "sex"]).fixed == ("young", "male")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_commands_read_those_columns(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(model := fit("amount", "monthly", "young"), "model.joblib")
    for name, rows in (("past", DATA), ("new", declined(model))):
        getattr(rows, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    start = ["model.joblib", f"new.{suffix}", "--trust-pickle", "--background", f"past.{suffix}"]
    limits = ["--fixed", "age", "--derived", "monthly=amount / term"]
    assert main(["counterfactuals", *start, *limits, "-o", "one.json"]) == 0
    one = unmask.load("one.json").inputs
    np.testing.assert_allclose(one.monthly, one.amount / declined(model).term.iloc[0])
    assert main(["counterfactuals", *start, *limits, "--rows", "all", "--id", "id", "-o", "many.json"]) == 0
    many = unmask.load("many.json").inputs
    assert_approved(model, many.index.astype(int), many.amount)
    assert main(["reasons", *start, "--adverse", "1", "--barred", "age", *limits[2:], "--id", "id", "-o", "r.csv"]) == 0
    advised = pd.read_csv("r.csv").dropna(subset="advice")
    assert "young" not in advised.to_csv()
    assert_approved(
        model,
        advised.id,
        advised.advice.str.extract(r"^amount from \S+ to (\S+); and so monthly from")[0].str.replace(",", ""),
    )


def test_advice_names_every_change_that_the_model_confirmed():
    rng = np.random.default_rng(0)
    loan, card = rng.integers(0, 200, (2, 500)) * 100
    data = pd.DataFrame({"total": loan + card, "loan": loan, "card": card})
    model = LogisticRegression(max_iter=999).fit(data, (loan + 3 * card - 40000) / 5000 > rng.logistic(size=500))
    rows = data[model.predict(data)][:8]
    result = unmask.reasons(model, rows, data, True, advice=True, check=False)
    for index, advice in result.to_frame().advice.items():
        changes = {name: int(new.replace(",", "")) for name, new in re.findall(r"(\w+) from \S+ to ([\d,]+)", advice)}
        assert not model.predict(rows.loc[[index]].assign(**changes))[0]
    assert any("card = " in note for note in result.notes)


def test_columns_outside_a_statsmodels_formula_are_held():
    smf = pytest.importorskip("statsmodels.formula.api")
    data = DATA.rename(columns={"term": "loan term"})
    model = smf.logit("bad ~ np.log(amount) + I(Q('loan term') ** 2) + C(sex)", data).fit(disp=0)
    rows = data[model.predict(data) > 0.7][:3]
    many = unmask.counterfactuals_many(unmask.wrap(model, threshold=0.5), rows, data, 0, fixed=["age"])
    assert list(many.inputs) == ["amount", "loan term", "sex"] and (model.predict(many.inputs) < 0.5).all()
