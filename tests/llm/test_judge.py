from itertools import permutations

import pytest
import transformers as hf
from nli_models import LABELS, nli_model

import unmask
from unmask.llm.trust.judge import loading
from unmask.llm.trust.judge.base import Pair
from unmask.llm.trust.judge.loading import open_judge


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
