"""Clusterers, statsmodels' other models, imblearn's pipelines, CatBoost's JSON and weighted backgrounds."""

from types import SimpleNamespace

import catboost
import numpy as np
import pandas as pd
import pytest
import shap
import statsmodels.api as sm
import statsmodels.formula.api as smf
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as resampling_pipeline
from sklearn.cluster import DBSCAN, Birch, KMeans
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask

rng = np.random.default_rng(0)
SIDE = rng.integers(3, size=150)
X = pd.DataFrame({"noise": rng.normal(size=150) / 10, "planted": 4 * SIDE + rng.normal(size=150) / 3})
TOWNS = X.assign(town=rng.choice(["Oslo", "Bern"], 150))


@pytest.mark.parametrize("model", [KMeans(3, random_state=0), GaussianMixture(3, random_state=0), Birch(n_clusters=3)])
def test_a_clusterer_answers_as_its_predict_and_for_the_planted_reason(model):
    many = unmask.explain_many(model.fit(X), X[:9], X)
    assert many.predictions.tolist() == model.predict(X[:9]).tolist()
    assert set(many.values.argmax(axis=1)) == {1}


def test_a_clusters_margin_is_its_lead_over_the_next_centre():
    model = make_pipeline(StandardScaler(), KMeans(3, random_state=0)).fit(X)
    e, distances = unmask.explain(model, X[:1], X), np.sort(model.transform(X[:1])[0])
    assert (e.prediction, e.output) == (model.predict(X[:1])[0], pytest.approx(distances[1] - distances[0]))


def test_a_clusterer_that_cannot_predict_says_what_to_pass():
    with pytest.raises(unmask.ModelError, match="classifier fitted on its `labels_`"):
        unmask.wrap(DBSCAN().fit(X))


def test_a_multinomial_logit_has_classes_and_a_cox_model_a_risk():
    chosen = np.array(list("abc"))[np.digitize(X.planted + 3 * rng.normal(size=150), [2, 6])]
    fit = sm.MNLogit(pd.Series(chosen), X).fit(disp=0)
    e, chances = unmask.explain(fit, X[:1], X), fit.predict(X[:1]).to_numpy()[0]
    assert (e.prediction, e.output) == ("abc"[chances.argmax()], pytest.approx(chances.max()))
    cox = smf.phreg("time ~ noise + planted", X.assign(time=rng.exponential(np.exp(-X.planted / 4)))).fit()
    e = unmask.explain(cox, X[:1], X)
    assert e.values == pytest.approx(cox.params * (X.iloc[0] - X.mean()))


@pytest.mark.parametrize("make", [sm.Logit, sm.Probit, lambda y, x: sm.GLM(y, x, sm.families.Binomial())])
def test_a_binomial_model_is_a_classifier_of_two_labels_and_a_regressor_of_fractions(make):
    fractions = X.planted.rank() / 151
    events = (np.random.default_rng(1).random(150) < fractions).astype(int)
    fit = make(events, X).fit(disp=0)
    assert unmask.performance(fit, X, events)["auc"] == pytest.approx(roc_auc_score(events, fit.predict(X)))
    assert unmask.performance(fit, X, fractions)["r2"] == pytest.approx(r2_score(fractions, fit.predict(X)))
    assert unmask.explain(fit, X[:1], X).output == pytest.approx(fit.predict(X)[0])


def test_categories_are_guarded_behind_a_resampler():
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough")
    model = resampling_pipeline(RandomOverSampler(random_state=0), encoder, LogisticRegression()).fit(TOWNS, SIDE > 0)
    e = unmask.explain(model, TOWNS[:1].assign(town="oslo "), TOWNS, target=True)
    assert e.exact and any("('oslo ' for 'Oslo')" in note for note in e.notes)
    assert e.output == pytest.approx(model.decision_function(TOWNS[:1].assign(town="oslo "))[0])
    with pytest.raises(unmask.InputError, match="Rome"):
        unmask.explain(model, TOWNS[:1].assign(town="Rome"), TOWNS)


@pytest.mark.parametrize("rows", [X, TOWNS])
def test_catboosts_json_file(rows, tmp_path):
    pool = catboost.Pool(rows, np.where(SIDE > 0, "yes", "no"), cat_features=list(rows.columns[2:]))
    model = catboost.CatBoostClassifier(8, depth=2, verbose=0, allow_writing_files=False, thread_count=1).fit(pool)
    model.save_model(str(tmp_path / "cat.json"), "json", pool=pool)
    many = unmask.explain_many(tmp_path / "cat.json", rows[:9], rows[:30], check=False)
    assert many.output == pytest.approx(model.predict(rows[:9], "RawFormulaVal"))
    assert [many.labels[i] for i in many.predictions] == model.predict(rows[:9]).tolist()


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("counted", [False, True])
def test_a_weighted_background_counts_its_rows_by_their_weights(named, counted):
    rows = X if named else X.to_numpy()
    summary = shap.kmeans(rows, 4)
    if not counted:
        summary = SimpleNamespace(data=summary.data, weights=rng.dirichlet(np.ones(4)), group_names=summary.group_names)
    e = unmask.explain(lambda table: np.square(np.asarray(table)).sum(axis=1), rows[:1], summary, check=False)
    expected = X.iloc[0] ** 2 - summary.weights @ summary.data**2
    assert e.values == pytest.approx(expected, abs=1e-9 if counted else 5e-3)


@pytest.mark.parametrize("by_formula", [False, True])
def test_a_missing_value_that_statsmodels_answers_with_nan_is_traced_to_its_row(by_formula):
    labels, rows = (X.noise + X.planted / 50 * (-1) ** X.index > 0) * 1, X.assign(noise=X.noise.mask(X.index == 9))
    model = (smf.logit("y ~ noise", X.assign(y=labels)) if by_formula else sm.Logit(labels, X)).fit(disp=0)
    assert np.flatnonzero(model.predict(rows).isna()).tolist() == [9]
    with pytest.raises(unmask.UnmaskError, match=r" 9 \(counting from 0\).* missing"):
        unmask.performance(model, rows, labels)
