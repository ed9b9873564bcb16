"""A cut-off, read from the model or given to `wrap`, against the user's own `predict`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import unmask
from unmask.core.cutoff import Cutoff
from unmask.core.predictor import Predictor
from unmask.models.options import LoadOptions
from unmask.workflows.contrast import other_decision_rows

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 3)), columns=list("abc"))
Y = np.where(X.a + X.b + RNG.normal(size=300) > 0.8, "bad", "good")


def decisions(handle, rows=X):
    predictor = Predictor(handle)
    with handle.session():
        answer = predictor.answer(rows[:1])
        return answer, np.array(answer.labels)[predictor.predictions(answer, rows)[1]]


def fixed(inner=None, **options):
    return FixedThresholdClassifier(LogisticRegression() if inner is None else inner, **options)


@pytest.mark.parametrize(
    ("model", "threshold", "shown"),
    [
        (fixed(threshold=0.2), 0.2, "good"),
        (fixed(threshold=0.2, pos_label="bad"), 0.8, "bad"),
        (fixed(RandomForestClassifier(10, random_state=0), threshold=0.3, pos_label="bad"), 0.7, "bad"),  # many ties
        (fixed(threshold=1.0, response_method="decision_function"), expit(1), "good"),
        (fixed(threshold=1.0, response_method="decision_function", pos_label="bad"), expit(-1), "bad"),
        (make_pipeline(StandardScaler(), fixed(threshold=0.9)), 0.9, "good"),
        (GridSearchCV(fixed(make_pipeline(StandardScaler(), LogisticRegression())), {"threshold": [0.9]}), 0.9, "good"),
    ],
)
def test_the_models_own_cut_off_is_read(model, threshold, shown):
    model.fit(X, Y)
    for given_as in (model, model.predict_proba):
        answer, decided = decisions(unmask.wrap(given_as))
        assert answer.threshold == pytest.approx(threshold)
        assert answer.cutoff.label == shown
        assert (decided == model.predict(X)).all()


def test_a_tuned_cut_off_follows_the_scorers_positive_class():
    model = TunedThresholdClassifierCV(LogisticRegression(), scoring=make_scorer(f1_score, pos_label="bad")).fit(X, Y)
    answer, decided = decisions(unmask.wrap(model))
    assert (answer.cutoff.label, answer.cutoff.value) == ("bad", pytest.approx(model.best_threshold_))
    assert (decided == model.predict(X)).all()


def test_a_cut_off_on_a_margin_is_no_probability_and_still_decides():
    model = fixed(LinearSVC(), threshold=0.4).fit(X, Y)
    answer, decided = decisions(unmask.wrap(model))
    assert answer.threshold is None
    assert (decided == model.predict(X)).all()


def test_catboosts_cut_off_is_read_from_the_object_and_the_file(tmp_path):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(10, verbose=0, allow_writing_files=False, thread_count=1).fit(X, Y)
    assert unmask.wrap(model).threshold is None
    model.set_probability_threshold(0.8)
    model.save_model(str(tmp_path / "model.cbm"))
    for handle in (unmask.wrap(model), unmask.wrap(tmp_path / "model.cbm")):
        assert handle.threshold == 0.8
        assert (decisions(handle)[1] == model.predict(X)).all()


def test_a_given_cut_off_decides_for_every_kind_of_model():
    model = LogisticRegression().fit(X, Y)
    expected = np.where(model.predict_proba(X)[:, 1] >= 0.8, "yes", "no")
    options = {"labels": ["no", "yes"], "threshold": 0.8}
    handles = [
        unmask.wrap(model, **options),
        unmask.wrap(fixed(threshold=0.1).fit(X, Y), **options),
        unmask.wrap(lambda rows: model.predict_proba(rows)[:, 1], **options),
        unmask.wrap(model.decision_function, output="logits", **options),
        unmask.wrap(unmask.wrap(model, threshold=0.8), labels=["no", "yes"]),
        unmask.wrap((unmask.wrap(model, **options), lambda rows: rows)),
    ]
    for handle in handles:
        assert (decisions(handle)[1] == expected).all()
        assert (np.array(handle.decide(X)) == expected).all()


def test_a_given_cut_off_may_name_its_class():
    forest = RandomForestClassifier(10, random_state=0).fit(X, Y)  # many ties
    bad = forest.predict_proba(X)[:, 0] >= 0.3
    named = unmask.wrap(forest, threshold={"bad": 0.3})
    handles = [
        named,
        unmask.wrap(named, labels=["decline", "approve"]),
        unmask.wrap((named, lambda rows: rows)),
        unmask.wrap(lambda rows: forest.predict_proba(rows), threshold={0: 0.3}),
        LoadOptions(threshold="bad=0.3").wrap(forest),
        LoadOptions(threshold="0=0.3").wrap(lambda rows: forest.predict_proba(rows)),
    ]
    for handle in handles:
        answer, decided = decisions(handle)
        assert (answer.cutoff.label, answer.cutoff.value) == (answer.labels[0], 0.3)
        assert ((decided == answer.labels[0]) == bad).all()
    with pytest.raises(unmask.InputError, match="the classes are"):
        unmask.wrap(forest, threshold={"poor": 0.3})
    with pytest.raises(unmask.InputError, match="is a probability"):
        LoadOptions(threshold="30%").wrap(forest)


def test_a_plain_cut_off_does_not_replace_one_on_the_other_class():
    model = fixed(threshold=0.2, pos_label="bad").fit(X, Y)
    with pytest.raises(unmask.InputError, match="Name the class"):
        unmask.wrap(model, threshold=0.3)
    expected = fixed(threshold=0.3, pos_label="bad").fit(X, Y).predict(X)
    assert (decisions(unmask.wrap(model, threshold={"bad": 0.3}))[1] == expected).all()


@pytest.mark.parametrize("labels", [["good", "bad"], ["good", "poor"]])
def test_labels_do_not_swap_the_models_own_decisions(labels):
    model = LogisticRegression().fit(X, Y)
    with pytest.raises(unmask.InputError, match="name of another"):
        unmask.wrap(model, labels=labels)
    assert ((decisions(unmask.wrap(model, labels=["poor", "good"]))[1] == "good") == (model.predict(X) == "good")).all()


def test_deciding_takes_no_second_call():
    calls = []
    handle = unmask.wrap(lambda rows: calls.append(len(rows)) or expit(rows.a), threshold=0.2)
    answer, decided = decisions(handle)
    assert calls == [1, len(X)]
    assert (other_decision_rows(Predictor(handle), answer, X, 1) == np.flatnonzero(decided == 0)).all()


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (LinearRegression().fit(X, X.a), "plain number"),
        (LinearSVC().fit(X, Y), "no probabilities"),
        (LogisticRegression().fit(X, Y).predict, "no probabilities"),
        (LogisticRegression().fit(X, np.arange(300) % 3), "3 classes"),
        (lambda rows: rows.a * 0 + 7, "outside 0 to 1"),
        (lambda rows: np.full((len(rows), 3), 1 / 3), "3 numbers"),
        (lambda rows: np.full((len(rows), 2), 0.1), "one choice"),
    ],
)
def test_a_cut_off_needs_one_probability(model, problem):
    with pytest.raises(unmask.ModelError, match=problem):
        unmask.explain(unmask.wrap(model, threshold=0.2), X[:1], X[:5])


@pytest.mark.parametrize("threshold", [0, 1, 20, -0.1, float("nan"), "0.2", True])
def test_a_cut_off_is_a_probability(threshold):
    with pytest.raises(unmask.InputError, match="between 0 and 1"):
        unmask.wrap(LogisticRegression().fit(X, Y), threshold=threshold)


@pytest.mark.parametrize(
    ("probability", "threshold", "text"),
    [
        (0.215, 0.2, "21.5%, over the cut-off of 20%"),
        (0.2004, 0.2, "20.04%, over the cut-off of 20%"),
        (0.2, 0.2, "20%, at the cut-off of 20%"),
        (0.0003, 0.0005, "0.03%, under the cut-off of 0.05%"),
        (0.99999, 0.2, "over 99.9%, over the cut-off of 20%"),
    ],
)
def test_the_wording(probability, threshold, text):
    assert Cutoff(threshold, (0, 1)).against(probability) == text


@given(st.floats(0.001, 0.999), st.floats(0.001, 0.999))
def test_the_figures_shown_lie_on_the_side_that_is_stated(probability, threshold):
    shown, cutoff = (float(text[:-1]) for text in Cutoff(threshold, (0, 1)).percents(probability))
    assert np.sign(shown - cutoff) == np.sign(probability - threshold) or abs(probability - threshold) < 1e-8


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("named", [0, 1])
def test_a_row_on_the_cut_off_is_decided_by_the_users_own_comparison(dtype, width, named):
    def both(rows):
        second = (np.digitize(rows.a + rows.b, [-2, -1, -0.5, 0, 0.5, 1, 2]) + 1).astype(dtype) / dtype(9)
        return np.c_[1 - second, second]

    labels = np.array(["good", "bad"])
    for cut in [*np.unique(both(X)[:, named]).tolist(), 1 / 3, 2 / 3, 7 / 9, np.float64(4 / 9)]:
        handle = unmask.wrap(
            lambda rows: both(rows)[:, -width:], output="probability", labels=labels, threshold={labels[named]: cut}
        )
        own = np.where(both(X)[:, named] >= cut, labels[named], labels[1 - named])
        assert (decisions(handle)[1] == own).all()


@pytest.mark.parametrize("library", ["forest", "xgboost"])
def test_every_workflow_gives_a_tied_row_the_named_class(library, tmp_path):
    make = RandomForestClassifier if library == "forest" else pytest.importorskip("xgboost").XGBClassifier
    truth = (Y == "good").astype(int)
    model = make(n_estimators=3, max_depth=2, random_state=0).fit(X, truth)
    first = model.predict_proba(X)[:, 0]
    for value in np.unique(first)[2:-2][:4]:
        cut = float(str(value))  # as it prints, which for float32 is another number
        handle, own = unmask.wrap(model, threshold={0: cut}), np.where(first >= cut, 0, 1)
        tied = X[first == value][:3]
        assert (own[tied.index] == 0).all()
        assert unmask.performance(handle, X, truth)["accuracy"] == pytest.approx((own == truth).mean())
        assert (unmask.reasons(handle, tied, X, 0).to_frame().decision == 0).all()
        explanation = unmask.Explainer(handle, X[:50])(tied[:1])
        explanation.save(tmp_path / "tie.json")
        assert unmask.load(tmp_path / "tie.json").prediction == 0
        for option in unmask.counterfactuals(handle, tied[:1], X, margin=0, robust=False).options:
            assert model.predict_proba(pd.DataFrame([option.cells], columns=X.columns))[0, 0] < cut


def test_a_proof_counts_a_change_that_lands_on_the_cut_off():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 30, (200, 6)).astype(float), columns=list("abcdef"))
    needle = pd.DataFrame(np.full((2, 6), 7.0), columns=data.columns)
    around = pd.concat([needle[:1] + step * np.eye(6)[i] for i in range(6) for step in (-1, 1)])
    model = RandomForestClassifier(1, bootstrap=False, max_features=None, random_state=0)
    model.fit(pd.concat([needle, around]), [0, 1] + [0] * len(around))
    assert model.predict_proba(needle)[0, 1] == 0.5
    handle = unmask.wrap(model, threshold=0.5)
    result = unmask.counterfactuals(handle, data[:1], data, margin=0, robust=False, plausible=False, prove=True)
    assert model.predict_proba(result.inputs)[0, 1] >= 0.5


@pytest.mark.parametrize("as_function", [False, True])
def test_a_networks_tie_is_decided_in_float32(as_function):
    torch = pytest.importorskip("torch")
    rows, network = X.clip(0, 1).astype("float32"), torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Hardsigmoid())
    network[0].weight.data, network[0].bias.data = torch.tensor([[1.0, 0, 0]]), torch.tensor([-1.0])

    def call(batch):
        return network(torch.tensor(np.array(batch)))

    second = call(rows).detach().numpy()[:, 0]
    for named, own in enumerate([1 - second, second]):
        for cut in (float(str(value)) for value in own[:12]):
            handle = unmask.wrap(call if as_function else network, output="probability", threshold={named: cut})
            assert unmask.performance(handle, rows, np.where(own >= cut, named, 1 - named))["accuracy"] == 1
