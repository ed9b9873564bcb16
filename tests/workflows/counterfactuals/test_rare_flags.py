"""A flag is tied to its source if chance would hardly separate its rows, however few they are."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unmask


def loans(size):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"amount": rng.lognormal(9, 0.6, size).round(), "score": rng.normal(size=size)})


def chance(rows):
    return expit(4 * rows.flag.astype(float).to_numpy() + rows.score.to_numpy() / 4 - 2)


MODEL = unmask.wrap(chance, labels=["approve", "decline"], threshold=0.5)


@pytest.mark.parametrize(("size", "ones"), [(500, 4), (500, 19), (20_000, 5), (20_000, 300)])
def test_a_rare_flag_follows_its_source(size, ones):
    data = loans(size)
    cut = data.amount.nlargest(ones).min()
    data["flag"] = (data.amount >= cut) * 1
    changed = unmask.counterfactuals(MODEL, data[data.amount == cut], data, "approve", fixed=["score"]).inputs
    assert len(changed) and (chance(changed.assign(flag=changed.amount >= cut)) < 0.5).all()


@pytest.mark.parametrize("rule", ["amount > 40_000", "job == 'pilot'", "age == 40"])
def test_a_rare_flag_of_a_barred_column_is_no_reason(rule):
    data, rng = loans(3000), np.random.default_rng(1)
    data["job"] = rng.choice(["clerk", "nurse", "pilot"], 3000, p=[0.5, 0.496, 0.004])
    data["age"] = rng.integers(18, 200, 3000)
    data["flag"] = data.eval(rule)
    rows = data[data.flag][:2]
    assert "flag" in unmask.reasons(MODEL, rows, data, "decline").given
    assert "flag" not in unmask.reasons(MODEL, rows, data, "decline", barred=[rule.split()[0]]).given


@pytest.mark.parametrize("copies", [1, 6])
def test_one_extreme_row_makes_no_flag(copies):
    data = loans(500).sort_values("amount", ignore_index=True).assign(flag=[0] * 499 + [1])
    data = data.iloc[[*range(499), *[499] * copies]]
    changed = unmask.counterfactuals(MODEL, data[-1:], data, "approve", fixed=["score", "amount"]).inputs
    assert changed.flag.tolist() == [0]
    assert not unmask.counterfactuals(MODEL, data[-1:], data, "approve").to_frame().derived.any()
