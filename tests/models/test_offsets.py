"""Offsets, exposures and a marker for missing values give what the user's own call gives."""

import json
import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import unmask
from unmask.cli.main import app, main

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
YEARS = rng.uniform(0.2, 3, 300)
CLAIMS = rng.poisson(YEARS * np.exp(X.a / 2 - X.b * X.c / 3))
ROWS = X.assign(years=YEARS, start=np.log(YEARS))
SMALL = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}


def xgboost_counts():
    model = xgboost.XGBRegressor(objective="count:poisson", **SMALL).fit(X, CLAIMS, base_margin=ROWS.start)
    return model, {"exposure": "years"}, lambda rows: model.predict(rows[[*X]], base_margin=np.log(rows.years))


def xgboost_booster():
    booster = xgboost_counts()[0].get_booster()
    return booster, {"offset": "start"}, lambda r: booster.predict(xgboost.DMatrix(r[[*X]], base_margin=r.start))


def xgboost_pipeline():
    model = make_pipeline(StandardScaler(), xgboost.XGBClassifier(**SMALL))
    model.fit(X, CLAIMS > 1, xgbclassifier__base_margin=ROWS.start)
    return model, {"offset": "start"}, lambda rows: model.predict_proba(rows[[*X]], base_margin=rows.start)[:, 1]


def offset_that_is_a_feature():
    used = [*X, "years"]
    model = xgboost.XGBRegressor(objective="reg:tweedie", **SMALL).fit(ROWS[used], CLAIMS, base_margin=ROWS.start)
    return model, {"exposure": "years"}, lambda rows: model.predict(rows[used], base_margin=np.log(rows.years))


def lightgbm_classes():
    model = lightgbm.LGBMClassifier(verbose=-1, **SMALL).fit(X, CLAIMS > 1, init_score=ROWS.start)
    return model, {"offset": "start"}, lambda rows: expit(model.predict(rows[[*X]], raw_score=True) + rows.start)


def catboost_counts():
    model = catboost.CatBoostRegressor(8, loss_function="Poisson", verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(catboost.Pool(X, CLAIMS, baseline=ROWS[["start"]]))
    return model, {"offset": "start"}, lambda r: model.predict(catboost.Pool(r[[*X]], baseline=r[["start"]]))


def glm_of_rates():
    model = PoissonRegressor().fit(X, CLAIMS / YEARS, sample_weight=YEARS)
    return model, {"exposure": "years"}, lambda rows: model.predict(rows[[*X]]) * rows.years


def plain_regressor():
    model = Ridge().fit(X, CLAIMS - YEARS)
    return model, {"offset": "years"}, lambda rows: model.predict(rows[[*X]]) + rows.years


@pytest.mark.parametrize(
    "make",
    [
        xgboost_counts,
        xgboost_booster,
        xgboost_pipeline,
        offset_that_is_a_feature,
        lightgbm_classes,
        catboost_counts,
        glm_of_rates,
        plain_regressor,
    ],
)
def test_values_with_an_offset_are_those_of_the_users_own_call(make):
    model, options, own = make()
    handle, (column,) = pickle.loads(pickle.dumps(unmask.wrap(model, **options))), options.values()
    rows, classifies = ROWS[[*X, column]], handle.output == "probability"
    scale, target = ("log-odds", 1) if classifies else ("log" if handle.margins else "raw", None)
    inner = {"log-odds": lambda p: np.log(p / (1 - p)), "log": np.log, "raw": np.asarray}[scale]
    truth = unmask.explain(lambda batch: inner(np.asarray(own(batch), float)), rows[:1], rows[1:20], check=False)
    found = unmask.explain(handle, rows[:1], rows[1:20], target=target)
    assert (found.scale, found.parts, found.check.verdict) == (scale, (*X, column), "faithful")
    assert found.settings["estimator"].endswith(tuple(options))
    assert found.values == pytest.approx(truth.values, abs=1e-5) and abs(found.values[-1]) > 0.01
    outer = unmask.explain_many(
        handle, rows[:5], rows[5:20], target=target, scale="probability" if classifies else "raw"
    )
    assert outer.base + outer.values.sum(axis=1) == pytest.approx(np.asarray(own(rows[:5])), rel=1e-5)


def test_a_model_without_column_names_takes_the_offset_last():
    model = PoissonRegressor().fit(X.to_numpy(), CLAIMS / YEARS)
    handle, rows = unmask.wrap(model, exposure="years"), ROWS[[*X, "years"]]
    for table in (rows, rows.to_numpy()):
        found = unmask.explain(handle, table[:1], table[1:9])
        assert found.raw_output == pytest.approx(model.predict(X.to_numpy()[:1])[0] * YEARS[0])
    with pytest.raises(unmask.UnmaskError, match="must be the last"):
        unmask.explain(handle, rows.iloc[:1, ::-1], rows.iloc[1:9, ::-1])


@pytest.mark.parametrize(
    ("model", "options", "rows", "cause"),
    [
        (RandomForestRegressor(2), {"offset": "start"}, ROWS, "booster or a linear model"),
        (Ridge(), {"exposure": "years"}, ROWS, "log link"),
        (Ridge(), {"offset": YEARS}, ROWS, "column's name"),
        (Ridge(), {"missing": -999}, ROWS, "XGBoost Booster"),
        (PoissonRegressor(), {"exposure": "years", "offset": "start"}, ROWS, "not both"),
        (PoissonRegressor(), {"exposure": "years"}, X, "lacks the column 'years'"),
        (PoissonRegressor(), {"exposure": "years"}, ROWS.assign(years=np.arange(300) - 3.0)[::-1], "above 0"),
        (PoissonRegressor(), {"exposure": "years"}, ROWS.assign(years=np.nan), "years"),
    ],
)
def test_what_cannot_be_applied_is_refused(model, options, rows, cause):
    with pytest.raises(unmask.UnmaskError, match=cause):
        unmask.explain(unmask.wrap(model.fit(X, CLAIMS), **options), rows[:1], rows[1:])


def test_a_boosters_file_takes_an_exposure_and_its_marker_for_missing_values(tmp_path):
    marked = X.assign(a=X.a.mask(CLAIMS > 2, -999))
    model = xgboost.XGBRegressor(objective="count:poisson", missing=-999, **SMALL)
    model.fit(marked, CLAIMS, base_margin=ROWS.start).save_model(path := tmp_path / "claims.json")
    marked.assign(years=YEARS).to_csv(tmp_path / "rows.csv", index=False)
    row, expected = int(np.argmax(CLAIMS)), model.predict(marked, base_margin=ROWS.start)

    many = unmask.explain_many(unmask.wrap(path, missing=-999), marked, check=False)
    assert many.settings["estimator"].startswith("trees") and many.raw_output == pytest.approx(
        model.predict(marked), 1e-5
    )
    arguments = ["explain", str(path), str(tmp_path / "rows.csv"), "--row", str(row), "--exposure", "years", "--json"]
    given, as_number = (
        json.loads(CliRunner().invoke(app, [*arguments, "--missing", marker]).stdout) for marker in ("-999", "nan")
    )
    assert given["raw_output"] == pytest.approx(expected[row], 1e-5) != as_number["raw_output"]


@pytest.mark.parametrize("rows", [X, X.to_numpy(float), X.astype({"b": "float32"})])
def test_a_marker_that_changes_a_boosters_answer_is_not_guessed_at(rows):
    marked = rows.copy()
    marked[np.asarray(CLAIMS > 2)] = -999
    model = xgboost.XGBRegressor(missing=-999, **SMALL).fit(marked, CLAIMS)
    with pytest.raises(unmask.InputError, match="holds -999"):
        unmask.explain_many(model.get_booster(), marked, check=False)
    for given, data in (model, marked), (model.get_booster(), rows):
        assert unmask.explain_many(given, data, check=False).output == pytest.approx(model.predict(data), 1e-5)


def test_a_challenger_has_its_own_marker(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    marked, errors = X.assign(a=X.a.mask(CLAIMS > 2, -999)), []
    marked.assign(y=CLAIMS).to_csv("rows.csv", index=False)
    for name, marker in ("old.json", np.nan), ("new.json", -999):
        (model := xgboost.XGBRegressor(missing=marker, **SMALL).fit(marked, CLAIMS)).save_model(name)
        errors.append(np.abs(model.predict(marked) - CLAIMS).mean())
    command = ["challenge", "old.json", "new.json", "rows.csv", "--label", "y", "--missing", "nan", "--json"]
    assert main(command) == 2 and "--challenger-missing" in capsys.readouterr().err
    assert main([*command, "--challenger-missing", "-999"]) == 0
    found = json.loads(capsys.readouterr().out)["differences"]["mae"]
    assert [found["model"], found["challenger"]] == pytest.approx(errors, 1e-5)


def test_an_offset_may_stand_anywhere_among_named_columns():
    model, options, own = xgboost_counts()
    rows = ROWS[["years", *X]]
    e = unmask.explain(unmask.wrap(model, **options), rows[:1], rows[:5], scale="raw", check=False)
    assert e.output == pytest.approx(own(rows[:1])[0])
