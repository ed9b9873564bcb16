"""A model gets rows in its own container, names and spelling, and a handle follows a refit."""

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import statsmodels.api as sm
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import unmask

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["lot size", "age", "rooms"])
Y = X["lot size"] - 2 * X["age"]
EXPECTED = (X.iloc[0] - X[1:9].mean()) * [1, -2, 0]


@pytest.mark.parametrize(
    ("convert", "function"),
    [
        (pl.from_pandas, lambda rows: rows.select(pl.col("lot size") - 2 * pl.col("age")).to_numpy()),
        (pl.from_pandas, lambda rows: rows.iloc[:, 0] - 2 * rows.age),
        (pa.Table.from_pandas, lambda rows: pc.subtract(rows.column(0), pc.multiply(rows.column(1), 2)).to_numpy()),
    ],
)
def test_a_function_gets_the_container_that_it_works_on(convert, function):
    assert_allclose(unmask.explain(function, convert(X[:1]), convert(X[1:9])).values, EXPECTED, atol=1e-9)


def test_a_pipeline_that_needs_a_sparse_matrix_gets_one():
    rows = sparse.csr_matrix(X)
    model = make_pipeline(FunctionTransformer(lambda rows: rows.toarray()), LinearRegression()).fit(rows, Y)
    assert_allclose(unmask.explain(model, rows[:1], rows[1:9]).values, EXPECTED, atol=1e-9)


@pytest.mark.parametrize("bound", [False, True])
def test_statsmodels_columns_are_matched_by_name(bound):
    fit, shuffled = sm.OLS(Y, X).fit(), X.iloc[:, ::-1]
    e = unmask.explain(fit.predict if bound else fit, shuffled[:1], shuffled[1:9])
    assert_allclose(e.values, EXPECTED[list(e.parts)], atol=1e-9)


def test_a_series_brings_its_label_as_the_index():
    dated = X.set_axis(pd.date_range("2024-01-06", periods=len(X), name="day"))

    def function(rows):
        return rows["age"] * (1 + rows.reset_index()["day"].dt.dayofweek.to_numpy())

    assert unmask.explain(function, dated.iloc[0], dated[1:5]).output == pytest.approx(6 * X["age"][0])


def test_a_type_that_changes_the_answer_is_refused():
    def function(rows):
        return rows["code"].astype(str).str.len() + rows["age"]

    with pytest.raises(unmask.ModelError, match="'code' has the type"):
        unmask.explain(function, pd.DataFrame({"code": [7], "age": 1.0}), pd.DataFrame({"code": [1.5, 2], "age": 2.0}))


def test_onnx_and_lightgbm_results_have_the_users_names():
    rows = X.astype("float32")
    pipeline = make_pipeline(make_column_transformer((StandardScaler(), [0, 1, 2])), LinearRegression()).fit(rows, Y)
    session = onnxruntime.InferenceSession(to_onnx(pipeline, rows[:1]).SerializeToString())
    for model in (session, lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(rows, Y)):
        assert unmask.explain(model, rows[:1], rows[1:9]).parts == tuple(X.columns)


@pytest.mark.parametrize(
    "make", [lambda: RandomForestClassifier(3, random_state=0), lambda: xgboost.XGBClassifier(n_estimators=3, n_jobs=1)]
)
def test_a_handle_follows_a_refit(make):
    row = X[:1] * 0 + 3  # every fit is equally sure of it
    model = make().fit(X, X["age"] > 0)
    handle = unmask.wrap(model, labels=["no", "yes"])
    unmask.explain(handle, row, X)
    model.fit(X, X["rooms"] > 0)
    again, fresh = unmask.explain(handle, row, X), unmask.explain(model, row, X)
    assert_allclose(again.values, fresh.values)
    assert (again.settings["estimator"], again.prediction) == (fresh.settings["estimator"], "yes")
    model.fit(X[["age", "rooms"]], X["age"] > 0)
    assert unmask.explain(handle, row, X).parts == ("age", "rooms")


def test_a_handle_follows_weights_that_change_in_place():
    model = LinearRegression().fit(X, Y)
    handle, row = unmask.wrap(model), X[:1].assign(rooms=0.0)
    unmask.explain(handle, row, X)
    model.coef_[2] = 5
    assert unmask.explain(handle, row, X).values[2] == pytest.approx(-5 * X["rooms"].mean())
