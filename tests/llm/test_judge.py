from itertools import permutations

import pytest
import transformers as hf
from hypothesis import assume, given
from hypothesis import strategies as st
from nli_models import LABELS, nli_model

import unmask
from unmask.llm.trust.judge import loading
from unmask.llm.trust.judge.base import Pair
from unmask.llm.trust.judge.literals import differ
from unmask.llm.trust.judge.loading import open_judge
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.judge.notation import in_units_of, spelled_out


def relations(judge, *pairs):
    judge = open_judge(judge)
    with judge.session():
        return judge([Pair(*pair) for pair in pairs])


@pytest.mark.parametrize("labels", list(permutations(LABELS)))
def test_labels_are_read_from_the_config(labels):
    model = nli_model(lambda premise, hypothesis: hypothesis, labels)
    pairs = [("x" * (20 - i), label) for i, label in enumerate([*LABELS, "unsure"] * 3)]
    assert relations(model, *pairs) == [*LABELS, "unclear"] * 3


def test_labels_are_never_guessed():
    with pytest.raises(unmask.ModelError, match="no label 'entailment'"):
        open_judge(nli_model(max, ("label_0", "label_1", "label_2")))


def test_a_model_of_two_classes_finds_no_contradiction():
    model = nli_model(lambda premise, hypothesis: hypothesis, ("not_entailment", "entailment"))
    assert relations(model, ("a", "not_entailment"), ("a", "entailment")) == ["neutral", "entailment"]


def test_a_pair_is_read_whole_or_not_at_all():
    model = nli_model(lambda *_: "entailment", window=20)
    assert relations(model, ("a" * 18, "b"), ("a" * 19, "b")) == ["entailment", "unclear"]


def test_a_separator_in_a_passage_is_text():
    model = nli_model(lambda premise, _: "entailment" if premise == "a [SEP] b" else "neutral")
    assert relations(model, ("a [SEP] b", "c")) == ["entailment"]


def test_a_function_is_asked_about_no_pair_twice():
    calls = []
    judge = open_judge(lambda *pair: calls.append(pair) or {"a": True, "b": False, "c": "Contradiction"}[pair[0]])
    assert judge([Pair(text, "x") for text in "abca"]) == ["entailment", "neutral", "contradiction", "entailment"]
    assert judge([Pair("a", "x")]) == ["entailment"] and len(calls) == 3


@pytest.mark.parametrize("verdict", [0.9, None, "yes"])
def test_a_function_s_other_values_are_refused(verdict):
    with pytest.raises(unmask.InputError, match="True or False"):
        relations(lambda *_: verdict, ("a", "b"))


@pytest.mark.parametrize(
    ("reply", "relation"),
    [
        ("True", "entailment"),
        ("**False.** It says three.", "contradiction"),
        ("<think>True?</think>\nunknown", "neutral"),
        ("Not true", "unclear"),
        ("true or false", "unclear"),
        ("true, false or unknown", "unclear"),
        ("<think>True", "unclear"),
        ("", "unclear"),
    ],
)
def test_a_chat_model_s_verdict(reply, relation):
    assert open_judge("self", lambda conversations: [reply] * len(conversations))([Pair("a", "b")]) == [relation]


@pytest.mark.parametrize(("judge", "message"), [("self", "server"), (3, "entailment model"), (("a", "b"), "pair")])
def test_what_is_no_judge_is_refused(judge, message):
    with pytest.raises(unmask.InputError, match=message):
        open_judge(judge)


def test_a_folder_is_loaded_once_until_it_changes(tmp_path, monkeypatch):
    model, reader = nli_model(max)
    plain, loads, load = hf.BertForSequenceClassification(model.config), [], loading.open_model
    monkeypatch.setattr(loading, "open_model", lambda *arguments: loads.append(arguments) or load(*arguments))
    reader.save_pretrained(tmp_path)
    for expected in (1, 2):
        plain.save_pretrained(tmp_path)
        assert relations(tmp_path, ("a", "b")) == relations(tmp_path, ("a", "b")) == ["unclear"]
        assert len(loads) == expected


@pytest.mark.parametrize(
    ("premise", "same", "other"),
    [
        ("It takes 30 ms.", "It takes 30 milliseconds.", "It takes 30 s."),
        ("It takes 3600 s.", "It takes one hour.", "It takes 3600 min."),
        ("It carries 100 Mb.", "It carries 100 megabits.", "It carries 100 MB."),
        ("It lasts twenty-four months.", "It lasts 2 years.", "It lasts 25 months."),
        ("It made $3.2M.", "It made $3,200,000.", "It made $3.2B."),
        ("Store it at -20 degrees.", "Keep it at -20 [2].", "Store it at 20 degrees."),
        ("It ends on 2025-03-04T17:00:00Z.", "It ends on March 4, 2025 at 5 pm.", "It ends on April 3, 2025."),
        ("It takes 5 business days.", "It takes 5 working days.", "It takes 5 days."),
        ("Free if total >= 50.", "Free for at least 50.", "Free if total > 50."),
        ("Stop if size >= limit.", "Stop when size >= limit.", "Stop if size > limit."),
        ("It holds no more than 50.", "It holds at most 50.", "It holds 51."),
        ("You get $10 off.", "You get 10 dollars off.", "You get 10% off."),
        ("It costs 60 EUR.", "It costs 60 euros.", "It costs $60."),
        ("Use 2.4.1.", "Use version 2.4.1", "Use 2.4.11."),
        ("Edit config.yaml.", "Change `config.yaml`.", "Edit config.yml."),
        ("Get /v1/users.", "Call /v1/users", "Get /v1/user."),
        ("Run ls -r.", "Use ls -r", "Run ls -R."),
        ("Write to help@acme.example.", "Mail help@acme.example", "Write to hello@acme.example."),
        ("Ask Anna Meier in Germany.", "Main Contact: the German, Meier", "Ask Anna Meyer."),
    ],
)
def test_a_changed_detail_is_not_entailed_whatever_the_model_says(premise, same, other):
    model = nli_model(lambda *_: "entailment")
    assert relations(model, (premise, same), (premise, other)) == ["entailment", "unclear"]


@given(st.text("aB1 ,.:-/_@`[]()$T\n", max_size=30) | st.sampled_from(["the 1990s", "1 h 5 min", "9" * 400]))
def test_a_text_does_not_differ_from_itself(text):
    text = spelled_out(References().removed(text))
    assume(References().removed(text) == text)
    assert not differ(text, in_units_of(text, text))


def test_a_chat_model_is_told_what_a_claim_refers_to():
    seen = []
    judge = open_judge("self", lambda conversations: seen.extend(conversations) or ["true"])
    judge([Pair("Basic costs 10.", "It costs 10.", "Which is best?", "Take Pro.")])
    assert '"Which is best? Take Pro."' in seen[0][0]["content"]
