"""Counterfactuals for tables, against closed forms and brute force."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import unmask
from unmask.core.errors import InputError
from unmask.workflows.counterfactuals.gradient_search import _diversity_gradient

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(300, 4)) * [1, 3, 0.5, 2]
WHOLE = RNG.integers(0, 20, (400, 3)).astype(float)
GRID = np.array(list(product(range(20), repeat=3)), float)
LOANS = pd.DataFrame(
    {
        "income": RNG.integers(10_000, 90_000, 400),
        "term": RNG.choice([12, 24, 36, 48], 400),
        "rate": np.where(RNG.random(400) < 0.1, np.nan, RNG.uniform(1, 9, 400).round(2)),
        "home": pd.Categorical(RNG.choice([" rent", " own", " family"], 400)),
        "noise": RNG.normal(size=400).astype("float32"),
    }
)
GOOD = LOANS.income / 2e4 - LOANS.term / 12 + (LOANS.home == " own") - LOANS.rate.fillna(9) / 4 > -1
nearest = partial(unmask.counterfactuals, robust=False)


def mad(data):
    return np.median(np.abs(data - np.median(data, axis=0)), axis=0)


def pipeline(last):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = make_column_transformer((OneHotEncoder(), ["home"]), remainder=numbers)
    return make_pipeline(steps, last).fit(LOANS, np.where(GOOD, "approved", "denied"))


@pytest.fixture(scope="module")
def lender():
    return pipeline(ensemble.RandomForestClassifier(8, max_depth=4, random_state=0))


def test_a_linear_score_moves_only_its_strongest_column():
    weights = np.array([1.0, 0.2, -1.0, 0.1])
    result = nearest(lambda rows: rows @ weights, np.zeros(4), NORMAL, (1, None), count=1)
    assert [change.part for change in result.options[0].changes] == ["x0"]
    assert result.distances[0] == pytest.approx(1 / (np.abs(weights) * mad(NORMAL)).max(), abs=1e-3)
    costly = nearest(lambda rows: rows @ weights, np.zeros(4), NORMAL, (1, None), 1, costs={"x0": 9})
    assert [change.part for change in costly.options[0].changes] == ["x1"]


def small_model(name, labels):
    if name == "forest":
        return ensemble.RandomForestClassifier(4, max_depth=5, random_state=0).fit(WHOLE, labels)
    if name == "histogram":
        return ensemble.HistGradientBoostingClassifier(max_iter=5, max_depth=3, learning_rate=0.5).fit(WHOLE, labels)
    if name == "waves":
        forest = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)
        return make_pipeline(FunctionTransformer(np.sin), forest).fit(WHOLE, labels)
    kind, settings = {"xgboost": ("XGBClassifier", {}), "lightgbm": ("LGBMClassifier", {"verbose": -1})}[name]
    booster = getattr(pytest.importorskip(name), kind)
    return booster(n_estimators=5, max_depth=3, learning_rate=0.5, n_jobs=1, **settings).fit(WHOLE, labels)


@pytest.mark.parametrize("solver", ["branching", "highs"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["forest", "histogram", "waves", "xgboost", "lightgbm"])
def test_the_solver_alone_finds_the_brute_force_optimum(name, classes, solver, monkeypatch):
    other = "_highs" if solver == "branching" else "_branch"
    monkeypatch.setattr(f"unmask.workflows.counterfactuals.proof.integer_program.Program.{other}", lambda *_: None)
    monkeypatch.setattr("unmask.workflows.counterfactuals.search_plan.SearchPlan._search", lambda *_: None)
    model = small_model(name, ((WHOLE @ [1, 2, -1] // 12) % classes).astype(int))
    answers = model.predict(GRID)
    for row, most in zip(WHOLE, (3, 2, 1), strict=False):
        allowed = (
            (answers != model.predict(row[None])[0]) & ((row != GRID).sum(axis=1) <= most) & (GRID[:, 0] >= row[0])
        )
        best = (np.abs(GRID[allowed] - row) / mad(WHOLE)).sum(axis=1).min(initial=np.inf)
        result = nearest(model, row, WHOLE, count=1, increase_only=[0], max_changes=most, prove=True)
        assert "integer program" in result.proof
        assert result.distances.min(initial=np.inf) == pytest.approx(best)


def test_a_regression_range_is_proved():
    model = ensemble.GradientBoostingRegressor(n_estimators=8, learning_rate=0.4).fit(WHOLE, WHOLE @ [1, 2, -1])
    row, answers = np.array([3.0, 3, 15]), model.predict(GRID)
    result = nearest(model, row, WHOLE, (20, 22))
    best = (np.abs(GRID[(answers >= 20) & (answers <= 22)] - row) / mad(WHOLE)).sum(axis=1).min()
    assert result.proved
    assert result.distances[0] == pytest.approx(best)


def test_no_proof_is_claimed_without_one(monkeypatch):
    labels = NORMAL.sum(axis=1) > 0
    mixed = make_pipeline(PCA(), ensemble.RandomForestClassifier(3, random_state=0)).fit(NORMAL, labels)
    result = nearest(mixed, NORMAL[0], NORMAL, budget=1500)
    assert (result.found, result.proved) == (True, False)
    assert "mixes columns" in result.obstacle
    assert "proved" not in result.summary()
    monkeypatch.setattr("unmask.workflows.counterfactuals.proof.optimality.EFFORT", {False: (2, 1)})
    forest = ensemble.RandomForestClassifier(9, random_state=0).fit(NORMAL, labels)
    assert not nearest(forest, NORMAL[np.abs(NORMAL.sum(axis=1)).argmax()], NORMAL).proved


@settings(max_examples=8)
@given(
    st.integers(0, 399), st.sets(st.sampled_from(["home", "rate", "noise"])), st.integers(30_000, 80_000), st.booleans()
)
def test_answers_are_valid_legal_within_limits_and_needed(lender, place, fixed, most, robust):
    row = LOANS.iloc[[place]]
    present, before, most = row.iloc[0], lender.predict(row)[0], max(most, row.income.iloc[0])
    result = unmask.counterfactuals(
        lender, row, LOANS, None, 3, fixed, {"income": (None, most)}, ["rate"], plausible=False, robust=robust
    )
    changed = result.inputs if result.found else result.nearest_miss
    assert changed.dtypes.equals(LOANS.dtypes)
    assert (lender.predict(changed) != before).tolist() == [result.found] * len(changed)
    assert (
        changed.term.isin(LOANS.term).all()
        and (changed.income <= most).all()
        and not (changed.rate < present.rate).any()
    )
    assert changed[list(fixed)].equals(row[list(fixed)].iloc[[0] * len(changed)].reset_index(drop=True))
    for number, option in enumerate(result.options):
        for change in option.changes:
            undone = changed.iloc[[number]].assign(**{change.part: row[change.part].array})
            assert robust or lender.predict(undone)[0] == before
    ideas = [[(change.part, change.after) for change in option.changes] for option in result.options]
    assert all(idea not in ideas[:place] for place, idea in enumerate(ideas))


def test_a_missing_value_may_stay_or_be_filled():
    model = pipeline(LogisticRegression())
    rows = LOANS[LOANS.rate.isna()]
    row = rows.iloc[[np.abs(model.predict_proba(rows)[:, 0] - 0.3).argmin()]]
    assert unmask.counterfactuals(model, row, LOANS, fixed="rate").inputs.rate.isna().all()
    filled = unmask.counterfactuals(model, row, LOANS, "approved", fixed=LOANS.columns.drop("rate"))
    assert model.predict(filled.inputs).tolist() == ["approved"]
    assert "instead of missing" in filled.summary()


def test_a_range_binds_even_where_the_row_starts_outside_it(lender):
    row = LOANS[~GOOD & (LOANS.term == 48) & (LOANS.home == " rent")].iloc[[0]]
    changed = unmask.counterfactuals(lender, row, LOANS, ranges={"term": (12, 36), "home": ["Own", "family"]}).inputs
    assert len(changed) and (changed.term <= 36).all() and (changed.home != " rent").all()


def test_an_unreachable_answer_ends_within_the_budget_with_the_nearest_miss():
    seen = []

    def model(rows):
        seen.append(len(rows))
        return np.tanh(rows[:, 0] / 3)

    result = unmask.counterfactuals(model, NORMAL[0], NORMAL, (2, 3), budget=900)
    assert (result.found, result.proved, len(result.inputs)) == (False, False, 0)
    assert sum(seen) == result.calls <= 900
    assert result.nearest_miss.iloc[0].tolist() == pytest.approx([NORMAL[:, 0].max(), *NORMAL[0, 1:]], abs=1e-3)
    assert "nearest miss" in result.summary()


def test_a_flat_model_is_searched_until_all_of_its_conditions_hold():
    result = nearest(lambda rows: (rows > 15).all(axis=1) * 1.0, np.zeros(3), WHOLE, (1, 1))
    assert result.inputs.to_numpy().tolist() == [[16, 16, 16]]


def test_answers_stay_near_real_rows():
    data = np.round(NORMAL[:, :1] + 0.02 * RNG.normal(size=(300, 2)), 2)
    model = LinearRegression().fit(data, data @ [0.7, 0.3])
    free, near = (unmask.counterfactuals(model, [-1, -1], data, (1, None), plausible=flag) for flag in (False, True))
    assert not free.options[0].typical and "No row in the data" in free.summary()
    assert near.options[0].typical and near.inputs.iloc[0, 1] > 0 and not near.proved


@pytest.mark.parametrize("kind", ["function", "linear", "tree"])
def test_no_change_is_made_only_to_look_like_real_rows(kind):
    noise = np.random.default_rng(0).normal(size=(300, 2))
    data = pd.DataFrame(np.round(NORMAL[:, :1] + 0.02 * noise, 2), columns=["read", "idle"])
    if kind == "function":
        model = predict = lambda rows: rows.read.to_numpy()
    else:
        model = LinearRegression() if kind == "linear" else DecisionTreeRegressor(max_depth=4)
        predict = model.fit(data.assign(idle=0.0), data.read).predict
    result = unmask.counterfactuals(model, pd.DataFrame({"read": [-1.0], "idle": [-1.0]}), data, (1, None))
    assert result.found and (predict(result.inputs) >= 1).all() and (result.inputs.idle == -1).all()
    assert all(option.needed and not option.typical for option in result.options)


def test_the_models_own_threshold_and_a_confidence_are_kept():
    labels = NORMAL[:, 0] + RNG.normal(size=300) > 0
    wary = FixedThresholdClassifier(LogisticRegression(), threshold=0.8).fit(NORMAL, labels)
    for model, confidence in ((wary, None), (wary.estimator_, 0.8)):
        changed = nearest(model, [-1, 0, 0, 0], NORMAL, True, 1, confidence=confidence).inputs
        assert 0.8 <= model.predict_proba(changed.to_numpy())[0, 1] < 0.801


@pytest.mark.parametrize("threshold", [0.25, 0.75])
def test_trees_with_a_threshold_of_their_own_get_their_nearest_answer(threshold):
    class Tuned(RandomForestClassifier):
        def predict(self, rows):
            return self.predict_proba(rows)[:, 1] > threshold

    model, row = Tuned(10, max_depth=4, random_state=0).fit(WHOLE, WHOLE.sum(axis=1) > 28), np.array([5.0, 5, 5])
    result = nearest(model, row, WHOLE, True, prove=True)
    best = (np.abs(GRID[model.predict(GRID)] - row) / mad(WHOLE)).sum(axis=1).min()
    assert result.proof == "trying every nearer input" and result.distances[0] == pytest.approx(best)


@pytest.mark.parametrize("kind", ["catboost", "subclass", "svc", "tuned"])
@pytest.mark.parametrize("start", [0.1, 0.3, 0.7])
def test_the_nearest_answer_is_by_the_models_own_predict(kind, start):
    class Lax(RandomForestClassifier):
        def predict(self, rows):
            return (self.predict_proba(rows)[:, 1] > 0.2).astype(int)

    data = WHOLE[:, :2]
    labels = (data.sum(axis=1) + np.random.default_rng(0).normal(0, 6, 400) > 24).astype(int)
    if kind == "catboost":
        model = pytest.importorskip("catboost").CatBoostClassifier(
            12, 0.3, 3, verbose=0, thread_count=1, allow_writing_files=False
        )
        model.fit(data, labels).set_probability_threshold(0.2)
    elif kind == "svc":
        model = type("Scores", (SVC,), {"predict_proba": lambda self, rows: linear.predict_proba(rows)})()
        linear = LogisticRegression(class_weight={1: 4}).fit(data, labels)
        model.fit(data, labels)
    else:
        tuned = TunedThresholdClassifierCV(LogisticRegression(), cv=2)
        model = (tuned if kind == "tuned" else Lax(8, max_depth=3, random_state=0)).fit(data, labels)
    grid = GRID[::20, :2]
    row, answers = grid[np.abs(model.predict_proba(grid)[:, 1] - start).argmin()], model.predict(grid)
    result = nearest(model, row, data, plausible=False)
    assert result.answer == model.predict(row[None])[0]
    assert (model.predict(result.inputs.to_numpy()) != result.answer).all()
    best = (np.abs(grid[answers != result.answer] - row) / mad(data)).sum(axis=1).min()
    assert result.proved and result.distances[0] == pytest.approx(best)


def test_one_label_of_many_follows_its_own_threshold():
    labels = NORMAL[:, :2] + np.random.default_rng(0).normal(size=(300, 2)) > 0
    model = MultiOutputClassifier(FixedThresholdClassifier(LogisticRegression(), threshold=0.2)).fit(NORMAL, labels * 1)
    result = nearest(model, np.zeros(4), NORMAL, 0, count=1)
    changed = result.inputs.to_numpy()
    assert (model.predict(np.zeros((1, 4)))[0, 0], model.predict(changed)[0, 0]) == (1, 0)
    assert model.predict_proba(changed)[0][0, 1] == pytest.approx(0.2, abs=0.002)


def test_a_class_that_is_never_the_likeliest_is_not_proved_out_of_reach():
    class Lax(RandomForestClassifier):
        def predict(self, rows):
            return self.predict_proba(rows)[:, 1] > 0.2

    model = Lax(5, max_depth=1, max_features=None, random_state=0).fit(
        WHOLE, (WHOLE[:, 0] > 14) & (WHOLE[:, 1] % 3 == 0)
    )
    assert model.predict_proba(GRID)[:, 1].max() < 0.5
    result = unmask.counterfactuals(model, np.zeros(3), WHOLE)
    assert result.found and model.predict(result.inputs.to_numpy()).all()


def balances(marker, facts):
    """Rows in which the marker is the surest way to be approved, and a function that knows it."""
    data = pd.DataFrame({"balance": np.resize(np.array([marker, *facts], object), 400), "term": LOANS.term})
    data = data.infer_objects()
    return data, lambda rows: (rows.balance.isna() | (rows.balance == marker)) + (rows.term == 12) * 1.0


@pytest.mark.parametrize(
    ("marker", "facts"),
    [
        *((text, ["low", "high"]) for text in ("unknown", " Unknown/Invalid", "N/A", "?", "-", "Not stated", None)),
        *((text, ["low", "high"]) for text in ("__missing__", "Prefer not to say", "don't know")),
        (-999, [0, 5, 20]),
        (9999, range(30)),
        (-1, range(30)),
    ],
)
def test_nothing_is_made_missing_unless_that_is_asked_for(marker, facts):
    data, model = balances(marker, facts)
    row = data[model(data) == 0].iloc[[0]]
    assert unmask.counterfactuals(model, row, data, (1, None)).to_frame().part.tolist() == ["term"]
    ranges = {"balance": (marker, marker) if isinstance(marker, int) else [marker]}
    asked = unmask.counterfactuals(model, row, data, (1, None), fixed="term", ranges=ranges)
    assert asked.found and model(asked.inputs).tolist() == [1]


@pytest.mark.parametrize("fact", ["none", "other", "$$", "Nash"])
def test_a_fact_is_not_taken_for_a_missing_value(fact):
    data, model = balances(fact, ["low", "high"])
    result = unmask.counterfactuals(model, data.iloc[[1]].assign(term=48), data, (1, None), fixed="term")
    assert result.inputs.balance.tolist() == [fact]


@pytest.mark.parametrize("form", ["dummies", "indicator", "imputer", "xgboost"])
def test_nothing_is_made_missing_in_an_encoded_column(form):
    balance = np.resize([3.0, 1, 2, 4, 5], 400)
    labels, last = balance == 3, RandomForestClassifier(5, max_features=None, random_state=0)
    data = pd.DataFrame({"balance_missing": labels.astype(int)} if form == "indicator" else {"balance": balance})
    if form == "dummies":
        data = pd.get_dummies(data.balance.astype(str).replace("3.0", "unknown"), prefix="balance")
    elif form == "imputer":
        last = make_pipeline(SimpleImputer(missing_values=3, strategy="constant", fill_value=0), last)
    elif form == "xgboost":
        last = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, missing=3, n_jobs=1)
    model = last.fit(data, labels)
    assert not unmask.counterfactuals(model, data.iloc[[1]], data).found
    assert unmask.counterfactuals(model, data.iloc[[0]], data).found  # filling it in is fair


def test_a_borne_out_draft_costs_one_round_of_the_model(lender, monkeypatch):
    row, asked = LOANS[lender.predict(LOANS) == "denied"].iloc[[0]], []
    predict = lender.predict
    monkeypatch.setattr(lender, "predict", lambda rows: asked.append(rows.copy()) or predict(rows))
    result = nearest(lender, row, LOANS, plausible=False)
    assert result.proved and len(asked) == 2  # the row itself, and the drafts
    assert len(result.inputs.merge(asked[1])) == len(result.options) > 0


@pytest.mark.parametrize("step", [np.sqrt, np.sin, np.positive])
def test_the_proof_finds_the_very_step_of_a_long_ladder(step):
    data = np.random.default_rng(1).integers(0, 40_000, (300, 1)).astype(float)
    forest = RandomForestClassifier(5, random_state=0)
    model = make_pipeline(FunctionTransformer(step), StandardScaler(), forest).fit(data, data[:, 0] // 9000 % 2)
    every = np.arange(data.min(), data.max() + 1)
    answers, handle = model.predict(every[:, None]), unmask.wrap(model)
    for row in data[:4]:
        result = nearest(handle, row, data, count=1, plausible=False)
        best = np.abs(every[answers != model.predict([row])[0]] - row).min()
        assert result.proved and abs(result.inputs.iloc[0, 0] - row[0]) == best


def test_dummy_columns_and_dates_stay_legal():
    data = pd.get_dummies(LOANS[["home"]]).assign(day=pd.date_range("2020-01-01", periods=400))

    def model(rows):
        return rows["home_ own"] + (rows.day > "2020-06-01") * 1.0

    row = data[~data["home_ own"]].iloc[[0]]
    changed = unmask.counterfactuals(model, row, data, (2, None), ranges={"day": (None, "2020-12-31")}).inputs
    assert changed.iloc[0].tolist() == [False, True, False, pd.Timestamp("2020-06-02")]


def test_gradient_descent_alone_reaches_a_linear_networks_optimum(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("unmask.workflows.counterfactuals.search.Search.run", lambda *_: None)
    network = torch.nn.Linear(4, 2, bias=False)
    network.weight.data = torch.tensor([[0, 0, 0, 0], [1.0, 0.1, -1, 0.1]])
    result = nearest(network, torch.tensor([-1.0, 0, 0, 0]), NORMAL, 1, count=2)
    assert "gradient descent" in result.routes and network.training and network.weight.grad is None
    assert result.distances[0] == pytest.approx(1 / mad(NORMAL)[0], rel=0.15)


def test_the_diversity_gradient_is_that_of_the_determinant():
    # For two paths, det(K) = 1.0001^2 - 1 / (1 + d)^2.
    assert _diversity_gradient(np.array([[3.0], [1.0]]), np.ones(1)).ravel() == pytest.approx([2 / 27, -2 / 27])


def test_a_result_repeats_saves_and_reads_like_a_letter(lender, tmp_path):
    flips = (lender.predict(LOANS) == "denied") & (lender.predict(LOANS.assign(term=12)) == "approved")
    row = LOANS[flips & (LOANS.term == 48)].iloc[[0]]
    first, second = (unmask.counterfactuals(lender, row, LOANS, fixed=LOANS.columns.drop("term")) for _ in range(2))
    assert first.to_json() == second.to_json()
    assert unmask.load(first.save(tmp_path / "a.json")).inputs.equals(first.inputs)
    assert f"With term at {first.inputs.term[0]} instead of 48, the answer would be approved" in first.summary()
    assert "the model, not the world" in first.to_html()
    assert first.to_frame().part.tolist() == ["term"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fixed": ["incom"]}, "Did you mean 'income'"),
        ({"ranges": {"term": (48, 12)}}, "low first"),
        ({"ranges": {"home": ["castle"]}}, "no 'castle'"),
        ({"ranges": {"term": (100, 200)}, "fixed": ["term"]}, "no value"),
        ({"increase_only": ["home"]}, "without an order"),
        ({"costs": {"term": 0}}, "positive number"),
        ({"target": (0, 1)}, "not a range"),
        ({"target": "denied"}, "already"),
        ({"count": 0}, "whole number"),
        ({"confidence": 2}, "between 0 and 1"),
        ({"data": None}, "needs data"),
    ],
)
def test_bad_arguments_are_refused(lender, arguments, message):
    with pytest.raises(InputError, match=message):
        unmask.counterfactuals(lender, LOANS[lender.predict(LOANS) == "denied"].iloc[0], **{"data": LOANS} | arguments)


def test_a_forest_on_which_the_solvers_presolve_loses_the_nearest_answer():
    data, labels = make_classification(400, 4, n_informative=4, n_redundant=0, random_state=12)
    data = np.float32(data).astype(float)
    forest = RandomForestClassifier(9, max_depth=3, random_state=12).fit(data, labels)
    row = data[np.abs(data[:3, 0] - 0.6652773).argmin()]
    known = np.array([row[0], 0.2301, 0.486, -0.7762])
    assert forest.predict([known]) != forest.predict([row])
    mad = np.median(np.abs(data - np.median(data, axis=0)), axis=0)
    result = nearest(forest, row, data, count=1)
    assert result.proved and result.distances[0] <= (np.abs(known - row) / mad).sum() + 1e-9


def test_a_credit_bureaus_codes_are_not_proposed_nor_numbers_between_them_and_zero():
    data = pd.DataFrame({"months": [-9, -8, -7] * 10 + list(range(60))})
    model = unmask.wrap(lambda rows: 0.1 + 0.8 * ((rows.months < 0) | (rows.months > 50)), threshold=0.5)
    (option,) = unmask.counterfactuals(model, data[data.months == 3], data, count=1).options
    assert option.changes[0].after > 50


def test_a_boosters_ordered_category_can_only_rise():
    grades = pd.DataFrame({"grade": pd.Categorical(list("CBA") * 40, list("CBA"), ordered=True)})
    model = pytest.importorskip("lightgbm").LGBMClassifier(verbose=-1).fit(grades, grades.grade != "B")
    found = unmask.counterfactuals(model, grades.iloc[[1]], grades, increase_only="grade")
    assert found.inputs.grade.tolist() == ["A"]


def test_a_category_and_its_code_are_noted_unless_they_move_together():
    data = pd.DataFrame({"school": ["none", "high", "college"] * 20, "years": [0, 12, 16] * 20})
    arguments = lambda rows: 1.0 * (rows.years > 12), data.iloc[[1]], data, (1, None)
    assert any("'school' and 'years'" in note for note in unmask.counterfactuals(*arguments).notes)
    joined = unmask.counterfactuals(*arguments, parts={"education": ["school", "years"]})
    assert joined.inputs.to_numpy().tolist() == [["college", 16]] and not joined.notes


@pytest.mark.parametrize("formula", ["log(amount)", "log1p(amount)", "amount / months / income"])
def test_a_log_or_a_ratio_of_three_follows_its_columns(formula):
    data = pd.DataFrame(np.random.default_rng(0).integers(5, 90, (200, 3)), columns=["amount", "months", "income"])
    data["derived"] = data.eval(formula)
    middle = data.derived.median()
    found = unmask.counterfactuals(lambda rows: rows.derived, data.nlargest(1, "derived"), data, (None, middle)).inputs
    assert len(found) and found.derived.tolist() == pytest.approx(found.eval(formula).tolist())
