"""Each metric equals scikit-learn's on the model's own predictions, and its interval covers the truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import unmask

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(600, 3)).round(1), columns=list("abc"))
SIGNAL = (X.a + X.b * X.c + rng.normal(size=600)).to_numpy()
RISK = np.where(SIGNAL > 1, "bad", "good")


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_binary_classifier_at_its_cut_off(positive):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.3, pos_label=positive).fit(X, RISK)
    found = unmask.performance(model, X, RISK)
    truth, given = positive == RISK, model.predict(X) == positive
    chances = model.predict_proba(X)[:, list(model.classes_).index(positive)]
    false, true, _ = sk.roc_curve(truth, chances)
    assert dict(found) == pytest.approx(
        {
            "auc": sk.roc_auc_score(truth, chances),
            "gini": 2 * sk.roc_auc_score(truth, chances) - 1,
            "ks": np.abs(true - false).max(),
            "accuracy": sk.accuracy_score(truth, given),
            "balanced_accuracy": sk.balanced_accuracy_score(truth, given),
            "precision": sk.precision_score(truth, given),
            "recall": sk.recall_score(truth, given),
            "specificity": sk.recall_score(~truth, ~given),
            "f1": sk.f1_score(truth, given),
            "brier": sk.brier_score_loss(truth, chances),
            "log_loss": sk.log_loss(truth, chances),
        }
    )
    assert np.array_equal(found.confusion, sk.confusion_matrix(RISK, model.predict(X)))
    observed, stated = calibration_curve(truth, chances, n_bins=10, strategy="quantile")
    assert found.calibration[:, 0] == pytest.approx(stated)
    assert [rate.value for rate in found.observed_rates()] == pytest.approx(observed)


def test_a_classifier_without_probabilities_has_an_auc_and_no_brier_score():
    model = LinearSVC().fit(X, RISK)
    found = unmask.performance(model, X, RISK)
    assert found["auc"] == pytest.approx(sk.roc_auc_score(RISK, model.decision_function(X)))
    assert "brier" not in found
    assert found.calibration is None


@pytest.mark.parametrize("several", [False, True])
def test_many_classes_and_many_labels(several):
    labels = (X + SIGNAL[:, None] > 1).to_numpy(int) if several else np.digitize(SIGNAL, [-1, 1, 3])
    model = OneVsRestClassifier(LogisticRegression()).fit(X, labels)
    found, given, chances = unmask.performance(model, X, labels), model.predict(X), model.predict_proba(X)
    precision, recall, f1, sizes = sk.precision_recall_fscore_support(labels, given, zero_division=0)
    expected = {"precision": precision.mean(), "recall": recall.mean(), "f1": f1.mean()}
    expected |= {
        "accuracy": sk.accuracy_score(labels, given),
        "auc": sk.roc_auc_score(labels, chances, multi_class="ovr"),
    }
    if several:
        expected["hamming_loss"] = sk.hamming_loss(labels, given)
    else:
        expected |= {"log_loss": sk.log_loss(labels, chances), "brier": sk.brier_score_loss(labels, chances)}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert [of_class.metrics["recall"].value for of_class in found.classes] == pytest.approx(recall)
    assert [of_class.size for of_class in found.classes] == sizes.tolist()
    assert "Each" in found.to_html()


def test_a_regressor_and_its_training_data():
    model = Ridge().fit(X[:300], SIGNAL[:300])
    found = unmask.performance(model, X[300:], SIGNAL[300:], train=(X[:300], SIGNAL[:300]))
    pair = SIGNAL[300:], model.predict(X[300:])
    expected = {
        "r2": sk.r2_score(*pair),
        "rmse": sk.root_mean_squared_error(*pair),
        "mae": sk.mean_absolute_error(*pair),
    }
    assert dict(found) == pytest.approx(expected | {"bias": np.mean(pair[1] - pair[0])})
    assert found.train["r2"].value == pytest.approx(model.score(X[:300], SIGNAL[:300]))


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_intervals_cover_the_value_of_the_population(task):
    def sample(size, seed):
        generator = np.random.default_rng(seed)
        table = pd.DataFrame(generator.normal(size=(size, 2)), columns=["a", "b"])
        signal = table.a + generator.normal(size=size)
        return table, signal > 0.5 if task == "binary" else signal

    model = unmask.wrap((LogisticRegression() if task == "binary" else Ridge()).fit(*sample(200, 0)))
    population = unmask.performance(model, *sample(200_000, 1))
    trials = [unmask.performance(model, *sample(400, seed)).metrics for seed in range(2, 82)]
    for name, value in population.items():
        covered = np.mean([trial[name].low <= value <= trial[name].high for trial in trials])
        width, spread = np.mean([t[name].high - t[name].low for t in trials]), np.std([t[name].value for t in trials])
        assert covered >= 0.87, name
        assert width < 5.2 * spread, name


def test_concerns_are_raised_only_for_a_poor_model():
    model = LogisticRegression().fit(X, RISK)
    assert not unmask.performance(model, X, RISK).concerns
    assert "beat chance" in unmask.performance(model, X, rng.permutation(RISK)).concerns[0].text
    skewed = LogisticRegression(class_weight={"bad": 20, "good": 1}).fit(X, RISK)
    assert [concern.level for concern in unmask.performance(skewed, X, RISK).concerns] == ["medium"]


def test_labels_of_one_class_leave_out_what_is_undefined():
    found = unmask.performance(LogisticRegression().fit(X, RISK), X[RISK == "bad"], RISK[RISK == "bad"])
    assert "auc" not in found
    assert "recall" not in found
    assert "Accuracy" in found.summary()
