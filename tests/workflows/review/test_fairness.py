"""Every group's figures are Fairlearn's."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fl
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, mean_absolute_error

import unmask
from unmask.cli.main import main
from unmask.report.words import flat, quote

rng = np.random.default_rng(0)
GROUPS = pd.DataFrame(
    {"region": rng.choice(["north", "south", "isle"], 3000, p=[0.6, 0.35, 0.05]), "coin": rng.choice(["x", "y"], 3000)}
)
X = pd.DataFrame({"income": rng.normal(size=3000) + (GROUPS.region == "north"), "debt": rng.normal(size=3000)})
SIGNAL = X.income - X.debt + rng.normal(size=3000)
APPROVED = (SIGNAL > 1).astype(int)
MODEL = LogisticRegression().fit(X, APPROVED)


def test_rates_and_errors_are_fairlearns():
    found = unmask.fairness(MODEL, X, APPROVED, GROUPS).to_frame().query("column == 'region'").set_index("group")
    metrics = {"size": fl.count, "accuracy": accuracy_score, "selection_rate": fl.selection_rate}
    metrics |= {"false_positive_rate": fl.false_positive_rate, "false_negative_rate": fl.false_negative_rate}
    data = {"y_true": APPROVED, "y_pred": MODEL.predict(X), "sensitive_features": GROUPS.region}
    expected = fl.MetricFrame(metrics=metrics, **data).by_group
    assert found.loc[expected.index, expected.columns].to_numpy(float) == pytest.approx(expected.to_numpy(float))
    assert found.adverse_impact_ratio.min() == pytest.approx(fl.demographic_parity_ratio(**data))


def test_the_four_fifths_rule_needs_the_favourable_class_and_passes_are_shown():
    named = unmask.fairness(MODEL, X, APPROVED, GROUPS, favourable=1)
    assert [(c.level, "region" in c.text) for c in named.concerns] == [("high", True)]
    assert {"passes", "fails"} <= {bar.detail for block in named.page().blocks for bar in getattr(block, "bars", ())}
    assert {concern.level for concern in unmask.fairness(MODEL, X, APPROVED, GROUPS).concerns} == {"low"}
    with pytest.raises(unmask.InputError, match="no class"):
        unmask.fairness(MODEL, X, APPROVED, GROUPS, favourable="yes")


@pytest.mark.parametrize(("size", "favourable", "level"), [(25, 1, "medium"), (25, None, "low"), (5, 1, "low")])
def test_a_low_ratio_that_the_sample_cannot_settle_is_a_concern(size, favourable, level):
    rows = pd.DataFrame({"minor": X.index < size, "score": np.where(X.index % 5 < 3 - (X.index < size), 0.9, 0.1)})
    model, skip = unmask.wrap(lambda rows: rows.score, threshold=0.5), ["slices", "importance", "effects", "audit"]
    review = unmask.review(model, rows, rows.score > 0.5, sensitive="minor", favourable=favourable, skip=skip)
    concern = review.fairness.concerns[0]
    assert concern.level == level and "at 0.67 times" in concern.text and "cannot settle" in concern.text
    assert (review.page().blocks[0].headline == "No serious concern was found") == (level == "low")


def test_a_group_of_one_is_listed_and_sets_no_mark():
    groups = GROUPS.coin.mask(X.index == MODEL.decision_function(X).argmax(), "alone")
    found = unmask.fairness(MODEL, X, APPROVED, groups, favourable=1)
    assert found.to_frame()["size"].tolist()[-1] == 1
    assert not found.concerns


def test_a_regressors_errors_by_group():
    model = Ridge().fit(X, SIGNAL)
    found = unmask.fairness(model, X, SIGNAL, GROUPS.coin).to_frame().set_index("group")
    chosen = GROUPS.coin == "x"
    assert found.mae["x"] == pytest.approx(mean_absolute_error(SIGNAL[chosen], model.predict(X[chosen])))


def test_a_code_that_fails_is_not_lost_in_its_quartile():
    codes = pd.DataFrame({"code": np.arange(3000) % 30})
    model = unmask.wrap(lambda rows: np.where(rows.code == 3, 0.1, 0.9), threshold=0.5)
    (concern,) = unmask.fairness(model, codes, APPROVED, "code", favourable=1).concerns
    assert concern.level == "high" and "“3”" in flat(concern.text)
    assert len(unmask.fairness(MODEL, X, APPROVED, codes, favourable=1).groups) == 4


@pytest.mark.parametrize("names", [["None", "Sikh", "NA"], [f"{code:05}" for code in range(1040, 1060)]])
def test_a_files_groups_keep_their_names(names, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    joblib.dump(MODEL, "m.joblib")
    groups = pd.Series(np.resize([*names, ""], len(X)))
    X.assign(y=APPROVED, group=groups).to_csv("x.csv", index=False)
    assert (
        main(["fairness", "m.joblib", "x.csv", "--label", "y", "--sensitive", "group", "--trust-pickle", "--json"]) == 0
    )
    found = {group["name"]: group["size"] for group in json.loads(capsys.readouterr().out)["groups"]}
    assert found == groups.replace("", "missing").value_counts().to_dict()


def test_the_name_of_one_hot_columns_is_answered_with_the_call_that_works():
    rows = X.join(pd.get_dummies(GROUPS[["region"]]))
    model = LogisticRegression().fit(rows, APPROVED)
    with pytest.raises(unmask.InputError, match=r"lacks the column 'region'\. .* one-hot columns"):
        unmask.fairness(model, rows, APPROVED, ["region"])
    found = unmask.fairness(model, rows, APPROVED, {"region": GROUPS.region}).to_frame().set_index("group")
    assert found.selection_rate["isle"] == pytest.approx(model.predict(rows[rows.region_isle]).mean())


@pytest.mark.parametrize("cut", [False, True])
def test_bands_of_numbers_keep_their_order(cut):
    age = pd.Series(np.random.default_rng(1).integers(5, 46, 3000)).mask(X.debt > 0.5)
    bands = pd.cut(age, [4, 9, 30, 45]) if cut else age
    *names, last = unmask.fairness(MODEL, X, APPROVED, {"age": bands}).to_frame().query("column == 'age'").group
    starts = [float(name.strip("(").replace(",", " ").split()[0]) for name in names]
    assert len(starts) > 2 and starts == sorted(starts) and last == "missing"


def test_a_concern_names_the_other_groups_under_four_fifths():
    rates = {"a": 1.0, "b": 0.9, "c": 0.75, "d": 0.5}
    rows = pd.DataFrame(
        [(name, i < 200 * rate) for name, rate in rates.items() for i in range(200)], columns=["g", "y"]
    )
    model = unmask.wrap(lambda rows: 0.1 + 0.8 * rows.y, threshold=0.5)
    (concern,) = unmask.fairness(model, rows, rows.y * 1, "g", favourable=1).concerns
    assert concern.text.startswith(f"Group {quote('d')}") and concern.text.endswith(f"fifths for {quote('c')} (0.75).")
