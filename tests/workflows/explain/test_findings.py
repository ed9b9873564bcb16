"""Pairs, sufficient and necessary sets, confirmed reasons and the budget, on models whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import unmask
from unmask.core.attribution import Attribution
from unmask.core.errors import BudgetError

FILLER = "the film that we saw on that wet night in town was"


def classifier(margin):
    """From a function of a text's set of words."""
    return unmask.wrap(lambda texts: [[0, margin(set(text.split()))] for text in texts], output="logits")


def words(e, positions):
    return sorted(e.parts[position] for position in positions)


def negation(present):
    return ("dull" in present) * (4 if "never" in present else -3) + 0.2 * ("film" in present) - 0.5


@pytest.mark.parametrize("text", ["never dull", f"{FILLER} never dull", f"{FILLER} never dull" + " so" * 40])
def test_a_negation_is_one_pair(text):
    e = unmask.explain(classifier(negation), text)
    first, second, value = e.pairs[0]
    assert words(e, (first, second)) == ["dull", "never"] and value == pytest.approx(7, rel=0.1)
    assert e.check.verdict == "faithful" and e.check.score > 0.95 and e.confirmed_pairs[0] == 0


def test_an_additive_model_has_no_pairs():
    assert unmask.explain(classifier(lambda present: sum(map(len, present)) / 9 - 2), FILLER + " good").pairs == ()


@pytest.mark.parametrize("needed", [["film"], ["film", "wet"], ["film", "night", "town", "wet"]])
@pytest.mark.parametrize("method", ["auto", "occlusion", "lime"])
def test_all_of_an_and_are_sufficient_and_any_one_is_necessary(needed, method):
    e = unmask.explain(classifier(lambda present: 6 * present.issuperset(needed) - 3), FILLER, method=method)
    assert words(e, e.sufficient) == needed and e.default_answer is False
    assert len(e.necessary) == 1 and words(e, e.necessary)[0] in needed


def test_any_one_of_an_or_is_sufficient_and_all_are_necessary():
    either = ["film", "night", "town"]
    e = unmask.explain(classifier(lambda present: 6 * (not present.isdisjoint(either)) - 3), FILLER)
    assert words(e, e.necessary) == either and len(e.sufficient) == 1 and words(e, e.sufficient)[0] in either


def test_sets_are_about_the_answer_whichever_class_is_explained():
    e = unmask.explain(classifier(lambda present: 6 * ("wet" in present) - 3), FILLER, target=0)
    assert e.prediction == 1 and words(e, e.sufficient) == words(e, e.necessary) == ["wet"]


def test_an_answer_that_nothing_changes_has_no_necessary_set():
    e = unmask.explain(classifier(lambda present: 1 + ("wet" in present)), FILLER)
    assert e.necessary is None and e.default_answer is True


def test_a_number_has_no_sets():
    e = unmask.explain(lambda texts: [float(len(text)) for text in texts], FILLER)
    assert (e.sufficient, e.necessary, e.default_answer) == (None, None, None)


@pytest.mark.parametrize("cut_off", [0.2, 0.5, 0.8])
def test_a_rows_sets_hold_by_the_models_own_predict(cut_off):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6)), columns=list("abcdef"))
    labels = expit(table @ [3, -2, 1, 0, 0, 0]) > np.random.default_rng(1).random(200)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=cut_off).fit(table, labels)
    row = table[model.predict(table) == (cut_off >= 0.5)].iloc[[0]]
    e, others = unmask.explain(model, row, table), table[model.predict(table) != model.predict(row)]

    def share_kept(columns):
        return np.mean(model.predict(others.assign(**row[columns].iloc[0])) == model.predict(row))

    assert share_kept(words(e, e.sufficient)) >= 0.95
    assert share_kept(table.columns.difference(words(e, e.necessary))) < 0.5


@pytest.mark.parametrize("budget", [100, 400, 2000, 20_000])
def test_a_few_background_rows_confirm_no_false_set_and_fail_no_exact_values(budget):
    rows = np.random.default_rng(0).normal(size=(300, 8))
    model = LogisticRegression().fit(rows, rows @ np.linspace(-2, 2, 8) > 0)
    for row in rows[:8]:
        e, answer = unmask.explain(model, row, rows, budget=budget), model.predict([row])

        def share_kept(kept, row=row, answer=answer):
            return np.mean(model.predict(np.where(kept, row, rows)) == answer)

        assert e.check.verdict in ("faithful", "inconclusive")
        assert e.sufficient is None or share_kept(np.isin(range(8), e.sufficient)) >= 0.94
        assert e.necessary is None or share_kept(~np.isin(range(8), e.necessary)) < 0.5
        assert budget < 20_000 or (e.sufficient and e.check.verdict == "faithful")


def test_a_reason_with_the_wrong_sign_or_no_effect_is_not_named():
    weights = np.array([5.0, 4, -4, 3, 0, 1, 1, -1, 1, 1, -1, 1])

    def misleading(question, rng):
        return Attribution(weights + np.array([0, 0, 7, 0, 4.5, *[0] * 7]), base=0.0)

    e = unmask.explain(lambda rows: rows @ weights, np.ones(12), np.zeros(12), method=misleading)
    assert {0, 1} <= set(e.confirmed) and not {2, 4} & set(e.confirmed)
    assert e.parts[0] in e.summary() and e.parts[4] not in e.summary()


def test_findings_are_saved(tmp_path):
    e = unmask.explain(classifier(negation), f"{FILLER} never dull")
    loaded = unmask.load(e.save(tmp_path / "why.json"))
    for field in ("pairs", "sufficient", "necessary", "confirmed", "confirmed_pairs", "default_answer"):
        assert getattr(loaded, field) == getattr(e, field) is not None


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(10, 700), st.sampled_from([1, 7]), st.sampled_from(["auto", "lime", "shapley"]))
def test_a_stated_budget_caps_every_call(size, budget, references, method):
    rng, seen = np.random.default_rng(size), []
    weights, background = rng.normal(size=size), rng.normal(size=(references, size))

    def probabilities(rows):
        seen.append(len(rows))
        chance = expit(rows @ weights + 3 * rows[:, 0] * rows[:, -1])
        return np.c_[1 - chance, chance]

    try:
        e = unmask.explain(probabilities, np.ones(size), background, budget=budget, method=method, scale="probability")
    except BudgetError:
        e = None
    assert sum(seen) <= budget and (e is None or e.calls + e.check.calls == sum(seen))


def test_the_budget_counts_an_estimators_predict_too():
    seen = []

    class Counting(RandomForestClassifier):
        def predict_proba(self, rows):
            seen.append(len(rows))
            return super().predict_proba(rows)

    rows = np.random.default_rng(0).normal(size=(100, 9))
    model = Counting(5, random_state=0).fit(rows, rows[:, 0] * rows[:, 1] > 0)
    unmask.explain(model, rows[0], rows[1:4], budget=300)
    assert 150 < sum(seen) <= 300


def test_a_noisy_model_confirms_no_set():
    rng = np.random.default_rng(0)
    e = unmask.explain(classifier(lambda present: 2 * ("wet" in present) - 1 + rng.normal(0, 0.5)), FILLER)
    assert e.sufficient is None and e.necessary is None


def test_a_language_models_sets_hold_for_its_own_generation():
    pytest.importorskip("transformers")
    from tiny_language_models import tiny

    model, tokenizer = tiny(chat=False)

    def next_token(kept):
        ids = tokenizer(" ".join(e.parts[position] for position in kept), return_tensors="pt").input_ids
        return model.generate(ids, max_new_tokens=1, do_sample=False)[0, -1].item()

    e = unmask.explain((model, tokenizer), "the film that we saw")
    answer = next_token(range(5))
    assert next_token(e.sufficient) == answer != next_token(sorted(set(range(5)) - set(e.necessary)))


@pytest.mark.parametrize("task", ["SequenceClassification", "CausalLM"])
def test_the_budget_caps_a_transformers_passes(task):
    hf = pytest.importorskip("transformers")
    from tiny_language_models import tiny

    model, tokenizer = tiny(chat=False)
    if task == "SequenceClassification":
        tokenizer.pad_token, model.config.pad_token_id = tokenizer.eos_token, tokenizer.eos_token_id
        model = hf.AutoModelForSequenceClassification.from_config(model.config).eval()
    seen = []
    model.model.norm.register_forward_hook(lambda _, states, __: seen.append(len(states[0])))
    for budget in (40, 120):
        seen.clear()
        e = unmask.explain(
            (model, tokenizer), f"{FILLER} never dull", budget=budget, target=" dog" if task == "CausalLM" else None
        )
        assert e.calls + e.check.calls <= budget and sum(seen) <= budget


@pytest.mark.parametrize("check", [True, False])
def test_many_inputs_stay_within_the_budget_of_each(check):
    seen = []
    model = classifier(lambda present: seen.append(present) or negation(present))
    unmask.explain_many(model, [f"{FILLER} never dull"], budget=60, check=check)
    assert 30 < len(seen) <= 60
