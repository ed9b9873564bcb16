"""The lens, direct attribution and patching over many prompts, against the calls on each prompt alone."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tiny_language_models import tiny

import unmask
from unmask import llm
from unmask.cli.main import main
from unmask.core.errors import InputError

CLEAN = ["The cat sat on the mat. John gave", "Who sat on the mat", "John gave Mary a bottle of milk. The cat"]
CORRUPTED = ["The cat sat on the milk. John gave", "Who sat on the milk", "John gave milk a bottle of Mary. The cat"]
ANSWERS, FOILS = ["Mary", "cat", "a bottle"], ["milk", "mat", "a cat"]


@pytest.fixture(scope="module")
def model():
    return unmask.wrap(tiny())


def assert_mean(result, name, values):
    values = np.array(values, dtype=float)
    np.testing.assert_allclose(getattr(result, name), values.mean(0), atol=1e-6)
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    np.testing.assert_allclose(
        result.interval(name), [values.mean(0) - half_width, values.mean(0) + half_width], atol=1e-5
    )


def test_heads_are_the_mean_of_single_calls(model):
    result = llm.heads(model, CLEAN, ANSWERS, FOILS)
    singles = [llm.heads(model, *case) for case in zip(CLEAN, ANSWERS, FOILS, strict=True)]
    for name in ("values", "mlps", "embeddings", "biases", "difference"):
        assert_mean(result, name, [getattr(single, name) for single in singles])
    frame = result.to_frame()
    np.testing.assert_allclose(frame["value"], np.mean([single.to_frame()["value"] for single in singles], 0))
    assert frame["value"].sum() == pytest.approx(result.difference, abs=1e-4)
    np.testing.assert_allclose(frame["low"][:4], result.interval("values")[0].ravel())


@pytest.mark.parametrize("answer", [None, "Mary"])
def test_the_lens_is_the_mean_of_single_calls(model, answer):
    result, singles = llm.lens(model, CLEAN, answer), [llm.lens(model, prompt, answer) for prompt in CLEAN]
    assert_mean(result, "differences", [single.differences for single in singles])
    np.testing.assert_allclose(result.answer_probabilities, np.mean([s.answer_probabilities for s in singles], 0))
    np.testing.assert_allclose(result.leading, np.mean([single.ranks == 1 for single in singles], 0))
    low, high = result.interval("leading")
    assert (low < high).all() and result.interval("answer_probabilities").min() >= 0
    assert (result.leading[-1] == 1) == (answer is None)


@pytest.mark.parametrize("method", ["exact", "gradient"])
def test_patching_is_the_mean_of_single_calls(model, method):
    result = llm.patch(model, CLEAN, CORRUPTED, ANSWERS, FOILS, method)
    singles = [llm.patch(model, *case, method) for case in zip(CLEAN, CORRUPTED, ANSWERS, FOILS, strict=True)]
    lengths = [len(single.clean) for single in singles]
    assert len(set(lengths)) > 1
    for name in ("heads", "mlps", "clean_difference", "corrupted_difference"):
        assert_mean(result, name, [getattr(single, name) for single in singles])
    assert_mean(result, "residual", [single.residual[:, -min(lengths) :] for single in singles])
    for name, words in (("first_changed", (" mat", " mat", " Mary")), ("last_changed", (" mat", " mat", " milk"))):
        assert_mean(result, name, [s.residual[:, s.clean.index(word)] for s, word in zip(singles, words, strict=True)])
    last = result.to_frame().query("kind == 'residual' and index == -1")
    np.testing.assert_allclose(last["effect"], result.last)
    assert ("that were tested" in result.summary()) == (method == "gradient")


def test_a_pair_whose_change_does_nothing_is_left_out_and_named():
    network, reader = tiny()
    cat, bottle = reader.convert_tokens_to_ids(["Ġcat", "Ġbottle"])
    network.get_input_embeddings().weight.data[cat] = network.get_input_embeddings().weight.data[bottle]
    clean, corrupted = [CLEAN[0], "The cat sat", CLEAN[1]], [CORRUPTED[0], "The bottle sat", CORRUPTED[1]]
    result = llm.patch((network, reader), clean, corrupted, "Mary")
    assert result.skipped == (1,) and len(result.items) == 2 and "Left out: 1 pair" in result.summary()
    with pytest.raises(InputError, match=r"Fewer than two pairs.*Prompt 1"):
        llm.patch((network, reader), clean[:2], corrupted[:2], "Mary")


def test_the_best_of_many_heads_is_not_taken_for_a_finding(model):
    item, rng = replace(llm.heads(model, CLEAN[0], "Mary"), mlps=np.zeros(2)), np.random.default_rng(0)

    def holds(planted):
        values = rng.normal(size=(20, 2, 50))
        values[:, 1, 7] += planted
        items = tuple(replace(item, prompt=str(i), values=each) for i, each in enumerate(values))
        return type(result)(items).page().blocks[0].level == "good"

    result = llm.heads(model, CLEAN, "Mary")
    assert sum(holds(0) for _ in range(20)) <= 2 and holds(2)


CALLS = {
    "values": lambda model, clean, corrupted, *aim: llm.heads(model, clean, *aim),
    "differences": lambda model, clean, corrupted, *aim: llm.lens(model, clean, *aim),
    "heads": llm.patch,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_prompt_counts_once(model, name):
    once = CALLS[name](model, CLEAN, CORRUPTED, "Mary")
    repeated = CALLS[name](model, CLEAN + CLEAN[:1] * 4, CORRUPTED + CORRUPTED[:1] * 4, "Mary")
    pd.testing.assert_frame_equal(repeated.to_frame(), once.to_frame())
    assert repeated.page().subtitle == once.page().subtitle and len(repeated.items) == 7
    assert "3 are distinct" in repeated.summary()
    for answers in ("Mary", ["Mary", "cat"]):
        with pytest.raises(InputError, match="two prompts that differ"):
            CALLS[name](model, CLEAN[:1] * 2, CORRUPTED[:1] * 2, answers)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("which", [0, slice(2)])
def test_a_long_foil_and_a_final_space_are_noted(model, name, which):
    def summary(ending, foil):
        clean, corrupted = ([text + ending for text in texts][which] for texts in (CLEAN, CORRUPTED))
        return CALLS[name](model, clean, corrupted, "Mary", foil).summary()

    plain = summary("", "milk")
    assert "followed" in summary("", "a bottle") and "followed" not in plain
    assert "in a space" in summary(" ", "milk") and "in a space" not in plain


def test_messages_are_one_prompt_and_a_list_of_them_is_many(model):
    chats = [[{"role": "user", "content": text}] for text in CLEAN]
    assert_mean(llm.heads(model, chats, "Mary"), "values", [llm.heads(model, chat, "Mary").values for chat in chats])


def test_columns_are_paired_by_position(model):
    frame = pd.DataFrame({"prompt": CLEAN, "answer": ANSWERS}, index=[2, 0, 1])
    assert [item.aim.answer for item in llm.lens(model, frame.prompt, frame.answer).items] == [f" {a}" for a in ANSWERS]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: llm.heads(m, CLEAN[:1], "Mary"), "at least two prompts"),
        (lambda m: llm.heads(m, CLEAN, ANSWERS[:2]), "3 prompts, but answer lists 2"),
        (lambda m: llm.heads(m, CLEAN, ANSWERS, ["milk", None, None]), "Only some prompts have their foil"),
        (lambda m: llm.lens(m, [*CLEAN, " "]), "Prompt 3 .* is empty"),
        (lambda m: llm.lens(m, pd.DataFrame({"a": CLEAN, "b": CLEAN})), "A prompt is a string"),
        (lambda m: llm.patch(m, CLEAN, CORRUPTED[::-1], "Mary"), "Prompt 0 .* position by position"),
        (lambda m: llm.patch(m, CLEAN, CORRUPTED, "Mary", budget=14), "runs of the model for one pair"),
        (lambda m: llm.lens(m, CLEAN).interval("items"), "has the means answer_probabilities"),
    ],
)
def test_bad_sets_are_refused(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_the_commands_read_a_table_or_lines(model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for part in tiny():
        part.save_pretrained("model")
    table = pd.DataFrame({"Prompt": CLEAN, "corrupted": CORRUPTED, "answer": ANSWERS, "foil": FOILS})
    table.to_csv("prompts.csv", index=False, sep=";", encoding="utf-8-sig")
    table.to_json("prompts.jsonl", orient="records", lines=True)
    (tmp_path / "prompts.txt").write_text("\n\n".join(CLEAN))

    def run(command, *options):
        assert main(["llm", command, "model", *options, "-o", "out.json"]) == 0
        return unmask.load("out.json")

    expected = llm.patch(model, CLEAN, CORRUPTED, ANSWERS, FOILS).heads
    np.testing.assert_allclose(run("patch", "--prompts", "prompts.csv").heads, expected, atol=1e-4)
    expected = llm.heads(model, CLEAN, ANSWERS, FOILS).values
    np.testing.assert_allclose(run("heads", "--prompts", "prompts.jsonl").values, expected, atol=1e-4)
    expected = llm.lens(model, [[{"role": "user", "content": text}] for text in CLEAN], "Mary").differences
    lens = run("lens", "--prompts", "prompts.txt", "--answer", "Mary", "--chat")
    np.testing.assert_allclose(lens.differences, expected, atol=1e-4)
    run("patch", "--text", CLEAN[0], "--corrupted", CORRUPTED[0], "--answer", "Mary")
    assert json.loads((tmp_path / "out.json").read_text())["kind"] == "Patching"
    for options, message in [
        (["--prompts", "prompts.txt"], "Give --answer"),
        (["--prompts", "prompts.csv", "--answer", "Mary"], "Leave out --answer"),
        (["--prompts", "prompts.csv", "--text", "Hi"], "not both"),
    ]:
        assert main(["llm", "heads", "model", *options]) == 2 and message in capfd.readouterr().err


@pytest.mark.parametrize("call", [llm.lens, llm.heads])
def test_the_subtitle_says_when_an_answer_s_start_was_given(model, call):
    assert "For 1 of 3, this is of a later token" in call(model, CLEAN, ANSWERS, FOILS).page().subtitle
    assert "later token" not in call(model, CLEAN[:2], ANSWERS[:2], FOILS[:2]).page().subtitle
