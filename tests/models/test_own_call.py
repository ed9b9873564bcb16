"""Every adapter of tables, on every route, against the user's own call on the untouched rows."""

import builtins
import pickle
import re
from dataclasses import dataclass
from functools import cache

import catboost
import joblib
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import unmask
from unmask.cli.main import main
from unmask.models.wrap import wrap_for

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(160, 4)).round(3), columns=["lot size", "age", "rooms", "debt"]).astype("float32")
AMOUNT = (X["lot size"] - X["age"] + X["rooms"] * X["debt"] + rng.normal(size=len(X))).to_numpy()
BINARY, THREE = (AMOUNT > 0) * 1, np.digitize(AMOUNT, [-1, 1])
DATED = X.set_axis(pd.date_range("2024-01-01", periods=len(X), name="day"))
CATBOOST = {"iterations": 12, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
LIGHTGBM = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}


@dataclass
class Case:
    """`number` is the user's own call for the explained number on `scale`, and `choose` for the class."""

    model: object
    number: object
    choose: object = None
    scale: str = "raw"
    save: object = None
    suffix: str = ".joblib"
    rows: object = None
    labels: object = None

    def __post_init__(self):
        self.rows = X if self.rows is None else self.rows
        self.target = 1 if self.choose else None
        self.labels = self.labels if self.labels is not None else BINARY if self.choose else AMOUNT


def classifier(model, **options):
    return Case(model, lambda rows: model.predict_proba(rows)[:, 1], model.predict, "probability", **options)


def pickled(model):
    return lambda path: joblib.dump(model, path)


def catboost_cutoff():
    model = catboost.CatBoostClassifier(**CATBOOST).fit(X, BINARY)
    model.set_probability_threshold(0.35)
    return Case(
        model, lambda rows: model.predict(rows, "RawFormulaVal"), model.predict, "log-odds", model.save_model, ".cbm"
    )


def catboost_uncertainty():
    model = catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **CATBOOST).fit(X, AMOUNT)
    case = Case(model, lambda rows: model.predict(rows)[:, 1], save=model.save_model, suffix=".cbm")
    case.target = 1
    return case


def catboost_poisson():
    model = catboost.CatBoostRegressor(loss_function="Poisson", **CATBOOST).fit(X, THREE)
    return Case(model, model.predict, save=model.save_model, suffix=".cbm")


def xgboost_raw_logits():
    model = xgboost.XGBClassifier(objective="binary:logitraw", n_estimators=6, n_jobs=1).fit(X, BINARY)
    return Case(
        model,
        lambda rows: model.predict(rows, output_margin=True),
        model.predict,
        "log-odds",
        model.save_model,
        ".json",
    )


def xgboost_logistic_regressor():
    model = xgboost.XGBRegressor(objective="binary:logistic", n_estimators=6, n_jobs=1).fit(X, BINARY)
    return Case(model, model.predict, save=model.save_model, suffix=".json")


def xgboost_linear():
    model = xgboost.XGBRegressor(booster="gblinear", n_estimators=6, n_jobs=1).fit(X, AMOUNT)
    return Case(model, model.predict, save=model.save_model, suffix=".json")


def lightgbm_spaces():
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(X, BINARY)
    return classifier(model, save=model.booster_.save_model, suffix=".txt")


def lightgbm_custom_loss():
    def loss(labels, scores):
        return expit(scores) - labels, expit(scores) * (1 - expit(scores))

    model = lightgbm.LGBMClassifier(objective=loss, **LIGHTGBM).fit(X, BINARY)
    scores = model.booster_.predict
    return Case(model, scores, lambda rows: (scores(rows) > 0) * 1, "margin")


def lightgbm_one_vs_all():
    model = lightgbm.LGBMClassifier(objective="multiclassova", num_class=3, **LIGHTGBM).fit(X, THREE)
    scores = lambda rows: model.predict(rows, raw_score=True)[:, 1]  # noqa: E731
    return Case(model, scores, model.predict, "log-odds", model.booster_.save_model, ".txt", labels=THREE)


def threshold():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.3).fit(X, BINARY)
    return classifier(model, save=pickled(model))


def bound_probabilities():
    case = threshold()
    case.model, case.save = unmask.wrap(case.model.predict_proba, output="probability"), None
    return case


def forest():
    model = RandomForestClassifier(6, max_depth=3, random_state=0).fit(X, THREE)
    return classifier(model, save=pickled(model), labels=THREE)


def pair():
    scaler = StandardScaler().fit(X)
    model = LogisticRegression().fit(scaler.transform(X), BINARY)
    case = classifier(make_pipeline(scaler, model))
    case.model = model, scaler
    return case


def exported(model, labels, number, scale, **options):
    saved = to_onnx(model.fit(X.to_numpy(), labels), X[:1].to_numpy(), options=options).SerializeToString()
    return Case(
        onnxruntime.InferenceSession(saved),
        lambda rows: number(rows.to_numpy("float32")),
        lambda rows: model.predict(rows.to_numpy("float32")),
        scale,
        lambda path: path.write_bytes(saved),
        ".onnx",
        labels=labels,
    )


def onnx_binary_svm():
    return exported(model := SVC(), BINARY, model.decision_function, "margin")


def onnx_pairwise_svm():
    return exported(
        model := SVC(decision_function_shape="ovo"), THREE, lambda rows: model.predict(rows) == 1, "probability"
    )


def onnx_columns():
    model = LogisticRegression()
    return exported(model, BINARY, lambda rows: model.predict_proba(rows)[:, 1], "probability", zipmap="columns")


def statsmodels_design():
    fit = sm.OLS(AMOUNT, X).fit()
    return Case(fit, fit.predict, save=pickled(fit))


def statsmodels_formula():
    fit = smf.ols("amount ~ age * rooms + debt + Q('lot size')", X.assign(amount=AMOUNT)).fit()
    return Case(fit, fit.predict)


def records():
    model = make_pipeline(DictVectorizer(), LogisticRegression()).fit(X.to_dict("records"), BINARY)
    return Case(
        model,
        lambda rows: model.predict_proba(rows.to_dict("records"))[:, 1],
        lambda rows: model.predict(rows.to_dict("records")),
        "probability",
    )


def date_index():
    calendar = FunctionTransformer(lambda rows: rows.assign(weekend=rows.index.dayofweek >= 5))
    labels = (AMOUNT + 3 * (DATED.index.dayofweek >= 5) > 1) * 1
    return classifier(make_pipeline(calendar, LogisticRegression()).fit(DATED, labels), rows=DATED, labels=labels)


def numbered_index():
    trend = FunctionTransformer(lambda rows: rows.assign(step=rows.index))
    model = make_pipeline(trend, LinearRegression()).fit(X, AMOUNT + X.index / 20)
    return Case(model, model.predict)


def joined_index():
    """A join multiplies rows that share a label."""
    weekend = pd.Series((DATED.index.dayofweek >= 5) * 1.0, DATED.index, name="weekend")

    def function(rows):
        return rows[["age"]].join(rows[["debt"]]).join(weekend) @ [1.0, -1.0, 3.0]

    return Case(function, function, rows=DATED)


def forecaster():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Linear(6, 3))
    case = Case(net, lambda rows: net(torch.tensor(rows.to_numpy("float32")))[:, 1].detach())
    case.target, case.scale = 1, "auto"
    return case


CASES = {
    make.__name__: cache(make)
    for make in (
        *(catboost_cutoff, catboost_uncertainty, catboost_poisson, xgboost_raw_logits, xgboost_logistic_regressor),
        *(xgboost_linear, lightgbm_spaces, lightgbm_custom_loss, lightgbm_one_vs_all, threshold, bound_probabilities),
        *(forest, pair, onnx_binary_svm, onnx_pairwise_svm, statsmodels_design, statsmodels_formula, records),
        *(date_index, numbered_index, joined_index, forecaster, onnx_columns),
    )
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]()


@pytest.fixture
def forms(case, tmp_path):
    """The object and, where it has one, its saved file."""
    if case.save is None:
        return [case.model]
    case.save(path := tmp_path / f"model{case.suffix}")
    return [case.model, unmask.wrap(path, trust_pickle=True)]


def assert_numbers(actual, case, rows):
    assert_allclose(actual, np.asarray(case.number(rows), dtype=float), rtol=1e-4, atol=1e-5)


def test_explain(case, forms):
    row, others = case.rows[5:6], case.rows[20:23]
    for model in forms:
        e = unmask.explain(model, row, others, case.target, scale=case.scale)
        assert_numbers([e.output], case, row)
        assert e.prediction == (case.choose(row)[0] if case.choose else None)
        assert e.parts == tuple(X.columns)
        assert all(0 <= p <= 1 for _, p in e.probabilities)
        alone = [np.asarray(case.number(others[i : i + 1].set_axis(row.index)))[0] for i in range(len(others))]
        assert e.base == pytest.approx(np.mean(alone), abs=1e-4)


def test_a_handle_pickles_if_the_users_own_code_does(case, forms):
    row, others = case.rows[5:6], case.rows[20:23]
    for model in forms:
        handle = wrap_for(model, case.rows)
        before = unmask.explain(handle, row, others, case.target, scale=case.scale, check=False)
        try:
            stored = pickle.dumps(handle)
        except (AttributeError, pickle.PicklingError) as error:
            assert re.search(r"<locals>|<lambda>", str(error))
            with pytest.raises(type(error)):
                pickle.dumps(case.model)
            continue
        after = unmask.explain(pickle.loads(stored), row, others, case.target, scale=case.scale, check=False)
        assert after.values == pytest.approx(before.values) and after.prediction == before.prediction


def test_explain_many(case, forms):
    rows = case.rows[:14]
    for model in forms:
        many = unmask.explain_many(model, rows, case.rows[20:21], case.target, scale=case.scale, check=False)
        assert_numbers(many.output, case, rows)
        assert [e.prediction for e in many] == (list(case.choose(rows)) if case.choose else [None] * len(rows))


def test_batch(case, tmp_path, monkeypatch):
    if case.save:
        case.save(path := tmp_path / f"model{case.suffix}")
    else:
        monkeypatch.setattr(builtins, "served_model", case.model, raising=False)
        path = "builtins:served_model"
    case.rows[:6].to_parquet(rows := tmp_path / "rows.parquet")
    case.rows[20:22].to_parquet(background := tmp_path / "background.parquet")
    options = ["--background", background, "--scale", case.scale, "--trust-pickle"]
    options += [] if case.target is None else ["--target", case.target]
    status = main(["batch", *map(str, [path, rows, tmp_path / "out", *options])])
    if case.rows is DATED:  # a file's rows are indexed by their numbers
        assert status == 2
        return
    assert status == 0
    saved = pd.read_parquet(tmp_path / "out")
    assert_numbers(saved["output"], case, case.rows[:6])
    assert "value_lot size" in saved


def test_counterfactuals(case, forms):
    row = case.rows[5:6]
    before = np.asarray((case.choose or case.number)(row))[0]
    wanted = None if case.choose else (before + 0.02, None)
    for model in forms:
        target = {1: wanted} if wanted and case.target else wanted
        result = unmask.counterfactuals(model, row, case.rows, target=target, count=1, budget=600)
        changed = pd.DataFrame([result.options[0].cells], row.index, X.columns).astype("float32")
        if case.choose:
            assert result.answer == before != result.options[0].answer == case.choose(changed)[0]
        else:
            assert_numbers([result.value], case, row)
            assert_numbers([result.options[0].value], case, changed)


def test_audit(case, forms):
    for model in forms:
        if case.target and not case.choose:
            with pytest.raises(unmask.UnmaskError):
                unmask.audit(model, case.rows, case.labels)
            continue
        performance = unmask.audit(model, case.rows, case.labels, budget=1000).performance
        if case.choose:
            expected = np.mean(np.ravel(case.choose(case.rows)) == case.labels)
        else:
            expected = r2_score(case.labels, case.number(case.rows))
        assert performance.value == pytest.approx(expected, rel=1e-4), performance.name


def test_a_cutoff_counts_on_more_rows_than_are_all_put_to_predict():
    case = CASES["catboost_cutoff"]()
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(5000, 4)), columns=X.columns)
    many = unmask.explain_many(case.model, rows, X[:5], check=False)
    assert_array_equal(many.predictions, case.model.predict(rows))
    assert (many.predictions != (many.output > 0)).any()
