"""A formula that is planted in the data is found, and none is stated that the data breaks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import unmask
from unmask.inputs.table.derived.discovery import find_formulas

ROWS = 300
VALUES = {
    "flag": [0, 1],
    "term": [36, 60],
    "one or two": [1, 2],
    "count": [0, 1, 2, 3],
    "often zero": [0] * 30 + list(range(1, 30)),
    "amount": list(range(1000, 40000, 100)),
}
FORMS = ["a + b", "a - b", "a * b", "a / b", "100 * a / b", "a / b / c", "a * b / c", "log(a)", "sqrt(a)"]
KINDS = st.tuples(*[st.sampled_from(list(VALUES))] * 3)


def planted(form, kinds, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.choice(VALUES[kind], ROWS) for name, kind in zip("abc", kinds, strict=True)})
    with np.errstate(all="ignore"):
        return data.assign(d=data.eval(form))


def formulas_in(data, fixed=()):
    found = find_formulas(data, len(data), {i: i for i in range(data.shape[1])}, set(fixed))
    return {data.columns[place]: formula.text for place, formula in found.items()}


@given(st.sampled_from(FORMS), KINDS, st.sampled_from([[], ["b"], ["c"]]), st.integers(0, 9))
@example("a / b", ("amount", "term", "count"), [], 0)
@example("a / b", ("amount", "term", "count"), ["b"], 0)
@example("a * b", ("amount", "flag", "count"), [], 0)
@example("a * b", ("flag", "flag", "count"), [], 0)
def test_every_option_holds_when_its_row_is_recomputed(form, kinds, unread, seed):
    data = planted(form, kinds, seed)
    assume(np.isfinite(data.d).all())
    cut, row = data.d.mean(), data.nlargest(1, "d")

    class Model:
        feature_names_in_ = np.array(data.columns.drop(unread))

        def predict(self, rows):
            return rows.d.to_numpy(float) - cut

    result = unmask.counterfactuals(Model(), row, data, (None, 0), plausible=False, robust=False, budget=300)
    assert result.found or unread
    if result.found:
        options = result.inputs.assign(**row[unread].iloc[0])
        recomputed = options.assign(d=options.eval(form))
        assert options.d.tolist() == pytest.approx(recomputed.d.tolist())
        assert (Model().predict(recomputed) <= 0).all()


@given(st.sampled_from(FORMS), KINDS, st.permutations("abcd"), st.sets(st.integers(0, 3)))
@example("a * b", ("amount", "flag", "count"), "abcd", {1})
@example("a * b", ("amount", "often zero", "count"), "dcba", set())
def test_a_stated_formula_holds_in_every_row(form, kinds, order, fixed):
    data = planted(form, kinds)[list(order)]
    assume(np.isfinite(data.d).all())
    found = formulas_in(data, fixed)
    assert len(found) == 1
    for name, text in found.items():
        assert data.eval(text).tolist() == pytest.approx(data[name].tolist())


def test_a_source_does_not_cancel_itself():
    data = planted("1 / a", ("amount", "amount", "amount"))
    assert not formulas_in(data)


def test_flags_crowd_out_no_formula_and_make_up_none():
    flags = pd.DataFrame(np.random.default_rng(1).random((ROWS, 80)) < np.geomspace(0.003, 0.99, 80)).add_prefix("f")
    data = flags.astype(int).join(planted("a / b / c", ["amount"] * 3))
    assert formulas_in(data) == {"d": "a / b / c"}


@pytest.mark.parametrize(("form", "kind"), [("a * b", "flag"), ("a / b", "term")])
def test_a_column_from_two_barred_ones_is_no_reason(form, kind):
    data = planted(form, ("amount", kind, "amount"))

    def chance(rows):
        return np.tanh(rows.d / data.d.max() + rows.c / data.c.max()).to_numpy()

    model, rows = unmask.wrap(chance, labels=["approve", "decline"], threshold=0.7), data.nlargest(3, "d")
    reasons = unmask.reasons(model, rows, data, "decline", barred=["a", "b"], check=False)
    assert {reason.text for reason in reasons.catalogue if not reason.barred} == {"c"}


@pytest.mark.parametrize("fill", [0, -1, 99999])
@pytest.mark.parametrize("kind", ["count", "often zero"])
def test_a_ratio_may_be_filled_where_its_divisor_is_zero(kind, fill):
    def featured(rows):
        return rows.assign(d=(rows.a / rows.b).where(rows.b != 0, fill))

    data = featured(planted("a", ("amount", kind, "count")))
    assert formulas_in(data) == {"d": f"a / b (else {fill})"}
    for row in (data[data.b == 0].nlargest(1, "a"), data[data.b > 0].nlargest(1, "a")):
        options = unmask.counterfactuals(lambda rows: rows.a + rows.d % 7, row, data, (None, 20000), budget=300).inputs
        assert len(options) and options.d.tolist() == pytest.approx(featured(options).d.tolist())


@pytest.mark.parametrize("form", ["a > 20000", "a >= 20000", "a < 20050"])
@pytest.mark.parametrize("kind", [int, float, bool])
def test_a_flag_follows_the_column_that_it_compares(form, kind):
    data = planted(form, ["amount"] * 3).astype({"d": kind})
    high = data.d[data.a.idxmax()]

    def model(rows):
        return (rows.d == high).to_numpy() + rows.b.to_numpy() / 1e6

    options = unmask.counterfactuals(model, data.nlargest(1, "a"), data, (None, 0.5), budget=600).inputs
    assert len(options) and (model(options.assign(d=options.eval(form))) <= 0.5).all()


def loans():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"amount": rng.integers(10, 400, ROWS) * 100.0, "income": rng.integers(200, 900, ROWS) * 100.0})
    return data.assign(income=data.income.mask(np.arange(ROWS) % 10 == 0), other=rng.normal(size=ROWS))


@pytest.mark.parametrize("fixed", [[], ["income"]])
@pytest.mark.parametrize("derived", [True, {"lti": "amount / income"}])
@pytest.mark.parametrize(
    ("lti", "follows"),
    [
        (lambda d: d.amount / d.income.fillna(41234.5), True),
        (lambda d: (d.amount / d.income.fillna(41234.5)).round(3), True),
        (lambda d: (d.amount / d.income).fillna(0.25), True),
        (lambda d: d.amount / d.income.fillna(4e4 + 1e4 * np.sign(d.other)), False),
    ],
)
def test_options_hold_when_a_row_with_a_missing_source_is_recomputed(lti, follows, derived, fixed):
    def prepared(rows):
        return rows.assign(lti=lti(rows), no_income=rows.income.isna().astype(int))

    def model(rows):
        return rows.amount / 2e4 + rows.lti + rows.no_income / 2

    data = prepared(loans())
    row = data[data.income.isna()].nlargest(1, "amount")
    limits = {"fixed": ["other", *fixed], "derived": derived, "plausible": False, "robust": False}
    result = unmask.counterfactuals(model, row, data, (None, 2), **limits)
    assert result.found == (follows or not fixed)
    assert any("does not show how 'lti'" in note for note in result.notes) != follows
    if result.found:
        pd.testing.assert_frame_equal(result.inputs, prepared(result.inputs))


@pytest.mark.parametrize(
    "ratio",
    [
        lambda d: (d.a / d.b).clip(upper=1),
        lambda d: (d.a / d.b).fillna(0).clip(0.2, 1).round(2),
        lambda d: (d.a / d.b).replace(np.inf, 0).fillna(0).clip(upper=1),
    ],
)
def test_a_capped_ratio_is_followed(ratio):
    rng = np.random.default_rng(0)
    data, fresh = (pd.DataFrame(rng.integers(0, 20, (1000, 2)), columns=["a", "b"]) for _ in range(2))
    found = find_formulas(data.assign(d=ratio(data)), 1000, {0: 0, 1: 1, 2: 2}, set())
    np.testing.assert_allclose(found[2](fresh), ratio(fresh))


def test_one_row_shows_a_round_cap():
    data = loans().dropna()
    data.iloc[0, :2] = 39_000, 10_000
    assert formulas_in(data.assign(lti=(data.amount / data.income).clip(upper=2.5))) == {
        "lti": "amount / income, at most 2.5"
    }


def test_advice_rounds_a_derived_column():
    data = loans().dropna().assign(lti=lambda d: d.amount / d.income)
    model = unmask.wrap(lambda rows: rows.lti / (rows.lti + 0.5), threshold=0.5)
    advice = unmask.reasons(model, data.nlargest(3, "lti"), data, 1, advice=True).to_frame().advice
    assert advice.str.contains("and so lti").all() and not advice.str.contains(r"\d{8}").any()


def test_a_proof_shows_the_range_of_a_derived_column_that_it_rests_on():
    data = planted("a / b", ("amount", "term", "count"))
    data = data[data.d < 800]
    row = data[data.b == 60].nlargest(1, "a")

    def model(rows):
        return np.where(rows.b < 40, 0.9, 0.1)

    options = {"data": data, "target": 1, "fixed": ["a", "c"], "robust": False, "plausible": False}
    blocked = unmask.counterfactuals(unmask.wrap(model, output="probability"), row, **options)
    assert not blocked.found and "within its range" in blocked.summary()
    assert blocked.allowed[3][:2] == ("d", f"= a / b; {data.d.min():.6g} to {data.d.max():.6g}")
    assert unmask.counterfactuals(
        unmask.wrap(model, output="probability"), row, ranges={"d": (0, 2000)}, **options
    ).found
