import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import unmask
from unmask.core.errors import InputError, ModelError
from unmask.workflows.influence.linear import hessian
from unmask.workflows.influence.linear.losses import SOFTMAX

RNG = np.random.default_rng(0)
X = RNG.normal(size=(204, 4))
VALUES = X @ [1, -2, 0.5, 0] + RNG.normal(size=204)
TWO, THREE, WEIGHTS = 1 * (VALUES > 1), np.digitize(VALUES, [-1, 1]), RNG.uniform(0.5, 2, 200)
TIGHT = {"tol": 1e-10, "solver": "newton-cholesky"}


def loss(model, x, y):
    if hasattr(model, "predict_proba"):
        return -model.predict_log_proba(x)[np.arange(len(y)), y]
    if isinstance(model, LinearSVC):
        return np.maximum(1 - (2 * y - 1) * model.decision_function(x), 0) ** 2
    if hasattr(model, "classes_"):
        return (model.decision_function(x) - (2 * y - 1)) ** 2
    return (model.predict(x) - y) ** 2


@pytest.mark.parametrize(
    ("model", "y", "tolerance"),
    [
        (lm.Ridge(3), VALUES, 1e-6),
        (lm.LinearRegression(fit_intercept=False), VALUES, 1e-6),
        (lm.ElasticNet(0.2, tol=1e-12), VALUES, 0.03),
        (lm.RidgeClassifier(5, class_weight={0: 1, 1: 3}), TWO, 1e-6),
        (lm.LogisticRegression(C=0.3, **TIGHT), TWO, 0.03),
        (lm.LogisticRegression(class_weight="balanced", **TIGHT), TWO, 0.05),
        (lm.LogisticRegression(C=0.1, solver="liblinear", tol=1e-10), TWO, 0.03),
        (lm.LogisticRegression(**TIGHT), THREE, 0.05),
        (LinearSVC(C=0.02, tol=1e-10), TWO, 0.1),
    ],
)
def test_scores_are_what_leaving_out_does(model, y, tolerance):
    x, labels, test = X[4:], y[4:], (X[:4], y[:4])
    result = unmask.influence(model.fit(x, labels, sample_weight=WEIGHTS), (x, labels), test, sample_weight=WEIGHTS)
    rests = (np.arange(200) != row for row in range(12))
    real = [
        loss(clone(model).fit(x[r], labels[r], sample_weight=WEIGHTS[r]), *test) - loss(model, *test) for r in rests
    ]
    assert np.abs(result.scores[:, :12].T - real).max() <= tolerance * np.abs(real).max()
    assert (result.check.verdict, result.doubt) == ("faithful", "")


def test_the_three_solvers_agree():
    rng = np.random.default_rng(1)
    design = sparse.csr_array(np.c_[rng.normal(size=(30, 40)), np.ones(30)])
    roots, penalty = SOFTMAX.hessian_root(rng.normal(size=(30, 3)), None), np.tile(np.r_[np.full(40, 9.0), 0], (3, 1))
    right = rng.normal(size=(2, 3, 41))
    right -= right.mean(axis=1, keepdims=True)
    solvers = [kind(design, roots, penalty) for kind in (hessian.PrimalHessian, hessian.DualHessian, hessian.Hessian)]
    shares = [np.einsum("nab,nba->n", solver.curvatures, solver.leverage(rng)) for solver in solvers]
    for solver, share, tolerance in zip(solvers[1:], shares[1:], (1e-5, 0.15), strict=True):
        gap = solver.solve(right) - solvers[0].solve(right)
        assert np.ptp(gap, axis=1).max() < 1e-3  # a softmax ignores what is added to every class
        assert np.abs(share / shares[0] - 1).mean() < tolerance  # the last is sampled


def test_a_table_pipeline_finds_flipped_labels_and_saves(tmp_path):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] > 0, "<b>", "q")})
    wrong = np.arange(204) % 10 == 0
    y = np.where((X[:, 0] > X[:, 1]) ^ wrong, "yes", "no")
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    model = make_pipeline(steps, lm.LogisticRegression()).fit(table, y)
    result = unmask.influence(model, (table, y))
    assert wrong[result.suspects[:41]].mean() * 41 >= 0.8 * wrong.sum()
    assert unmask.load(result.save(tmp_path / "r.json")).summary("expert") == result.summary("expert")
    assert "<td>&lt;b&gt;</td>" in result.to_html()
    straight, turned = (
        unmask.influence(model, (table, y), rows[:2], check=False) for rows in (table, table.iloc[:, ::-1])
    )
    np.testing.assert_allclose(straight.scores, turned.scores)
    findings = unmask.audit(model, table[:60], y[:60], train=(table, y), budget=2000).findings
    (finding,) = (item for item in findings if item.kind == "wrong labels")
    assert all(wrong[example.row] for example in finding.examples)


def test_the_one_text_that_teaches_a_word_helps_most():
    texts, y = ["good film", "bad film", "good plot", "bad plot"] * 5 + ["zany film"], [1, 0] * 10 + [1]
    model = make_pipeline(TfidfVectorizer(), lm.LogisticRegression()).fit(texts, y)
    assert unmask.influence(model, (texts, y), (["zany"], [1])).helpful()[0] == 20


def test_other_data_is_noticed_and_fails_the_check():
    model = lm.LogisticRegression().fit(X, TWO)
    result = unmask.influence(model, (X, 1 - TWO), (X[:3], TWO[:3]))
    assert "other data" in result.doubt and not result.exact
    assert result.check.verdict != "faithful"


def test_refusals(tmp_path):
    model, file = lm.LogisticRegression().fit(X, TWO), tmp_path / "f.npz"
    with pytest.raises(ModelError, match="LogisticRegression"):
        unmask.influence(RandomForestClassifier(2).fit(X, TWO), (X, TWO))
    for train, words in [
        ((X, TWO[1:]), "203 labels"),
        ((X, TWO + 5), "none of"),
        (X, "no labels"),
        (iter(X), "generator"),
    ]:
        with pytest.raises(InputError, match=words):
            unmask.influence(model, train)
    unmask.influence(model, (X, TWO), factors=file)
    with pytest.raises(InputError, match="another model"):
        unmask.influence(lm.LogisticRegression(C=2).fit(X, TWO), (X, TWO), factors=file)
    with pytest.raises(InputError, match="another training set"):
        unmask.influence(model, (X[1:], TWO[1:]), factors=file)
