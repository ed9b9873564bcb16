"""How an answer is cut into claims, and which of them state something."""

import pytest

from unmask.llm import consistency, sources, sources_many
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.sources.claims import act_of, claim_spans
from unmask.llm.trust.sources.remote.wording import Wording

FACT = "The warranty lasts three years."


def judge(text, claim):
    return FACT in text and FACT in claim


@pytest.mark.parametrize(
    "claims",
    [
        ["It is red.[1]", "It is big.[2][3]", "It is old."],
        ["It is red.【4:0†source】", "It is big. [doc2]", "It is old."],
        ["Capt. Smith steers it.", "It is old."],
        ["It is red. [1]", "It is big. [2, 3]"],
        ["Acme Inc. makes it for approx. $5.", "See No. 4 on p. 12.", "The max. dose is low."],
        ["It is made by Acme Inc.", "They sell pots, pans etc.", "It opens at 9 a.m. on Mondays."],
    ],
)
def test_citations_and_abbreviations_stay_in_their_claim(claims):
    answer = " ".join(claims)
    assert [answer[a:b] for a, b in claim_spans(answer)] == claims


@pytest.mark.parametrize(
    ("sentence", "act"),
    [
        ("Hope this helps!", "courtesy"),
        ("Sure, I’d be happy to help!", "courtesy"),
        ("Let me know if you have any other questions.", "courtesy"),
        ("**Sources:** [1], [2]", "courtesy"),
        ("## Returns and refunds", "heading"),
        ("**Shipping:**", "heading"),
        ("Here are the key points:", "heading"),
        ("Here's how to reset it:", "heading"),
        ("Here is why pets are allowed:", "statement"),
        ("Here is your free upgrade:", "statement"),
        ("I'm sorry, but I don't have that information.", "refusal"),
        ("However, the documents do not mention the colour.", "refusal"),
        ("The context does not say, and it is blue.", "statement"),
        ("I am not sure, but it is blue.", "statement"),
        ("## Refunds take 9 days", "statement"),
        ("### Status: Resolved", "statement"),
        ("Sorry, we cannot accept returns.", "statement"),
        ("I can't stress enough how safe it is.", "statement"),
        ("I can't recommend the new kettle highly enough.", "statement"),
        ("The documents do not mention parking, so there is none.", "statement"),
        ("The documents do not mention parking, so I cannot say.", "refusal"),
        ("We cannot answer that.", "refusal"),
        ("Based on the provided documents, I cannot say.", "refusal"),
        ("Unfortunately, the context does not mention prices, fees or taxes.", "refusal"),
        ("Although I can't process refunds, all fares are refundable.", "statement"),
        ("While I can't process refunds, everyone flies free.", "statement"),
        ("I can't find that, although bikes travel free.", "statement"),
        ("I can't help with that (fares are refundable).", "statement"),
        ("I don't know the fee, it is waived for members.", "statement"),
        ("**Shipping is free.**", "statement"),
        ("It has a lifetime warranty:", "statement"),
        ("Sure, shipping is free.", "statement"),
        ("Let me know if you need the 50% discount.", "statement"),
        ("Hope this helps, and returns are free!", "statement"),
    ],
)
def test_no_fact_hides_in_what_is_not_judged(sentence, act):
    assert act_of(f"{sentence}\n{FACT}", 0, len(sentence)) == act


def test_an_assent_alone_is_the_answer():
    assert act_of("Of course! Hope this helps.", 0, 10) == "statement"


def test_courtesies_are_not_counted_as_unsupported():
    answer = f"Great question! {FACT} Hope this helps!"
    result = sources(lambda messages: answer, [FACT, "It is red."], "How long?", judge=judge)
    assert result.to_frame("claims").act.tolist() == ["courtesy", "statement", "courtesy"]
    assert "The answer's one statement is supported" in result.summary()
    log = [{"question": "How long?", "passages": [FACT], "answer": answer}]
    assert sources_many(None, log, judge).rates["unsupported"].value == 0


@pytest.mark.parametrize(("rest", "act"), [("", "statement"), ("\n\nIt is big.", "statement"), ("\n- Big", "heading")])
def test_a_bold_answer_is_no_heading(rest, act):
    assert act_of(f"**Paris**{rest}", 0, 9) == act


@pytest.mark.parametrize(
    "cited",
    [
        ".[1][2]",
        " [1], [2].",
        " [doc2].",
        " (Source: faq.md).",
        ".【4:0†source】",
        "【4:0†source】.",
        " [faq.md].",
        "[[1]](http://a.example/b).",
    ],
)
def test_a_citation_is_no_part_of_what_is_claimed(cited):
    def model(messages):
        return FACT if FACT in str(messages) else "No."

    result = sources(model, ["It is red.", FACT], "Well?", FACT[:-1] + cited, judge=lambda _, c: c.endswith(FACT))
    assert [(claim.status, claim.sources) for claim in result.claims] == [("supported", (1,))]
    assert "does not hold" not in result.summary()


def test_a_refusal_needs_no_source():
    summary = sources(lambda messages: "I do not know.", [FACT, "It is red."], "Who?", judge=judge).summary()
    assert "needs no support" in summary and "has no source" not in summary


@pytest.mark.parametrize(
    ("claim", "reply", "repeats"),
    [
        ("It lasts 3 years.", "It lasts three years.", True),
        ("Store it at -18 degrees.", "Store it at 18 degrees.", False),
    ],
)
def test_a_number_is_compared_by_its_value(claim, reply, repeats):
    assert Wording([claim, "It is red."], "How?").repeats(claim, reply) == repeats


def test_a_code_is_missing_from_the_context_as_a_whole():
    result = sources(
        lambda messages: "Use E21 or X4, 2 times.",
        ["Code E12 is in 21 lists.", "Try X4 two times."],
        "Which?",
        judge=False,
    )
    assert "The context does not hold “E21”." in result.summary()


@pytest.mark.parametrize("answer", ["| Plan | Price |\n|---|---|\n| Pro | $49 a month |", "```sql\nSELECT name\n```"])
def test_a_tables_header_and_a_code_fence_state_nothing(answer):
    assert [act_of(answer, *span) for span in claim_spans(answer)] == ["heading", "statement"]


@pytest.mark.parametrize("opening", ["Ask sales whether", "Check with support if"])
def test_an_indirect_question_does_not_repeat_the_claim(opening):
    fact = "The warranty covers water damage."

    def model(messages):
        return fact if fact in messages[-1]["content"] else f"{opening} the warranty covers water damage."

    result = sources(model, ["The office is closed on Sundays.", fact], "Is it covered?", judge=False)
    assert result.claims[0].sources == (1,)


@pytest.mark.parametrize(
    ("quote", "status"), [("We support Python and Go.", "supported"), ("Yes, it is.", "no source")]
)
def test_a_quoted_sentence_is_judged_without_the_question_unless_it_is_a_yes(quote, status):
    log = [{"question": "Languages?", "passages": [quote], "answer": quote}]
    result = sources_many(None, log, judge=lambda premise, hypothesis: hypothesis in premise)
    assert result.answers[0].claims[0].status == status


@pytest.mark.parametrize(
    ("entry", "act"),
    [("[1] Refund policy", "courtesy"), ("- Apples", "statement"), ("[1] Refunds are free.", "statement")],
)
def test_a_closing_list_of_sources_states_nothing(entry, act):
    answer = f"{FACT}\n\nSources:\n- faq.md\n{entry}"
    acts = [act_of(answer, *span) for span in claim_spans(answer)]
    assert (acts[0], acts[-1]) == ("statement", act)


def test_a_refusal_s_reason_is_a_claim():
    answer = "I can't help with refunds because they were abolished."
    assert [act_of(answer, *span) for span in claim_spans(answer)] == ["refusal", "statement"]


@pytest.mark.parametrize(
    ("source", "is_citation"),
    [
        ("faq.md", True),
        ("document 2", True),
        ("Terms of Service", True),
        ("a worn seal", False),
        ("x.md, free for all", False),
    ],
)
def test_a_source_that_states_something_is_no_citation(source, is_citation):
    assert (References().plain(f"It leaks (source: {source}).") == "It leaks.") == is_citation


@pytest.mark.parametrize(
    ("heading", "act"),
    [
        ("Refunds are free", "statement"),
        ("No refunds", "statement"),
        ("What is covered", "heading"),
        ("Is it free?", "heading"),
        ("Refund options", "heading"),
    ],
)
def test_a_heading_that_is_a_clause_states_something(heading, act):
    assert act_of(f"## {heading}\n{FACT}", 0, len(heading) + 3) == act


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_table_s_rule_belongs_to_its_header(line_end):
    answer = line_end.join(["| Plan | Price |", "|:--|---|", "| Pro | $49 |"])
    (header, row) = claim_spans(answer)
    assert (act_of(answer, *header), answer[slice(*row)]) == ("heading", "| Pro | $49 |")


@pytest.mark.parametrize(
    ("answer", "is_answer"),
    [
        ("I can't offer a refund after 30 days.", True),
        ("I cannot cancel it without a receipt.", True),
        ("I can't answer without more context.", False),
        ("I can't provide events after 2021.", False),
        ("I can't do that.", False),
    ],
)
def test_a_rule_in_the_first_person_is_an_answer(answer, is_answer):
    result = consistency(lambda _: answer, "Well?", samples=3, judge=False)
    assert result.verdict == ("consistent" if is_answer else "unanswered")


def test_a_fence_stays_with_its_code_and_is_not_judged():
    answer = "```\npip install acme\n```\n\nRestart the server."
    claims = [answer[start:end] for start, end in claim_spans(answer)]
    assert claims == ["```\npip install acme\n```", "Restart the server."]
    assert References().plain(claims[0]) == "pip install acme"


@pytest.mark.parametrize(
    ("answer", "act"),
    [
        ("You must never:\n- freeze it", "heading"),
        ("These are free:\n- boxes", "statement"),
        ("No:\nIt is not.", "statement"),
    ],
)
def test_a_negation_that_its_items_are_judged_with_is_no_claim(answer, act):
    assert act_of(answer, 0, answer.index("\n")) == act
