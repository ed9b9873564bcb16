"""An Explainer gives what `explain` and `explain_many` give, for any model and any spelling of the rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import unmask
from unmask.workflows.explainer.prepared import CHECK_EVERY, Prepared

NUMBERS, WORDS = ["income", "age", "debt"], ["job", "home"]


def loans(count=400, classes=2):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(10, 1, count)),
            "job": rng.choice(["clerk", "nurse", "pilot", "smith"], count),
            "age": rng.integers(18, 80, count),
            "home": rng.choice(["own", "rent"], count),
            "debt": rng.random(count) * (rng.random(count) < 0.7),
        }
    )
    risk = table.debt * 2 + (table.job == "pilot") - table.age / 40 + table.income.isna() + rng.normal(0, 0.3, count)
    return table, pd.qcut(risk, classes, labels=False)


def behind_encoders(model, *steps, encoder=pre.OneHotEncoder, **options):
    numbers = make_pipeline(*(steps or (SimpleImputer(add_indicator=True), pre.StandardScaler())))
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (encoder(), WORDS), **options), model)


def categorical(table):
    return table.astype(dict.fromkeys(WORDS, "category"))


def xgb(**options):
    return XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1, **options)


def lgbm(**options):
    return LGBMClassifier(n_estimators=10, num_leaves=8, n_jobs=1, verbose=-1, **options)


def same(table):
    return table


CAT = {"depth": 3, "max_ctr_complexity": 1, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
MODELS = {
    "pipeline": (lambda: behind_encoders(xgb()), same),
    "linear": (lambda: behind_encoders(LogisticRegression()), same),
    "forest": (lambda: RandomForestClassifier(5, max_depth=4, random_state=0), lambda table: table[NUMBERS]),
    "xgboost": (lambda: xgb(enable_categorical=True), categorical),
    "lightgbm": (lgbm, categorical),
    "histogram": (lambda: HistGradientBoostingClassifier(max_iter=4, max_depth=3), categorical),
    "catboost": (lambda: CatBoostClassifier(10, cat_features=WORDS, **CAT), same),
    "sparse": (lambda: behind_encoders(xgb(), pre.RobustScaler(), sparse_threshold=1), same),
    "log": (
        lambda: behind_encoders(
            lgbm(zero_as_missing=True), pre.FunctionTransformer(np.log1p), encoder=pre.OrdinalEncoder
        ),
        same,
    ),
    "frames": (lambda: behind_encoders(lgbm(), encoder=pre.OrdinalEncoder).set_output(transform="pandas"), same),
    "markers": (
        lambda: behind_encoders(xgb(missing=1), SimpleImputer(missing_values=-9), pre.MinMaxScaler(clip=True)),
        lambda table: table.fillna(-9),
    ),
    "quantiles": (lambda: behind_encoders(xgb(), pre.QuantileTransformer(n_quantiles=20)), same),
    "float32": (lambda: behind_encoders(xgb()), lambda table: table.astype(dict.fromkeys(NUMBERS, "float32"))),
    "neighbours": (lambda: behind_encoders(KNeighborsClassifier()), same),
}
GENERAL = ("quantiles", "float32", "neighbours")


def fitted(name, classes=2):
    (make, columns), (table, labels) = MODELS[name], loans(classes=classes)
    return make().fit(columns(table), labels), columns(table)


@pytest.fixture
def matched(monkeypatch):
    """The rows that took the general path."""
    seen, match = [], Prepared.match
    monkeypatch.setattr(Prepared, "match", lambda self, rows, model: seen.append(rows) or match(self, rows, model))
    return seen


@pytest.mark.parametrize(("name", "classes"), [*((name, 2) for name in MODELS), ("pipeline", 3), ("linear", 3)])
def test_values_are_those_of_explain_many(name, classes, matched):
    model, table = fitted(name, classes)
    rows, background = table[100 : 102 if name in GENERAL else 200], table[:20]
    many, explainer = unmask.explain_many(model, rows, background, check=False), unmask.Explainer(model, background)
    assert explainer.compiled == (name not in GENERAL)
    matched.clear()
    found = np.vstack([explainer.values(row) for row in rows.to_dict("records")])
    np.testing.assert_allclose(found, many.values, atol=1e-12)
    assert name in GENERAL or len(matched) <= (15 if name == "markers" else 1)
    for _ in range(2):
        np.testing.assert_allclose(explainer.values(rows), many.values, atol=1e-12)
    assert (explainer.parts, explainer.scale) == (many.parts, many.scale)
    bases = explainer.base if classes == 2 else [explainer.base[label] for label in model.predict(rows)]
    np.testing.assert_allclose(bases, many.base)


@pytest.mark.parametrize(
    ("final", "method", "classes"),
    [
        (xgb, "sigmoid", 2),
        (xgb, "isotonic", 2),
        (lgbm, "isotonic", 3),
        (LogisticRegression, "sigmoid", 2),
    ],
)
def test_calibrated_folds_take_the_quick_path(final, method, classes, matched):
    table, labels = loans(classes=classes)
    model = CalibratedClassifierCV(behind_encoders(final()), cv=2, method=method).fit(table, labels)
    rows, background = table[100:130], table[:20]
    many, explainer = unmask.explain_many(model, rows, background, check=False), unmask.Explainer(model, background)
    matched.clear()
    found = np.vstack([explainer.values(row) for row in rows.to_dict("records")])
    assert explainer.compiled and len(matched) <= (10 if method == "isotonic" else 1)
    np.testing.assert_allclose(found, many.values, atol=1e-6)
    own = model.predict_proba(rows)
    np.testing.assert_allclose(found.sum(axis=1) + many.base, own[:, 1] if classes == 2 else own.max(axis=1), atol=1e-6)


@pytest.fixture(scope="module")
def pipeline():
    model, table = fitted("pipeline")
    return model, table, unmask.Explainer(model, table[:20])


SPELLINGS = {
    "records": lambda rows: rows.to_dict("records"),
    "other order, and an id": lambda rows: rows[rows.columns[::-1]].assign(id=pd.Timestamp("2020-01-01")),
    "capitals": lambda rows: rows.rename(columns=str.upper),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "array": lambda rows: rows.to_numpy(),
    "lists": lambda rows: rows.to_numpy().tolist(),
    "series": lambda rows: rows.iloc[0],
    "list": lambda rows: rows.iloc[0].tolist(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_takes_the_quick_path_after_its_first_call(pipeline, spelling, matched):
    model, table, explainer = pipeline
    explainer.values(SPELLINGS[spelling](table[:5]))
    matched.clear()
    found = explainer.values(SPELLINGS[spelling](table[100:140]))
    assert not matched
    np.testing.assert_allclose(found, unmask.explain_many(model, table[100:140], table[:20]).values[: len(found)])


@pytest.mark.parametrize(
    "change",
    [{"job": "actor"}, {"age": "old"}, {"debt": np.inf}, {"home": None}, {"job": 3}, {"age": ...}],
)
def test_bad_rows_get_the_errors_of_explain(pipeline, change):
    model, table, explainer = pipeline
    explainer.values(good := table.iloc[50].to_dict())
    row = {name: value for name, value in (good | change).items() if value is not ...}
    with pytest.raises(unmask.UnmaskError) as expected:
        unmask.explain(model, row, table[:20])
    with pytest.raises(type(expected.value)) as found:
        explainer.values(row)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("change", [{"age": "31"}, {"income": None}, {"income": pd.NA}])
def test_untidy_rows_are_read_as_explain_reads_them(pipeline, change):
    model, table, explainer = pipeline
    explainer.values(good := table.iloc[50].to_dict())
    expected = unmask.explain(model, good | change, table[:20], target=1, check=False).values
    np.testing.assert_allclose(explainer.values(good | change)[0], expected, atol=1e-12)


@pytest.mark.parametrize(("unknown", "read_as"), [("ignore", " B"), ("error", "b")])
def test_a_misspelt_category_is_matched_only_if_the_model_fails_on_it(unknown, read_as):
    table = pd.DataFrame({"job": list("abb") * 10})
    model = make_pipeline(pre.OneHotEncoder(handle_unknown=unknown), LogisticRegression()).fit(table, table.job == "b")
    explainer = unmask.Explainer(model, table)
    own = model.decision_function(pd.DataFrame({"job": [read_as]}))
    np.testing.assert_allclose(explainer.values({"job": " B"}).sum(axis=1) + explainer.base, own)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_a_misspelt_category_stays_whatever_the_background_and_the_other_rows_hold(dtype):
    table = pd.DataFrame({"job": list("abb") * 10, "home": ["own", "rent"] * 15})
    encoder = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown="ignore"), ["job"]), (pre.OneHotEncoder(), ["home"])
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(table, table.job == "b")
    explainer = unmask.Explainer(model, table.assign(job=list("abB") * 10).astype(dtype))
    rows = pd.DataFrame({"job": ["B", "A", "b"], "home": "own"})
    for given_rows in (rows, rows.assign(home=["own", "own", "OWN"])):  # the model fails on "OWN"
        totals = explainer.values(given_rows.astype(dtype)).sum(axis=1) + explainer.base
        np.testing.assert_allclose(totals, model.decision_function(rows))


def test_a_misspelt_category_beside_a_categorical_background_stays_and_is_named():
    table = pd.DataFrame({"job": list("aabbb") * 40}, dtype="category")
    model, row = lgbm().fit(table, table.job == "a"), {"job": " A"}
    explainer = unmask.Explainer(model, table)
    own = model.predict(pd.DataFrame([row], dtype="category"), raw_score=True)
    np.testing.assert_allclose(explainer.values(row).sum(axis=1) + explainer.base, own)
    assert any("(' A' for 'a')" in note for note in explainer(row).notes)


@pytest.mark.parametrize("name", ["sparse", "log", "markers"])
def test_values_add_up_to_the_users_own_call_at_awkward_numbers(name):
    model, table = fitted(name)
    explainer, known = unmask.Explainer(model, table[:20]), table.dropna()
    awkward = [0.0, -0.0, 1e-40, -9.0 if name == "markers" else np.nan]
    columns = {
        name: st.sampled_from([*awkward, *known[name].quantile([0, 0.5, 1])])
        | st.sampled_from(known[name].tolist())
        | st.floats(0, 1e6)
        for name in NUMBERS
    }
    keyword = "raw_score" if name == "log" else "output_margin"

    @settings(max_examples=25, deadline=None, derandomize=True)
    @given(st.fixed_dictionaries(columns | {"job": st.sampled_from(["clerk", "pilot"]), "home": st.just("own")}))
    def adds_up(row):
        margin = model.predict(pd.DataFrame([row]), **{keyword: True})[0]
        assert explainer.base + explainer.values(row).sum() == pytest.approx(margin, abs=1e-5)

    adds_up()
    assert explainer.compiled


def test_a_model_fitted_on_an_array_takes_the_columns_in_the_order_given():
    table, labels = loans()
    model, table = xgb().fit(table[NUMBERS].to_numpy(), labels), table[NUMBERS]
    explainer, expected = unmask.Explainer(model, table[:20]), unmask.explain_many(model, table[50:52], table[:20])
    for row in (0, 1):
        cells = table.iloc[50 + row]
        for spelt in (cells.to_numpy(), cells[::-1].to_dict(), table[50 + row : 51 + row]):
            np.testing.assert_allclose(explainer.values(spelt)[0], expected.values[row], atol=1e-12)


def test_an_exposure_is_compiled_and_must_be_positive():
    table, labels = loans()
    table = table[["age", "debt"]].assign(years=np.resize([1, 0.5, 2.25], len(table)))
    model = XGBRegressor(n_estimators=5, objective="count:poisson")
    model.fit(table[["age", "debt"]], labels, base_margin=np.log(table.years))
    explainer = unmask.Explainer(unmask.wrap(model, exposure="years"), table[:20])
    found = np.vstack([explainer.values(row) for row in table.to_dict("records")[:30]])
    expected = model.predict(table[["age", "debt"]], base_margin=np.log(table.years))[:30]
    np.testing.assert_allclose(np.exp(explainer.base + found.sum(axis=1)), expected, rtol=1e-5)
    assert explainer.compiled
    with pytest.raises(unmask.InputError, match="above 0"):
        explainer.values({"age": 30, "debt": 0.5, "years": 0})


def test_a_call_is_explain(pipeline):
    model, table, _ = pipeline
    explainer, row = unmask.Explainer(model, table[:20], seed=3), table.iloc[50].to_dict()
    found, expected = explainer(row), unmask.explain(model, row, table[:20], seed=3)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert (found.check.score, found.pairs) == (expected.check.score, expected.pairs)
    assert explainer(row, check=False).check is None


def test_threads_share_a_pickled_explainer(pipeline):
    _, table, explainer = pipeline
    copy = pickle.loads(pickle.dumps(explainer))
    with ThreadPoolExecutor(4) as pool:
        found = np.vstack(list(pool.map(copy.values, table.to_dict("records"))))
    np.testing.assert_allclose(found, explainer.values(table), atol=1e-12)
    assert copy.compiled


def test_trees_need_no_background_and_other_models_do():
    model, table = fitted("lightgbm")
    expected = model.predict(table[:5], pred_contrib=True)
    explainer = unmask.Explainer(model)
    np.testing.assert_allclose(explainer.values(table[:5]), expected[:, :-1], atol=1e-9)
    assert explainer.base == pytest.approx(expected[0, -1])
    model, table = fitted("linear")
    with pytest.raises(unmask.InputError, match="as the background"):
        unmask.Explainer(model).values(table[:5])


def test_a_function_gets_sampled_values_with_the_same_seeds():
    data = np.random.default_rng(0).normal(size=(12, 14))

    def model(rows):
        return np.tanh(rows).prod(axis=1) + rows[:, 0]

    many = unmask.explain_many(model, data[:2], data[2:], budget=3000, seed=4)
    assert not many.exact
    np.testing.assert_array_equal(unmask.Explainer(model, data[2:], budget=3000, seed=4).values(data[:2]), many.values)


@pytest.mark.parametrize("name", ["pipeline", "forest", "neighbours"])
def test_a_refitted_model_is_refused_at_once(name):
    model, table = fitted(name)
    explainer, row = unmask.Explainer(model, table[:20]), table.iloc[50].to_dict()
    explainer.values(row)
    model.fit(table, table.age > 50)
    for use in (explainer.values, explainer, explainer.values, lambda _: pickle.dumps(explainer)):
        with pytest.raises(unmask.ModelError, match="has changed since"):
            use(row)


def test_a_change_that_keeps_the_answers_is_no_refit():
    model, table = fitted("forest")
    explainer = unmask.Explainer(model, table[:20])
    before = explainer.values(table[:5])
    model.set_params(n_jobs=2)
    np.testing.assert_allclose(explainer.values(table[:5]), before)
    assert explainer.compiled


@pytest.mark.parametrize("part", ["coefficients", "scaler"])
def test_a_change_in_place_is_found_by_the_sample_and_refused_from_then_on(part):
    model, table = fitted("linear")
    explainer, row = unmask.Explainer(model, table[:20]), table.iloc[50].to_dict()
    explainer.values(row)
    (model[-1].coef_ if part == "coefficients" else model[0].transformers_[0][1][-1].scale_)[:] *= 2
    for calls in (CHECK_EVERY, 1):
        with pytest.raises(unmask.ModelError, match="has changed since"):
            [explainer.values(row) for _ in range(calls)]


def test_the_general_path_also_finds_a_change_in_place(monkeypatch):
    monkeypatch.setattr("unmask.workflows.explainer.prepared.CHECK_EVERY", 3)
    model, table = fitted("quantiles")
    explainer = unmask.Explainer(model, table[:20])
    model[0].transformers_[0][1][-1].quantiles_ *= 2
    with pytest.raises(unmask.ModelError, match="has changed since"):
        [explainer.values(table[50:51]) for _ in range(3)]
