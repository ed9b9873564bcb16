"""Shapley values and the check from a compiled model, against enumeration on the user's own call."""

import gc

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from oracles import brute_shapley
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask
from unmask.core.protocols import compiled_of
from unmask.methods.shapley.compiled import CompiledGame


def table(columns, rows=300):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.normal(size=(rows, columns - 1))).add_prefix("x").assign(kind=rng.choice(list("uvw"), rows))
    )
    return frame, frame.x0 + frame.x1 * frame.x2 + (frame.kind == "u") + rng.normal(size=rows) / 2


def piped(final):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler()), final)


def booster(kind=xgboost.XGBClassifier):
    return kind(n_estimators=10, max_depth=3, n_jobs=1)


def calibrated(columns, method="sigmoid"):
    frame, signal = table(columns)
    return CalibratedClassifierCV(piped(booster()), cv=3, method=method).fit(frame, signal > 0.5), frame


def vote():
    members = [("x", booster()), ("f", RandomForestClassifier(3, random_state=0)), ("l", LogisticRegression())]
    return piped(VotingClassifier(members, voting="soft"))


CLASSIFIERS = {
    "booster": lambda: piped(booster()),
    "linear": lambda: piped(LogisticRegression()),
    "sigmoid": lambda: CalibratedClassifierCV(piped(booster()), cv=3),
    "isotonic": lambda: CalibratedClassifierCV(piped(booster()), cv=3, method="isotonic"),
    "vote": vote,
}


def enumerated(predict, frame, row=100, background=12):
    def payoff(masks):
        rows = [frame[:background].assign(**frame.loc[row, kept]) for kept in masks]
        return predict(pd.concat(rows)).reshape(len(masks), -1).mean(axis=1)

    return brute_shapley(payoff, frame.shape[1])


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_exact_for_few_columns(name, classes):
    frame, signal = table(4)
    model = CLASSIFIERS[name]().fit(frame, np.digitize(signal, [0.5, 1.2][: classes - 1]))
    e = unmask.explain(model, frame[100:101], frame[:12], target=1, scale="probability", check=False)
    assert e.exact
    assert "compiled" in e.settings["estimator"]
    assert e.values == pytest.approx(enumerated(lambda rows: model.predict_proba(rows)[:, 1], frame), abs=1e-5)


def test_interactions_in_outer_units_equal_the_black_box():
    model, frame = calibrated(4)
    ours, theirs = (
        unmask.explain(model, frame[100:101], frame[:12], method=unmask.Shapley(True, box), check=False)
        for box in (False, True)
    )
    assert ours.interactions == pytest.approx(theirs.interactions, abs=1e-5)
    assert np.abs(theirs.interactions[1, 2]) > 1e-4


def test_many_columns_are_sampled_within_their_errors_whatever_the_seed():
    model, frame = calibrated(13)
    explain = lambda **options: unmask.explain(model, frame[100:101], frame[:20], **options)  # noqa: E731
    truth = explain(method=unmask.Shapley(black_box=True), budget=2**18, check=False)
    first, second = explain(seed=1), explain(seed=2)
    assert truth.exact
    assert not first.exact
    assert np.array_equal(first.values, second.values)
    assert (np.abs(first.values - truth.values) <= 4 * first.errors + 1e-6).all()
    assert first.base == pytest.approx(truth.base, abs=1e-6)
    assert first.calls < 1000


def test_a_row_has_the_same_values_alone_and_among_others():
    model, frame = calibrated(13)
    many = unmask.explain_many(model, frame[100:104], frame[:20], seed=3)
    one = unmask.explain(model, frame[102:103], frame[:20], target=True)
    assert many.values[2] == pytest.approx(one.values, abs=1e-7)
    assert many.errors[2] == pytest.approx(one.errors, abs=1e-7)
    assert many.base + many.values.sum(axis=1) == pytest.approx(model.predict_proba(frame[100:104])[:, 1])
    assert not many.exact


@pytest.mark.parametrize("name", ["booster", "sigmoid"])
def test_the_check_observes_what_the_model_gives(name):
    frame, signal = table(8)
    model = CLASSIFIERS[name]().fit(frame, signal > 0.5)
    ours = unmask.explain(model, frame[100:101], frame[:20])
    theirs = unmask.check(model, frame[100:101], ours.values, frame[:20])
    assert ours.check.curves["most_first"] == pytest.approx(theirs.curves["most_first"], abs=1e-5)
    assert ours.check.calls < theirs.calls / 2


def test_a_model_that_differs_from_its_trees_is_asked_instead():
    model, frame = calibrated(4)
    plain = model.predict_proba

    def overruled(rows):  # only for mixtures of the explained row and the background
        scores = plain(rows)
        scores[(rows.x0 == frame.x0[100]) & (rows.x1 != frame.x1[100])] = [0.01, 0.99]
        return scores

    model.predict_proba = overruled
    e = unmask.explain(model, frame[100:101], frame[:12], target=True)
    assert "compiled" not in e.settings["estimator"]
    assert e.values == pytest.approx(enumerated(lambda rows: overruled(rows)[:, 1], frame), abs=1e-6)


@pytest.fixture(scope="module")
def trees():
    frame, signal = table(80)
    frame = frame.assign(kind=frame.kind.astype("category"), x0=frame.x0.where(frame.x3 > -1))
    model = LGBMClassifier(n_estimators=30, min_child_samples=3, verbose=-1, n_jobs=1).fit(frame, signal > 0.5)
    total = compiled_of(unmask.wrap(model)).sums[0]
    return total.terms, total.encode(frame[:8])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(players=st.integers(1, 80), count=st.integers(1, 60), seed=st.integers(0, 99))
def test_mixtures_equal_walking_the_trees(trees, players, count, seed):
    (terms, cells), rng = trees, np.random.default_rng(seed)
    owners, references = rng.permutation(len(cells)) % players, rng.integers(7, size=count)
    masks = rng.random((count, players)) < 0.5
    mixed = np.where(masks.T[owners], cells[:, [7]], cells[:, references])
    assert terms.mixtures(owners, cells[:, 7], cells[:, :7])(masks, references) == pytest.approx(terms.predict(mixed))


def test_a_compiled_game_is_freed_without_the_garbage_collector():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=list("abcd"))
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, rows.a > rows.b)
    gc.collect()
    gc.disable()
    try:
        e = unmask.explain(model, rows[:1], rows[:50], scale="probability", target=True)
        assert "compiled" in e.settings["estimator"]
        assert not any(type(item) is CompiledGame for item in gc.get_objects())
    finally:
        gc.enable()
