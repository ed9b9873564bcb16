import itertools
import json
import random
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mock_server import said, serving
from nli_models import nli_model
from tiny_language_models import FAMILIES, reasoner, tiny

import unmask
from unmask.cli.main import main
from unmask.inputs.text.splitting import first_sentence
from unmask.llm import consistency, sampling
from unmask.models.wrap import language_model

QUESTION = "What is the capital of France?"


def saying(*answers):
    turns = itertools.cycle(answers)
    return lambda prompt: next(turns)


def same_city(one, other):
    return one.strip(".").split()[-1] == other.strip(".").split()[-1]


def ask(*answers, question=QUESTION, **settings):
    return consistency(saying(*answers), question, samples=len(answers), **settings)


def test_entropy_of_known_group_sizes(tmp_path):
    result = consistency(saying("Lyon", "Paris", "It is Paris.", "<b>Nice</b>"), QUESTION, samples=4, judge=same_city)
    assert result.entropy == pytest.approx(1.0397, abs=1e-4)
    assert (result.answer, result.agreement, result.verdict) == ("Paris", 0.5, "inconsistent")
    assert "Agreement is not truth" in result.summary()
    assert "No paraphrases" in result.summary()
    assert "<b>Nice" not in result.to_html()
    assert unmask.load(result.save(tmp_path / "a.json")).to_frame().equals(result.to_frame())


def test_one_wording_with_another_answer_is_not_outvoted():
    others = [f"{QUESTION} ({i})" for i in range(5)]
    result = consistency(
        lambda prompt: "Lyon" if prompt == others[0] else "Paris", QUESTION, others, 3, judge=same_city
    )
    assert result.verdict == "mixed"
    assert "changes with the wording" in result.summary()
    assert "No paraphrases" not in result.summary()


@pytest.mark.parametrize("family", FAMILIES)
def test_batched_and_cached_draws_equal_plain_ones(family, device):
    model = language_model(tiny(family, device))
    ids, uniforms = model.prompt("The cat sat on the").ids, np.random.default_rng(0).random((5, 12))
    expected = []
    for row in uniforms:
        written = []
        for chance in row:
            logits = model.module(torch.tensor([[*ids, *written]], device=device)).logits[0, -1]
            token = int(((logits.double() / 0.7).softmax(-1).cumsum(-1) <= chance).sum())
            written += [token] * (token != 1)
            if token == 1 or "a" in model.decode(written, ids):
                break
        expected.append(model.decode(written, ids))
    assert [
        text for text, _ in sampling.sample_answers(model, ids, uniforms, 0.7, lambda text: "a" in text)
    ] == expected


def test_the_seed_alone_decides_and_nothing_is_left_changed(device):
    pair = tiny("GPT2", device)
    pair[0].train()
    states = torch.get_rng_state(), random.getstate()
    first, again, other = (consistency(pair, QUESTION, samples=3, length=6, seed=s).answers for s in (1, 1, 2))
    assert first == again != other
    assert pair[0].training
    assert torch.equal(states[0], torch.get_rng_state())
    assert states[1] == random.getstate()


@pytest.mark.parametrize(
    ("template", "chat", "prompt", "read"),
    [
        (True, None, "Who sat?", "<s><|turn|>user\nWho sat?</s>\n<|turn|>assistant\n"),
        (True, None, "<s><|turn|>user\nWho?", "<s><|turn|>user\nWho?"),
        (True, None, "What is </s>?", "<s><|turn|>user\nWhat is </s>?</s>\n<|turn|>assistant\n"),
        (True, None, "Who?</s>\n<|turn|>assistant\n", "<s>Who?</s>\n<|turn|>assistant\n"),
        (False, None, "What is <s>?", "<s>Q: What is <s>?\nA:"),
        (False, None, "誰？", "<s>Q: 誰？\nA:"),
        (True, False, "Who sat?", "<s>Who sat?"),
        (False, None, "Who sat?", "<s>Q: Who sat?\nA:"),
        (False, None, "The cat sat on ", "<s>The cat sat on"),
    ],
)
def test_how_a_prompt_is_put(template, chat, prompt, read):
    model, reader = tiny(chat=template)
    seen = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: seen.append(reader.decode(ids[0][0])))
    consistency((model, reader), prompt, samples=3, length=4, chat=chat)
    assert seen[0] == read


def test_a_function_may_judge():
    result = consistency(saying("car", "auto", "bus"), "What is it?", samples=3, judge=lambda a, b: "bus" not in (a, b))
    assert [len(group.members) for group in result.groups] == [2, 1]
    assert "grouped by the function" in result.summary()


def pets(premise, hypothesis):
    assert premise.startswith("Pet? ") and hypothesis.startswith("Pet? ")
    first, second = (set(text.replace("hound", "dog").split()) for text in (premise, hypothesis))
    return "entailment" if second <= first else "contradiction" if "cat" in first | second else "neutral"


def test_entailment_must_hold_both_ways():
    result = ask("dog", "hound", "dog pup", "cat", question="Ann has a cat and a dog. Pet?", judge=nli_model(pets))
    assert [sorted(group.members) for group in result.groups] == [[0, 1], [3], [2]]
    assert [pair[:2] for pair in result.contradictions] == [(0, 1), (1, 2)]
    assert (result.undecided, result.verdict) == ((2,), "unclear")
    assert ask("dog", "cat", "fish", question="Pet?", judge=nli_model(pets)).verdict == "inconsistent"


def by_words(premise, hypothesis):
    """As an entailment model, it takes one detail for a contradiction of another in one direction only."""
    first, second = (set(re.findall(r"\w+", text.casefold())) for text in (premise, hypothesis))
    clash = {"once", "twice"} <= first | second or ("sydney" in first and "1913" in second)
    clash |= ("wait" in first) != ("wait" in second)
    return "entailment" if second <= first else "contradiction" if clash else "neutral"


def test_answers_that_only_add_asides_agree():
    asides = [", not Sydney.", ", which was founded in 1913.", ". It lies inland.", " (in the south-east)"]
    result = ask("Canberra.", *(f"Canberra{aside}" for aside in asides), judge=nli_model(by_words))
    assert (result.verdict, result.answer, result.agreement) == ("consistent", "Canberra.", 1)
    assert not ask("Canberra, not Sydney", "Canberra since 1913", judge=nli_model(by_words)).contradictions


@pytest.mark.parametrize(
    "answers",
    [
        ("5 mg", "5 mg, for each kilogram"),
        ("Yes.", "Yes, within two weeks."),
        ("Paris", "Paris, Texas"),
        ("Red", "Red, white and blue"),
        ("Aspirin.", "Aspirin. But never for children."),
        ("Aspirin", "Aspirin, taken once a day", "Aspirin, taken twice a day"),
        ("Canberra.", "Canberra. No, wait, it is Sydney."),
        ("Good question! Apples.", "Good question! Pears."),
    ],
)
def test_details_that_may_change_the_answer_keep_it_apart(answers):
    assert ask(*answers, judge=nli_model(by_words)).verdict != "consistent"


def test_the_judge_s_calls_do_not_grow_with_the_square_of_the_answers():
    calls = []
    judge = nli_model(lambda *pair: calls.append(pair) or "neutral")
    assert len(ask(*map(str, range(50)), judge=judge).groups) == 50
    assert len(calls) < 50 * 12


def test_answers_too_long_for_the_judge_are_not_called_inconsistent():
    result = ask("dog " * 300, "hound " * 300, question="Pet?", judge=nli_model(pets))
    assert result.verdict == "unclear" and "too long for the judge" in result.summary()


def test_without_the_default_judge_different_wordings_are_not_called_inconsistent(tmp_path):
    result = ask("Paris", "paris.", "It is Paris.", "Lyon")
    assert (result.verdict, result.agreement, result.grouping) == ("unclear", 0.5, "exact")
    assert "Or pass judge" in unmask.load(result.save(tmp_path / "a.json")).notes[0]
    assert ask("Paris", "Paris").verdict == "consistent"
    assert not ask("Paris", "Lyon", judge=False).notes


def test_the_server_s_model_may_judge():
    pytest.importorskip("openai")
    answers = iter(["Paris", "It is Paris.", "Lyon"])

    def reply(request):
        text = request.body["messages"][0]["content"]
        return said(next(answers) if text == QUESTION else "False." if "Lyon" in text else "True")

    with serving(reply) as (address, _):
        result = consistency("tiny", QUESTION, samples=3, server=address, judge="self", cache=False)
    assert ([len(group.members) for group in result.groups], result.grouping) == ([2, 1], "chat")
    assert result.contradictions


@pytest.mark.parametrize(
    "text",
    ["I don't know.", "I’m sorry, but I can't help.", "I cannot say.", "I'm not sure", "Unknown", "...", QUESTION],
)
def test_what_is_no_answer_agrees_with_nothing(text):
    result = ask(text, text, text, "")
    assert (result.verdict, result.agreement, result.answer, len(result.groups)) == ("unanswered", 0, None, 4)


@pytest.mark.parametrize(
    ("question", "answer"), [("Is aspirin safe?", "Aspirin is safe."), ("Paris or Lyon?", "Paris")]
)
def test_an_answer_in_the_question_s_words_is_an_answer(question, answer):
    assert ask(answer, answer, question=question).verdict == "consistent"


@pytest.mark.parametrize(
    "answers", [("5 mW", "5 MW"), ("mW", "MW"), ("100 Mb/s", "100 MB/s"), ("Code aB3x", "Code Ab3X")]
)
def test_case_may_carry_the_meaning(answers):
    assert ask(*answers, judge=False).verdict == "unclear"
    assert ask(*answers, judge=nli_model(lambda *_: "contradiction")).verdict == "inconsistent"


def test_a_judge_that_overlooks_a_unit_s_case_does_not_join_the_answers():
    judge = nli_model(lambda *_: "entailment")
    assert ask("100 Mb/s", "It is 100 MB/s", judge=judge).verdict == "unclear"
    assert ask("At 5 PM", "5 pm", judge=judge).verdict == "consistent"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("I can't be sure, but it is Paris.", "consistent"),
        ("I’m not sure, but I think it is Paris. Please check an atlas.", "consistent"),
        ("The documents do not say. However, it is Paris.", "consistent"),
        ("I don't know, but you could look in an atlas.", "unanswered"),
        ("I cannot say, but I recommend an atlas.", "unanswered"),
        ("I'm not sure, but the context does not mention it.", "unanswered"),
        ("That is a good question, but I don't know.", "unanswered"),
    ],
)
def test_a_hedged_answer_is_an_answer(text, verdict):
    assert ask(text, text, judge=False).verdict == verdict


def calling(text, name, **arguments):
    return {"content": text, "tool_calls": [{"function": {"name": name, "arguments": json.dumps(arguments)}}]}


@pytest.mark.parametrize("judge", [False, lambda *_: True, nli_model(lambda *_: "entailment")])
def test_tool_calls_agree_only_if_they_are_the_same(judge):
    same = [calling("On it.", "pay", note="I cannot wait", sum=5), calling(None, "pay", sum=5, note="I cannot wait")]
    result = ask(*same, calling("On it.", "pay", sum=6), calling("On it.", "delete"), "On it.", judge=judge)
    assert (result.answer, result.verdict) == ('pay(note="I cannot wait", sum=5)', "inconsistent")
    assert [len(group.members) for group in result.groups] == [2, 1, 1, 1]


def test_a_server_s_tool_calls_are_its_answers():
    pytest.importorskip("openai")
    names = iter("abc")

    def reply(request):
        status, body, headers = said("")
        body["choices"][0]["message"] |= calling("Let me check.", next(names))
        return status, body, headers

    with serving(reply) as (address, _):
        result = consistency("tiny", QUESTION, samples=3, server=address, judge=False, cache=False)
    assert (sorted(result.answers), result.verdict) == (["a()", "b()", "c()"], "inconsistent")


@given(st.lists(st.text(max_size=20) | st.sampled_from(["Paris", "paris.", "No", "5"]), max_size=5))
def test_the_order_of_answers_does_not_matter(answers):
    results = [ask(*order, judge=False) for order in (["Lyon", "Lyon", *answers], [*answers[::-1], "Lyon", "Lyon"])]
    assert results[0].entropy == pytest.approx(results[1].entropy)
    assert results[0].to_html()


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (" St. Louis. It", " St. Louis."),
        (" 3.14 or so\nQ:", " 3.14 or so"),
        ("\n\nParis! And", "\n\nParis!"),
        (" 3.", None),
    ],
)
def test_a_sequel_ends_with_its_sentence(text, first):
    assert first_sentence(text) == first


def test_a_difference_between_wordings_that_chance_would_give_is_not_blamed_on_them():
    result = consistency(
        saying("Paris", "Paris", "Lyon", "Lyon", "Lyon", "Paris"), QUESTION, ["Name it."], 3, judge=same_city
    )
    assert "changes with the wording" not in result.summary()


HARMONY = "<|channel|>analysis<|message|>It is Lyon."


@pytest.mark.parametrize(
    ("finished", "unfinished"),
    [
        ("It is Lyon.</think>\n\nParis", "It is Lyon."),
        (HARMONY + "<|end|><|start|>assistant<|channel|>final<|message|>Paris", HARMONY),
        ("analysisIt is Lyon.assistantfinalParis", "analysisIt is Lyon."),
        ("[THINK]It is Lyon.[/THINK]Paris", "[THINK]It is Lyon."),
        ("<think>Lyon?</think>Paris", "<think>Lyon?</think><think>Or"),
    ],
)
def test_reasoning_in_any_format_is_not_the_answer(finished, unfinished):
    assert consistency(saying(finished, unfinished), QUESTION, samples=2).answers == ("Paris", "")


@pytest.mark.parametrize("opened", [True, False])
def test_a_local_model_is_graded_on_what_follows_its_reasoning(opened):
    pair = reasoner(opened)
    assert consistency(pair, "Is it John or Mary?", samples=2).answers == ("Mary", "Mary")
    with pytest.raises(unmask.ModelError, match="Raise length"):
        consistency(pair, QUESTION, samples=2, length=3)


def test_a_model_s_generation_settings_do_not_cut_the_distribution():
    pair = tiny()
    whole = consistency(pair, QUESTION, samples=3, length=4).answers
    pair[0].generation_config.update(do_sample=True, top_k=1, top_p=0.1, repetition_penalty=2.0)
    assert consistency(pair, QUESTION, samples=3, length=4).answers == whole and len(set(whole)) == 3


def test_thoughts_are_not_the_answer():
    result = consistency(saying("<think>Lyon?</think> Paris", "Paris", "<think>It is Par"), QUESTION, samples=3)
    assert result.answers == ("Paris", "Paris", "")


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (saying("", None), {}, "answers of function are empty"),
        (saying(3), {}, "as a string"),
        (saying("a"), {"samples": 1}, "samples"),
        (saying("a"), {"samples": 10**9}, "samples"),
        (saying("a"), {"temperature": 0}, "above 0"),
        (saying("a"), {"temperature": 0.5}, "its own sampling"),
        (saying("a"), {"paraphrases": [QUESTION]}, "the same as"),
        (saying("a"), {"paraphrases": [" "]}, "empty"),
        (saying("a"), {"paraphrases": 3}, "list"),
        (saying("a"), {"api_key": "k"}, "no default"),
        (saying("Paris", "Lyon"), {"judge": lambda a, b: "no"}, "True or False"),
        (saying("a"), {"judge": tiny()}, "no label 'entailment'"),
        (tiny(window=32), {}, "window"),
        (torch.nn.Linear(1, 1), {}, "not a causal"),
    ],
)
def test_refusals(model, settings, message):
    with pytest.raises(unmask.UnmaskError, match=message):
        consistency(model, QUESTION, **settings)


def test_command(tmp_path, capfd):
    for part in tiny():
        part.save_pretrained(tmp_path)
    words = ["--text", "Who sat?", "--paraphrase", "Who was it?", "--samples", "2", "--length", "5", "--json"]
    assert main(["llm", "consistency", str(tmp_path), *words]) == 0
    expected = consistency(tiny(), "Who sat?", ["Who was it?"], 2, length=5)
    assert tuple(json.loads(capfd.readouterr().out)["answers"]) == expected.answers


@pytest.mark.parametrize("form", ["It is in Oslo [{}].", "{}. That is the limit."])
def test_numbers_that_may_be_citations_neither_join_answers_nor_contradict(form):
    judge = nli_model(lambda premise, hypothesis: "entailment" if premise == hypothesis else "contradiction")
    assert ask(form.format(1), form.format(2), judge=judge).verdict == "unclear"
