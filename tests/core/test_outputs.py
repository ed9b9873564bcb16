"""What outputs mean comes from evidence, and without any they are plain numbers."""

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputClassifier
from torch import nn

import unmask

ROWS = np.random.default_rng(0).normal(size=(200, 4)).astype("float32")
X = ROWS[0]


def network(*last, outputs=3, gain=1.0):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, outputs), *last)
    net[0].weight.data *= gain
    return net


def answer(net):
    return net(torch.tensor(X)[None])[0].detach().numpy()


@pytest.mark.parametrize(("last", "outputs"), [((), 3), ((nn.Sigmoid(),), 3), ((nn.Sigmoid(),), 1), ((nn.Tanh(),), 2)])
def test_a_network_without_evidence_gives_plain_numbers(last, outputs):
    net = network(*last, outputs=outputs)
    e = unmask.explain(net, X, target=0)
    assert (e.scale, e.prediction, e.probabilities) == ("raw", None, ())
    assert e.output == pytest.approx(answer(net)[0])
    assert "The model's output" in e.summary() and "class 0" not in e.summary()


@pytest.mark.parametrize(
    ("last", "output", "scale"),
    [
        ((nn.Softmax(1),), None, "auto"),
        ((nn.LogSoftmax(1),), None, "auto"),
        ((), "logits", "auto"),
        ((), None, "log-odds"),
    ],
)
def test_evidence_makes_outputs_compete(last, output, scale):
    e = unmask.explain(unmask.wrap(network(*last), output=output), X, target=0, scale=scale)
    assert (e.scale, e.output) == ("log-odds", pytest.approx(logit(softmax(answer(network()))[0]), abs=1e-5))


@pytest.mark.parametrize("output", [None, "probability", "multi-label"])
@pytest.mark.parametrize("method", ["shapley", "integrated_gradients"])
def test_independent_sigmoids_never_compete(output, method):
    e = unmask.explain(unmask.wrap(network(nn.Sigmoid()), output=output), X, target=1, scale="log-odds", method=method)
    assert_allclose(e.values, network()[0].weight[1].detach().numpy() * X, atol=1e-4)
    assert e.multi_label and dict(e.probabilities)[1] == pytest.approx(expit(answer(network())[1]))


def test_saturated_sigmoids_that_sum_to_one_are_no_softmax():
    net = network(nn.Sigmoid(), outputs=2, gain=0)
    net[0].bias.data = torch.tensor([14.0, -15.0])
    assert unmask.explain(net, X).prediction is None


def test_logits_between_zero_and_one_stay_logits():
    net = network(outputs=2, gain=0.01)
    net[0].bias.data = torch.tensor([0.2, 0.6])
    e = unmask.explain(net, X, scale="probability")
    assert e.output == pytest.approx(softmax(answer(net))[1])


@pytest.mark.parametrize(
    "head",
    [
        lambda logits: torch.cat([logits[:, :1].sigmoid(), logits[:, 1:].sigmoid()], 1),
        lambda logits: (logits.sigmoid() + logits.flip(1).sigmoid()) / 2,
        lambda logits: 1 / (1 + torch.exp(-logits)),
    ],
)
def test_sigmoids_count_wherever_they_follow_the_last_weights(head):
    net = network()
    net.register_forward_hook(lambda layer, arguments, logits: head(logits))
    assert unmask.explain(net, X, target=0, scale="probability").output == pytest.approx(answer(net)[0])


def test_log_sigmoids_are_no_logits():
    with pytest.raises(unmask.InputError, match="no probability scale"):
        unmask.explain(network(nn.LogSigmoid()), X, scale="probability")


def test_a_classifier_that_does_not_list_its_classes_is_no_regressor():
    class Nameless:
        def predict(self, rows):
            return np.full(len(rows), 7)

        predict_proba = predict

    with pytest.raises(unmask.ModelError, match="without `classes_`"):
        unmask.explain(Nameless(), X)


def test_a_function_that_sums_to_one_on_this_input_alone_has_no_classes():
    e = unmask.explain(lambda rows: rows[:, :2], np.array([1.0, 0, 5, 5]), background=ROWS[:3])
    assert (e.prediction, e.probabilities, e.output) == (None, (), 1)


@pytest.mark.parametrize("features_first", [True, False])
def test_a_tuple_is_read_at_the_head_and_not_at_the_features(features_first):
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(4, 8), nn.Linear(8, 3)

        def forward(self, x):
            features = self.body(x).relu()
            return (features, self.head(features))[:: 1 if features_first else -1]

    net = Both()
    if features_first:
        for model in (net, lambda rows: net(torch.tensor(rows))):
            with pytest.raises(unmask.ModelError, match="more than one item"):
                unmask.explain(model, X)
    e = unmask.explain(unmask.wrap(net, list("abc") if features_first else None, "logits"), X, scale="margin")
    assert e.output == pytest.approx(net(torch.tensor(X)[None])[features_first].max().item())


def test_cluster_numbers_are_never_amounts():
    kmeans = KMeans(3, random_state=0).fit(ROWS)
    session = onnxruntime.InferenceSession(to_onnx(kmeans, ROWS[:1]).SerializeToString())
    for method in (kmeans.predict, GaussianMixture(2, random_state=0).fit(ROWS).predict):
        e = unmask.explain(method, ROWS[0], ROWS)
        assert (e.prediction, e.output) == (method(ROWS[:1])[0], 1)
    with pytest.raises(unmask.ModelError, match="cluster numbers"):
        unmask.explain(session, ROWS[0], ROWS)


def test_an_outlier_flag_is_a_class():
    forest = IsolationForest(n_estimators=5, random_state=0).fit(ROWS)
    e = unmask.explain(forest.predict, X, ROWS[:3])
    assert (e.prediction, e.output) == (forest.predict(ROWS[:1])[0], 1)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(5, random_state=0),
        MultiOutputClassifier(FixedThresholdClassifier(LogisticRegression(C=0.02), threshold=0.3)),
    ],
)
def test_each_label_is_said_to_be_given_as_predict_gives_it(model, tmp_path):
    model.fit(ROWS, (ROWS[:, :3] > 0) * 1)
    rows = np.vstack([ROWS[:6], -3 * np.ones(4)])
    given = model.predict(rows)
    assert not given[-1].any()
    unmask.explain_many(model, rows, ROWS[:1], target=1, check=False).save(tmp_path / "many.json")
    for e, labels in zip(unmask.load(tmp_path / "many.json"), given, strict=True):
        assert f"The model {'gave' if labels[1] else 'did not give'} label 1" in e.summary()
        assert "answered" not in e.summary() and "did not choose" not in e.summary()
        assert labels[e.prediction] if labels.any() else e.prediction is None


def test_probabilities_outside_zero_to_one_are_refused():
    class Broken(LogisticRegression):
        def predict_proba(self, rows):
            return 3 * super().predict_proba(rows)

    with pytest.raises(unmask.ModelError, match="outside 0 to 1"):
        unmask.explain(Broken().fit(ROWS, ROWS[:, 0] > 0), X, ROWS[:5])
