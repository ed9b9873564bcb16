"""Labels reach the input and the class that the user meant, or are refused."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import unmask
from unmask.inputs.labels import classes_look_permuted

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
    with pytest.raises(unmask.InputError, match="fit another order far better"):
        unmask.audit(model, X, Y, budget=600)
    for handle, labels in ((model, 1 - Y), (unmask.wrap(model, labels=["1", "0"]), Y)):
        audit = unmask.audit(handle, X, labels, budget=600)
        assert audit.performance.value == pytest.approx(MODEL.score(X, Y))
        assert ("count from 0 through 'lived', 'perished'" in str(audit.notes)) == (handle is model)


def test_a_network_s_influence_doubts_labels_in_another_order():
    net = torch.nn.Linear(2, 2)
    net.load_state_dict({"weight": torch.tensor([[-2.0, 0], [2, 0]]), "bias": torch.zeros(2)})
    x = torch.tensor(X.to_numpy(), dtype=torch.float32)
    assert not unmask.influence(net, (x, Y), x[:1]).doubt
    assert "another order" in unmask.influence(net, (x, 1 - Y), x[:1]).doubt


@pytest.mark.parametrize("classes", [2, 10, 500])
def test_a_model_that_guesses_or_never_varies_is_not_taken_for_a_misnumbered_one(classes):
    rng = np.random.default_rng(classes)
    assert not any(classes_look_permuted(*rng.integers(classes, size=(2, 400))) for _ in range(20))
    assert not classes_look_permuted(1 * (rng.random(400) < 0.1), np.ones(400, int))


def test_influence_reads_records_as_rows():
    expected = unmask.influence(MODEL, (X, Y), X[:3], check=False).scores
    found = unmask.influence(MODEL, X.assign(label=Y).to_dict("records"), X[:3].to_dict("records"), check=False)
    np.testing.assert_allclose(found.scores, expected)


def test_a_function_that_is_not_told_the_class_gets_a_note():
    methods = {"blind": lambda x: [1.0, 0], "told": lambda x, target: [1.0, 0]}
    assert "not passed to 'blind'" in str(unmask.compare(MODEL, X[:6], methods).notes)
    assert "not told" not in str(unmask.compare(MODEL, X[:6], methods, target=1).notes)
