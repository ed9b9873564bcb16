"""Shared Shapley values equal those from enumerating the user's own call."""

import numpy as np
import pandas as pd
import pytest
from oracles import brute_shapley
from sklearn.ensemble import HistGradientBoostingClassifier

from unmask.workflows.evaluation.attributions import background_of, shapley_values
from unmask.workflows.evaluation.evaluation import NotRun, open_evaluation

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 3)), columns=list("abc")).assign(d=pd.Categorical(RNG.choice(list("xy"), 200)))
SCORE = X.a + X.b * X.c * X.a + (X.d == "x")
TWO = HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=3).fit(X, SCORE > 0.5)
THREE = HistGradientBoostingClassifier(max_iter=5).fit(X, np.digitize(SCORE, [0, 1]))


def enumerated(predict, row, background):
    def payoff(mask):
        return predict(background.assign(**{name: X[name].array.take([row] * 64) for name in X.columns[mask]})).mean()

    return brute_shapley(lambda masks: list(map(payoff, masks)), X.shape[1])


@pytest.mark.parametrize(
    ("model", "asked", "scale", "predict"),
    [
        (TWO, "auto", "log-odds", TWO.decision_function),
        (TWO, "output", "probability", lambda rows: TWO.predict_proba(rows)[:, 1]),
        (THREE, "output", "probability", lambda rows: THREE.predict_proba(rows)[:, THREE.predict(X[7:8])[0]]),
        (lambda rows: TWO.predict_proba(rows), "auto", "probability", lambda rows: TWO.predict_proba(rows)[:, 1]),
    ],
)
def test_values_equal_enumeration(model, asked, scale, predict):
    labels = np.digitize(SCORE, [0, 1]) if model is THREE else SCORE > 0.5
    with open_evaluation(model, X, labels, np.random.default_rng(0)) as evaluation:
        found = shapley_values(evaluation, np.array([7, 3]), scale=asked)
        calls = evaluation.predictor.calls
        assert shapley_values(evaluation, np.array([3]), scale=asked).values.tolist() == found.values[1:].tolist()
        assert evaluation.predictor.calls == calls
    expected = enumerated(predict, 7, X.iloc[background_of(evaluation)])
    assert found.scale == scale
    assert found.values[0].sum() == pytest.approx(expected.sum())
    assert (np.abs(found.values[0] - expected) <= (1e-6 if found.errors is None else 3 * found.errors[0])).all()


def test_a_black_box_is_asked_about_the_first_rows_only():
    rows = pd.DataFrame(RNG.normal(size=(500, 40)))
    with open_evaluation(lambda r: 3 * r[:, 0], rows, None, np.random.default_rng(0)) as evaluation:
        found = shapley_values(evaluation, np.arange(500))
    assert 8 <= len(found.rows) < 500
    assert found.values[:, 0] == pytest.approx(3 * (rows[0][found.rows] - rows[0][background_of(evaluation)].mean()))
    assert not found.values[:, 1:].any()


def test_texts_have_no_columns():
    model, rng = lambda texts: np.array([len(text) for text in texts]), np.random.default_rng(0)
    with open_evaluation(model, ["a b", "c"], None, rng) as evaluation, pytest.raises(NotRun, match="columns"):
        shapley_values(evaluation, np.arange(2))
