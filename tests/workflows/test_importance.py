"""Permutation importance equals scikit-learn's, whichever route the model takes."""

import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import unmask
from unmask.workflows.importance import api, permuted
from unmask.workflows.importance.result import Importance, PartImportance

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(900, 3)), columns=list("abc")).assign(d=pd.Categorical(RNG.choice(list("xyz"), 900)))
SCORE = X.a + X.a * X.b + (X.d == "y") + RNG.normal(size=900) / 2
X = X.assign(b=X.b.mask(RNG.random(900) < 0.1))
TWO, THREE = np.where(SCORE > 0.3, "yes", "no"), np.digitize(SCORE, [-0.3, 0.8])
MARKS = np.column_stack([SCORE > 0, X.c + X.a > 0]).astype(int)
# Scores that differ only by rounding are ties.
AUC = make_scorer(
    lambda y, scores: roc_auc_score(y, scores.round(11)), response_method=("predict_proba", "decision_function")
)
SCORING = {"auc": AUC, "log_loss": "neg_log_loss", "brier": "neg_brier_score"}
SCORING |= {"rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error"}


def encoded(*steps):
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["d"]), remainder=SimpleImputer())
    return make_pipeline(encoder, *steps)


def boosted():
    return HistGradientBoostingClassifier(max_iter=8)


@pytest.mark.parametrize(
    ("model", "labels", "metric", "compiled"),
    [
        (boosted(), TWO, "auc", True),
        (boosted(), THREE, "accuracy", True),
        (boosted(), THREE, "log_loss", True),
        (LGBMClassifier(n_estimators=8, verbose=-1), TWO, "auc", True),
        (HistGradientBoostingRegressor(max_iter=8, loss="poisson"), np.exp(SCORE / 3), "rmse", True),
        (FixedThresholdClassifier(boosted(), threshold=0.35), TWO, "accuracy", True),
        (CalibratedClassifierCV(boosted(), cv=2), SCORE > 0, "brier", True),
        (
            CalibratedClassifierCV(encoded(DecisionTreeClassifier(max_depth=4)), cv=2, method="isotonic"),
            TWO,
            "auc",
            None,
        ),
        (encoded(DecisionTreeClassifier(max_depth=3)), TWO, "auc", True),  # full of ties
        (encoded(RandomForestClassifier(5, random_state=0)), TWO, "auc", True),  # over 64 leaves
        (encoded(DecisionTreeRegressor(random_state=0)), SCORE, "r2", True),
        (encoded(LinearRegression()), SCORE, "mae", True),
        (encoded(LinearSVC()), TWO, "auc", True),
        (encoded(OneVsRestClassifier(LogisticRegression())), MARKS, "auc", None),
        (encoded(PCA(3), LogisticRegression()), TWO, "auc", False),
        (encoded(KNeighborsClassifier()), THREE, "accuracy", False),
    ],
)
def test_losses_equal_scikit_learns(model, labels, metric, compiled, monkeypatch):
    model.fit(X[:600], labels[:600])
    if compiled:
        monkeypatch.setattr(api, "from_predictions", None)
    found = unmask.importance(model, X[600:], labels[600:], metric=metric, repeats=3, seed=4).to_frame()
    scoring = "roc_auc" if labels is MARKS else SCORING.get(metric, metric)
    expected = permutation_importance(model, X[600:], labels[600:], scoring=scoring, n_repeats=3, random_state=4)
    assert found.importance[X.columns].to_numpy() == pytest.approx(expected.importances_mean, abs=1e-9)


def test_groups_move_together_also_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(permuted, "_CELLS", 1)
    model = HistGradientBoostingRegressor(max_iter=8).fit(X, SCORE)
    found = unmask.importance(model, X, SCORE, parts={"pair": ["a", "d"]}, repeats=1).to_frame().importance
    [donors] = permuted.permutations(len(X), 1, 0)
    for part, columns in {"pair": "ad", "b": "b", "c": "c"}.items():
        mixed = X.assign(**{name: X[name].array.take(donors) for name in columns})
        assert found[part] == pytest.approx(model.score(X, SCORE) - model.score(mixed, SCORE))


def test_intervals_cover_the_true_loss():
    covered = 0
    for seed in range(40):
        rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(200, 3)), columns=list("abe"))
        found = unmask.importance(lambda r: r.a + 0 * r.b, rows[["a", "b"]], rows.a + rows.e, metric="rmse").parts
        covered += found[0].low < np.sqrt(3) - 1 < found[0].high
        assert (found[1].name, found[1].loss, found[1].high, found[1].shapley) == ("b", 0, 0, 0)
    assert covered >= 35


def test_remarks_name_a_column_that_is_used_in_vain_and_no_other(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 4)), columns=["big", "small", "vain", "wrong"])
    labels = 2 * rows.big + rows.small - rows.wrong
    result = unmask.importance(lambda r: 2 * r.big + r.small + r.vain + r.wrong / 2, rows, labels)
    assert result.remarks == {"vain": "helps less", "wrong": "harms"}
    assert [concern.level for concern in result.concerns] == ["low"]
    assert "“big” costs most" in result.headline
    assert unmask.load(result.save(tmp_path / "saved.json")).to_html() == result.to_html()
    assert not unmask.importance(lambda r: 2 * r.big + r.small - r.wrong, rows, labels).remarks


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "r2"}, "one of 'auc'"),
        ({"repeats": 0}, "repeats"),
        ({"labels": np.full(900, "no")}, "different labels"),
        ({"labels": None}, "no labels"),
        ({"parts": {"g": ["nothing"]}}, "nothing"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(unmask.InputError, match=message):
        unmask.importance(boosted().fit(X, TWO), X, **{"labels": TWO} | options)


@pytest.mark.parametrize(("errors", "named"), [([1, 1, 1], "abc"), ([14, 1, 1], "a"), ([1, 9, 1], "a"), ([40] * 3, "")])
def test_the_headline_skips_no_column_in_its_order(errors, named):
    losses = zip("abc", (30, 20, 10), errors, strict=True)
    parts = tuple(PartImportance(name, loss, loss - 2 * e, loss + 2 * e, 1, 0) for name, loss, e in losses)
    headline = Importance(parts, "rmse", 1, 5, 100, "raw", 100, "model", 100).headline
    assert "".join(re.findall("“(.)”", headline)) == named and ("in doubt" in headline) == (errors[0] == 14)
