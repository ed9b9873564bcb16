"""Bands and other derived columns follow their source, against the user's own feature code."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unmask

RNG = np.random.default_rng(0)
RAW = pd.DataFrame(
    {
        "amount": RNG.uniform(300, 9000, 400).round(),
        "term": RNG.integers(6, 60, 400),
        "age": RNG.integers(19, 70, 400),
        "sex": RNG.choice(["F", "M"], 400),
    }
)
EDGES, POINTS = [0, 1500, 3000, 6000, np.inf], np.array([0, 1, 2, 3.5])
FORMS = {
    "text": lambda band: band.astype(object).fillna("none"),
    "ordered": lambda band: band,
    "code": lambda band: band.cat.codes,
    "weight": lambda band: band.cat.codes.map({0: 0.4, 1: -0.2, 2: 0.9, 3: 0.1, -1: 0.0}),
}


def band_of(rows, form="text"):
    return FORMS[form](pd.cut(rows.amount, EDGES, labels=["small", "medium", "large", "huge"]))


def scorecard(form, data):
    points = dict(zip(band_of(pd.DataFrame({"amount": EDGES[1:]}), form), POINTS, strict=True))

    def risk(rows):
        return expit(rows.band.astype(object).map(points).astype(float).fillna(3) + rows.amount.fillna(0) / 1e5 - 1.5)

    return risk, unmask.wrap(risk, output="probability", threshold=0.5), data.assign(band=band_of(data, form))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("gaps", [False, True])
def test_a_band_follows_its_source_in_every_option(form, declared, gaps):
    risk, model, data = scorecard(form, RAW.assign(amount=RAW.amount.mask(gaps & (RAW.index % 20 == 1))))
    derived = {"band": lambda rows: band_of(rows, form)} if declared else True
    result = unmask.counterfactuals_many(model, data[risk(data) >= 0.5][:4], data, derived=derived)
    assert all(item.found for item in result)
    changed = result.inputs
    assert changed.band.tolist() == band_of(changed, form).tolist()
    assert (risk(changed.assign(band=band_of(changed, form))) < 0.5).all()


def test_a_band_obeys_its_constraints():
    _, model, data = scorecard("ordered", RAW)
    row = data[data.band == "huge"][:1]
    assert not unmask.counterfactuals(model, row, data, fixed=["band"]).found
    assert not unmask.counterfactuals(model, row, data, increase_only=["band"]).found
    changed = unmask.counterfactuals(model, row, data, ranges={"band": ["small"]}).inputs
    assert set(changed.band) == set(band_of(changed)) == {"small"}


def test_a_declared_band_with_other_names_is_refused():
    _, model, data = scorecard("text", RAW)
    with pytest.raises(unmask.InputError, match="Correct the formula"):
        unmask.counterfactuals(model, data[:1], data, derived={"band": lambda rows: band_of(rows).replace("huge", "x")})


def features(raw):
    young, female = (raw.age < 25).astype(int), (raw.sex == "F").astype(int)
    return raw.assign(young=young, female=female, monthly=(raw.amount / raw.term).round(2), band=band_of(raw))


def test_the_audit_swaps_what_follows_from_a_sensitive_column():
    def risk(rows):
        return expit(4 * rows.young + 4 * rows.female - 6)

    data = features(RAW)
    result = unmask.audit(unmask.wrap(risk, output="probability"), data, risk(data) > 0.5, sensitive=["age", "sex"])
    flips = {finding.subject: finding for finding in result.findings if finding.kind == "reliance"}
    other_sex = features(RAW.assign(sex=RAW.sex.map({"F": "M", "M": "F"})))
    assert flips["sex"].effect == pytest.approx(((risk(data) > 0.5) != (risk(other_sex) > 0.5)).mean())
    assert "with “young” following it" in flips["age"].text


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("grid", [None, {"amount": [777.5, 2222.5, 4444.5, 8888.5]}])
def test_a_direction_is_tested_with_the_derived_columns_recomputed(one_hot, grid):
    columns = pd.get_dummies(features(RAW), columns=["band"]).columns

    def prepare(raw):
        rows = features(raw)
        return pd.get_dummies(rows, columns=["band"]).reindex(columns=columns, fill_value=False) if one_hot else rows

    def score(rows):
        return rows.monthly / 100 - 3 * (rows.band_large if one_hot else rows.band == "large")

    result = unmask.effects(score, prepare(RAW), ["amount"], grid=grid, monotone={"amount": "increasing"})
    (test,) = result.monotonicity
    assert not test.holds
    assert test.followers == ("monthly", "band")
    for case in test.worst:
        own = score(prepare(RAW.iloc[[case.row] * 2].assign(amount=case.values)))
        assert case.outputs == pytest.approx(own.tolist())


def test_a_barred_column_is_not_said_to_change_nothing_if_its_flag_did():
    data = features(RAW)
    model = unmask.wrap(lambda rows: expit(3 * rows.young + rows.term / 30 - 3), output="probability", threshold=0.5)
    free, barred = (unmask.reasons(model, data[:60], data, 1, barred=names) for names in ([], ["age"]))
    assert "young" in free.given
    assert "age" not in free.given
    assert "young" in barred.withheld
    assert "changed no row" not in str(barred)
    assert "age never came among a row's principal reasons" in str(barred)
