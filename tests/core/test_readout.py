import numpy as np
import pytest
from scipy.special import expit, logit, softmax

import unmask
from unmask.core.readout import Readout

X = np.array([0.5, -1.0, 2.0])
SHARES = softmax(X)


def explain(function, output=None, labels=None, **options):
    return unmask.explain(unmask.wrap(function, labels, output), X, check=False, **options)


@pytest.mark.parametrize(
    ("function", "output", "scale", "named", "expected"),
    [
        (lambda x: x, "logits", "auto", "log-odds", logit(SHARES[0])),
        (lambda x: x, "logits", "probability", "probability", SHARES[0]),
        (lambda x: x, "logits", "margin", "margin", 0.5),
        (lambda x: x, "multi-label", "probability", "probability", expit(0.5)),
        (lambda x: x, "multi-label", "log-odds", "log-odds", 0.5),
        (lambda x: x, None, "auto", "raw", 0.5),
        (lambda x: softmax(x, axis=1), None, "auto", "raw", SHARES[0]),
        (lambda x: softmax(x, axis=1), None, "log-odds", "log-odds", logit(SHARES[0])),
        (lambda x: softmax(x, axis=1), "probability", "auto", "probability", SHARES[0]),
        (lambda x: x[:, 2], "logits", "auto", "log-odds", -2),
        (lambda x: x[:, 2], "logits", "margin", "margin", -2),
        (lambda x: x[:, 2], "logits", "raw", "raw", -2),
        (lambda x: x[:, 2], "logits", "probability", "probability", expit(-2)),
        (lambda x: expit(x[:, 2]), "probability", "log-odds", "log-odds", -2),
    ],
)
def test_the_first_class_on_each_scale(function, output, scale, named, expected):
    e = explain(function, output, scale=scale, target=0)
    assert (e.scale, e.output) == (named, pytest.approx(expected))
    assert e.values[2] < 0 or e.values[0] > 0


def test_log_odds_stay_exact_where_probabilities_round_to_one():
    assert explain(lambda x: 500 * x[:, 1:], "logits").output == pytest.approx(1500)


@pytest.mark.parametrize(
    ("labels", "target", "index"),
    [
        (["a", "b", "c"], None, 2),
        (["a", "b", "c"], " B", 1),
        (["a", "b", "c"], 1, 1),
        ([3, 1, 2], 1, 1),
        ([3, 2, 1], "1", 2),
        (["2", "0", "1"], 1, 2),
    ],
)
def test_a_target_is_a_label_first_and_a_position_only_where_no_label_is_a_number(labels, target, index):
    e = explain(lambda x: x, "logits", labels, target=target, scale="margin")
    assert (e.target, e.prediction, e.output) == (labels[index], labels[2], X[index])
    assert dict(e.probabilities) == pytest.approx(dict(zip(labels, SHARES, strict=True)))


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda x: x, {"labels": [1, 2, 3], "target": 0}, "no class or output 0"),
        (lambda x: x, {"labels": ["a", "b"]}, "3 outputs, but 2 labels"),
        (lambda x: x, {"labels": ["a", "a", "b"]}, "must differ"),
        (lambda x: x, {"scale": "odds"}, "no scale 'odds'"),
        (lambda x: x, {"scale": "probability"}, "no probability scale"),
        (lambda x: x, {"output": "probability"}, "outside 0 to 1"),
        (lambda x: 1 - x[:, 0] - x[:, 1] - 1, {"scale": "log-odds"}, "outside 0 to 1"),
        (lambda x: x * np.nan, {}, "NaN"),
        (lambda x: ["yes"] * len(x), {}, "not an array of numbers"),
        (lambda x: x.sum(), {}, "for a batch of"),
    ],
)
def test_outputs_that_cannot_be_read_as_asked_are_refused(function, options, cause):
    with pytest.raises(unmask.UnmaskError, match=cause):
        explain(function, **options)


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("outputs", [[0.3], [0.2, 0.5, 0.3]])
@pytest.mark.parametrize(
    ("kind", "scale"),
    [(kind, scale) for kind in ("logits", "probability", "multi-label") for scale in ("log-odds", "probability", "raw")]
    + [("margin", "margin")],
)
def test_slopes_are_the_derivatives_of_scores(kind, scale, outputs, index):
    readout = Readout(kind, scale, index % len(outputs) if kind == "multi-label" else index)
    outputs, steps = np.array([outputs]), 1e-6 * np.eye(len(outputs))
    differences = (readout(outputs + steps) - readout(outputs - steps)) / 2e-6
    np.testing.assert_allclose(readout.gradient(outputs)[0], differences, atol=1e-6)
