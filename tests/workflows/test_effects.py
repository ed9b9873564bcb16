"""`effects`, against scikit-learn's brute force, the user's own calls and planted terms."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from rich.console import Console
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import unmask
from unmask import InputError
from unmask.cli.main import main
from unmask.core.protocols import compiled_of
from unmask.numerics.trees.ensemble import Ensemble
from unmask.report.terminal import show
from unmask.workflows.effects.api import measure_effects
from unmask.workflows.effects.grids import make_grid
from unmask.workflows.effects.sweeper import Sweeper
from unmask.workflows.evaluation.evaluation import NotRun, open_evaluation

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(700, 3)), columns=["a", "b", "c"]).assign(job=RNG.choice(list("pqrs"), 700))
SCORE = ROWS.a + ROWS.a * ROWS.b + (ROWS.job == "q") + RNG.normal(size=700) / 3
HOLED = ROWS.assign(b=ROWS.b.mask(ROWS.index % 9 == 0))
CATEGORICAL = HOLED.astype({"job": "category"})
NUMBERS = ROWS[["a", "b", "c"]]
GRID = {"a": np.linspace(-2, 2, 70), "job": ["s", "p", "q"]}


def pipeline(*steps):
    front = make_column_transformer((OneHotEncoder(), ["job"]), (SimpleImputer(), ["a", "b", "c"]), sparse_threshold=0)
    return make_pipeline(front, *steps)


def boosted(**options):
    return HistGradientBoostingClassifier(max_iter=15, **options)


def brute(model, rows, grid):
    return partial_dependence(model, rows, list(grid), custom_values=grid, method="brute", kind="both")


def drawn(result):
    """The result after a trip through JSON and every renderer."""
    result.plot()
    show(result.page(), Console(quiet=True), "expert")
    assert "nan" not in result.to_html().split("<article")[1].lower()
    json.loads(result.to_json())
    return result


@pytest.mark.parametrize(
    ("model", "rows", "estimator"),
    [
        (boosted(), CATEGORICAL, "compiled trees"),
        (LGBMClassifier(n_estimators=15, verbose=-1), CATEGORICAL, "compiled trees"),
        (XGBClassifier(n_estimators=15, enable_categorical=True), CATEGORICAL, "compiled trees"),
        (pipeline(RandomForestClassifier(5, random_state=0)), HOLED, "compiled trees"),
        (CalibratedClassifierCV(pipeline(boosted()), cv=2), HOLED, "compiled trees"),
        (pipeline(LinearSVC()), HOLED, "compiled linear"),
        (pipeline(PCA(4), boosted()), HOLED, "predictions"),
    ],
)
def test_partial_dependence_and_ice_equal_brute_force(model, rows, estimator):
    model.fit(rows, SCORE > 0)
    result = unmask.effects(model, rows, ["a", "job", ("a", "job")], "pdp", GRID)
    assert result.estimator.startswith(estimator)
    for curve in result.curves:
        expected = brute(model, rows, {curve.column: GRID[curve.column]})
        frame = result.to_frame().query("column == @curve.column")
        assert frame["value"].tolist() == list(GRID[curve.column])
        np.testing.assert_allclose(frame["effect"], expected["average"][0], atol=1e-6)
        np.testing.assert_allclose(curve.errors[0], expected["individual"][0].std(axis=0, ddof=1) / 700**0.5, atol=1e-6)
        assert np.abs(curve.ice[:, None] - expected["individual"][0]).max(axis=2).min(axis=1).max() < 1e-5
    for i, j in ((0, 0), (40, 2), (69, 1)):
        cell = brute(model, rows, {"a": [GRID["a"][i]], "job": [GRID["job"][j]]})["average"].item()
        assert result.surfaces[0].effects[i, j] == pytest.approx(cell, abs=1e-6)


@pytest.fixture(scope="module")
def trees():
    model = LGBMRegressor(n_estimators=10, min_data_per_group=5, verbose=-1).fit(CATEGORICAL, SCORE)
    total = compiled_of(unmask.wrap(model)).sums[0]
    return total.terms, total.encode(CATEGORICAL)


@settings(max_examples=25, deadline=None)
@given(rows=st.integers(1, 140), points=st.integers(1, 130), bits=st.integers(0, 15))
def test_a_sweep_equals_a_walk_for_each_point(trees, rows, points, bits):
    ensemble, cells = trees
    varied, grid = (bits >> np.arange(len(cells))) % 2 == 1, cells[:, -points:]
    walked = [ensemble.predict(np.where(varied[:, None], point[:, None], cells[:, :rows])) for point in grid.T]
    np.testing.assert_allclose(ensemble.sweep(cells[:, :rows], varied, grid), walked, atol=1e-12)


def test_trees_that_disagree_with_the_model_are_not_used(monkeypatch):
    model, sweep = boosted().fit(CATEGORICAL, SCORE > 0), Ensemble.sweep
    monkeypatch.setattr(Ensemble, "sweep", lambda *arguments: 1.01 * sweep(*arguments))
    result = unmask.effects(model, CATEGORICAL, "a", "pdp", {"a": [-1.0, 0, 1]})
    np.testing.assert_allclose(result.curves[0].effects, brute(model, CATEGORICAL, {"a": [-1.0, 0, 1]})["average"])
    assert result.estimator == "predictions"


def additive(rows):
    return np.sin(rows.a) + rows.b.fillna(5) ** 2 + rows.job.map({"p": 0, "q": 3, "r": -1, "s": 1})


@pytest.mark.parametrize("kind", ["pdp", "ale"])
def test_an_additive_model_gives_each_columns_own_term(kind):
    frame = drawn(unmask.effects(additive, HOLED, kind=kind)).to_frame()
    assert list(frame["column"].unique()) == ["b", "job", "a"]  # not c, which it ignores
    for column, curve in frame.groupby("column"):
        terms = additive(HOLED.iloc[[1] * len(curve)].assign(**{column: curve["value"].infer_objects().to_numpy()}))
        assert np.ptp(curve["effect"].to_numpy() - terms.to_numpy()) < 1e-9
    assert frame.query("column == 'b'")["value"].isna().sum() == 1


def test_ale_follows_its_definition_on_trees():
    model, edges = RandomForestRegressor(5, random_state=0).fit(NUMBERS, SCORE), np.array([-4, -1, 0, 0.5, 4])
    rows = pd.concat([NUMBERS] * 2, ignore_index=True)
    result = unmask.effects(model, rows, kind="ale", grid={"a": edges})
    bins = np.searchsorted(edges, rows.a)
    changes = model.predict(rows.assign(a=edges[bins])) - model.predict(rows.assign(a=edges[bins - 1]))
    curve = result.curves[0]
    np.testing.assert_allclose(np.diff(curve.effects[0]), pd.Series(changes).groupby(bins).mean())
    assert result.estimator == "compiled trees" and curve.effects[0] @ curve.axis.shares == pytest.approx(0, abs=1e-9)


def test_auto_stays_on_the_data():
    rows = NUMBERS.assign(b=ROWS.a**2 + ROWS.b / 20)  # no correlation, but tied
    result = unmask.effects(lambda rows: rows.b + 50 * ((rows.b - rows.a**2).abs() > 1), rows, ["b", "c"])
    tied, free = result.curves
    assert (tied.method, free.method) == ("ale", "pdp")
    np.testing.assert_allclose(np.diff(tied.effects[0]), np.diff(tied.axis.x))


def test_the_ale_of_a_pair_is_its_interaction_alone():
    grid = dict.fromkeys("ab", (-4, -0.7, 0, 0.5, 4))
    result = drawn(unmask.effects(lambda r: additive(r) + r.a * r.b, ROWS, [("a", "b"), ("a", "job")], "ale", grid))
    product, none = result.surfaces
    steps = np.diff(grid["a"])
    np.testing.assert_allclose(np.diff(np.diff(product.effects, axis=0), axis=1), np.outer(steps, steps))
    np.testing.assert_allclose(none.effects, 0, atol=1e-9)


def test_each_class_has_a_curve_and_a_scale_can_be_chosen():
    model = boosted().fit(NUMBERS, np.array(["low", "mid", "top"])[np.digitize(SCORE, [-1, 1])])
    grid = {"a": [-1.0, 0, 1, 2]}
    frame = drawn(unmask.effects(model, NUMBERS, kind="pdp", grid=grid)).to_frame()
    np.testing.assert_allclose(frame["effect"], brute(model, NUMBERS, grid)["average"].ravel())
    assert frame["target"].unique().tolist() == ["low", "mid", "top"]
    margins = unmask.effects(model, NUMBERS, None, "pdp", grid, "margin", target="top").to_frame()["effect"]
    np.testing.assert_allclose(margins, [model.decision_function(NUMBERS.assign(a=a))[:, 2].mean() for a in grid["a"]])
    with pytest.raises(InputError, match="whose direction"):
        unmask.effects(model, NUMBERS, monotone={"a": "increasing"})


def test_labels_of_a_multi_label_model_each_have_a_curve():
    model = unmask.wrap(lambda rows: rows[["a", "b"]].to_numpy(), labels=["x", "y"], output="multi-label")
    curve = drawn(unmask.effects(model, NUMBERS, grid={"a": [0, 1]})).curves[0]
    np.testing.assert_allclose(curve.effects, [expit([0, 1]), [expit(ROWS.b).mean()] * 2])


def test_one_hot_columns_dates_whole_numbers_and_arrays():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(700), "D")
    rows = pd.get_dummies(ROWS).assign(day=days, rooms=np.arange(700) % 4)

    def model(rows):
        assert (rows.filter(like="job_").sum(axis=1) == 1).all()
        return 2.0 * rows.job_q + rows.day.dt.year + rows.rooms

    result = drawn(unmask.effects(model, rows, ["job", "day", "rooms", ("day", "job")], "pdp", {"rooms": [0.5, 2]}))
    job, day, rooms = (dict(zip(c.axis.values, c.effects[0] - c.effects[0].min(), strict=True)) for c in result.curves)
    assert job == pytest.approx({"p": 0, "q": 2, "r": 0, "s": 0}) and rooms == pytest.approx({0.5: 0, 2: 1.5})
    assert day == pytest.approx({date: int(date[:4]) - 2024 for date in day})
    dated = unmask.effects(model, rows, kind="pdp", grid={"day": ["2020-05-01", "2030-05-01"]})
    assert np.ptp(dated.curves[0].effects) == pytest.approx(10)
    by_position = unmask.effects(lambda rows: 3 * np.asarray(rows)[:, 1], NUMBERS.to_numpy(), grid={1: [0, 1]})
    assert by_position.to_frame()["effect"].tolist() == pytest.approx([0, 3])


def test_a_direction_broken_in_a_few_rows_is_found_though_the_mean_rises():
    def model(rows):
        return rows.a - 2 * ((rows.b > 2) & (rows.a > 1))

    result = drawn(unmask.effects(model, NUMBERS, "a", monotone={"a": "increasing", "c": "decreasing"}))
    broken, flat = result.monotonicity
    assert sorted(broken.rows) == np.flatnonzero(ROWS.b > 2).tolist() and flat.holds
    assert [concern.level for concern in result.concerns] == ["medium"]
    for case in broken.worst:
        assert model(NUMBERS.iloc[[case.row] * 2].assign(a=case.values)).tolist() == pytest.approx(case.outputs)
        assert case.values[0] < case.values[1] and case.outputs[0] > case.outputs[1]


def test_a_constrained_booster_and_a_noisy_model_raise_no_concern():
    stated, noise = {"a": "increasing"}, np.random.default_rng(0)
    constrained = XGBClassifier(n_estimators=30, monotone_constraints={"a": 1}).fit(NUMBERS, SCORE > 0)
    for model in (constrained, lambda rows: (rows.a > 0) + noise.normal(size=len(rows)) / 1000):
        assert not unmask.effects(model, NUMBERS, "a", monotone=stated).concerns
    free = XGBClassifier(n_estimators=30).fit(NUMBERS, SCORE > 0)
    assert unmask.effects(free, NUMBERS, "a", monotone=stated).concerns[0].level == "high"


def test_categories_follow_the_order_that_the_user_gives():
    def test(order):
        return unmask.effects(additive, ROWS, grid={"job": order}, monotone={"job": "increasing"}).monotonicity[0]

    assert test(list("rpsq")).holds and test(list("rspq")).worst[0].values == ("s", "p")


@pytest.mark.parametrize(("model", "rows"), [(boosted(), CATEGORICAL), (pipeline(boosted()), HOLED)])
def test_a_grid_may_hold_a_category_that_only_the_model_knows(model, rows):
    model.fit(rows, SCORE > 0)
    curve = drawn(unmask.effects(model, rows[rows.job != "q"], kind="pdp", grid={"job": ["q", "p"]})).curves[0]
    np.testing.assert_allclose(curve.effects, brute(model, rows[rows.job != "q"], {"job": ["q", "p"]})["average"])
    assert curve.axis.shares.tolist() == [0, np.mean(rows.job[rows.job != "q"] == "p")]


def test_one_rows_curve():
    with open_evaluation(additive, ROWS, None, np.random.default_rng(0)) as evaluation:
        grid = make_grid(evaluation.data, evaluation.model, 0, [0, 1], points=30)
        curve = next(Sweeper(evaluation, evaluation.scorer.answer, [0]).setting(grid).curves(np.array([7])))
    assert curve.ravel().tolist() == additive(ROWS.iloc[[7, 7]].assign(a=[0, 1])).tolist()


def test_close_values_get_different_labels():
    axis = unmask.effects(additive, ROWS, grid={"a": [-121.3, -120.9, 5]}).curves[0].axis
    assert axis.texts == ["-121.3", "-120.9", "5"]


def test_a_section_samples_rows_and_holds_none():
    rows, rng = pd.concat([ROWS] * 30).set_axis([f"customer {i}" for i in range(21_000)]), np.random.default_rng(0)
    with open_evaluation(additive, rows, None, rng) as evaluation:
        result = measure_effects(evaluation, rng, monotone={"a": "increasing"})
    assert result.calls < 40 * len(rows) and result.curves[-1].rows < len(rows)
    assert result.concerns and "customer" not in result.to_json() and "job =" not in result.to_json()
    with pytest.raises(NotRun, match="columns of a table"):
        unmask.effects(lambda texts: [len(text) for text in texts], ["a b", "c"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["nope"]}, "reads no column 'nope'"),
        ({"columns": [("a", "a")]}, "pairs of different"),
        ({"kind": "ice"}, "kind is one of"),
        ({"grid": [1, 2]}, "maps columns"),
        ({"grid": {"a": []}}, "1 to 1,000"),
        ({"grid": {"a": ["x"]}}, "not a finite number"),
        ({"grid": {"job": ["z"]}}, "no input has"),
        ({"columns": "a", "grid": {"b": [1]}}, "not in `columns`"),
        ({"monotone": {"a": "up"}}, "A direction is .* 'a' has 'up'"),
        ({"monotone": {"job": "increasing"}}, "no order"),
        ({"sample": 0}, "whole number"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        unmask.effects(additive, ROWS, **options)


def test_the_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    joblib.dump(model := pipeline(LogisticRegression()).fit(HOLED, SCORE > 0), "m.joblib")
    HOLED.assign(y=SCORE > 0).to_csv("rows.csv", index=False)
    line = "effects m.joblib rows.csv --trust-pickle --column a --pair a,job --grid a=-1,0,1 --kind pdp -o e.json"
    assert main([*line.split(), "--increasing", "a"]) == 0
    expected = brute(model, HOLED, {"a": [-1.0, 0, 1]})["average"]
    np.testing.assert_allclose(unmask.load("e.json").curves[0].effects, expected)
    assert main([*line.split(), "--decreasing", "a"]) == 1 and "is broken" in capfd.readouterr().out


def test_directions_may_be_a_boosters_constraints():
    stated = {"a": 1, "b": np.int64(-1), "c": 0}
    result = unmask.effects(lambda rows: rows.a + rows.b + rows.c, NUMBERS, "a", monotone=stated)
    assert [(test.direction, test.holds) for test in result.monotonicity] == [
        ("increasing", True),
        ("decreasing", False),
    ]
