"""A decision at a cut-off: what it is compared with, and what every page says of it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import unmask
from unmask.report.words import percent

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 3)), columns=["debt", "age", "income"])
Y = np.where(X.debt - X.income + RNG.normal(size=200) > 0.5, "risk", "safe")
MODEL = FixedThresholdClassifier(LogisticRegression(), threshold=0.2, pos_label="risk").fit(X, Y)
RISK = MODEL.predict_proba(X)[:, 0]
#: Just over the cut-off and far under the mean risk, and just under the cut-off.
OVER, UNDER = (X.iloc[[np.where(side, np.abs(RISK - 0.2), 1).argmin()]] for side in (RISK > 0.205, RISK < 0.195))


def text(result):
    return " ".join(result.summary().split())


def reloaded(result, tmp_path):
    result.save(tmp_path / "result.json")
    return unmask.load(tmp_path / "result.json")


@pytest.mark.parametrize(("row", "side", "other"), [(OVER, "over", "safe"), (UNDER, "under", "risk")])
def test_a_decision_is_compared_with_the_rows_that_got_the_other(row, side, other, tmp_path):
    e = reloaded(unmask.explain(MODEL, row, X, scale="probability"), tmp_path)
    others = X[MODEL.predict(X) == other]
    assert e.target == MODEL.predict(row)[0]
    assert e.contrast == (len(others), len(X))
    assert e.base == pytest.approx(MODEL.predict_proba(others)[:, int(e.target == "safe")].mean())
    assert e.values == pytest.approx(unmask.explain(MODEL, row, others, e.target, scale="probability").values)
    assert e.values.sum() > 0
    risk = f"{MODEL.predict_proba(row)[0, 0]:.1%}".replace(".0%", "%")
    assert f"Its probability of “risk” is {risk}, {side} the cut-off of 20%." in text(e)
    assert f"the {len(others)} of 200 background rows that got “{other}”" in text(e)
    assert f"averages {MODEL.predict_proba(others)[:, 0].mean():.1%}".replace(".0%", "%") in e.to_html()


@pytest.mark.parametrize("scale", ["auto", "log-odds"])
def test_the_values_lead_toward_every_decision(scale):
    forest = RandomForestClassifier(10, max_depth=4, random_state=0).fit(X.to_numpy(), Y)
    for model in (forest, lambda rows: forest.predict_proba(np.asarray(rows))):
        handle = unmask.wrap(model, threshold=0.85)
        for row in range(6):
            e = unmask.explain(handle, X.to_numpy()[row], X.to_numpy(), scale=scale, check=False)
            assert e.contrast
            assert e.values.sum() > 0


def test_a_target_keeps_the_whole_background_and_claims_no_reasons_for_the_decision():
    e = unmask.explain(MODEL, OVER, X, target="risk", scale="probability")
    assert e.contrast is None
    assert e.base == pytest.approx(RISK.mean())
    assert e.values.sum() < 0
    assert "the reasons explain the probability and not the decision" in text(e)
    assert "against “risk”" not in text(e)


def test_without_a_cut_off_bars_that_point_away_from_the_answer_are_accounted_for():
    forest = RandomForestClassifier(10, max_depth=4, random_state=0).fit(X, Y)
    risk = forest.predict_proba(X)[:, 0]
    away, toward = X[(risk.mean() + 0.1 < risk) & (risk < 0.5)][:1], X[risk < risk.mean()][:1]
    for row, said in (away, True), (toward, False):
        e = unmask.explain(forest, row, X, check=False)
        assert (e.values.sum() < 0) == ("push against this answer" in text(e)) == said


def test_a_background_with_one_decision_is_kept_whole():
    e = unmask.explain(MODEL, OVER, X[RISK > 0.3], scale="probability")
    assert e.contrast is None
    assert "not the decision" in text(e)


def test_check_and_deletion_use_the_rows_that_the_explanation_did():
    e = unmask.explain(MODEL, OVER, X, scale="probability")
    assert unmask.check(MODEL, OVER, e, X).verdict == "faithful"
    assert unmask.deletion(MODEL, OVER, e, X, scale="probability")[-1] == pytest.approx(e.base)


def test_deciding_the_background_counts_against_the_budget():
    passed = []

    def risk(rows):
        passed.append(len(rows))
        return MODEL.predict_proba(rows)[:, 0]

    e = unmask.explain(unmask.wrap(risk, threshold=0.2), OVER, X, budget=300)
    assert sum(passed) <= 300
    assert e.contrast[0] < e.contrast[1] < len(X)
    assert e.values.sum() > 0


RULE = "The model answers “risk” where its probability of “risk” passes the cut-off of 20%."


@pytest.mark.parametrize("method", ["auto", "occlusion"])
def test_many_inputs_keep_the_whole_background_and_show_the_cut_off(method, tmp_path):
    model = unmask.wrap(LogisticRegression().fit(X, Y == "risk"), labels=["safe", "risk"], threshold=0.2)
    many = reloaded(unmask.explain_many(model, X[:30], X, method=method, scale="probability"), tmp_path)
    assert many.base == pytest.approx(RISK.mean())
    assert f"{RULE} It does so for {(RISK[:30] >= 0.2).sum()} of them" in text(many)
    for row in (RISK[:30].argmin(), RISK[:30].argmax()):
        assert f"Its probability of “risk” is {percent(RISK[row])}" in text(many[row])


def test_a_comparison_shows_the_cut_off(tmp_path):
    result = reloaded(unmask.compare(MODEL, X[:4], ["occlusion"], X[:20]), tmp_path)
    assert RULE in text(result)
    assert "the cut-off of 20%" in result.page().blocks[-2].caption


def test_an_audit_decides_at_the_cut_off(tmp_path):
    groups = np.where(X.debt > 0, "north", "south")
    result = reloaded(unmask.audit(MODEL, X, Y, sensitive={"region": groups}, budget=3000), tmp_path)
    decided = MODEL.predict(X)
    assert result.performance.value == pytest.approx((decided == Y).mean())
    assert result.performance.value != pytest.approx((MODEL.estimator_.predict(X) == Y).mean())
    assert RULE in text(result)
    assert f"rate of answering “risk” is {percent((decided == 'risk')[groups == 'north'].mean())}" in text(result)
