"""Quantile, count, survival and anomaly models are described in their own terms, and no other model is."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, IsolationForest
from sklearn.linear_model import LinearRegression, PoissonRegressor, QuantileRegressor, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import unmask

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 3)), columns=list("abc"))
Y = RNG.poisson(np.exp(1 + X.a / 2)) + 1.0
ROW = X[:1]


def catboost(loss):
    return CatBoostRegressor(iterations=3, loss_function=loss, verbose=0, allow_writing_files=False, thread_count=1)


def xgboost(objective, **options):
    return XGBRegressor(n_estimators=3, objective=objective, n_jobs=1, **options)


def explain(model, row=ROW, **options):
    return unmask.explain(model, row, X[:10], scale="raw", check=False, **options)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (make_pipeline(StandardScaler(), QuantileRegressor(quantile=0.9, alpha=0)), "predicted 90% quantile"),
        (GradientBoostingRegressor(loss="quantile", alpha=0.1, n_estimators=3), "predicted 10% quantile"),
        (HistGradientBoostingRegressor(loss="quantile", quantile=0.5, max_iter=3), "predicted median"),
        (xgboost("reg:quantileerror", quantile_alpha=0.975), "predicted 97.5% quantile"),
        (LGBMRegressor(n_estimators=3, objective="quantile", alpha=0.8, verbose=-1), "predicted 80% quantile"),
        (catboost("Quantile:alpha=0.7"), "predicted 70% quantile"),
        (PoissonRegressor(), "expected count"),
        (xgboost("count:poisson"), "expected count"),
        (LGBMRegressor(n_estimators=3, objective="poisson", verbose=-1), "expected count"),
        (catboost("Poisson"), "expected count"),
        (xgboost("survival:cox"), "hazard ratio"),
        (catboost("Cox"), "risk score"),
        (GradientBoostingRegressor(loss="huber", n_estimators=3), "model's output"),
        (TweedieRegressor(power=1.5), "model's output"),
        (LinearRegression(), "model's output"),
    ],
)
def test_the_loss_names_the_output(model, name, tmp_path):
    model.fit(X, Y)
    for given_as in (model, model.predict):
        e = unmask.load(explain(given_as).save(tmp_path / "e.json"))
        assert e.output == pytest.approx(model.predict(ROW)[0])
        assert e.summary().startswith(f"The {name} is ")


def test_files_and_statsmodels_fits_name_it_too(tmp_path):
    catboost("Poisson").fit(X, Y).save_model(str(tmp_path / "m.cbm"))
    LGBMRegressor(n_estimators=3, objective="quantile", verbose=-1).fit(X, Y).booster_.save_model(tmp_path / "m.txt")
    assert explain(tmp_path / "m.cbm").quantity.name == "expected count"
    assert explain(tmp_path / "m.txt").quantity.name == "predicted 90% quantile"
    assert explain(sm.QuantReg(Y, X).fit(q=0.25)).quantity.name == "predicted 25% quantile"
    assert explain(sm.GLM(Y, X, sm.families.Poisson()).fit()).quantity.name == "expected count"
    assert explain(sm.OLS(Y, X).fit()).quantity is None


def test_an_anomaly_is_what_the_detector_flags():
    model = IsolationForest(n_estimators=10, random_state=0).fit(X)
    for flag, words in ((-1, "finds an anomaly"), (1, "finds no anomaly")):
        assert words in explain(model, X[model.predict(X) == flag][:1]).summary()
    assert explain(model.score_samples).quantity is None


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (lambda: xgboost("reg:quantileerror", quantile_alpha=np.array([0.1, 0.5, 0.9])).fit(X, Y), [1] * 4),
        (lambda: catboost("MultiQuantile:alpha=0.05,0.25,0.6").fit(X, Y), [2] * 4),
        (lambda: LinearRegression().fit(X, np.c_[Y, 10 * Y]), [0] * 4),
        (lambda: lambda rows: rows[["a", "b"]].to_numpy(), X[["a", "b"]].to_numpy()[:4].argmax(axis=1).tolist()),
    ],
)
def test_one_input_and_many_choose_the_same_output(model, targets):
    model = model()
    many = unmask.explain_many(model, X[:4], X[:10], check=False)
    assert [e.target for e in many] == targets == [explain(model, X[row : row + 1]).target for row in range(4)]
    assert many[0].quantity == explain(model).quantity
    assert "it answered" not in many.to_html()
