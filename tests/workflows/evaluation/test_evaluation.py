"""An Evaluation holds what the user's own calls give."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import unmask
from unmask.workflows.evaluation.evaluation import NotRun, open_evaluation

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
Y = np.where(X.a + X.b * X.c > 0, "yes", "no")
MARKS = (X + X.shift(1, fill_value=0) > 0).set_axis(["red", "green", "blue"], axis=1)


def evaluate(model, labels):
    with open_evaluation(model, X, labels, np.random.default_rng(0)) as evaluation:
        return evaluation, evaluation.answers


def test_classes_are_chosen_at_the_models_cut_off():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, Y)
    evaluation, answers = evaluate(model, Y)
    assert answers.scores == pytest.approx(model.predict_proba(X))
    assert evaluation.errors.tolist() == (model.predict(X) != Y).tolist()


def test_a_classifier_without_probabilities_ranks_by_its_margin():
    model = LinearSVC().fit(X, Y)
    evaluation, answers = evaluate(model, Y)
    assert answers.ranking[:, 1] == pytest.approx(model.decision_function(X))
    assert not evaluation.has_probabilities


@pytest.mark.parametrize(
    "labels",
    [
        MARKS,
        MARKS.to_numpy(int),
        MARKS.to_numpy(int).tolist(),
        [set(np.flatnonzero(row).tolist()) for row in MARKS.to_numpy()],
    ],
)
def test_several_labels_in_any_form(labels):
    model = OneVsRestClassifier(LogisticRegression()).fit(X, MARKS)
    evaluation, answers = evaluate(model, labels)
    assert evaluation.task == "multi-label"
    assert np.array_equal(answers.choices, model.predict(X))
    assert np.array_equal(evaluation.truth, MARKS)


def test_columns_of_labels_are_matched_by_name():
    model = unmask.wrap(OneVsRestClassifier(LogisticRegression()).fit(X, MARKS), labels=list(MARKS))
    assert np.array_equal(evaluate(model, MARKS.iloc[:, ::-1])[0].truth, MARKS)


def test_no_row_is_asked_about_twice_and_labels_are_optional():
    model = Ridge().fit(X, X.a)
    evaluation, _ = evaluate(model, None)
    calls = evaluation.predictor.calls
    assert evaluation.answers_for(np.array([3, 3, 5])).choices == pytest.approx(model.predict(X)[[3, 3, 5]])
    assert evaluation.predictor.calls == calls
    with pytest.raises(NotRun, match="no labels"):
        _ = evaluation.errors


@pytest.mark.parametrize("score", [lambda x: 600 + 30 * x.a, lambda x: 100 / (1 + np.exp(-x.a)), lambda x: 3 * x.a])
def test_a_score_is_not_taken_for_log_odds_unless_it_is_said_to_be(score):
    with pytest.raises(unmask.ModelError, match="score outside 0 to 1"):
        evaluate(score, Y)
    answers = evaluate(unmask.wrap(score, output="logits", labels=["no", "yes"]), Y)[1]
    assert answers.scores[:, 1] == pytest.approx(1 / (1 + np.exp(-score(X).to_numpy())))


@pytest.mark.parametrize(("labels", "kind"), [(Y, "logits"), (MARKS[["red", "green"]], "multi-label")])
def test_several_scores_are_not_taken_for_logits_unless_they_are_said_to_be(labels, kind):
    def scores(x):
        return np.c_[-3 * x.a, 3 * x.a]

    with pytest.raises(unmask.ModelError, match=f'output="{kind}"'):
        evaluate(scores, labels)
    answers = evaluate(unmask.wrap(scores, output=kind, labels=sorted(set(labels), key=len)), labels)[1]
    assert answers.scores[:, 1] == pytest.approx(1 / (1 + np.exp((-6 if labels is Y else -3) * X.a.to_numpy())))


def test_separate_probabilities_are_not_scored_against_one_column_of_classes():
    def risk_and_loss(x):
        return 1 / (1 + np.exp(-x[["a", "b"]].to_numpy()))

    with pytest.raises(unmask.ModelError, match="do not add up to 1"):
        evaluate(risk_and_loss, (X.a > 0).astype(int))
    sets = [{0} if a > 0 else {1} for a in X.a]
    assert evaluate(risk_and_loss, sets)[1].scores == pytest.approx(risk_and_loss(X))


def test_log_probabilities_need_no_declaration():
    model = LogisticRegression().fit(X, Y)
    assert evaluate(model.predict_log_proba, Y)[1].scores == pytest.approx(model.predict_proba(X))
