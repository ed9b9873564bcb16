"""A compiled model gives what the user's own call gives, through any nesting of wrappers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import exp10
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn.calibration import CalibratedClassifierCV as Calibrated
from sklearn.compose import TransformedTargetRegressor as Transformed
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.svm import LinearSVC

import unmask
from unmask.core.protocols import compiled_of
from unmask.core.read_answer import read_answer
from unmask.models.sklearn.scales import CALIBRATES_LOGITS

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(240, 3)), columns=list("abc")).assign(kind=rng.choice(list("uvw"), 240))
SIGNAL = (X.a + X.b * X.c + (X.kind == "u") + rng.normal(size=240) / 2).to_numpy()
TARGETS = {"binary": (SIGNAL > 0.5) * 1, "three": np.digitize(SIGNAL, [-0.3, 0.9]), "amount": np.exp(SIGNAL / 2)}


def piped(final):
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    return make_pipeline(columns, final)


def xgb(kind=xgboost.XGBClassifier, **options):
    return kind(n_estimators=6, max_depth=3, n_jobs=1, **options)


def lgbm(kind=LGBMClassifier, **options):
    return kind(n_estimators=6, num_leaves=6, n_jobs=1, verbose=-1, **options)


def cat(kind=CatBoostClassifier, **options):
    return kind(iterations=6, depth=3, thread_count=1, verbose=0, allow_writing_files=False, **options)


def forest(kind=en.RandomForestClassifier):
    return kind(4, max_depth=3, random_state=0)


def hist(kind=en.HistGradientBoostingClassifier, **options):
    return kind(max_iter=6, max_depth=3, **options)


def frozen(model, target="binary"):
    return FrozenEstimator(model.fit(X, TARGETS[target]))


RF = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
LOG = {"func": np.log, "inverse_func": np.exp}
BAG = {"n_estimators": 3, "max_features": 0.7, "bootstrap_features": True, "random_state": 0}
regressors = lambda: [("x", xgb(xgboost.XGBRegressor)), ("f", forest(en.RandomForestRegressor)), ("l", lm.Ridge())]  # noqa: E731

#: The target, the model, how many sums it takes, and the default scale if the values are exact there.
CASES = {
    "xgboost": ("binary", lambda: piped(xgb()), 1, "log-odds"),
    "xgboost of three": ("three", lambda: piped(xgb()), 3, "margin"),
    "lightgbm forest": ("binary", lambda: piped(lgbm(sigmoid=2, **RF)), 1, "margin"),
    "catboost of three": ("three", lambda: piped(cat()), 3, "margin"),
    "forest": ("binary", lambda: piped(forest()), 1, "probability"),
    "logistic of three": ("three", lambda: piped(lm.LogisticRegression()), 3, "margin"),
    "sgd of three": ("three", lambda: piped(lm.SGDClassifier("log_loss", random_state=0)), 3, "margin"),
    "poisson xgboost": ("amount", lambda: piped(xgb(xgboost.XGBRegressor, objective="count:poisson")), 1, "log"),
    "gamma lightgbm": ("amount", lambda: piped(lgbm(LGBMRegressor, objective="gamma", **RF)), 1, "log"),
    "poisson catboost": ("amount", lambda: piped(cat(CatBoostRegressor, loss_function="Poisson")), 1, "log"),
    "gamma histogram": ("amount", lambda: piped(hist(en.HistGradientBoostingRegressor, loss="gamma")), 1, "log"),
    "tweedie glm": ("amount", lambda: piped(lm.TweedieRegressor(power=1.5)), 1, "log"),
    "normal glm": ("amount", lambda: piped(lm.TweedieRegressor(power=0)), 1, "raw"),
    "log target": ("amount", lambda: Transformed(piped(forest(en.RandomForestRegressor)), **LOG), 1, "log"),
    "log10 target": (
        "amount",
        lambda: piped(Transformed(lm.Ridge(), func=np.log10, inverse_func=exp10)),
        1,
        "log",
    ),
    "scaled target": (
        "amount",
        lambda: piped(Transformed(lgbm(LGBMRegressor), transformer=StandardScaler())),
        1,
        "raw",
    ),
    "power target": (
        "amount",
        lambda: piped(Transformed(lgbm(LGBMRegressor), transformer=PowerTransformer())),
        1,
        "transformed target",
    ),
    "reciprocal target": (
        "amount",
        lambda: piped(Transformed(lgbm(LGBMRegressor), func=np.reciprocal, inverse_func=np.reciprocal)),
        1,
        None,
    ),
    "sigmoid folds": ("binary", lambda: Calibrated(piped(xgb()), cv=2), 2, None),
    "isotonic folds": ("three", lambda: piped(Calibrated(lgbm(), cv=2, method="isotonic")), 6, None),
    "temperature of three": ("three", lambda: piped(Calibrated(xgb(), cv=2, method="temperature")), 6, None),
    "frozen sigmoid": (
        "binary",
        lambda: Calibrated(frozen(piped(xgb()))),
        1,
        "log-odds" if CALIBRATES_LOGITS else "uncalibrated log-odds",
    ),
    "frozen isotonic": (
        "binary",
        lambda: Calibrated(frozen(piped(xgb())), method="isotonic"),
        1,
        "uncalibrated log-odds",
    ),
    "temperature": (
        "binary",
        lambda: Calibrated(frozen(piped(hist())), method="temperature"),
        1,
        "uncalibrated log-odds",
    ),
    "sigmoid of margins": ("binary", lambda: piped(Calibrated(hist(), cv=2, ensemble=False)), 1, "log-odds"),
    "sigmoid of a forest": (
        "binary",
        lambda: Calibrated(frozen(piped(forest()))),
        1,
        "uncalibrated probability" if CALIBRATES_LOGITS else "log-odds",
    ),
    "isotonic of a forest": (
        "binary",
        lambda: Calibrated(frozen(piped(forest())), method="isotonic"),
        1,
        "uncalibrated probability",
    ),
    "isotonic of an svm": (
        "binary",
        lambda: Calibrated(frozen(piped(LinearSVC())), method="isotonic"),
        1,
        "uncalibrated margin",
    ),
    "fixed cut-off": ("binary", lambda: FixedThresholdClassifier(piped(xgb()), threshold=0.2), 1, "log-odds"),
    "tuned cut-off": (
        "binary",
        lambda: piped(TunedThresholdClassifierCV(forest(), cv=2, thresholds=5)),
        1,
        "probability",
    ),
    "cut-off after calibration": (
        "binary",
        lambda: FixedThresholdClassifier(Calibrated(frozen(piped(cat())), method="isotonic"), threshold=0.2),
        1,
        "uncalibrated log-odds",
    ),
    "soft vote": (
        "binary",
        lambda: en.VotingClassifier(
            [("x", piped(xgb())), ("d", "drop"), ("f", piped(forest())), ("l", piped(lm.LogisticRegression()))],
            voting="soft",
            weights=[1, 5, 2, 3],
        ),
        3,
        None,
    ),
    "vote of forests": (
        "three",
        lambda: piped(en.VotingClassifier([("f", forest()), ("e", forest(en.ExtraTreesClassifier))], voting="soft")),
        3,
        "probability",
    ),
    "vote of regressors": ("amount", lambda: piped(en.VotingRegressor(regressors(), weights=[3, 1, 2])), 2, "raw"),
    "log of a vote": ("amount", lambda: piped(Transformed(en.VotingRegressor(regressors()), **LOG)), 2, "log"),
    "bagged trees": ("binary", lambda: piped(en.BaggingClassifier(**BAG)), 1, "probability"),
    "bagged boosters": ("binary", lambda: piped(en.BaggingClassifier(xgb(), **BAG)), 3, None),
    "bagged pipelines": (
        "amount",
        lambda: piped(en.BaggingRegressor(make_pipeline(StandardScaler(), lm.Ridge()), **BAG)),
        1,
        "raw",
    ),
    "one against the rest": ("three", lambda: piped(OneVsRestClassifier(lgbm())), 3, None),
    "svms against the rest": ("three", lambda: piped(OneVsRestClassifier(LinearSVC())), 3, "margin"),
    "stacked classifiers": (
        "binary",
        lambda: piped(en.StackingClassifier([("x", xgb()), ("f", forest())], cv=2)),
        2,
        None,
    ),
    "stacked regressors": ("amount", lambda: piped(en.StackingRegressor(regressors(), cv=2)), 2, "raw"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    target, make, sums, scale = CASES[request.param]
    return make().fit(X, TARGETS[target]), sums, scale


def own_call(model, rows):
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    return getattr(model, method)(rows).reshape(len(rows), -1)


def test_a_compiled_model_gives_the_users_own_outputs(case):
    model, sums, _ = case
    handle = unmask.wrap(model)
    compiled, rows = (
        compiled_of(handle),
        X.apply(lambda column: np.random.default_rng(1).permutation(column) if column.name < "c" else column),
    )
    assert len(compiled.sums) == sums
    assert len({total.encode for total in compiled.sums if total.name == "trees"}) <= 1
    values = compiled.values(rows)
    np.testing.assert_allclose(compiled.predict(values), own_call(model, rows), rtol=2e-5, atol=2e-5)
    if compiled.margins:
        np.testing.assert_allclose(compiled.margins(values), handle.margins(rows).reshape(len(rows), -1), atol=1e-5)


def test_values_are_exact_on_the_inner_scale_and_lead_to_the_users_own_output(case):
    model, _, scale = case
    handle = pickle.loads(pickle.dumps(unmask.wrap(model)))
    found = unmask.explain(handle, X[:1], X[1:13], check=False)
    if scale is None:
        assert found.scale in ("probability", "raw")
        return
    assert found.scale == scale and found.settings["estimator"] in ("trees", "linear terms", "trees and linear terms")
    asked = unmask.explain(handle, X[:1], X[1:13], method=unmask.Shapley(black_box=True), scale=scale, check=False)
    assert found.values == pytest.approx(asked.values, abs=2e-5) and np.abs(found.values).max() > 1e-3
    if found.prediction is not None:
        assert found.prediction == model.predict(X[:1]).item()
    else:
        assert (found.output if scale == "raw" else found.raw_output) == pytest.approx(model.predict(X[:1])[0], 1e-5)
    if scale == "log":
        assert np.exp(found.base) * np.exp(found.values).prod() == pytest.approx(model.predict(X[:1])[0], 1e-5)
    if scale.startswith("uncalibrated"):
        answer = read_answer(handle, X[:1], 1, "auto")
        margins = answer.predict(X).reshape(len(X), -1)
        assert answer.readout.choices(margins).tolist() == model.predict(X).tolist()
        assert (np.diff(model.predict_proba(X)[np.argsort(margins[:, -1]), 1]) > -1e-6).all()


@pytest.mark.parametrize("name", ["poisson xgboost", "power target", "cut-off after calibration"])
def test_many_rows_and_other_calls_keep_the_models_own_units(name, tmp_path):
    target, make, _, scale = CASES[name]
    model = make().fit(X, TARGETS[target])
    unmask.explain_many(model, X[:30], X[30:60], check=False).save(tmp_path / "many.json")
    many = unmask.load(tmp_path / "many.json")
    assert many.scale == scale and many.exact
    if target == "binary":
        assert [e.prediction for e in many] == model.predict(X[:30]).tolist()
        return
    assert [e.raw_output for e in many] == pytest.approx(model.predict(X[:30]), 1e-5)
    assert unmask.explain(model, X[:1], X[1:9], scale="raw").output == pytest.approx(model.predict(X[:1])[0], 1e-5)


@pytest.mark.parametrize("cut_off", [0.3, 0.6])
def test_a_counterfactual_through_a_cut_off_is_proved_as_for_the_booster_inside(cut_off):
    inner = piped(xgb()).fit(X, TARGETS["binary"])
    wrapped, plain = (
        unmask.counterfactuals(model, X[:1], X, count=1)
        for model in (FixedThresholdClassifier(inner, threshold=cut_off), unmask.wrap(inner, threshold=cut_off))
    )
    assert unmask.wrap(FixedThresholdClassifier(inner)).schema == unmask.wrap(inner).schema
    assert wrapped.proved == plain.proved and (plain.proved or cut_off > 0.5)
    assert wrapped.to_frame().distance.tolist() == pytest.approx(plain.to_frame().distance.tolist())


def test_a_log_link_shows_as_factors():
    rows = pd.DataFrame({"urban": [0.0, 1, 0, 1], "young": [0.0, 0, 1, 1]})
    model = lm.PoissonRegressor(alpha=0, tol=1e-10).fit(rows, 200 * 1.12**rows.urban * 0.5**rows.young)
    page = unmask.explain(model, rows[3:], rows[:1]).to_html()
    assert all(text in page for text in ("times 1.12", "times 0.50", "is 200.", "multiply it to 112."))


def test_a_wrapper_with_one_member_of_another_family_is_not_compiled():
    vote = en.VotingClassifier([("f", forest()), ("k", KNeighborsClassifier())], voting="soft")
    assert compiled_of(unmask.wrap(piped(vote).fit(X, TARGETS["binary"]))) is None
