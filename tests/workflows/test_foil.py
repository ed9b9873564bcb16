"""A foil among a classifier's classes. The oracle is the model's own call, and the values of each class alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import unmask
from unmask.core.readout import Readout

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=["fur", "bark", "purr", "noise"])
PETS = np.where(ROWS.fur < -0.4, "fish", np.where(ROWS.bark > ROWS.purr, "dog", "cat"))
BACKGROUND = ROWS[:20]
DOG = pd.DataFrame([[2.0, 1.5, -1.0, 0.0]], columns=ROWS.columns)
CLASSIFIERS = {
    "forest": (RandomForestClassifier(10, max_depth=4, random_state=0), lambda m, x: m.predict_proba(x)),
    "booster": (LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1), lambda m, x: m.predict(x, raw_score=True)),
    "linear": (LogisticRegression(), lambda m, x: m.decision_function(x)),
    "neighbours": (KNeighborsClassifier(15), lambda m, x: m.predict_proba(x)),
}


@pytest.fixture(params=CLASSIFIERS)
def fitted(request):
    model, scores = CLASSIFIERS[request.param]
    model.fit(ROWS, PETS)
    return model, lambda rows: scores(model, rows) @ [-1, 1, 0]


def test_values_are_those_of_the_target_less_those_of_the_foil(fitted):
    model, lead = fitted
    e = unmask.explain(model, DOG, BACKGROUND, foil="Cat")
    dog, cat = (unmask.explain(model, DOG, BACKGROUND, target=pet, check=False) for pet in ("dog", "cat"))
    assert (e.target, e.foil, e.prediction, e.exact, e.check.verdict) == ("dog", "cat", "dog", True, "faithful")
    assert (e.output, e.base) == pytest.approx((lead(DOG)[0], lead(BACKGROUND).mean()))
    assert e.values == pytest.approx(dog.values - cat.values, abs=1e-6)
    assert unmask.check(model, DOG, e, BACKGROUND).verdict == "faithful"


def test_many_rows_and_an_explainer(fitted, tmp_path):
    model, lead = fitted
    many = unmask.explain_many(model, ROWS[:4], BACKGROUND, target="dog", foil="cat", check=False)
    assert many.base + many.values.sum(axis=1) == pytest.approx(lead(ROWS[:4]), abs=1e-6)
    assert "reasons are about the lead of" in many.to_html()
    many.save(tmp_path / "many.json")
    assert unmask.load(tmp_path / "many.json")[1].foil == "cat"
    explainer = unmask.Explainer(model, BACKGROUND, target="dog", foil="cat")
    assert explainer.values(ROWS[:4]) == pytest.approx(many.values, abs=1e-5)
    assert explainer(ROWS[:1]).foil == "cat"


@pytest.mark.parametrize("method", ["shapley", "integrated_gradients", "lrp"])
def test_what_both_classes_share_is_no_reason(method):
    net = torch.nn.Linear(3, 3, bias=False)
    net.weight.data = torch.tensor([[5.0, 2, 0], [5, 0, 1], [0, 0, 0]])
    model = unmask.wrap(net, ["dog", "cat", "fish"], "logits")
    e = unmask.explain(model, torch.ones(3), torch.zeros(1, 3), foil="cat", method=method)
    assert e.values == pytest.approx([0, 2, -1], abs=1e-3)


def test_log_odds_are_the_log_of_the_ratio_and_pages_name_both():
    model = LogisticRegression().fit(ROWS, PETS)
    cat, dog, _ = model.predict_proba(DOG)[0]
    e = unmask.explain(model.predict_proba, DOG, BACKGROUND, foil="cat", scale="log-odds", check=False)
    assert e.output == pytest.approx(np.log(dog / cat))
    page = unmask.explain(model, DOG, BACKGROUND, foil="cat", scale="probability").to_html()
    assert "lead of" in page and "the probability of" not in page


def test_the_other_of_two_classes_changes_nothing_and_outputs_can_be_foils():
    model = RandomForestClassifier(5, random_state=0).fit(ROWS, PETS == "dog")
    plain, foiled = (unmask.explain(model, DOG, BACKGROUND, foil=foil, check=False) for foil in (None, False))
    assert foiled.values == pytest.approx(plain.values)
    two = LinearRegression().fit(ROWS, np.column_stack([ROWS.fur + ROWS.bark, ROWS.fur]))
    e = unmask.explain(two, DOG, 0 * DOG, target=1, foil=0, check=False)
    assert e.values == pytest.approx([0, -1.5, 0, 0], abs=1e-9)


def test_refusals():
    model = LogisticRegression().fit(ROWS, PETS)
    with pytest.raises(unmask.InputError, match="very answer"):
        unmask.explain(model, DOG, BACKGROUND, foil="dog")
    with pytest.raises(unmask.InputError, match="no class or output 'bird'"):
        unmask.explain(model, DOG, BACKGROUND, foil="bird")
    with pytest.raises(unmask.InputError, match="needs a target"):
        unmask.explain_many(model, ROWS, foil="cat")
    with pytest.raises(unmask.InputError, match="one number"):
        unmask.explain(LinearRegression().fit(ROWS, ROWS.fur), DOG, BACKGROUND, foil=0)


@given(
    st.sampled_from(["logits", "multi-label", "probability"]),
    st.sampled_from(["log-odds", "probability", "raw"]),
    st.booleans(),
    st.lists(st.floats(0.1, 0.9), min_size=3, max_size=3),
)
def test_the_gradient_of_a_lead_matches_finite_differences(kind, scale, independent, numbers):
    readout, outputs, step = Readout(kind, scale, 2, independent, foil=0), np.array([numbers]), 1e-6 * np.eye(3)
    slopes = (readout(outputs + step) - readout(outputs - step)) / 2e-6
    assert readout.gradient(outputs)[0] == pytest.approx(slopes, abs=1e-5)
