"""`reasons`, against enumeration on the user's own call and against planted answers."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from lending import BACKGROUND, CALIBRATED, ROWS, TREES, WORDING, X, Y, pipeline, risk, terms
from numpy.testing import assert_allclose
from oracles import brute_shapley
from pandas.testing import assert_frame_equal
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import unmask
from unmask.methods.shapley.compiled import CompiledSolver
from unmask.workflows.reasons.ranking import NONE, rank

LENDER = unmask.wrap(risk, labels=["approve", "decline"], threshold=0.2)
SINGLES = {name: [name] for name in X}


def reasons(model=LENDER, rows=ROWS, background=BACKGROUND, adverse="decline", **options):
    return unmask.reasons(model, rows, background, adverse, **{"check": False} | options)


def enumerated(predict, row, others, groups):
    def payoff(masks):
        mixed = others.iloc[np.tile(np.arange(len(others)), len(masks))].reset_index(drop=True)
        for kept, columns in zip(np.repeat(masks, len(others), axis=0).T, groups.values(), strict=True):
            for column in columns:
                mixed.loc[kept, column] = row[column]
        return predict(mixed).reshape(len(masks), -1).mean(axis=1)

    return pd.Series(brute_shapley(payoff, len(groups)), list(groups))


def assert_gives(found, values, count=4):
    expected = values[values > 1e-7].nlargest(count)
    assert found.filter(regex="^reason_").dropna().tolist() == expected.index.tolist()
    assert_allclose(found.filter(regex="^size_").dropna().to_numpy(float), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "predict", "adverse"),
    [
        (CALIBRATED, lambda rows: CALIBRATED.predict_proba(rows)[:, 1], "decline"),
        (CALIBRATED, lambda rows: CALIBRATED.predict_proba(rows)[:, 0], "approve"),
        (TREES, lambda rows: TREES.predict_proba(rows)[:, 1], "decline"),
    ],
)
def test_reasons_are_the_largest_shapley_values_against_rows_with_the_other_decision(model, predict, adverse):
    rows = ROWS[:8]
    result = reasons(model, rows, adverse=adverse, wording=WORDING, scale="probability")
    table, others = result.to_frame(), BACKGROUND[model.predict(BACKGROUND) != adverse]
    assert table["decision"].tolist() == model.predict(rows).tolist()
    assert_allclose(table["probability"], predict(rows))
    assert result.references == len(others)
    groups = {"Debt too high": ["debt"], "=Arrears, past or présent": ["arrears"], "age": ["age"], "home": ["home"]}
    groups["Too few means"] = ["income", "savings"]
    assert 0 < result.counts["adverse"] < len(rows)
    for label, found in table.iterrows():
        if found["decision"] == adverse:
            assert_gives(found, enumerated(predict, rows.loc[label], others, groups))
        else:
            assert found.filter(regex="^(reason|code|size)_").isna().all()
    codes = {entry["reason"]: entry["code"] for entry in WORDING.values()}
    assert table["code_1"].tolist() == [codes.get(text) for text in table["reason_1"]]


def test_checked_rows_share_one_compiled_model_and_each_is_compared_with_the_model(monkeypatch):
    made, init = [], CompiledSolver.__init__
    monkeypatch.setattr(CompiledSolver, "__init__", lambda self, question: made.append(1) or init(self, question))
    result = reasons(CALIBRATED, check=True)
    assert len(made) == 2 < len(result.checks)
    assert all(32 <= check.calls <= 256 and abs(check.residual) < 1e-6 for check in result.checks)
    for row, check in zip(result.checked[:3], result.checks[:3], strict=True):
        assert_allclose(check.observed, reasons(CALIBRATED, ROWS[row : row + 1], check=True).checks[0].observed)


@cache
def planted():
    """The declined rows' values in log-odds, in which the lender's model is a sum."""
    return (terms(ROWS) - terms(BACKGROUND)[risk(BACKGROUND) < 0.2].mean())[risk(ROWS) >= 0.2]


@pytest.mark.parametrize("count", [1, 4, 9])
def test_the_cut_off_decides_which_rows_get_reasons(count):
    table = reasons(count=count, scale="log-odds").to_frame()
    assert (risk(ROWS)[planted().index] < 0.5).any()
    assert table["reason_1"].dropna().index.equals(planted().index)
    assert table.filter(regex="^reason_").shape[1] == count
    for label, values in planted().iterrows():
        assert_gives(table.loc[label], values, count)


def test_a_barred_column_is_never_given_and_is_counted():
    result = reasons(count=2, barred="Age", scale="log-odds")
    table = result.to_frame()
    would = [label for label, values in planted().iterrows() if "age" in values[values > 0].nlargest(2)]
    assert 0 < len(would) < len(planted())
    assert result.withheld == {"age": len(would)}
    assert table.index[table["censored"]].tolist() == would
    assert f"would have been a reason for {len(would)} of {len(planted())}" in result.summary()
    for label, values in planted().iterrows():
        assert_gives(table.loc[label], values.drop("age"), 2)


@pytest.mark.parametrize(
    "grouping", [{"wording": {"Profile": ["age", "home"]}}, {"parts": {"Profile": ["age", "home"]}}]
)
def test_a_group_cannot_hide_a_barred_column(grouping):
    result = reasons(barred=["age"], scale="log-odds", **grouping)
    assert result.withheld["age"] > 0
    for label, values in planted().iterrows():
        assert_gives(result.to_frame().loc[label], values.drop("age").rename({"home": "Profile"}))


def test_correlated_columns_are_noticed_and_a_group_is_not_named_after_a_barred_one():
    rows = X.drop(columns="home").assign(years=X["age"] + X["debt"] / 10)
    model = LogisticRegression().fit(rows, Y)
    assert "strongly correlated" in reasons(model, rows, rows).summary()
    assert "age + years" in reasons(model, rows, rows, parts="correlated").given
    given = reasons(model, rows, rows, parts="correlated", barred="age").given
    assert set(given) == set(rows) - {"age"}


@pytest.mark.parametrize("barred", ["home", "home_rent"])
def test_barring_covers_all_the_dummies_of_a_column(barred):
    dummies = pd.get_dummies(X, dtype=float)
    result = reasons(LogisticRegression().fit(dummies, Y), dummies[:60], dummies[60:], barred=[barred], count=6)
    assert list(result.withheld) == ["home"]
    assert set(result.given) == set(X) - {"home"}


def test_a_decision_that_rests_on_a_barred_column_alone_gets_no_reason():
    model = unmask.wrap(lambda rows: (rows["age"] < 0) * 0.9, threshold=0.5)
    result = reasons(model, adverse=1, barred=["age"])
    assert result.counts["unexplained"] == result.withheld["age"] == (ROWS["age"] < 0).sum()
    assert "No reason can be given" in result.summary()


@pytest.mark.parametrize(("compiled", "budget"), [(False, None), (False, 3000), (True, None), (True, 3000)])
def test_sampled_reasons_depend_neither_on_the_seed_nor_on_other_rows(compiled, budget):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 12))).add_prefix("x")
    wide.iloc[2] = 1  # its reasons are too close to rank in one round
    linear = LogisticRegression().fit(wide, wide.sum(axis=1) > 0)
    linear.coef_[:], linear.intercept_[:] = 1, 0
    model = unmask.wrap(linear if compiled else lambda rows: expit(rows.to_numpy().sum(axis=1)), threshold=0.2)

    def table(rows, seed):
        result = reasons(model, rows, wide[6:], 1, seed=seed, budget=budget, scale="probability")
        assert result.counts["sampled"] == result.counts["adverse"]
        return result.to_frame()

    whole = table(wide[:6], 0)
    assert whole["reason_1"].count() > 2
    assert_frame_equal(table(wide[5::-1], 7).sort_index(), whole)
    assert_frame_equal(pd.concat([table(wide[:2], 1), table(wide[2:6], 2)]), whole)


@given(
    arrays(float, (3, 6), elements=st.integers(-4, 4).map(float)),
    arrays(bool, 6),
    st.integers(1, 7),
)
def test_ranking_follows_its_definition(values, barred, count):
    ranking = rank(values, np.zeros_like(values), barred, count)
    for row, places, withheld in zip(values, ranking.places, ranking.withheld, strict=True):
        order = sorted(np.flatnonzero(row > 0), key=lambda part: -row[part])
        assert places[places != NONE].tolist() == [part for part in order if not barred[part]][:count]
        assert set(np.flatnonzero(withheld)) == {part for part in order[:count] if barred[part]}
    assert not ranking.uncertain.any()


def test_values_within_their_error_are_uncertain_and_noise_is_no_reason():
    values = np.array([[1, 0.5, 0.02], [1, 0.99, 0], [1, 0.02, -1]])
    ranking = rank(values, np.full((3, 3), 0.01), np.zeros(3, bool), 2)
    assert ranking.places.tolist() == [[0, 1], [0, 1], [0, NONE]]
    assert ranking.uncertain.tolist() == [False, True, True]


def test_one_of_three_classes_is_compared_with_both_others():
    grades = np.digitize(risk(X), [0.1, 0.4])
    model = pipeline(LogisticRegression()).fit(X, grades)
    table = reasons(model, adverse=2, scale="probability").to_frame()
    label, others = table["reason_1"].first_valid_index(), BACKGROUND[model.predict(BACKGROUND) != 2]
    assert table["reason_1"].notna().tolist() == (model.predict(ROWS) == 2).tolist()
    assert_gives(table.loc[label], enumerated(lambda r: model.predict_proba(r)[:, 2], X.loc[label], others, SINGLES))


@pytest.mark.parametrize("model", [LENDER, TREES])
def test_the_index_and_ids_are_kept(model):
    rows = ROWS.assign(ref=[f"{row:05}" for row in ROWS.index]).set_axis(pd.Index(list("ab") * 12, name="branch"))
    table = reasons(model, rows, id="ref").to_frame()
    assert table.index.equals(rows.index)
    assert table["ref"].tolist() == rows["ref"].tolist()
    assert reasons(model, rows.set_index("ref"), id="ref").to_frame().index.tolist() == rows["ref"].tolist()
    assert_frame_equal(table.drop(columns="ref").reset_index(drop=True), reasons(model).to_frame())


def test_advice_changes_the_decision_and_leaves_barred_and_fixed_columns():
    rows = ROWS[:6]
    table = reasons(rows=rows, barred=["age"], advice={"fixed": ["debt", "home"]}).to_frame()
    backwards = reasons(rows=rows[::-1], barred=["age"], advice={"fixed": ["debt", "home"]}, seed=1).to_frame()
    assert_frame_equal(backwards.sort_index(), table)
    assert table["advice"].notna().tolist() == (risk(rows) >= 0.2).tolist()
    for label, advice in table["advice"].dropna().items():
        changes = {words[0]: float(words[-1].replace("−", "-")) for words in map(str.split, advice.split("; "))}
        assert set(changes) <= {"arrears", "income", "savings"}
        assert risk(rows.loc[[label]].assign(**changes)) < 0.2


def test_the_result_is_checked_shows_saves_and_loads(tmp_path):
    result = reasons(rows=ROWS[:8], wording={"debt": "<script>owes</script>"}, barred="age", check=True)
    assert result.check.verdict == "faithful"
    assert (result.to_frame()["decision"].iloc[list(result.checked)] == "decline").all()
    assert "cut-off of 20%" in result.summary()
    assert "&lt;script&gt;owes" in result.to_html()
    for copy in (unmask.load(result.save(tmp_path / "reasons.json")), pickle.loads(pickle.dumps(result))):
        assert_frame_equal(copy.to_frame(), result.to_frame())
        assert copy.to_html() == result.to_html()


def test_no_adverse_decision_gives_no_reason():
    result = reasons(rows=ROWS[risk(ROWS) < 0.2], check=True, advice=True)
    assert result.to_frame()["reason_1"].isna().all()
    assert "No decision was adverse" in result.summary()


def test_an_interruption_keeps_the_finished_rows():
    last = planted().index[-1]

    def interrupted(rows):
        if len(rows) > len(X) and (rows["debt"] == X["debt"][last]).any():
            raise KeyboardInterrupt
        return risk(rows)

    with pytest.raises(KeyboardInterrupt) as caught:
        reasons(unmask.wrap(interrupted, labels=["approve", "decline"], threshold=0.2))
    assert_frame_equal(caught.value.partial.to_frame(), reasons().to_frame()[:last])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adverse": None}, "which decision is the adverse one"),
        ({"adverse": "refuse"}, "decline"),
        ({"count": 0}, "count"),
        ({"barred": ["agee"]}, "Did you mean 'age'"),
        ({"barred": list(X)}, "Every column is barred"),
        ({"wording": {"dept": "Debt"}}, "Did you mean 'debt'"),
        ({"wording": {"debt": "age"}}, "both a reason and a column"),
        ({"id": "ref"}, "no id column"),
        ({"rows": ROWS[:0]}, "no rows"),
        ({"background": None}, "needs a background"),
        ({"background": X[risk(X) > 0.2]}, "no other decision"),
        ({"advice": {"frozen": "age"}}, "advice is True"),
        ({"model": pipeline(LinearRegression()).fit(X, risk(X))}, "a number, not a decision"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(unmask.UnmaskError, match=message):
        reasons(**options)


def test_a_model_that_reads_by_position_gets_the_note_on_the_order_of_columns():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    model = LogisticRegression().fit(rows.to_numpy(), (rows.a > 0) * 1)
    assert any("another order" in note for note in reasons(model, rows[["b", "a"]], rows, 1).notes)


def test_one_category_gets_no_wording_of_its_own():
    rows = pd.get_dummies(pd.DataFrame({"account": ["none", "overdrawn", "fine"] * 20}))
    model = LogisticRegression().fit(rows, rows.account_overdrawn * 1)
    with pytest.raises(unmask.InputError, match="one-hot columns of 'account' different reasons"):
        reasons(model, rows, rows, 1, wording={"account_none": "No account", "account_overdrawn": "Overdrawn"})
    found = reasons(model, rows, rows, 1, wording=dict.fromkeys(rows, "Account")).to_frame()
    assert found.reason_1.eq("Account").tolist() == rows.account_overdrawn.tolist()


@pytest.mark.parametrize("overrides", [False, True])
def test_a_rule_that_overrides_the_score_is_refused_and_a_cut_off_is_not(overrides):
    class Lender(LogisticRegression):
        def predict(self, rows):
            return 1 * ((self.predict_proba(rows)[:, 1] > 0.3) | (overrides & (rows.credits > 1).to_numpy()))

    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["debt", "credits"])
    model = Lender().fit(rows, (rows.debt > 0) * 1)
    if overrides:
        with pytest.raises(unmask.ModelError, match="a rule overrides its score"):
            reasons(model, rows, rows, 1)
    else:
        assert set(reasons(model, rows, rows, 1).to_frame().reason_1.dropna()) == {"debt"}


def test_of_three_classes_a_reason_raises_the_adverse_ones_probability():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["debt", "income"])
    model = LogisticRegression().fit(rows, np.arange(60) % 3)
    model.coef_, model.intercept_ = np.array([[0, 3.0], [2, 0.5], [0, 0]]), np.zeros(3)  # income helps class 0 more
    row, others = pd.DataFrame({"debt": [4.0], "income": [2.0]}), rows[model.predict(rows) != 1]
    values = enumerated(lambda mixed: model.predict_proba(mixed)[:, 1], row.iloc[0], others, {c: [c] for c in rows})
    found = reasons(model, row, rows, 1).to_frame().iloc[0]
    assert values["income"] < 0 and pd.isna(found.reason_2) and found.size_1 == pytest.approx(values["debt"])


@pytest.mark.parametrize("separator", ["_", "="])
@pytest.mark.parametrize(
    "flags", [[], ["own_status_verified"], ["own_status_check_a", "own_status_check_b", "own_car"]]
)
def test_barring_a_dummy_bars_its_siblings_and_no_other_flag(separator, flags):
    rng = np.random.default_rng(0)
    status = pd.DataFrame({"own_status": rng.choice(["female", "single", "wed"], 200)})
    rows = pd.get_dummies(status, prefix_sep=separator).assign(debt=rng.normal(size=200))
    rows[flags] = rng.random((200, len(flags))) < 0.5
    model = LogisticRegression().fit(rows, (rows.debt + 2 * rows.iloc[:, 0] > 1) * 1)
    found = reasons(model, rows, rows, 1, barred=[rows.columns[0]])
    assert [reason.columns for reason in found.catalogue if reason.barred] == [tuple(rows.columns[:3])]


def status_lender(shares):
    rng = np.random.default_rng(0)
    status = pd.DataFrame({"status": rng.choice(["divorced", "female", "single"], 200, p=shares)})
    rows = pd.get_dummies(status, drop_first=True, dtype=float).assign(debt=rng.normal(size=200))
    return LogisticRegression().fit(rows, (rows.debt + 2 * rows.status_single > 1) * 1), rows


def test_the_inputs_help_a_small_background_to_show_dummies():
    model, rows = status_lender([0.3, 0.3, 0.4])
    found = reasons(model, rows[20:], rows[:20], 1, barred=["status_female"])
    assert set(found.given) == {"debt"} and set(found.withheld) == {"status"}
    row, others = rows[20:][model.predict(rows[20:]) == 1].iloc[0], rows[:20][model.predict(rows[:20]) == 0]
    values = enumerated(model.decision_function, row, others, {"status": list(rows)[:2], "debt": ["debt"]})
    assert_gives(reasons(model, rows[20:], rows[:20], 1).to_frame().loc[row.name], values)


@pytest.mark.parametrize(
    ("shares", "size", "flag", "barred"),
    [
        ([0.3, 0.3, 0.4], 20, False, []),
        ([0.3, 0.3, 0.4], 20, False, ["status_female"]),
        ([0.95, 0.02, 0.03], 200, False, ["status_female"]),
        ([0.3, 0.3, 0.4], 200, True, ["status_female"]),
    ],
)
def test_columns_that_may_be_dummies_are_not_guessed_at(shares, size, flag, barred):
    model, rows = status_lender(shares)
    if flag:
        labels, rows = model.predict(rows), rows.assign(status_verified=np.arange(200) % 2)
        model = LogisticRegression().fit(rows, labels)
    row, background = rows[model.predict(rows) == 1][:1], rows[:size]
    with pytest.raises(unmask.InputError, match="'status_female' and 'status_single' are never both 1"):
        reasons(model, row, background, 1, barred=barred)
    for options in ({"barred": ["status_female", "status_single"]}, {"barred": barred, "parts": "column"}):
        found = reasons(model, row, background, 1, **options).to_frame()
        assert_allclose(found.probability, model.predict_proba(row)[:, 1])


@pytest.mark.parametrize("prefix", ["is_", "HAS_", "remainder__is_"])
def test_flags_that_never_meet_are_separate_reasons(prefix):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 100)
    rows = pd.DataFrame({f"{prefix}student": age < 30, f"{prefix}retired": age > 65, "debt": rng.random(100)}) * 1.0
    model = LogisticRegression().fit(rows, (age < 30) * 1)
    row, others = rows[model.predict(rows) == 1].iloc[0], rows[model.predict(rows) == 0]
    values = enumerated(model.decision_function, row, others, {name: [name] for name in rows})
    assert_gives(reasons(model, rows, rows, 1).to_frame().loc[row.name], values)
    assert unmask.explain(model, row, rows, check=False).parts == tuple(rows)


def test_advice_holds_what_follows_from_a_barred_column_alone():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(20, 70, 300), "amount": rng.integers(10, 90, 300) * 100})

    def featured(table):
        return table.assign(senior=(table.age > 45) * 1, per_year=table.amount / table.age)

    rows = featured(rows)
    model = unmask.wrap(lambda table: expit(table.per_year / 100 - 1 - 4 * table.senior), threshold=0.5)
    declined = rows[(rows.senior == 0) & (rows.amount > 6000)][:3]
    advice = reasons(model, declined, rows, 1, barred=["age"], advice=True).to_frame().advice
    amounts = (
        advice.str.extract(r"^amount from \S+ to (\S+); and so per_year [^;]*$")[0].str.replace(",", "").astype(int)
    )
    assert (model.predict(featured(declined.assign(amount=amounts))) < 0.5).all()
    found = unmask.counterfactuals(model, declined.iloc[:1], rows, fixed=["age"])
    assert_allclose(found.inputs, featured(found.inputs))
    assert f"per_year {found.inputs.per_year.iloc[0]:.6g}," in found.summary()


def test_a_dropped_level_is_named_by_the_others():
    model, rows = status_lender([0.3, 0.3, 0.4])
    row = rows[rows.status_female + rows.status_single == 0][:1]
    assert unmask.explain(model, row, rows, check=False).data[0] == "neither female nor single"


def test_a_threshold_wrapper_gets_the_exact_log_odds_of_its_classifier():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 20))).add_prefix("x")
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.3).fit(rows, (rows.x0 > rows.x1) * 1)
    found, declined = reasons(model, rows, rows, 1), model.predict(rows) == 1
    row = rows[declined].iloc[0]
    assert found.scale == "log-odds" and not found.counts["sampled"]
    assert_gives(found.to_frame().loc[row.name], (row - rows[~declined].mean()) * model.estimator_.coef_[0])


def test_a_column_computed_from_barred_ones_alone_is_barred_too():
    rng = np.random.default_rng(0)
    age, kids, debt = rng.integers(18, 70, 300), rng.integers(1, 6, 300), rng.integers(1, 900, 300)
    table = pd.DataFrame({"age": age, "kids": kids, "debt": debt, "debt_by_age": debt / age, "age_sq": age**2})
    table = table.assign(young=age < 25, age_by_kids=age / kids)
    table = table.join(pd.get_dummies(pd.cut(age, [0, 30, 50, 99], labels=list("abc")), prefix="band"))

    def chance(rows):
        young = 2 * rows.young - rows.age_sq / 3000 - rows.age_by_kids / 20 + rows.band_a
        return expit(young + rows.debt / 900 + rows.debt_by_age / 20).to_numpy(float)

    model, rows = unmask.wrap(chance, labels=["approve", "decline"], threshold=0.5), table[table.young][:3]
    found = reasons(model, rows, table, barred=["age", "kids"])
    assert {reason.text for reason in found.catalogue if not reason.barred} == {"debt", "debt_by_age"}
    assert "'age_sq' follows from 'age'" in " ".join(found.notes)
    groups = {name: [name] for name in table.columns[:7]} | {"band": list(table.columns[7:])}
    values = enumerated(lambda r: logit(chance(r)), rows.iloc[0], table[chance(table) < 0.5], groups)
    assert_gives(found.to_frame().iloc[0], values[["debt", "debt_by_age"]])
