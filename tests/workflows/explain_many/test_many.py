import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest
from report.conftest import tab  # noqa: F401
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask
from unmask.core import progress

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(200, 3)), columns=list("abc")).assign(kind=RNG.choice(list("xyz"), 200))
NUMBERS = TABLE[list("abc")]
SIGNAL = 2 * TABLE.a + 4 * ((TABLE.b > 0) & (TABLE.c > 0)) + (TABLE.kind == "x")
TEXTS = ["Good fun film", "a bad dull film", "good plot , GOOD cast", "dull and BAD", "fun plot", "bad cast here"]
MARKUP = '</style></svg><img src=x onerror="alert(1)">'


def fitted(model, y, table=TABLE):
    encoder = make_column_transformer((OneHotEncoder(), [table.columns[-1]]), remainder="passthrough")
    return make_pipeline(encoder, model).fit(table, y)


def enumerated(predict, row, background):
    """Shapley values by their definition, through the model's own predictions."""
    columns, values = list(background), np.zeros(background.shape[1])
    for size in range(len(columns) + 1):
        for kept in itertools.combinations(columns, size):
            worth = np.mean(predict(background.assign(**{name: row[name] for name in kept})))
            for index, name in enumerate(columns):
                share = 1 / len(columns) / math.comb(len(columns) - 1, size - (name in kept))
                values[index] += worth * (share if name in kept else -share)
    return values


@pytest.fixture(scope="module")
def regressor():
    return fitted(GradientBoostingRegressor(n_estimators=30, random_state=0), SIGNAL)


@pytest.mark.parametrize("method", ["auto", unmask.Shapley(black_box=True)])
def test_a_regression_matches_enumeration_and_explain(regressor, method):
    rows, background = TABLE[:12], TABLE[-8:]
    many = unmask.explain_many(regressor, rows, background, method=method)
    assert many.exact and many.parts == tuple(TABLE) and many.target is None and len(many.checks) == 10
    np.testing.assert_allclose(many.base + many.values.sum(axis=1), regressor.predict(rows), atol=1e-6)
    np.testing.assert_allclose(many.values[7], enumerated(regressor.predict, rows.iloc[7], background), atol=1e-6)
    alone = unmask.explain(regressor, rows.iloc[[-1]], background)
    np.testing.assert_allclose(many[-1].values, alone.values, atol=1e-6)
    assert many[-1].data == alone.data


def test_two_classes_share_the_positive_target():
    model = fitted(GradientBoostingClassifier(n_estimators=15, random_state=0), np.where(SIGNAL > 0, "yes", "no"))
    many = unmask.explain_many(model, TABLE[:20], TABLE[-8:], check=False)
    assert many.target == "yes" and many.check is None
    assert [e.prediction for e in many] == list(model.predict(TABLE[:20]))
    np.testing.assert_allclose(
        many.values[3], enumerated(model.decision_function, TABLE.iloc[3], TABLE[-8:]), atol=1e-6
    )
    other = unmask.explain_many(model, TABLE[:20], TABLE[-8:], target="no", check=False)
    np.testing.assert_allclose(other.values, -many.values, atol=1e-6)


@pytest.mark.parametrize("method", ["auto", unmask.Shapley(black_box=True)])
def test_more_classes_explain_each_rows_own(method):
    classes = np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [-1, 1])]
    model, rows = fitted(RandomForestClassifier(5, max_depth=4, random_state=0), classes), TABLE[:12]
    many = unmask.explain_many(model, rows, TABLE[-8:], method=method, check=False)
    assert many.target is None and [e.target for e in many] == list(model.predict(rows))
    for row in np.unique(many.targets, return_index=True)[1]:
        target = many.targets[row]
        expected = enumerated(
            lambda batch, target=target: model.predict_proba(batch)[:, target], rows.iloc[row], TABLE[-8:]
        )
        np.testing.assert_allclose(many.values[row], expected, atol=1e-6)
    assert "about the answer that the model gave it" in many.summary()


def test_without_a_background_trees_follow_their_training_rows():
    import shap

    model = GradientBoostingRegressor(n_estimators=10, random_state=0).fit(NUMBERS, SIGNAL)
    many = unmask.explain_many(model, NUMBERS[:20])
    np.testing.assert_allclose(many.values, shap.TreeExplainer(model).shap_values(NUMBERS[:20]), atol=1e-6)
    assert "path-dependent" in many.summary()


def test_without_a_background_other_models_use_the_inputs():
    model, rows = LinearRegression().fit(NUMBERS, SIGNAL), NUMBERS[:20]
    for subject in (model, lambda batch: model.predict(batch)):
        many = unmask.explain_many(subject, rows, check=False)
        np.testing.assert_allclose(many.values, (rows - rows.mean()) * model.coef_, atol=1e-9)
        assert "the inputs served as one" in many.summary()


def test_a_planted_interaction_is_found(regressor):
    many = unmask.explain_many(regressor, TABLE[:40], TABLE[-20:], interactions=True, check=False)
    np.testing.assert_allclose(many.interactions.sum(axis=2), many.values, atol=1e-6)
    assert many.pairs[0] == pytest.approx((1, 2, 2 * np.abs(many.interactions[:, 1, 2]).mean()))
    assert "b × c" in many.summary("expert") and "b × c" in many[0].summary("expert")


def test_texts_match_the_models_own_weights():
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, ["pos", "neg"] * 3)
    weights = dict(zip(model[0].get_feature_names_out(), model[1].coef_[0], strict=True))
    corpus = unmask.explain_many(model, pd.Series(TEXTS, index=range(6, 0, -1)))
    assert isinstance(corpus, unmask.Corpus) and corpus.target == "pos" and corpus.exact
    np.testing.assert_allclose(corpus.output, model.decision_function(TEXTS), atol=1e-6)
    for parts, values in zip(corpus.parts, corpus.values, strict=True):
        np.testing.assert_allclose(values, [weights.get(part.lower(), 0) for part in parts], atol=1e-6)
    np.testing.assert_allclose(corpus[1].values, unmask.explain(model, TEXTS[1], target="pos").values, atol=1e-9)
    assert corpus.importance()["good"] == pytest.approx(3 * weights["good"] / 6)
    assert "toward “neg” came from “bad”" in corpus.summary()


def test_texts_of_three_classes_are_shown_by_class():
    texts = ["red hot fire", "red warm sun", "blue cold ice", "blue cool sea", "green new leaf", "green tall tree"]
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100)).fit(texts, list("rrbbgg"))
    summary = unmask.explain_many(model, texts, check=False).summary()
    for word in ("red", "blue", "green"):
        assert f"toward “{word[0]}” came from “{word}”" in summary


def test_tensors_keep_their_shape():
    weights, inputs = np.arange(6.0).reshape(2, 3), np.random.default_rng(1).normal(size=(5, 2, 3))
    many = unmask.explain_many(lambda batch: (batch * weights).sum(axis=(1, 2)), inputs)
    np.testing.assert_allclose(many.values.reshape(5, *many.shape), inputs * weights, atol=1e-9)
    assert "Where it looks" in many.to_html()


def test_tensors_of_unequal_length_make_a_corpus():
    inputs = [np.arange(1.0, 1 + 2 * length).reshape(length, 2) for length in (2, 3)]
    corpus = unmask.explain_many(lambda batch: batch.sum(axis=(1, 2)), inputs)
    for values, x in zip(corpus.values, inputs, strict=True):
        np.testing.assert_allclose(values, x.ravel())
    assert "Over 2 inputs" in corpus.summary()


def test_a_rows_estimate_depends_on_the_seed_and_not_on_later_rows(regressor):
    def run(count, seed):
        return unmask.explain_many(regressor, TABLE[:count], TABLE[-8:], method="lime", budget=200, seed=seed).values

    first = run(2, 0)
    np.testing.assert_array_equal(run(3, 0)[:2], first)
    assert not np.array_equal(run(2, 1), first)


def test_wrong_values_fail_the_check_on_the_sample():
    from unmask.core.attribution import Attribution

    weights, inputs = np.arange(1.0, 13).reshape(3, 4), np.random.default_rng(1).normal(size=(4, 3, 4))

    def backwards(question, rng):
        return Attribution(question.scores(~np.eye(question.size, dtype=bool)) - question.output)

    many = unmask.explain_many(lambda batch: (batch * weights).sum(axis=(1, 2)), inputs, method=backwards)
    assert many.check.verdict == "unfaithful" and many.summary().startswith("What may drive")


@pytest.mark.parametrize(
    ("inputs", "options", "named"),
    [
        (TABLE[:0], {}, "no rows|empty"),
        (TABLE[:3].drop(columns="b"), {}, "'b'"),
        (TABLE[:3], {"method": "lime", "interactions": True}, "Shapley"),
        (TABLE[:3], {"target": "cat"}, "no class or output"),
        (TABLE[:3], {"threads": 0}, "threads"),
    ],
)
def test_bad_tables_and_options_are_refused(regressor, inputs, options, named):
    with pytest.raises(unmask.InputError, match=named):
        unmask.explain_many(regressor, inputs, TABLE[-8:], **options)


@pytest.mark.parametrize(
    ("inputs", "named"),
    [("good", "unmask.explain"), ([], "no inputs"), (["good film", ""], "Input 1"), (["good film", None], "Input 1")],
)
def test_bad_texts_are_refused(inputs, named):
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, [1, 0] * 3)
    with pytest.raises(unmask.InputError, match=named):
        unmask.explain_many(model, inputs)


def test_markup_in_names_cells_and_classes_stays_text(tab, tmp_path):  # noqa: F811
    table = TABLE.assign(kind=TABLE.kind + MARKUP).add_prefix(MARKUP)
    results = []
    for cuts in ([0], [-1, 1]):
        classes = [f"{level}{MARKUP}" for level in np.digitize(SIGNAL, cuts)]
        model = fitted(RandomForestClassifier(3, max_depth=4, random_state=0), classes, table)
        results.append(unmask.explain_many(model, table[:40], table[-8:], check=False))
    texts = [MARKUP, f"{MARKUP} and more"]
    results.append(unmask.explain_many(lambda batch: np.array([len(text) for text in batch]), texts, parts="line"))
    for result in results:
        tab.goto(result.save(tmp_path / "many.html").as_uri())
        assert tab.locator("img, script").count() == 0
        assert MARKUP in tab.inner_text(".bars")


def correlated(rows=150):
    rng = np.random.default_rng(0)
    age = rng.normal(size=rows)
    return pd.DataFrame({"age": age, "pay": age + 0.2 * rng.normal(size=rows), "dose": rng.uniform(size=rows)})


@pytest.mark.parametrize("form", ["frame", "array"])
def test_a_pattern_that_is_due_to_another_column_is_not_told_as_a_trend(form):
    def model(rows):
        age, pay, dose = np.asarray(rows).T
        return age * pay + 3 * dose  # with pay as it is, age has no mean effect

    data = correlated() if form == "frame" else correlated().to_numpy()
    many = unmask.explain_many(model, data, data[:30], check=False)
    assert np.corrcoef(many.values[:, 0], many.data[:, 0] ** 2)[0, 1] > 0.9
    assert "does most" not in many.summary() and "has no steady effect" in many.to_html()
    assert re.findall(r"A higher (\S+) tends to raise", many.summary())[0] == many.parts[2]
    curve = next(curve for curve in many.dependence if curve.part == 2)
    np.testing.assert_allclose(np.diff(curve.means), 3 * np.diff(curve.grid))


def test_a_level_stretch_is_not_told_as_a_peak():
    data = correlated(400).assign(kind=np.resize(["x", "y", "z"], 400))
    labels = 4 * data.dose.between(0.25, 0.75) + 2 * (data.kind == "x") - abs(data.age)
    model = fitted(GradientBoostingRegressor(n_estimators=40, learning_rate=0.3, random_state=0), labels, data)
    summary = unmask.explain_many(model, data).summary()
    low, high = map(
        float, re.search(r"dose does most to raise the output from about (\S+) to (\S+),", summary).groups()
    )
    assert 0.25 <= low < 0.36 and 0.64 < high <= 0.75
    assert "kind does most to raise the output at “x”, and least at “y” and “z”." in summary
    stretch = re.search(r"age does most to raise the output \D*?(-?[\d.]+)(?: to (\S+))?,", summary)
    assert all(abs(float(end)) < 0.4 for end in stretch.groups() if end)


def test_interactions_past_the_budget_are_refused_before_any_row_is_explained():
    rows, asked = pd.DataFrame(np.tril(np.ones((12, 12)))).add_prefix("x"), []

    def model(batch):
        asked.append(len(batch))
        return batch.sum(axis=1) ** 2

    with pytest.raises(unmask.InputError, match=r"Input 9 .* budget"):
        unmask.explain_many(model, rows, 0 * rows[:1], interactions=True, budget=1000)
    assert sum(asked) < 50


def test_the_inputs_before_a_failure_are_kept():
    def model(texts):
        if any("down" in text for text in texts):
            raise ConnectionError("no route")
        return [len(text) for text in texts]

    with pytest.raises(unmask.ModelError, match="partial") as caught:
        unmask.explain_many(model, ["a b", "c dd", "down now"])
    assert [e.output for e in caught.value.partial] == [3, 4]


def test_the_inputs_before_an_interrupt_are_kept():
    def model(texts):
        if any("stop" in text for text in texts):
            raise KeyboardInterrupt
        return [len(text) for text in texts]

    with pytest.raises(KeyboardInterrupt) as caught:
        unmask.explain_many(model, ["a b", "c dd", "stop now"])
    assert [e.output for e in caught.value.partial] == [3, 4]


def test_an_interrupt_while_trends_are_tested_keeps_every_input():
    def interrupt(stage, done, total):
        if stage == "Testing trends":
            raise KeyboardInterrupt

    rows = np.random.default_rng(0).normal(size=(25, 2))
    with progress.listening(interrupt), pytest.raises(KeyboardInterrupt) as caught:
        unmask.explain_many(lambda x: x @ [1, 2], rows, rows[:2], check=False)
    assert caught.value.partial.output == pytest.approx(rows @ [1, 2])


def test_a_noisy_model_is_noted_once():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4, 3))
    many = unmask.explain_many(lambda x: x @ [1, 2, 3] + rng.normal(size=len(x)), rows, rows + 1)
    assert sum("different answers" in note for note in many.notes) == 1
