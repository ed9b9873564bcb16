"""Values from a model's inside against enumeration through its own prediction call."""

import subprocess
import sys
import threading

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import unmask
from unmask.methods.shapley import structural
from unmask.numerics.trees.ensemble import Ensemble

QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "iterations": 15}


def make_table(count=500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(count, 4)).round(1), columns=["a", "b", "gappy", "d"])
    table.insert(2, "city", pd.Categorical(rng.choice([f"c{i}" for i in range(40)], count)))
    table["size"] = pd.Categorical(rng.choice(["small", "large"], count), ["small", "large"])
    table.loc[rng.random(count) < 0.2, "gappy"] = np.nan
    score = table.a * (table.b > 0) + table.city.cat.codes % 3 + table.gappy.fillna(2) * (table["size"] == "large")
    return table, {"regression": score, "binary": 1 * (score > 1), "multi-class": np.digitize(score, [0.5, 1.5])}


TABLE, TASKS = make_table()
NUMBERS = TABLE.assign(city=TABLE.city.cat.codes, size=TABLE["size"].cat.codes)


def assert_exact(model, table, estimator="trees", **options):
    rows, background = table[20:26], table[:12]
    many = unmask.explain_many(model, rows, background, check=False, **options)
    assert many.settings["estimator"] == estimator, many.notes
    for i, e in enumerate(many):
        asked = {"method": unmask.Shapley(black_box=True), "check": False} | options | {"target": e.target}
        truth = unmask.explain(model, rows[i : i + 1], background, **asked)
        assert truth.settings["estimator"] == "enumeration" and truth.values.any()
        assert [*e.values, e.base, e.output] == pytest.approx([*truth.values, truth.base, truth.output], abs=1e-5)
        assert (e.scale, e.prediction, e.data) == (truth.scale, truth.prediction, pytest.approx(truth.data))
    assert unmask.explain(model, rows[-1:], background, **options | {"target": e.target}).values == pytest.approx(
        e.values
    )


FAMILIES = {
    "tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, {}, NUMBERS),
    "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, {"n_estimators": 5}, NUMBERS),
    "extra trees": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor, {"n_estimators": 5}, NUMBERS),
    "boosting": (
        ensemble.GradientBoostingClassifier,
        ensemble.GradientBoostingRegressor,
        {"n_estimators": 9},
        NUMBERS.fillna(0),
    ),
    "histograms": (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        {"max_iter": 9},
        TABLE,
    ),
    "xgboost": (xgboost.XGBClassifier, xgboost.XGBRegressor, {"n_estimators": 9, "enable_categorical": True}, TABLE),
    "xgboost dart": (
        xgboost.XGBClassifier,
        xgboost.XGBRegressor,
        {"n_estimators": 9, "booster": "dart", "rate_drop": 0.3},
        NUMBERS,
    ),
    "xgboost, 0 missing": (
        xgboost.XGBClassifier,
        xgboost.XGBRegressor,
        {"n_estimators": 9, "missing": 0},
        NUMBERS.to_numpy(),
    ),
    "xgboost forest": (xgboost.XGBRFClassifier, xgboost.XGBRFRegressor, {"n_estimators": 5}, NUMBERS),
    "lightgbm": (
        lightgbm.LGBMClassifier,
        lightgbm.LGBMRegressor,
        {"n_estimators": 9, "verbose": -1, "min_data_per_group": 5},
        TABLE,
    ),
    "lightgbm, 0 missing": (
        lightgbm.LGBMClassifier,
        lightgbm.LGBMRegressor,
        {"n_estimators": 9, "verbose": -1, "zero_as_missing": True},
        NUMBERS,
    ),
    "lightgbm forest": (
        lightgbm.LGBMClassifier,
        lightgbm.LGBMRegressor,
        {"n_estimators": 9, "verbose": -1, "boosting_type": "rf", "colsample_bytree": 0.7},
        NUMBERS,
    ),
    "catboost": (
        catboost.CatBoostClassifier,
        catboost.CatBoostRegressor,
        QUIET | {"cat_features": ["city", "size"]},
        TABLE,
    ),
    "catboost, missing high": (
        catboost.CatBoostClassifier,
        catboost.CatBoostRegressor,
        QUIET | {"nan_mode": "Max"},
        NUMBERS.to_numpy(),
    ),
    "catboost lossguide": (
        catboost.CatBoostClassifier,
        catboost.CatBoostRegressor,
        QUIET | {"grow_policy": "Lossguide"},
        NUMBERS,
    ),
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_tree_values_equal_enumeration(family, task):
    classifier, regressor, settings, table = FAMILIES[family]
    model = (regressor if task == "regression" else classifier)(random_state=0, **settings).fit(table, TASKS[task])
    assert_exact(model, table)
    trained = unmask.explain(model, table[:1])
    assert "path-dependent" in trained.settings["estimator"] and "path-dependent" in trained.summary()


@pytest.mark.parametrize("task", TASKS)
def test_native_boosters_and_early_stopping(task, tmp_path):
    kind = "Regressor" if task == "regression" else "Classifier"
    labels, noise = TASKS[task], [(TABLE[:60], np.asarray(TASKS[task])[60:120])]
    ours = getattr(xgboost, f"XGB{kind}")(enable_categorical=True, early_stopping_rounds=3)
    ours.fit(TABLE, labels, eval_set=noise, verbose=False).save_model(tmp_path / "model.json")
    light = getattr(lightgbm, f"LGBM{kind}")(verbose=-1)
    light.fit(
        TABLE, labels, eval_X=noise[0][0], eval_y=noise[0][1], callbacks=[lightgbm.early_stopping(3, verbose=False)]
    )
    cat = getattr(catboost, f"CatBoost{kind}")(cat_features=["city", "size"], **QUIET).fit(TABLE, labels)
    cat.save_model(str(tmp_path / "model.cbm"))
    assert ours.best_iteration + 1 < ours.get_booster().num_boosted_rounds()
    for model in (ours, ours.get_booster(), tmp_path / "model.json", light, light.booster_, tmp_path / "model.cbm"):
        assert_exact(unmask.wrap(model), TABLE)


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(),
        ensemble.HistGradientBoostingRegressor(min_samples_leaf=1, max_iter=2),
        xgboost.XGBRegressor(n_estimators=2, tree_method="exact"),
        xgboost.XGBRegressor(n_estimators=2),
        lightgbm.LGBMRegressor(n_estimators=2, verbose=-1),
        catboost.CatBoostRegressor(**QUIET),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_value_on_a_threshold_goes_the_way_of_the_model(model):
    model.fit(np.tile([[0.2], [0.4]], (50, 1)), np.tile([0.0, 1.0], 50))
    near = [np.nextafter(kind(x), kind(side)) for kind in (np.float32, float) for x in (0.3, 0.4) for side in (0, x, 1)]
    rows = np.array(near, dtype=float)[:, None]
    many = unmask.explain_many(model, rows, np.array([[0.2]]), check=False)
    assert many.settings["estimator"] == "trees"
    assert many.values[:, 0] == pytest.approx(model.predict(rows) - model.predict(np.array([[0.2]])), abs=1e-6)


def test_a_forest_deeper_than_150():
    rng = np.random.default_rng(0)
    rows = np.eye(600) + (rng.random((600, 600)) < 0.001)
    model = ensemble.RandomForestRegressor(3, max_features=5, random_state=0).fit(rows, rng.normal(size=600))
    assert max(member.get_depth() for member in model.estimators_) > 150
    e = unmask.explain(model, rows[0], rows[1:6])
    truth = unmask.explain(model, rows[0], rows[1:6], method=unmask.Shapley(black_box=True))
    assert truth.exact and e.values == pytest.approx(truth.values, abs=1e-12)
    assert unmask.explain_many(model, rows[:3], check=False).settings["estimator"] == "trees, path-dependent"


TEXTS = TABLE.astype({"city": str, "size": str}).assign(remark=lambda t: t.city + " was " + t["size"], id=range(500))
ENCODINGS = {
    "one-hot": (preprocessing.OneHotEncoder(), SimpleImputer(add_indicator=True)),
    "rare and dropped": (
        preprocessing.OneHotEncoder(max_categories=9, drop="first"),
        make_pipeline(SimpleImputer(), preprocessing.KBinsDiscretizer(3, strategy="uniform")),
    ),
    "ordinal": (
        preprocessing.OrdinalEncoder(),
        make_pipeline(SimpleImputer(), preprocessing.FunctionTransformer(np.tanh), SelectKBest(k=3)),
    ),
    "target": (
        preprocessing.TargetEncoder(),
        make_pipeline(SimpleImputer(), make_union(preprocessing.StandardScaler(), preprocessing.SplineTransformer())),
    ),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("last", "estimator"),
    [(xgboost.XGBClassifier(n_estimators=9), "trees"), (linear_model.LogisticRegression(max_iter=500), "linear terms")],
)
def test_the_original_columns_of_a_pipeline_are_the_players(encoding, last, estimator):
    words, numbers = ENCODINGS[encoding]
    steps = (words, ["city", "size"]), (numbers, ["a", "b", "gappy", "d"]), (TfidfVectorizer(), "remark")
    assert_exact(make_pipeline(make_column_transformer(*steps), last).fit(TEXTS, TASKS["binary"]), TEXTS, estimator)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (linear_model.Lasso(0.05), "regression"),
        (svm.SVR(kernel="linear"), "regression"),
        (linear_model.RidgeClassifier(), "binary"),
        (linear_model.LogisticRegression(max_iter=2000), "multi-class"),
        (GridSearchCV(linear_model.Ridge(), {"alpha": [1, 2]}), "regression"),
    ],
)
def test_linear_models_get_their_closed_form(model, task):
    assert_exact(model.fit(NUMBERS.fillna(0), TASKS[task]), NUMBERS.fillna(0), "linear terms")


@pytest.fixture(scope="module")
def booster():
    return xgboost.XGBClassifier(n_estimators=9).fit(NUMBERS, TASKS["binary"])


@pytest.mark.parametrize("options", [{"target": 0}, {"scale": "margin", "target": 0}, {"parts": {"ab": ["a", "b"]}}])
def test_targets_scales_and_groups(booster, options):
    assert_exact(booster, NUMBERS, **options)


def test_path_dependent_values_and_interactions_equal_those_of_xgboost(booster):
    many = unmask.explain_many(booster, NUMBERS, interactions=True)
    expected = booster.get_booster().predict(xgboost.DMatrix(NUMBERS), pred_interactions=True)
    assert many.interactions == pytest.approx(expected[:, :-1, :-1], abs=1e-5)
    assert many.values == pytest.approx(expected.sum(axis=2)[:, :-1], abs=1e-5)
    assert many.check.verdict == "faithful"


def test_interactions_against_a_background_equal_enumeration(booster):
    ours, truth = (
        unmask.explain(booster, NUMBERS[:1], NUMBERS[1:30], method=unmask.Shapley(True, black_box))
        for black_box in (False, True)
    )
    assert np.abs(np.triu(truth.interactions, 1)).max() > 0.05
    assert ours.interactions == pytest.approx(truth.interactions, abs=1e-5)


def test_rows_and_a_background_in_several_pieces(booster, monkeypatch):
    whole = unmask.explain_many(booster, NUMBERS, NUMBERS[:400], check=False)
    monkeypatch.setattr(structural, "_CELLS", 1)
    pieces = unmask.explain_many(booster, NUMBERS, NUMBERS[:400], check=False)
    assert pieces.settings["estimator"] == "trees" and pieces.values == pytest.approx(whole.values, abs=1e-12)


class Doubled(ensemble.RandomForestRegressor):
    def predict(self, rows):
        return 2 * super().predict(rows)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (Doubled(3), {}, "not its own prediction"),
        (make_pipeline(SimpleImputer(), PCA(3), tree.DecisionTreeRegressor()), {}, "mixes several columns"),
        (make_pipeline(KNNImputer(), tree.DecisionTreeRegressor()), {}, "mixes several columns"),
        (lightgbm.LGBMRegressor(n_estimators=3, linear_tree=True, verbose=-1), {}, "linear models"),
    ],
)
def test_what_cannot_be_verified_is_asked_and_the_result_says_so(model, options, cause):
    model.fit(NUMBERS, TASKS["binary"])
    one = unmask.explain(model, NUMBERS[:1], NUMBERS[1:9], **options)
    for result in (one, unmask.explain_many(model, NUMBERS[:2], NUMBERS[1:9], **options)):
        assert result.settings["estimator"] == "enumeration" and cause in " ".join(result.notes)
    with pytest.raises(unmask.InputError, match=cause):
        unmask.explain(model, NUMBERS[:1], **options)


class WrongOnce(ensemble.GradientBoostingRegressor):
    def predict(self, rows):
        self.threads.add(threading.current_thread())
        return super().predict(rows) + (rows[:, 0] == 99)


@pytest.mark.parametrize("threads", [1, 2])
def test_every_row_is_compared_with_the_model_on_the_callers_thread(threads):
    rows = np.random.default_rng(0).normal(size=(500, 2))
    model = WrongOnce(n_estimators=3).fit(rows, rows[:, 0])
    model.threads = set()
    assert unmask.explain_many(model, rows, rows[:1], check=False, threads=threads).settings["estimator"] == "trees"
    rows[-7, 0] = 99
    assert "not its own prediction" in unmask.explain_many(model, rows, rows[:1], check=False, threads=threads).notes[0]
    assert model.threads == {threading.current_thread()}


def test_a_second_process_compiles_nothing():
    script = """
import numpy as np, unmask
from sklearn.tree import DecisionTreeRegressor
from numba.core import event
rows = np.random.default_rng(0).normal(size=(300, 3))
with event.install_recorder("numba:compile") as compiled:
    unmask.explain_many(DecisionTreeRegressor().fit(rows, rows[:, 0]), rows, rows)
print(len(compiled.buffer))
"""
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs[1].strip() == "0"


def test_a_handle_remembers_a_background_only_while_it_is_the_same(booster):
    handle, background = unmask.wrap(booster), NUMBERS[1:30].astype(float)
    first, again = (unmask.explain(handle, NUMBERS[:1], background, check=False) for _ in range(2))
    assert again.calls < first.calls and np.array_equal(first.values, again.values)
    background.loc[:, "a"] += 1
    changed, fresh = (unmask.explain(model, NUMBERS[:1], background, check=False) for model in (handle, booster))
    assert changed.base == fresh.base != first.base and np.array_equal(changed.values, fresh.values)


def test_a_seed_gives_the_same_pairs_and_check_whatever_the_handle_did_before():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 14))).add_prefix("x")
    model = lightgbm.LGBMRegressor(n_estimators=60, verbose=-1, n_jobs=1).fit(
        rows, rows.x0 * rows.x1 + rows.x2 * rows.x3
    )
    handle, x = unmask.wrap(model), rows.iloc[[0]].assign(x0=2.0, x1=2.0, x2=-2.0, x3=2.0)
    first, again = (unmask.explain(handle, x, rows[1:101]) for _ in range(2))
    assert again.calls < first.calls and first.pairs
    assert (again.pairs, again.check.score) == (first.pairs, first.check.score)


def test_lightgbm_reads_tiny_numbers_as_zero_and_cuts_codes_towards_it():
    table = np.array([[sign, code] for sign in (-1.0, 0, 1) for code in range(3)] * 30)
    model = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1, min_data_per_group=5)
    model.fit(table, table[:, 0] + 5 * (table[:, 1] == 0), categorical_feature=[1])
    tiny = float(np.float32(1e-35))
    near = [sign * np.nextafter(tiny, side) for sign in (-1, 1) for side in (0, tiny, 1)]
    rows = np.array([[number, code] for number in near for code in (-1, -0.5, 0.5)])
    many = unmask.explain_many(model, rows, table[:9], check=False)
    assert many.settings["estimator"] == "trees" and many.output == pytest.approx(model.predict(rows))


def test_the_strongest_pairs_need_only_a_sample_of_a_long_background(booster, monkeypatch):
    background, met = pd.concat([NUMBERS] * 8), []
    whole = unmask.explain_many(booster, NUMBERS[:40], background, check=False, interactions=True)
    interactions = Ensemble.interactions
    monkeypatch.setattr(Ensemble, "interactions", lambda *job: met.append(job[4].shape[1]) or interactions(*job))
    many = unmask.explain_many(booster, NUMBERS[:40], background, check=False)
    assert met == [1000] and np.array_equal(many.values, whole.values)
    assert np.array(many.pairs[:2]) == pytest.approx(np.array(whole.pairs[:2]), rel=0.05)
