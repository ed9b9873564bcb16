import numpy as np
import pandas as pd
import pytest
from models.oracles import assert_explains, people
from scipy import sparse
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import unmask
from unmask.models.options import LoadOptions

TEXT, Y = people()
X = TEXT.astype({"job": "category"}).assign(debt=TEXT.debt.mask(TEXT.index % 5 == 0))
ROW, BACKGROUND = X.iloc[[20]], X.iloc[:6]
AS_READ = X.astype({"job": str})  # a file does not bring the categorical dtype
MARGIN = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}
FILES = {"xgboost": "model.ubj", "lightgbm": "model.txt", "catboost": "model.cbm"}


def make(library, task, **options):
    module, kind = pytest.importorskip(library), "Regressor" if task == "regression" else "Classifier"
    options = {"n_estimators": 8, "random_state": 0} | options
    if library == "xgboost":
        return getattr(module, f"XGB{kind}")(enable_categorical=True, n_jobs=1, **options)
    if library == "lightgbm":
        return getattr(module, f"LGBM{kind}")(verbose=-1, n_jobs=1, min_data_per_group=5, **options)
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return getattr(module, f"CatBoost{kind}")(cat_features=["job"], one_hot_max_size=4, **quiet, **options)


def targets(task):
    return Y[task] if task == "regression" else np.unique(Y[task], return_inverse=True)[1]


def forms(library, model, folder):
    """The scikit-learn class, its saved file and its native booster."""
    path = folder / FILES[library]
    (model.booster_ if library == "lightgbm" else model).save_model(str(path))
    if library == "catboost":
        return model, path, pytest.importorskip(library).CatBoost().load_model(str(path))
    return model, path, model.booster_ if library == "lightgbm" else model.get_booster()


def explain(model, **options):
    return unmask.explain(model, AS_READ.iloc[20], AS_READ.iloc[:6], check=False, **options)


@pytest.mark.parametrize(("task", "scale"), [("binary", "log-odds"), ("multi-class", "margin"), ("regression", "raw")])
@pytest.mark.parametrize("library", MARGIN)
def test_every_form_of_a_booster_follows_native_categories_and_missing_values(library, task, scale, tmp_path):
    model = make(library, task).fit(X, targets(task))
    last = None if task == "regression" else int(model.classes_[-1])
    for form in forms(library, model, tmp_path):
        e = explain(form, target=last)
        assert (e.scale, e.target, e.parts) == (scale, last, ("age", "job", "debt"))
        assert_explains(e, lambda r: model.predict(r, **MARGIN[library]).reshape(len(r), -1)[:, -1], ROW, BACKGROUND)
        if last:
            e = explain(form, target=0, scale="probability")
            assert e.prediction == np.ravel(model.predict(ROW))[0]
            assert_explains(e, lambda rows: model.predict_proba(rows)[:, 0], ROW, BACKGROUND)


@pytest.mark.parametrize("library", MARGIN)
def test_a_category_that_a_booster_never_saw_is_named_and_only_xgboost_needs_its_own_spelling(library, tmp_path):
    model = make(library, "regression").fit(X, Y["regression"])
    row = dict(AS_READ.iloc[20])
    misspelt = {"job": f" {row['job'].upper()}"}
    read = ROW if library == "xgboost" else ROW.assign(**misspelt)
    for form in forms(library, model, tmp_path):
        e = unmask.explain(form, row | misspelt, AS_READ.iloc[:6], check=False)
        assert_explains(e, lambda rows: model.predict(rows.astype({"job": "category"})), read, BACKGROUND)
        with pytest.raises(unmask.InputError, match=r"'pirate' in column 'job'"):
            unmask.explain(form, row | {"job": "pirate"}, AS_READ.iloc[:6])


def stopped_early(library):
    noise = np.random.default_rng(1).normal(size=len(X)) * 2
    stop = {"early_stopping_rounds": 3} if library != "lightgbm" else {"early_stopping_round": 3}
    model = make(library, "regression", n_estimators=200, learning_rate=0.7, **stop)
    quiet = {"verbose": False} if library == "xgboost" else {}
    return model.fit(X, Y["regression"] + noise, eval_set=[(X, Y["regression"])], **quiet)


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
@pytest.mark.parametrize("library", MARGIN)
def test_a_saved_file_stops_at_the_round_that_its_model_did(library, tmp_path):
    model = stopped_early(library)
    for form in forms(library, model, tmp_path)[:2]:
        assert_explains(explain(form), model.predict, ROW, BACKGROUND)


def test_a_native_xgboost_booster_uses_all_its_rounds_as_its_own_predict_does_and_says_so(tmp_path):
    xgboost, model = pytest.importorskip("xgboost"), stopped_early("xgboost")
    booster = model.get_booster()
    booster.save_model(tmp_path / "native.json")
    for form in (booster, tmp_path / "native.json"):
        e = explain(form)
        assert_explains(e, lambda r: booster.predict(xgboost.DMatrix(r, enable_categorical=True)), ROW, BACKGROUND)
        assert e.output != pytest.approx(model.predict(ROW)[0])
        assert f"did best after {model.best_iteration + 1}" in e.summary()


@pytest.mark.parametrize(
    ("library", "options"),
    [
        ("xgboost", {"objective": "count:poisson"}),
        ("lightgbm", {"objective": "poisson"}),
        ("catboost", {"loss_function": "Poisson"}),
    ],
)
def test_counts_are_explained_in_their_logarithm_or_as_predicted(library, options, tmp_path):
    model = make(library, "regression", **options).fit(X, np.abs(Y["regression"]))
    for form in forms(library, model, tmp_path):
        general = type(form).__name__ == "CatBoost"  # whose own predict does give the logarithm
        assert_explains(explain(form, scale="raw"), form.predict if general else model.predict, ROW, BACKGROUND)
        assert_explains(e := explain(form), lambda rows: np.log(model.predict(rows)), ROW, BACKGROUND)
        assert (e.scale, e.settings["estimator"]) == ("raw" if general else "log", "trees")


@pytest.mark.parametrize(("library", "options"), [("xgboost", {}), ("catboost", {"loss_function": "MultiLogloss"})])
def test_two_labels_are_not_mistaken_for_two_classes(library, options, tmp_path):
    model = make(library, "binary", **options).fit(X, np.c_[X.age > 40, Y["binary"] == "yes"].astype(int))
    for form in forms(library, model, tmp_path):
        e = explain(form, target=1, scale="log-odds")
        assert_explains(e, lambda rows: model.predict(rows, **MARGIN[library])[:, 1], ROW, BACKGROUND, tolerance=1e-4)


def test_xgboost_softmax_is_explained_by_its_scores_and_not_by_class_numbers(tmp_path):
    model = make("xgboost", "multi-class", objective="multi:softmax").fit(X, targets("multi-class"))
    for form in forms("xgboost", model, tmp_path):
        e = explain(form, target=2, scale="probability")
        assert_explains(e, lambda rows: model.predict_proba(rows)[:, 2], ROW, BACKGROUND)


def test_xgboosts_linear_booster(tmp_path):
    numbers = TEXT[["age", "debt"]]
    model = (
        pytest.importorskip("xgboost").XGBRegressor(booster="gblinear", n_estimators=5).fit(numbers, Y["regression"])
    )
    for form in forms("xgboost", model, tmp_path):
        assert_explains(unmask.explain(form, numbers[20:21], numbers[:6]), model.predict, numbers[20:21], numbers[:6])


def test_lightgbm_with_categories_given_as_codes_beside_pandas_ones(tmp_path):
    table = X.assign(band=X.age // 10)[["band", "job", "debt"]]
    model = make("lightgbm", "regression").fit(table, Y["regression"], categorical_feature=["band", "job"])
    for form in forms("lightgbm", model, tmp_path):
        for given in (table, table.astype({"job": str})):
            e = unmask.explain(form, given[20:21], given[:6], check=False)
            assert_explains(e, model.predict, table[20:21], table[:6])


def test_lightgbm_with_ordered_categories(tmp_path):
    table = X.assign(job=X.job.cat.reorder_categories(["pilot", "nurse", "clerk"], ordered=True))
    model = make("lightgbm", "regression").fit(table, Y["regression"])
    for form in forms("lightgbm", model, tmp_path):
        assert_explains(explain(form), model.predict, table[20:21], table[:6])


def test_catboost_keeps_its_text_labels_in_its_file(tmp_path):
    model = make("catboost", "multi-class").fit(X, Y["multi-class"])
    for form in forms("catboost", model, tmp_path):
        e = explain(form, target="low", scale="probability")
        assert_explains(e, lambda rows: model.predict_proba(rows)[:, 1], ROW, BACKGROUND)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_fitted_on_arrays_or_on_names_with_spaces(library, tmp_path):
    numbers = X[["age", "debt"]].rename(columns={"age": "age in years"})
    for data in (numbers, numbers.to_numpy()):
        model = make(library, "regression").fit(data, Y["regression"])
        for form in forms(library, model, tmp_path):
            e = unmask.explain(form, data[20:21], data[:6], check=False)
            assert_explains(e, model.predict, numbers[20:21], numbers[:6])


def test_a_rare_category_that_catboost_ignores_is_named_and_not_refused():
    table = pd.DataFrame({"state": ["wed", "single"] * 50 + ["apart", "widowed"], "age": np.arange(102.0)})
    settings = {"iterations": 3, "depth": 1, "one_hot_max_size": 9, "verbose": 0, "allow_writing_files": False}
    model = pytest.importorskip("catboost").CatBoostRegressor(cat_features=["state"], **settings)
    model.fit(table, 1.0 * (table.state == "wed"))
    assert "'widowed'" in unmask.explain(model, table[-1:], table[90:-1]).summary()
    with pytest.raises(unmask.InputError, match="'wedd'"):
        unmask.explain(model, table[-1:].assign(state="wedd"), table[:100])


@pytest.mark.parametrize(
    "names", [["Köln", "München", "Zürich"], ["zé", "y", "x"], ["a", "b", "é"], ["北京", "上海", "广州"]], ids=ascii
)
def test_xgboost_with_categories_beyond_ascii(names, tmp_path):
    table = X.assign(job=X.job.cat.rename_categories(names))
    model = make("xgboost", "regression").fit(table, Y["regression"])
    for form in forms("xgboost", model, tmp_path):
        e = unmask.explain(form, table.iloc[20], table[:6], check=False)
        assert_explains(e, model.predict, table[20:21], table[:6])
    words = table.astype({"job": str})
    try:
        many = unmask.explain_many(model, words, words[:30], check=False)
    except unmask.InputError as error:  # text alone does not tell the order of the names that XGBoost lost
        assert names != sorted(names) and "categorical dtype that was used in training" in str(error)
    else:
        assert many.output == pytest.approx(model.predict(table))
    with pytest.raises(unmask.InputError, match="never saw"):
        unmask.explain(model, dict(words.iloc[0], job="Bern"), table)


def test_lightgbm_whose_declared_categories_are_not_those_of_pandas():
    model = make("lightgbm", "regression").fit(X, Y["regression"], categorical_feature=["age"])
    assert_explains(explain(model), model.predict, ROW, BACKGROUND)


@pytest.mark.parametrize("trained", [bool, str, lambda truth: str(truth).upper()], ids=["bool", "str", "upper"])
@pytest.mark.parametrize("given", [bool, str])
def test_catboost_gets_a_files_true_and_false_as_it_learnt_them(trained, given):
    flies = TEXT.job == "pilot"
    table, asked = (TEXT.assign(job=flies.map(spell)) for spell in (trained, given))
    model = make("catboost", "regression").fit(table, 9 * flies + TEXT.debt)
    for handle, read in (LoadOptions().wrap(model), table), (model, asked):
        assert unmask.explain_many(handle, asked, asked[:30], check=False).output == pytest.approx(model.predict(read))


def sparse_task():
    matrix = sparse.csr_matrix(np.random.default_rng(0).normal(size=(160, 3)).clip(0))
    matrix.data[::7] = 0  # stored, and so no gaps
    return matrix, (matrix.toarray() > 0) @ [3.0, 2, 1]


def test_the_gaps_of_a_sparse_matrix_are_what_the_model_takes_them_for(tmp_path):
    matrix, amounts = sparse_task()
    booster = make("xgboost", "regression").fit(matrix, amounts)
    assert np.abs(booster.predict(matrix) - booster.predict(matrix.toarray())).max() > 0.01
    scaled = make_pipeline(MaxAbsScaler(), make("xgboost", "regression")).fit(matrix, amounts)
    light = make("lightgbm", "regression").fit(matrix, amounts)
    cases = [(form, booster) for form in forms("xgboost", booster, tmp_path)] + [(scaled, scaled), (light, light)]
    for form, model in cases:
        many = unmask.explain_many(form, matrix, matrix[:9], check=False)
        assert many.output == pytest.approx(model.predict(matrix), abs=1e-5)
        assert many.base[0] == pytest.approx(model.predict(matrix[:9]).mean(), abs=1e-5)
        assert ("are missing values" in " ".join(many.notes)) == (model is not light)
        assert unmask.explain(form, matrix[5], matrix[:9], check=False).values == pytest.approx(many.values[5])


def test_a_model_that_reads_gaps_in_two_ways_is_refused():
    matrix, amounts = sparse_task()
    model = VotingRegressor([("trees", make("xgboost", "regression")), ("line", Ridge())]).fit(matrix, amounts)
    with pytest.raises(unmask.InputError, match="makes them sparse again"):
        unmask.explain(model, matrix[5], matrix[:50])


def test_xgboosts_own_error_comes_without_its_clock_and_stack():
    model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=1).fit(np.eye(3), np.arange(3))
    with pytest.raises(unmask.ModelError, match="inf") as caught:
        unmask.explain(
            lambda batch: model.get_booster().predict(pytest.importorskip("xgboost").DMatrix(batch + np.inf)),
            np.ones(3),
            np.eye(3),
        )
    assert "Stack trace" not in str(caught.value) and ".cc:" not in str(caught.value)
