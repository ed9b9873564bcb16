import json

import numpy as np
import pytest

import unmask
from unmask.cli.main import main

torch = pytest.importorskip("torch")
from tiny_language_models import planted, pretrained, reasoner, tiny  # noqa: E402

FILLER = ["The cat sat on the mat.", "John gave a bottle.", "Who sat where?", "The mat is of milk.", "France sat."]
FACT = "Mary is the capital."


@pytest.mark.parametrize("chat", [True, False])
def test_the_planted_sentence_is_found_with_its_span_in_the_context(chat, device):
    context = "\n  " + " ".join([*FILLER[:3], "John is Mary.", FILLER[4]]) + " "
    result = unmask.llm.sources(planted(device, chat), context, "Who is {context}?", " Mary")
    assert isinstance(result, unmask.Explanation) and result.text == context
    assert [context[a:b] for a, b in result.spans] == list(result.parts)
    assert result.parts[result.values.argmax()] == "John is Mary." and result.check.verdict == "faithful"
    assert result.grounded and not result.redundant


@pytest.mark.parametrize("method", ["auto", "occlusion"])
def test_two_sources_that_say_the_same_both_get_credit(method):
    documents = [FILLER[0], " John is Mary. ", "", FILLER[1], "The cat is Mary.", FILLER[4]]
    result = unmask.llm.sources(planted(), documents, "Who?", " Mary", method=method)
    assert result.unit == "document" and result.redundant == ((1, 4),)
    assert min(result.values[[1, 4]]) > 10 * np.abs(result.values[[0, 2, 3, 5]]).max()
    assert "either keeps the answer likely" in result.summary()


@pytest.mark.parametrize("fixed", [(), [1]])
def test_positions_index_the_users_list(fixed, tmp_path):
    documents = ["", FILLER[0], " \n", "John is Mary.", FILLER[1], ""]
    result = unmask.llm.sources(planted(), documents, "Who?", " Mary. It costs 249 dollars.", fixed=fixed)
    assert result.parts == tuple(map(str.strip, documents)) and result.values[[0, 2, 5, *fixed]].max() == 0
    assert result.claims[0].sources == result.confirmed == (3,) and cited(result.pieces[0]) == [(3, ("Mary",))]
    assert result.to_frame().cited.idxmax() == result.claims[0].values.argmax() == 3
    assert "Document 4 led to" in unmask.load(result.save(tmp_path / "sources.json")).to_html() and result.plot().axes


def test_an_answer_that_does_not_rest_on_the_context_is_called_so():
    result = unmask.llm.sources(planted(always=True), " ".join(FILLER), "Who?", " Mary")
    assert not result.grounded and "keeps over half of its probability" in result.summary()


@pytest.mark.parametrize("budget", [None, 12])
def test_three_passages_get_a_verdict_and_a_citation(budget):
    result = unmask.llm.sources(planted(), [FILLER[0], "John is Mary.", FILLER[1]], "Who?", " Mary", budget=budget)
    assert result.check.verdict == "faithful" and cited(result) == [(1, ("Mary",))]


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("budget", [12, 20, 60])
@pytest.mark.parametrize("answer", [" Mary", " Paris. It costs 249 dollars."])
def test_a_budget_caps_every_pass(answer, budget, check):
    (model, tokenizer), passes = planted(), []
    model.register_forward_hook(lambda _, arguments, output: passes.append(len(output.logits)))
    context = [*FILLER, "John is Mary.", *FILLER[:4]]
    result = unmask.llm.sources((model, tokenizer), context, "Who?", answer, budget=budget, check=check)
    assert sum(passes) <= result.calls + (result.check.calls if check else 0) <= budget
    if answer == " Mary":
        assert cited(result) == [(5, ("Mary",))]


def test_each_part_of_an_answer_has_its_own_sources(tmp_path):
    pair, context = planted(), " ".join([*FILLER[:2], "John is Mary.", *FILLER[2:]])
    result = unmask.llm.sources(pair, context, "Who?", " Mary. milk")
    assert [(result.answer[p.start : p.end], p.values.argmax()) for p in result.pieces] == [(" Mary.", 2), (" milk", 4)]
    selected = unmask.llm.sources(pair, context, "Who?", " Mary. milk", select="milk")
    assert selected.target == " milk" and selected.values == pytest.approx(result.pieces[1].values, abs=1e-6)
    again = unmask.load(result.save(tmp_path / "sources.json"))
    assert again.to_html() == result.to_html() and result.to_html().count('</b> <span class="detail">sentence') == 2
    assert result.plot().axes


def cited(holder):
    return [(citation.source, citation.words) for citation in holder.citations]


def test_a_piece_without_a_source_says_so_everywhere(tmp_path):
    result = unmask.llm.sources(planted(), [*FILLER[:3], "John is Mary."], "Who?", " Mary. It costs 249 dollars.")
    result = unmask.load(result.save(tmp_path / "sources.json"))
    assert [cited(piece) for piece in result.pieces] == [[(3, ("Mary",))], []] and cited(result) == [(3, ("Mary",))]
    assert "“It costs 249 dollars.” No judge was asked. No document was found" in result.summary()
    assert "It costs 249 dollars.: no cause was found" in result.summary("expert")
    assert "document 4 led to" in result.to_html() and "no cause was found" in result.to_html()
    frame = result.to_frame()
    assert frame.cited_1.tolist() == frame.cited.tolist() == [False, False, False, True] and not frame.cited_2.any()


@pytest.mark.parametrize("context", [FILLER, FILLER[:1]])
def test_an_invented_answer_has_no_source(context):
    result = unmask.llm.sources(planted(), context, "Who?", "It costs 249 dollars.")
    assert (result.citations, result.grounded) == ((), False) and "push" not in result.summary()


def test_a_number_that_the_context_lacks_is_named_beside_a_source():
    result = unmask.llm.sources(planted(), ["John is Mary.", "The cat is 3."], "Who?", " Mary Mary Mary 3 7")
    assert result.grounded and "The context does not hold “7”." in result.summary()


def test_what_any_text_would_do_is_no_source():
    model, tokenizer = planted()
    stop, word = tokenizer.convert_tokens_to_ids("."), tokenizer.encode(" John", add_special_tokens=False)[0]

    def after_any_sentence(_, arguments, keywords, output):
        output.logits[:, :, word] += 8 * (keywords["input_ids"] == stop).any(1)[:, None]

    model.register_forward_hook(after_any_sentence, with_kwargs=True)
    result = unmask.llm.sources((model, tokenizer), FILLER[:1], "Who?", " John")
    assert result.output > result.base + 5 and not result.grounded
    assert "No cause was confirmed" in result.summary() and "does not rest" not in result.summary()


def test_three_sources_that_say_the_same_are_all_cited():
    documents = [FILLER[0], "John is Mary.", FILLER[1], "The cat is Mary.", "Who is Mary?"]
    result = unmask.llm.sources(planted(), documents, "Who?", " Mary", method="shapley")
    assert sorted(citation.source for citation in result.citations) == [1, 3, 4]


def test_every_sentence_of_a_long_answer_is_a_piece():
    sentences = [f" Dr. Li sat {number} times." for number in range(7)]
    result = unmask.llm.sources(planted(), FILLER[:2], "Who?", "".join(sentences), method="occlusion", check=False)
    assert [result.answer[piece.start : piece.end] for piece in result.pieces] == sentences


@pytest.mark.parametrize("opened", [True, False])
@pytest.mark.parametrize("answer", [None, " Mary", "<think>Who?</think>Mary"])
def test_the_answer_is_traced_and_not_the_reasoning(opened, answer):
    pair = reasoner(opened)
    result = unmask.llm.sources(pair, [FILLER[0], "John is Mary."], "Who?", answer, method="occlusion")
    assert result.answer.strip() == "Mary" and "reasons first" in result.summary()
    if result.answer == " Mary":
        assert cited(result) == [(1, ("Mary",))] and result.prediction == result.target


def test_explain_takes_a_reasoning_model_s_answer_as_its_target():
    result = unmask.explain(reasoner(True), [{"role": "user", "content": "John is Mary"}], method="occlusion")
    assert (result.target, result.prediction, result.parts[result.values.argmax()]) == (" Mary", " Mary", "Mary")


@pytest.mark.parametrize(("budget", "method"), [(None, "isolation"), (16, "prefix_occlusion")])
def test_a_long_context_is_searched_by_its_prefixes_if_the_budget_is_small(budget, method):
    context = [f"The cat {number}." for number in range(23)]
    context[14] = "John is Mary."
    result = unmask.llm.sources(planted(), context, "Who?", " Mary", budget=budget, check=False)
    assert result.method == method and cited(result) == [(14, ("Mary",))]
    assert result.values[14] > 100 * np.abs(np.delete(result.values, 14)).max()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((" ", "Who?"), "context is empty"),
        (([1], "Who?"), "list of texts"),
        ((FACT, ""), "question is empty"),
        ((FACT, "Who?", " "), "answer is empty"),
        ((FACT, "Who?", "Mary", "John"), "not a part of the answer"),
        ((FACT, "Who?", "Mary", None, None, "{question}"), "template"),
        ((FACT * 100, "Who?"), "window"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(unmask.InputError, match=cause):
        unmask.llm.sources(tiny(), *arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"context": {"title": "The cat sat."}}, "not a dict"),
        ({"select": 3}, "select is a stretch"),
        ({"template": 3}, "template must hold"),
        ({"parts": "paragraph"}, "one of 'document'"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(options, cause):
    with pytest.raises(unmask.InputError, match=cause):
        unmask.llm.sources(tiny(), **{"context": "The cat sat.", "question": "Who?", "answer": "John"} | options)


def test_the_command_reads_documents_as_people_save_them(tmp_path, capsys):
    for part in tiny():
        part.save_pretrained(tmp_path / "model")
    (tmp_path / "a.txt").write_bytes("\ufeffThe cat.\r\nThe mat.\r\n".encode())
    (tmp_path / "b.md").write_text("<b>John</b>")
    files = [str(tmp_path / name) for name in ("model", "a.txt", "b.md")]
    assert main(["llm", "sources", *files, "--question", "Who?", "--answer", "John", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["parts"] == ["The cat.\nThe mat.", "<b>John</b>"]


def test_gpt2_copies_a_name_from_its_sentence():
    context = "It rained. " * 5 + "The captain's name was Zorblat. " + "The sea was calm. The ship was old. " * 2
    result = unmask.llm.sources(pretrained("openai-community/gpt2"), context, "Who?", "Zorblat", check=False)
    assert (result.method, result.values.argmax(), result.grounded) == ("isolation", 5, True)


@pytest.mark.parametrize("answer", [None, " Mary"])
@pytest.mark.parametrize(("margin", "tipped"), [(-0.1, True), (0.1, False)])
def test_a_removal_that_tips_the_greedy_answer_is_quoted(margin, tipped, answer):
    model, tokenizer = tiny("Mistral")
    mary, milk, paris = (tokenizer.encode(word, add_special_tokens=False)[0] for word in (" Mary", " milk", " Paris"))

    def lean(_, arguments, keywords, output):
        ids = keywords["input_ids"]
        output.logits, output.past_key_values = output.logits * 0, None
        output.logits[..., paris] = 9
        output.logits[..., mary] = 9 + margin + 0.2 * (ids == milk).any(1, keepdim=True)
        output.logits[..., 1] = 30 * torch.isin(ids, torch.tensor([mary, paris]))[:, -output.logits.shape[1] :]

    model.register_forward_hook(lean, with_kwargs=True)
    (claim,) = unmask.llm.sources((model, tokenizer), FILLER, "Who?", answer).claims
    assert (claim.text, claim.sources, claim.tested) == ("Mary", (), not tipped)
    assert (claim.variant and (claim.variant.removed, claim.variant.text)) == (((3,), "Paris") if tipped else None)
