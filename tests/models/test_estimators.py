import numpy as np
import pandas as pd
import pytest
from models.oracles import assert_explains, people, word_shapley
from scipy.special import logit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import unmask

X, Y = people()
ROW, BACKGROUND = X.iloc[[20]], X.iloc[:6]
NUMBERS = ["age", "debt"]


def encoded(model, encoder=None):
    steps = (encoder or OneHotEncoder(handle_unknown="ignore"), ["job"]), (StandardScaler(), NUMBERS)
    return make_pipeline(make_column_transformer(*steps), model)


def forest():
    return RandomForestClassifier(4, random_state=0)


def explain(model, row=ROW, background=BACKGROUND, **options):
    return unmask.explain(model, row, background, check=False, **options)


MEMBERS = [("forest", encoded(forest())), ("linear", encoded(LogisticRegression()))]
CLASSIFIERS = {
    "one-hot forest": encoded(forest()),
    "ordinal boosting": encoded(GradientBoostingClassifier(n_estimators=5, random_state=0), OrdinalEncoder()),
    "linear": encoded(LogisticRegression()),
    "neighbours": encoded(KNeighborsClassifier()),
    "calibrated": CalibratedClassifierCV(encoded(SVC()), cv=2),
    "voting": VotingClassifier(MEMBERS, voting="soft"),
    "stacking": StackingClassifier(MEMBERS, cv=2),
    "search": GridSearchCV(encoded(LogisticRegression()), {"logisticregression__C": [0.1, 1]}, cv=2),
    "one against the rest": OneVsRestClassifier(encoded(LogisticRegression())),
}


@pytest.mark.parametrize("task", ["binary", "multi-class"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_pipelines_and_wrappers_are_explained_on_their_raw_columns_without_needing_dropped_ones(name, task):
    model = clone(CLASSIFIERS[name]).fit(X.assign(id=range(len(X)), label=Y[task]), Y[task])
    e = explain(model, ROW, scale="probability")
    index = list(model.classes_).index(e.target)
    assert e.parts == ("age", "job", "debt")
    assert (e.target, e.method) == (model.predict(ROW.assign(id=0, label="no"))[0], "shapley")
    assert_explains(e, lambda rows: model.predict_proba(rows.assign(id=0, label="no"))[:, index], ROW, BACKGROUND)


def test_rows_without_names_may_hold_the_dropped_columns_or_not():
    model = encoded(LinearRegression()).fit(X.assign(id=0)[["id", *X]], Y["regression"])
    for columns in (list(X), ["id", *X]):
        e = explain(model, ROW.assign(id=7)[columns].to_numpy()[0], BACKGROUND.assign(id=3)[columns].to_numpy())
        assert_explains(e, model.predict, ROW, BACKGROUND)


def test_a_column_that_an_earlier_step_reads_is_still_required():
    halve = FunctionTransformer(lambda rows: rows.assign(debt=rows.debt * rows.share))
    model = make_pipeline(halve, encoded(LinearRegression())).fit(X.assign(share=0.5), Y["regression"])
    with pytest.raises(unmask.InputError, match="lacks the column 'share'"):
        explain(model)


@pytest.mark.parametrize(
    ("last", "task", "scale"),
    [
        (LogisticRegression(), "binary", "log-odds"),
        (GradientBoostingClassifier(n_estimators=5, random_state=0), "binary", "log-odds"),
        (GradientBoostingClassifier(n_estimators=5, loss="exponential", random_state=0), "binary", "margin"),
        (GradientBoostingClassifier(n_estimators=5, random_state=0), "multi-class", "margin"),
        (SVC(), "binary", "margin"),
        (SVC(decision_function_shape="ovo"), "binary", "margin"),
        (SVC(), "multi-class", "margin"),
        (RidgeClassifier(), "multi-class", "margin"),
    ],
)
def test_the_unit_is_stored_and_every_class_is_chosen_by_label(last, task, scale):
    model = encoded(clone(last)).fit(X, Y[task])
    for index, label in enumerate(model.classes_):
        e = explain(model, target=label)
        pick = [[-1], [1]][index] if task == "binary" else np.eye(3)[index]
        assert (e.scale, e.target, e.prediction) == (scale, label, model.predict(ROW)[0])
        assert_explains(e, lambda r, pick=pick: model.decision_function(r).reshape(len(r), -1) @ pick, ROW, BACKGROUND)


def test_a_forest_is_explained_in_probability_and_a_linear_model_offers_log_odds_for_many_classes():
    assert explain(encoded(forest()).fit(X, Y["binary"])).scale == "probability"
    model = encoded(LogisticRegression()).fit(X, Y["multi-class"])
    e = explain(model, target="mid", scale="log-odds")
    assert_explains(e, lambda rows: logit(model.predict_proba(rows)[:, 2]), ROW, BACKGROUND)


@pytest.mark.parametrize(
    "model", [encoded(SVC()), VotingClassifier(MEMBERS), encoded(SVC(decision_function_shape="ovo"))]
)
def test_a_classifier_without_probabilities_has_its_choice_explained_and_says_so(model):
    model = clone(model).fit(X, Y["multi-class"])
    e = explain(model, scale="probability")
    assert_explains(e, lambda rows: model.predict(rows) == e.target, ROW, BACKGROUND)
    assert "gives no probabilities" in e.summary()


def test_class_numbers_from_a_bound_predict_are_not_taken_for_a_quantity():
    model = encoded(forest()).fit(X, np.unique(Y["multi-class"], return_inverse=True)[1])
    e = explain(model.predict)
    assert_explains(e, lambda rows: model.predict(rows) == e.target, ROW, BACKGROUND)


def test_a_bound_predict_proba_brings_its_columns_and_labels():
    model = encoded(forest()).fit(X, Y["binary"])
    e = explain(model.predict_proba, ROW[["debt", "job", "age"]].assign(label="yes"), target="no")
    assert_explains(e, lambda rows: model.predict_proba(rows)[:, 0], ROW, BACKGROUND)


def test_the_prediction_follows_a_moved_threshold_also_under_new_labels():
    model = FixedThresholdClassifier(encoded(LogisticRegression()), threshold=0.99).fit(X, Y["binary"])
    row = X[(model.predict_proba(X)[:, 1] > 0.6) & (model.predict(X) == "no")].iloc[:1]
    assert explain(model, row).prediction == "no"
    assert explain(unmask.wrap(model, labels=["declined", "granted"]), row).prediction == "declined"


@pytest.mark.parametrize("kind", [X.job.dtype, object])
def test_missing_values_reach_imputers_and_models_as_they_are(kind):
    holes = X.assign(debt=X.debt.mask(X.index % 4 == 0), job=X.job.astype(kind).mask(X.index % 5 == 0))
    jobs = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    imputing = make_column_transformer((jobs, ["job"]), (SimpleImputer(add_indicator=True), NUMBERS))
    native = HistGradientBoostingClassifier(max_iter=5, categorical_features=["job"])
    for model in (make_pipeline(imputing, LogisticRegression()), native):
        model.fit(holes, Y["binary"])
        e = explain(model, {"age": int(ROW.age.iloc[0]), "job": None, "debt": None}, holes.iloc[:6], target="yes")
        assert e.data[1:] == (None, None)
        assert_explains(e, model.decision_function, holes.iloc[[20]], holes.iloc[:6])


def test_a_step_that_overwrites_its_input_is_not_applied_twice():
    def double(rows):
        rows["debt"] = 2 * rows["debt"]
        return rows

    model = make_pipeline(FunctionTransformer(double), encoded(LogisticRegression())).fit(X.copy(), Y["binary"])
    assert_explains(explain(model, target="yes"), lambda rows: model.decision_function(rows.copy()), ROW, BACKGROUND)


def test_regressors_with_one_output_and_several():
    model = TransformedTargetRegressor(encoded(LinearRegression()), func=np.arcsinh, inverse_func=np.sinh)
    e = explain(model.fit(X, Y["regression"]), scale="raw")
    assert (e.scale, e.target, e.prediction) == ("raw", None, None)
    assert_explains(e, model.predict, ROW, BACKGROUND)
    both = MultiOutputRegressor(encoded(LinearRegression())).fit(X, np.c_[Y["regression"], 100 + X.debt])
    assert_explains(explain(both, target=0), lambda rows: both.predict(rows)[:, 0], ROW, BACKGROUND)
    assert explain(both).target == 0
    assert "the first is explained" in explain(both).summary()


@pytest.mark.parametrize("last", [forest(), MultiOutputClassifier(LogisticRegression()), OneVsRestClassifier(forest())])
def test_each_label_of_a_multi_label_classifier_has_its_own_probability(last):
    model = encoded(clone(last)).fit(X, np.c_[X.age > 40, Y["binary"] == "yes"].astype(int))

    def second(rows):
        shares = model.predict_proba(rows)
        return shares[1][:, 1] if isinstance(shares, list) else shares[:, 1]

    e = explain(model, target=1)
    assert e.scale == "probability"
    assert_explains(e, second, ROW, BACKGROUND)


def test_each_class_of_a_multi_output_classifier_is_a_target():
    model = encoded(DecisionTreeClassifier(max_depth=3, random_state=0)).fit(X, np.c_[Y["binary"], Y["multi-class"]])
    e = explain(model, target="output 1: mid")
    assert_explains(e, lambda rows: model.predict_proba(rows)[1][:, 2], ROW, BACKGROUND)


def test_a_model_fitted_on_an_array_and_a_pair_with_its_transformer():
    model = LinearRegression().fit(X[NUMBERS].to_numpy(), Y["regression"])
    e = explain(model, ROW[NUMBERS].to_numpy()[0], BACKGROUND[NUMBERS].to_numpy())
    np.testing.assert_allclose(e.values, model.coef_ * (ROW[NUMBERS].iloc[0] - BACKGROUND[NUMBERS].mean()))
    whole = encoded(LogisticRegression()).fit(X, Y["binary"])
    assert_explains(explain((whole[1], whole[0]), target="yes"), whole.decision_function, ROW, BACKGROUND)


def test_an_outlier_detector_is_explained_by_its_score():
    model = encoded(IsolationForest(n_estimators=4, random_state=0)).fit(X)
    assert_explains(explain(model), model.decision_function, ROW, BACKGROUND)


TEXTS = ["good fun film", "good plot", "not good", "dull film", "dull plot not fun", "fun fun"]
MOODS = ["up", "up", "down", "down", "down", "up"]


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer(ngram_range=(1, 2))],
        ["passthrough", make_union(CountVectorizer(), TfidfVectorizer(analyzer="char_wb"))],
        [FunctionTransformer(lambda texts: [text.lower() for text in texts]), CountVectorizer()],
    ],
)
def test_text_pipelines_are_explained_by_word(steps):
    model = make_pipeline(*steps, LogisticRegression()).fit(TEXTS, MOODS)
    e = unmask.explain(model, "not good fun film", target="up", check=False)
    np.testing.assert_allclose(e.values, word_shapley(lambda text: model.decision_function([text])[0], e.parts))


def test_a_text_column_is_one_part_of_its_row():
    table = pd.DataFrame({"review": TEXTS, "stars": [5, 4, 2, 1, 2, 3]})
    columns = make_column_transformer((TfidfVectorizer(), "review"), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(table, MOODS)
    row = pd.DataFrame({"review": ["A new, dull text"], "stars": [4]})
    assert_explains(explain(model, row, table, target="up"), model.decision_function, row, table)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (encoded(LogisticRegression()), "not fitted"),
        (LogisticRegression, "is a class"),
        (encoded(RandomForestClassifier(2)).fit(X, ["no"] * len(X)), "the one class 'no'"),
        ({"weights": 1}, "cannot predict"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_its_cause(model, cause):
    with pytest.raises(unmask.ModelError, match=cause):
        explain(model)


def test_a_one_hot_pipeline_on_the_adult_census(shared):
    data = pd.read_csv(shared / "adult" / "adult_train.csv.gz", nrows=600)
    words, numbers = ["workclass", "education", "sex"], ["age", "hours-per-week"]
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), words), (StandardScaler(), numbers))
    model = make_pipeline(columns, LogisticRegression()).fit(data, data.income)
    used = data[[name for name in data if name in words + numbers]]
    typed = {name: cell.strip() if isinstance(cell, str) else cell for name, cell in used.iloc[9].items()}
    for row in (used.iloc[9].to_dict(), typed):  # the model takes the stripped words for new categories
        e = explain(model, row, data.iloc[:8], target=">50K")
        assert_explains(e, model.decision_function, pd.DataFrame([row]), used.iloc[:8])
    assert "another spelling" in e.summary()


def test_a_sure_answer_does_not_make_margins_log_odds():
    x = np.random.default_rng(0).normal(size=(200, 4))
    model = SGDClassifier(loss="modified_huber", random_state=0).fit(x, x[:, 0] > 0)
    row = x[model.decision_function(x).argmax()] * 10
    assert unmask.explain(model, row, x[:20]).scale == "margin"


def test_an_infinite_value_is_named_beside_missing_ones():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    model = make_pipeline(SimpleImputer(), LinearRegression()).fit(table, table.a)
    table.loc[[3, 7, 9], "b"] = np.nan, np.inf, np.nan
    with pytest.raises(unmask.InputError, match=r"Row 7 of the background.*column 'b'"):
        unmask.explain(model, table[:1], table)
