"""Advice that a person could follow: margins, round values, trends, derived columns, and many rows at once."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unmask
from unmask.core.errors import InputError, ModelError
from unmask.demo import loans

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"income": RNG.normal(50_000, 12_000, 400), "debt": RNG.integers(0, 30_000, 400)})
RISKY = np.where(DATA.debt / 8000 - DATA.income / 15_000 + 1 + RNG.logistic(size=400) > 0, "risk", "ok")
WHOLE = RNG.integers(0, 20, (400, 3)).astype(float)
BILLS = pd.DataFrame({"rent": RNG.integers(300, 1500, 400), "food": RNG.integers(100, 600, 400)})
BILLS = BILLS.assign(pay=RNG.integers(1500, 5000, 400), total=BILLS.rent + BILLS.food)
BILLS["share"] = (BILLS.total / BILLS.pay).round(3)


def lender(kind):
    last = GradientBoostingClassifier(n_estimators=30, max_depth=2) if kind == "calibrated" else LogisticRegression()
    model = make_pipeline(StandardScaler(), last)
    model = CalibratedClassifierCV(model, cv=2) if kind == "calibrated" else model
    return FixedThresholdClassifier(model, threshold=0.2).fit(DATA, RISKY)


def borderline(model):
    return DATA.iloc[[np.abs(model.predict_proba(DATA)[:, 1] - 0.3).argmin()]]


@pytest.mark.parametrize("kind", ["linear", "calibrated", "function"])
def test_advice_is_round_clears_the_cut_off_and_survives_a_step(kind):
    model = lender(kind)
    handle = model
    if kind == "function":
        handle = unmask.wrap(lambda rows: model.predict_proba(rows)[:, 1], ["ok", "risk"], threshold=0.2)
    row = borderline(model)
    result = unmask.counterfactuals(handle, row, DATA)
    changed = result.inputs
    assert result.robust and (model.predict_proba(changed)[:, 1] <= 0.17).all()
    assert all(change.after % 500 == 0 for option in result.options for change in option.changes)
    for column, step in product(DATA, (-500, 500)):
        assert (model.predict(changed.assign(**{column: changed[column] + step})) == "ok").all()
    before, after = model.predict_proba(pd.concat([row, changed[:1]]))[:, 1]
    assert f"risk ({100 * before:.3g}%, over the cut-off of 20%)" in result.summary()
    assert f"ok (“risk” at {100 * after:.3g}%, under the cut-off of 20%)" in result.summary()
    assert kind == "function" or result.calls < 200  # the search ran on the compiled model


@pytest.mark.parametrize("kind", [RandomForestClassifier, GradientBoostingClassifier])
@pytest.mark.parametrize(("threshold", "margin"), [(0.3, None), (0.3, 0.12), (0.7, 0.1), (None, 0.2)])
def test_the_solver_proves_the_nearest_answer_past_a_cut_off_and_a_margin(kind, threshold, margin):
    model = kind(n_estimators=12, max_depth=3, random_state=0).fit(WHOLE, WHOLE.sum(axis=1) > 28)
    grid, row = np.array(list(product(range(20), repeat=3)), float), np.array([4.0, 4, 4])
    enough = model.predict_proba(grid)[:, 1] >= (threshold or 0.5) + (margin or 0)
    handle = unmask.wrap(model, threshold=threshold)
    result = unmask.counterfactuals(handle, row, WHOLE, margin=margin, robust=False, prove=True, plausible=False)
    mad = np.median(np.abs(WHOLE - np.median(WHOLE, axis=0)), axis=0)
    assert "integer program" in result.proof
    assert result.distances[0] == pytest.approx((np.abs(grid[enough] - row) / mad).sum(axis=1).min())


def test_a_quantity_ends_inside_its_range_by_the_margin():
    model = LinearRegression().fit(DATA, DATA.income - DATA.debt)
    for margin in (None, 4000):
        result = unmask.counterfactuals(model, DATA[:1], DATA, (70_000, None), margin=margin)
        assert result.margin == (margin or 2000) and (model.predict(result.inputs) >= 70_000 + result.margin).all()


def test_a_narrow_bump_and_a_wide_one_against_the_trend_are_passed_over():
    def model(rows):
        bumps = rows.debt.between(19_900, 20_100) | rows.debt.between(23_000, 25_000)
        return ((rows.debt < 12_000) | bumps) * 0.8 + 0.1

    handle, row = unmask.wrap(model, ["no", "yes"], "probability"), {"income": 50_000.0, "debt": 21_000}
    assert unmask.counterfactuals(handle, row, DATA, robust=False).inputs.debt[0] == 20_100
    assert unmask.counterfactuals(handle, row, DATA).inputs.debt.tolist() == [11_000]
    only = unmask.counterfactuals(handle, row, DATA, ranges={"debt": (19_000, 22_000)})
    assert only.robust is False and only.inputs.debt.tolist() == [20_000] and "fragile" in only.summary()


def test_an_answer_between_round_values_is_still_found():
    result = unmask.counterfactuals(lambda rows: rows.debt, DATA[:1], DATA, (12_340, 12_345))
    assert result.robust is False and result.inputs.debt.between(12_340, 12_345).all() and result.found


def test_a_stated_margin_is_never_given_up():
    handle = unmask.wrap(lambda rows: 0.4 + 0.12 * (rows.debt < 5000), ["no", "yes"], "probability")
    row = {"income": 50_000.0, "debt": 21_000}
    assert unmask.counterfactuals(handle, row, DATA).robust is False
    assert not unmask.counterfactuals(handle, row, DATA, margin=0.05).found
    with pytest.raises(InputError, match=r"under 0\.5"):
        unmask.counterfactuals(handle, row, DATA, margin=5)


def test_the_demos_applicant_is_not_told_to_borrow_more():
    table, decisions = loans.history(1500)
    model = loans.train(table, decisions)
    result = unmask.counterfactuals(model, loans.APPLICANT, table, "approved", fixed=["Missed payments"])
    assert (result.inputs["Loan amount"] <= 31_000).all() and (model.predict_proba(result.inputs)[:, 0] >= 0.55).all()
    assert result.fixed == ("Missed payments",)


@pytest.mark.parametrize("last", [LogisticRegression(), RandomForestClassifier(8, max_depth=4, random_state=0)])
def test_totals_and_ratios_follow_their_columns(last):
    model = make_pipeline(StandardScaler(), last).fit(BILLS, BILLS.share < 0.4)
    row = BILLS[BILLS.share.between(0.45, 0.5)][:1]
    result = unmask.counterfactuals(model, row, BILLS, budget=2000)
    changed = result.inputs
    assert result.found and model.predict(changed).all() and changed.dtypes.equals(BILLS.dtypes)
    assert changed.total.equals(changed.rent + changed.food)
    assert changed.share.equals((changed.total / changed.pay).round(3))
    assert "which makes" in result.summary() and "total = rent + food" in result.summary()
    held = unmask.counterfactuals(model, row, BILLS, fixed="total", budget=2000).inputs
    assert len(held) and (held.total == row.total.iloc[0]).all() and held.total.equals(held.rent + held.food)


def test_a_formula_can_be_declared_and_is_tested_on_the_data():
    data = DATA.assign(burden=np.sqrt(DATA.debt))

    def find(derived):
        return unmask.counterfactuals(
            lambda rows: rows.burden, data[:1], data, (None, 20), derived=derived, plausible=False, budget=600
        )

    for formula in ("debt ** 0.5", lambda rows: np.sqrt(rows.debt)):
        changed = find({"burden": formula}).inputs
        assert len(changed) and np.allclose(changed.burden, np.sqrt(changed.debt))
    assert find(False).to_frame().part.tolist() == ["burden"]
    with pytest.raises(InputError, match="in only"):
        find({"burden": "debt / 2"})


@pytest.mark.parametrize("kind", ["table", "text"])
def test_a_model_that_reads_its_batch_is_refused(kind):
    def model(batch):
        sizes = batch.debt.to_numpy(float) if kind == "table" else np.array(list(map(len, batch)), float)
        return sizes - sizes.mean()

    x, data = (DATA[:1], DATA) if kind == "table" else ("one two three four five six seven eight", None)
    with pytest.raises(ModelError, match="other inputs in its batch"):
        unmask.counterfactuals(model, x, data, (1, None))


@pytest.mark.parametrize("kind", ["linear", "function"])
def test_many_rows_keep_their_labels_and_get_what_each_gets_alone(kind, tmp_path):
    model = lender("linear")
    handle = model if kind == "linear" else unmask.wrap(lambda r: model.predict_proba(r), ["ok", "risk"], threshold=0.2)
    rows = DATA[: 40 if kind == "linear" else 5].rename(lambda number: f"A{number // 2}").rename_axis("id")
    many = unmask.counterfactuals_many(handle, rows, DATA, "ok", count=2, budget=1000)
    declined = model.predict(rows) == "risk"
    assert many.statuses == tuple(np.where(declined, "found", "already")) and declined.any()
    assert (model.predict(many.inputs) == "ok").all() and set(many.inputs.index) == set(rows.index[declined])
    assert many.to_frame().index.unique().equals(rows.index.unique())
    for place in np.flatnonzero(declined)[[0, -1]]:
        alone = unmask.counterfactuals(handle, rows.iloc[[place]], DATA, "ok", count=2, budget=1000)
        assert many[place].inputs.equals(alone.inputs)
    loaded = unmask.load(many.save(tmp_path / "many.json"))
    assert loaded.to_frame().equals(many.to_frame()) and "cut-off of 20%" in loaded.summary()


def test_without_a_target_each_row_gets_the_other_answer_and_a_refused_one_stops_no_other():
    model, rows = lender("linear"), DATA[:12]
    many = unmask.counterfactuals_many(model, rows, DATA, count=1, ranges={"debt": (0, 25_000)}, fixed="debt")
    assert [status == "refused" for status in many.statuses] == (rows.debt > 25_000).tolist()
    assert many.refusals and "no value" in many.to_html()
    assert set(model.predict(many.inputs)) == {"ok", "risk"}
    assert (model.predict(many.inputs) != model.predict(rows.loc[many.inputs.index])).all()


def test_a_released_file_still_names_its_fixed_columns(tmp_path):
    result = unmask.counterfactuals(lender("linear"), DATA[:1], DATA, fixed="debt")
    (file := tmp_path / "old.json").write_text(result.to_json().replace('"fixed": ["debt"], ', ""))
    assert '"fixed":' not in file.read_text() and unmask.load(file).fixed == ("debt",)


@pytest.mark.parametrize("sign", [1, -1])
def test_filling_in_a_missing_number_is_no_move_against_its_trend(sign):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"score": rng.integers(500, 850, 300) * 1.0, "util": rng.random(300).round(2)})
    data.loc[:14, "score"] = np.nan

    def chance(rows):
        return 1 / (1 + np.exp(-(sign * (rows.score.fillna(675).to_numpy() - 675) / 30 - 5 * rows.util.to_numpy() + 2)))

    row = pd.DataFrame({"score": [np.nan], "util": [0.75]})
    result = unmask.counterfactuals(unmask.wrap(chance, threshold=0.5), row, data, 1, fixed=["util"])
    assert result.robust and not result.options[0].changes[0].against_trend
    assert chance(result.inputs)[0] >= 0.55
