"""Drift against the user's own calls, closed forms and planted shifts."""

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from oracles import brute_shapley
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import unmask
from unmask.cli.main import main
from unmask.inputs.table.dataset import TableDataset
from unmask.workflows.drift import decomposition


def period(size, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(size, 3)), columns=["a", "b", "unused"])
    return rows.assign(kind=pd.Categorical(rng.choice(list("xyz"), size)))


def linear(rows):
    return 3 * rows.a - rows.b + 2 * (rows.kind == "x")


def bent(rows):
    return rows.a * np.maximum(rows.b + 1, 0) + np.abs(rows.b) * (rows.kind == "x")


TRAIN = period(1500, 0)
MODEL = HistGradientBoostingClassifier(max_iter=15).fit(TRAIN, np.where(linear(TRAIN) > 0, "yes", "no"))


def test_an_additive_models_effects_are_its_terms_changes():
    before, after = period(300, 1), period(170, 2).assign(b=lambda rows: rows.b + 1)
    effects = unmask.drift(linear, before, after).to_frame().effect
    means = [
        pd.Series({"a": 3 * p.a.mean(), "b": -p.b.mean(), "kind": 2 * (p.kind == "x").mean()}) for p in (before, after)
    ]
    assert effects.to_dict() == pytest.approx({**(means[1] - means[0]), "unused": 0}, abs=1e-12)


def test_effects_are_mean_shapley_values_against_the_first_period():
    before, after = period(60, 1), period(50, 2).assign(a=lambda rows: rows.a + 1, b=lambda rows: 2 * rows.b)
    old, new = before.loc[np.repeat(range(60), 50)], after.loc[np.tile(range(50), 60)]

    def payoff(masks):
        return [bent(old.assign(**{name: new[name].array for name in old.columns[mask]})).mean() for mask in masks]

    found = unmask.drift(bent, before, after).to_frame().effect[before.columns]
    assert found.to_numpy() == pytest.approx(brute_shapley(payoff, 4), abs=0.02)


@pytest.mark.parametrize("calls", [300_000, 500])
def test_a_planted_shift_is_named_first_and_effects_add_up(calls, monkeypatch, tmp_path):
    monkeypatch.setattr(TableDataset, "max_calls", calls)
    monkeypatch.setattr(decomposition, "_ENOUGH_PAIRS", 1)
    before, after = period(2000, 1), period(1300, 2).assign(a=lambda rows: rows.a - 0.8, unused=9.0)
    result = unmask.drift(MODEL, before, after)
    change = MODEL.predict_proba(after)[:, 1].mean() - MODEL.predict_proba(before)[:, 1].mean()
    frame = result.to_frame()
    assert frame.effect.sum() == pytest.approx(change, abs=1e-12) == result.change
    assert (frame.index[0], frame.psi.idxmax()) == ("a", "unused")
    assert {column.name for column in result.shifted} == {"a", "unused"}
    assert "“a” accounts for" in result.headline and result.concerns[0].level == "high"
    assert unmask.load(result.save(tmp_path / "saved.json")).to_html() == result.to_html()


def test_the_same_rows_have_not_drifted():
    result = unmask.drift(bent, TRAIN[:301], TRAIN[:301])
    assert result.to_frame()[["psi", "effect"]].abs().to_numpy().max() < 1e-12
    assert not result.concerns and not result.shifted


def test_a_model_that_memorised_its_training_rows_raises_no_serious_concern():
    before, after = (period(800, seed).drop(columns="kind") for seed in (1, 2))
    model = RandomForestClassifier(10, random_state=0).fit(before, np.arange(800) % 2)
    result = unmask.drift(model, before, after)
    assert result.psi > 0.25
    assert [concern.level for concern in result.concerns] == ["low"]


def test_psi_is_over_the_first_periods_deciles_and_missing_values():
    before, after = (period(1000, s).assign(b=lambda r, s=s: s * r.b.mask(r.a > 2 - s / 2)) for s in (1, 2))
    edges = [-np.inf, *before.b.quantile(np.arange(1, 10) / 10), np.inf]
    psi = unmask.drift(MODEL, before, after).to_frame().psi
    for name, cut in (("b", lambda column: pd.cut(column, edges)), ("kind", lambda column: column)):
        p, q = (cut(rows[name]).value_counts(normalize=True, dropna=False) for rows in (before, after))
        assert psi[name] == pytest.approx(((p - q) * np.log(p / q)).sum())


def test_a_fall_from_a_common_largest_value_is_seen_and_identifiers_are_not_shown():
    def rows(share, start):
        return pd.DataFrame(
            {"flag": 1.0 * (np.arange(400) < share * 400), "who": [f"p{start + i}x" for i in range(400)]}
        )

    result = unmask.drift(lambda table: 2 * table.flag, rows(0.95, 0), rows(0.5, 400))
    assert [column.name for column in result.shifted] == ["flag"]
    assert "p1x" not in result.to_json()


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (LGBMRegressor(n_estimators=3, verbose=-1), "new"),
        (XGBRegressor(n_estimators=3, enable_categorical=True), "new to the model"),
    ],
)
def test_a_new_category_is_not_called_missing(estimator, name):
    model = unmask.wrap(estimator.fit(TRAIN, linear(TRAIN)), allow_unseen=name != "new")
    after = TRAIN[:100].assign(kind=["new"] * 30 + [None] * 10 + ["x"] * 60)
    [kind] = [
        column.distribution for column in unmask.drift(model, TRAIN[:100], after).columns if column.name == "kind"
    ]
    shares = dict(zip(kind.bins, kind.after, strict=True))
    assert (shares[name], shares["missing"]) == (0.3, 0.1)


def test_the_class_that_changed_most_is_followed():
    model = HistGradientBoostingClassifier(max_iter=5).fit(TRAIN, np.array(list("pqr"))[np.digitize(TRAIN.a, [-1, 1])])
    before, after = period(200, 1), period(200, 2).assign(a=lambda rows: rows.a / 4)
    changes = model.predict_proba(after).mean(axis=0) - model.predict_proba(before).mean(axis=0)
    assert unmask.drift(model, before, after).target == "q"
    assert unmask.drift(model, before, after, target="r").to_frame().effect.sum() == pytest.approx(changes[2])
    with pytest.raises(unmask.InputError, match="no class 's'"):
        unmask.drift(model, before, after, target="s")


def test_texts_get_the_outputs_drift():
    model = unmask.wrap(lambda texts: [0.9 if "good" in text else 0.2 for text in texts], output="probability")
    result = unmask.drift(model, ["good film"] * 80 + ["dull"] * 20, ["good one"] * 20 + ["bad"] * 80)
    assert (result.change, result.psi) == pytest.approx((-0.42, 1.2 * np.log(4)))
    assert result.to_frame().empty and "no columns" in result.summary()


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_a_new_spelling_is_a_shift_if_the_model_takes_it(unknown, tmp_path, monkeypatch):
    before = pd.DataFrame({"home": ["own", "rent", "rent", "rent"] * 25})
    after = before.assign(home=before["home"].str.upper())
    model = make_pipeline(OneHotEncoder(handle_unknown=unknown), LinearRegression()).fit(
        before, before["home"] == "own"
    )
    change = model.predict(after).mean() - model.predict(before).mean() if unknown == "ignore" else 0
    monkeypatch.chdir(tmp_path)
    joblib.dump(model, "model.joblib")
    before.to_csv("before.csv", index=False)
    after.to_csv("after.csv", index=False)
    assert main(["drift", "model.joblib", "before.csv", "after.csv", "--trust-pickle", "-o", "drift.json"]) == 0
    results = [unmask.drift(model, before, after), unmask.load("drift.json")]

    labels, skip = np.arange(100.0), ["slices", "importance", "effects", "audit"]
    before.assign(y=labels).to_csv("before.csv", index=False)
    after.assign(y=labels).to_csv("after.csv", index=False)
    command = f"review model.joblib after.csv --train before.csv --label y --skip {','.join(skip)} -o review.json"
    assert main([*command.split(), "--trust-pickle"]) == 0
    reviews = unmask.review(model, after, labels, (before, labels), skip=skip), unmask.load("review.json")
    for result in *results, *(review.drift for review in reviews):
        assert result.to_frame().loc["home", "effect"] == pytest.approx(change)
        assert (result.to_frame().loc["home", "psi"] > 1) == (unknown == "ignore")


@pytest.mark.parametrize("recased", [4, 100])
def test_the_earlier_period_keeps_its_spelling_too(recased):
    train = pd.DataFrame({"home": ["own", "rent", "rent", "rent"] * 25})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()).fit(train, train.home == "own")
    before = train.assign(home=train.home.str.upper().where(train.index < recased, train.home))
    for after in train, train.assign(home=train.home.str.upper()):
        result = unmask.drift(model, before, after)
        assert result.means == pytest.approx([model.predict(rows).mean() for rows in (before, after)])


@pytest.mark.parametrize("code", [-1, 99])
@pytest.mark.parametrize("others", [0, 10])
def test_psi_sees_values_on_either_side_of_a_dominant_one(code, others):
    before = pd.DataFrame({"arrears": np.r_[np.zeros(200 - others), np.ones(others)]})
    after = before.assign(arrears=before.arrears.mask(before.index < 100, code))
    result = unmask.drift(lambda rows: rows.arrears, before, after)
    assert result.to_frame().psi["arrears"] > 1 and result.shifted


def test_a_spelling_stays_beside_a_categorical_background():
    before = pd.DataFrame({"home": pd.Categorical(["own", "rent"] * 10)})
    after = pd.DataFrame({"home": ["OWN", "rent"] * 10})

    def owns(rows):
        return (rows["home"] == "own").to_numpy(float) * 5

    assert unmask.drift(owns, before, after).to_frame().loc["home", "effect"] == pytest.approx(-2.5)
    assert unmask.explain(owns, after[:1], before, check=False).output == owns(after[:1])[0]


def test_a_column_that_is_nearly_always_zero_can_shift():
    before = period(2000, 1).assign(b=lambda rows: rows.b.where(rows.b > 1.5, 0))
    psi = [unmask.drift(linear, before, before.assign(b=before.b * times)).to_frame().psi["b"] for times in (1, 100)]
    assert psi[0] == 0 and psi[1] > 0.25


def test_padding_that_both_files_have_is_no_new_spelling(tmp_path, monkeypatch):
    periods = [pd.DataFrame({"age": 30, "home": ["own"] * owners + ["rent"] * (100 - owners)}) for owners in (25, 75)]
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    monkeypatch.chdir(tmp_path)
    joblib.dump(model.fit(periods[0], periods[0].home == "own"), "model.joblib")
    for name, rows in zip(("before.csv", "after.csv"), periods, strict=True):
        rows.assign(home=" " + rows.home).to_csv(name, index=False)
    assert main(["drift", "model.joblib", "before.csv", "after.csv", "--trust-pickle", "-o", "drift.json"]) == 0
    assert unmask.load("drift.json").means == pytest.approx([model.predict(rows).mean() for rows in periods])


def test_a_spelling_that_the_model_treats_alike_is_no_shift():
    rng = np.random.default_rng(0)
    before = pd.DataFrame({"home": rng.choice(["rent", "own"], 300), "x": rng.normal(size=300)})
    after = before.assign(home=before.home.str.upper() + " ")

    def model(rows):
        return rows.x + (rows.home.str.strip().str.lower() == "rent")

    assert model(after).equals(model(before))
    assert unmask.drift(model, before, after).to_frame().psi.max() == pytest.approx(0)
