"""A challenger's differences, against each model's own calls and planted changes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import unmask

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc"))
X["twin"] = X.a + rng.normal(size=2000) / 10
SIGNAL = 2 * X.a + X.b / 2 + rng.normal(size=2000)
Y = np.where(SIGNAL > 0, "yes", "no")


def on(*columns):
    return make_pipeline(make_column_transformer(("passthrough", list(columns))), LogisticRegression()).fit(X, Y)


def test_differences_are_paired_and_the_rows_are_those_of_the_models_own_predict():
    old, new = on("a"), on("a", "b")
    found = unmask.challenge(old, new, X, Y)
    areas = [roc_auc_score(Y, model.decision_function(X)) for model in (old, new)]
    change = found.differences["auc"].change
    alone = unmask.performance(old, X, Y).metrics["auc"]
    assert change.value == pytest.approx(areas[1] - areas[0])
    assert change.high - change.low < alone.high - alone.low  # unpaired, it would be wider
    assert found.winner() == found.winner("brier") == "challenger"
    differs = old.predict(X) != new.predict(X)
    assert sorted(found.rows) == np.flatnonzero(differs).tolist()
    assert found.disagreement.challenger_better == np.sum(differs & (new.predict(X) == Y))


def test_classes_in_another_order_are_matched_and_a_copy_differs_in_nothing():
    model = on("a", "b")
    turned = unmask.wrap(lambda rows: model.predict_proba(rows)[:, ::-1], labels=["yes", "no"], output="probability")
    found = unmask.challenge(model, turned, X, Y)
    assert found.to_frame().difference.abs().max() < 1e-12
    assert (len(found.rows), found.winner(), found.concerns) == (0, None, ())


def test_predicting_alike_for_different_reasons_is_a_finding():
    found = unmask.challenge(on("a", "b"), on("twin", "b"), X, Y)
    (concern,) = (concern for concern in found.concerns if "different reasons" in concern.text)
    assert concern.level == "medium"
    assert set(found.reasons.parts[:2]) == {"a", "twin"}


def test_a_planted_segment_of_disagreement_between_regressors():
    model = Ridge().fit(X[["a", "b"]], SIGNAL)
    found = unmask.challenge(
        lambda rows: model.predict(rows[["a", "b"]]),
        lambda rows: model.predict(rows[["a", "b"]]) + 5 * (rows.c > 1.3),
        X,
        SIGNAL,
    )
    assert sorted(found.rows) == np.flatnonzero(X.c > 1.3).tolist()
    assert "c" in found.segments[0].description
    assert found.winner() == "model"


def test_a_challenger_of_another_kind_is_named():
    with pytest.raises(unmask.InputError, match="the challenger"):
        unmask.challenge(on("a"), Ridge().fit(X, SIGNAL), X, Y)
    with pytest.raises(unmask.InputError, match="'b', which the challenger needs"):
        unmask.challenge(on("a"), on("a", "b"), X[["a"]], Y)
