"""Labels reach the input and the class that the user meant, or are refused."""

import re

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import unmask
from unmask.cli.main import main
from unmask.inputs.labels import better_order

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 2)), columns=["a", "b"])
Y = (X.a + RNG.normal(0, 0.3, 120) > 0) * 1
MODEL = LogisticRegression().fit(X, Y)
SORTED = X.sort_values("b")


@pytest.mark.parametrize(
    "call",
    [
        lambda: unmask.audit(MODEL, SORTED, Y),
        lambda: unmask.audit(MODEL, X, Y, train=(SORTED, Y)),
        lambda: unmask.audit(MODEL, X, Y, sensitive=SORTED.b > 0),
        lambda: unmask.compare(MODEL, SORTED, labels=Y),
        lambda: unmask.influence(MODEL, (SORTED, Y)),
        lambda: unmask.influence(MODEL, (X, Y), sample_weight=SORTED.b.abs()),
    ],
)
def test_the_same_index_in_another_order_is_refused(call):
    with pytest.raises(unmask.InputError, match="index in another order"):
        call()


def test_an_unrelated_index_pairs_by_position():
    audit = unmask.audit(MODEL, X[60:], Y[60:].reset_index(drop=True), budget=500)
    assert audit.performance.value == pytest.approx(MODEL.score(X[60:], Y[60:]))


def test_a_renamed_class_keeps_its_number():
    model = LogisticRegression().fit(X, Y + 1)
    named = unmask.wrap(model, labels=["good", "bad"])
    assert unmask.audit(named, X, Y + 1, budget=600).performance.value == pytest.approx(model.score(X, Y + 1))
    traced = unmask.influence(named, (X, Y + 1), (X[:1], [1]), check=False)
    assert traced.tests[0].label == "good"
    np.testing.assert_allclose(traced.scores, unmask.influence(model, (X, Y + 1), (X[:1], [1]), check=False).scores)


def test_numbers_in_another_order_than_the_classes_stop_an_audit():
    model = LogisticRegression().fit(X, Y.map({1: "lived", 0: "perished"}))
    with pytest.raises(unmask.InputError, match="fit another order better"):
        unmask.audit(model, X, Y, budget=600)
    for handle, labels in ((model, 1 - Y), (unmask.wrap(model, labels=["1", "0"]), Y)):
        audit = unmask.audit(handle, X, labels, budget=600)
        assert audit.performance.value == pytest.approx(MODEL.score(X, Y))
        assert ("count from 0 through 'lived', 'perished'" in str(audit.notes)) == (handle is model)


LOANS = pd.DataFrame(RNG.normal(size=(600, 2)), columns=["a", "b"])
BAD = (LOANS.a + RNG.normal(0, 2, 600) > 2) * 1  # so rare and noisy that the model seldom answers "bad"
NAMES = BAD.map({1: "bad", 0: "good"})
NAMED, NUMBERED = LogisticRegression().fit(LOANS, NAMES), LogisticRegression().fit(LOANS[["a"]], BAD)


@pytest.mark.parametrize(
    "call",
    [
        lambda: unmask.fairness(NAMED, LOANS, BAD, LOANS.b > 0, favourable="good"),
        lambda: unmask.performance(NAMED, LOANS, BAD == 1),
        lambda: unmask.performance(NAMED, LOANS[:200], NAMES[:200], train=(LOANS[200:], BAD[200:])),
        lambda: unmask.slices(NAMED, LOANS, BAD),
        lambda: unmask.importance(NAMED, LOANS, BAD),
        lambda: unmask.audit(NAMED, LOANS, BAD),
        lambda: unmask.review(NAMED, LOANS, BAD),
        lambda: unmask.influence(NAMED, (LOANS, BAD)),
        lambda: unmask.challenge(NAMED, NUMBERED, LOANS, BAD),
        lambda: unmask.challenge(NUMBERED, NAMED, LOANS, BAD),
        lambda: unmask.challenge(NAMED, NUMBERED, LOANS, NAMES),
    ],
)
def test_an_inverted_match_stops_every_call_though_the_model_seldom_gives_the_rare_class(call):
    with pytest.raises(unmask.InputError, match="another order"):
        call()


def test_inverted_columns_stop_a_multi_label_model():
    def model(rows):
        return 1 / (1 + np.exp(-rows.to_numpy()))

    handle, marks = unmask.wrap(model, output="probability"), (LOANS > 0).set_axis(["x", "y"], axis=1)
    assert unmask.performance(handle, LOANS, marks)["accuracy"] == 1
    with pytest.raises(unmask.InputError, match="--labels x,y"):
        unmask.performance(handle, LOANS, marks[["y", "x"]])


@pytest.mark.parametrize("labels", [BAD, BAD == 1, NAMES], ids=["numbers", "booleans", "names"])
@pytest.mark.parametrize("step", [1, -1])
def test_the_option_that_a_refused_challenge_names_works(labels, step, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOANS.assign(y=labels).to_csv("loans.csv", index=False)
    joblib.dump(NAMED, "named.joblib"), joblib.dump(NUMBERED, "numbered.joblib")
    command = ["challenge", *["named.joblib", "numbered.joblib"][::step], "loans.csv", "--label", "y", "--trust-pickle"]
    assert main(command) == 2
    fix = re.search(r"(--\S*labels)\s+(\S+)\.", capsys.readouterr().err).groups()
    assert main([*command, *fix, "-o", "found.json"]) == 0
    areas = [roc_auc_score(BAD, scores) for scores in (NAMED.predict_proba(LOANS)[:, 0], LOANS.a)][::step]
    assert unmask.load("found.json").differences["auc"].change.value == pytest.approx(areas[1] - areas[0])


def test_a_network_s_influence_doubts_labels_in_another_order():
    net = torch.nn.Linear(2, 2)
    net.load_state_dict({"weight": torch.tensor([[-2.0, 0], [2, 0]]), "bias": torch.zeros(2)})
    x = torch.tensor(X.to_numpy(), dtype=torch.float32)
    assert not unmask.influence(net, (x, Y), x[:1]).doubt
    assert "another order" in unmask.influence(net, (x, 1 - Y), x[:1]).doubt


@pytest.mark.parametrize("classes", [2, 10, 500])
def test_a_model_that_guesses_or_never_varies_is_not_taken_for_a_misnumbered_one(classes):
    rng = np.random.default_rng(classes)
    assert sum(better_order(*rng.integers(classes, size=(2, 400))) is not None for _ in range(40)) <= 3
    assert better_order(1 * (rng.random(400) < 0.1), np.ones(400, int)) is None


def test_influence_reads_records_as_rows():
    expected = unmask.influence(MODEL, (X, Y), X[:3], check=False).scores
    found = unmask.influence(MODEL, X.assign(label=Y).to_dict("records"), X[:3].to_dict("records"), check=False)
    np.testing.assert_allclose(found.scores, expected)


def test_a_function_that_is_not_told_the_class_gets_a_note():
    methods = {"blind": lambda x: [1.0, 0], "told": lambda x, target: [1.0, 0]}
    assert "not passed to 'blind'" in str(unmask.compare(MODEL, X[:6], methods).notes)
    assert "not told" not in str(unmask.compare(MODEL, X[:6], methods, target=1).notes)


def test_inverted_flags_are_refused_on_a_few_rows():
    scores, flags = NAMED.predict_proba(LOANS)[:, 1], np.asarray(BAD)
    rows = np.r_[np.flatnonzero(flags == 1)[:3], np.flatnonzero(flags == 0)[:3]]
    assert roc_auc_score(flags[rows], scores[rows]) < 0.5
    with pytest.raises(unmask.InputError, match="another order"):
        unmask.performance(NAMED, LOANS.iloc[rows], flags[rows])


def test_one_threshold_is_not_put_on_two_different_classes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOANS.assign(y=NAMES).to_csv("loans.csv", index=False)
    joblib.dump(NAMED, "named.joblib"), joblib.dump(NUMBERED, "numbered.joblib")
    command = "challenge named.joblib numbered.joblib loans.csv --label y --trust-pickle --challenger-labels good,bad"
    assert main([*command.split(), "--threshold", "0.3"]) == 2 and "CLASS=P" in capsys.readouterr().err
    assert main([*command.split(), "--threshold", "bad=0.3"]) == 0
