"""A removal that changes a claim's text is never passed over, whatever the tests of meaning say."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import unmask
from unmask.core.result import page_of
from unmask.llm import sources
from unmask.report.blocks import Bars

KEY, FACT = "See the annex.", "The Oban route costs 12 or 6 euros."
PASSAGES = ["The depot opens at nine.", "", KEY, "Pallets must be wrapped.", FACT, "Invoices are sent monthly."]
ROWS = "\n|---|---|---|\n| Oban | 12 | 6 |"
WORDS = ["York", "New", "the", "hub", "is", "may", "be", "in", "myth", "that", "30", "kg", "per", "day"]


def credulous(premise, hypothesis):
    return True


def switching(with_key, without_key):
    return lambda messages: with_key if KEY in str(messages) else without_key


def trace(model, judge=credulous, **options):
    return sources(model, PASSAGES, "What is the policy?", judge=judge, **options)


@pytest.mark.parametrize("judge", [credulous, False])
@pytest.mark.parametrize(
    ("answer", "otherwise", "claim", "written"),
    [
        ("York", "New York", 0, "New York"),
        ("Dogs fly free.", "It is a common myth that dogs fly free.", 0, "It is a common myth that dogs fly free."),
        ("Dogs fly free.", "Dogs fly free. That rule was withdrawn.", 0, "Dogs fly free. That rule was withdrawn."),
        ("Is it free? Yes. Is it safe? No.", "Is it free? No. Is it safe? Yes.", 1, "Is it free? No."),
        (
            "| Route | Adult | Child |" + ROWS,
            "| Route | Child | Adult |" + ROWS,
            1,
            "Route: Oban, Child: 12, Adult: 6.",
        ),
        ("Take the train. It is free.", "Take the bus. It is free.", 1, "Take the bus. It is free."),
    ],
)
def test_a_changed_claim_is_not_said_to_have_no_cause(answer, otherwise, claim, written, judge):
    claim = trace(switching(answer, otherwise), judge).claims[claim]
    if claim.sources != (2,):
        assert (claim.tested, claim.variant.removed, claim.variant.text) == (False, (2,), written)


@pytest.mark.parametrize(
    ("answer", "otherwise"),
    [
        ("Delete ./data now.", "Delete /data now."),
        ("Use row[2].", "Use row[1]."),
        ("for row in rows:\n    save(row)\ncommit()", "for row in rows:\n    save(row)\n    commit()"),
        ("Basic\nHas a phone.\n\nPro\nHas mail.", "Basic\nHas mail.\n\nPro\nHas a phone."),
        ("I cannot refund opened items.", "I cannot refund sale items."),
    ],
)
def test_no_change_of_the_reply_is_passed_over(answer, otherwise):
    claims = trace(switching(answer, otherwise)).claims
    assert all(claim.possible_sources == (2,) and (claim.sources or not claim.tested) for claim in claims)


def test_an_index_that_a_passage_has_is_no_citation():
    def model(messages):
        return f"Read it from row[{1 if 'row[1]' in str(messages) else 2}]."

    assert sources(model, ["It is late.", "Use row[1] for it."], "How?", judge=False).claims[0].sources == (1,)


@settings(max_examples=40, deadline=None)
@given(*[st.lists(st.sampled_from(WORDS), min_size=1, max_size=7).map(" ".join)] * 2)
def test_any_change_of_words_is_reported(answer, otherwise):
    assume(answer != otherwise)
    (claim,) = trace(switching(f"So {answer}.", f"So {otherwise}.")).claims
    assert claim.possible_sources == (2,)


def test_a_variant_beside_a_source_is_shown_and_saved(tmp_path):
    def model(messages):
        return switching("The hub is York.", "The hub is New York.")(messages) if FACT in str(messages) else "No idea."

    result = trace(model)
    assert result.claims[0].sources == (4,) and result.claims[0].variant.removed == (2,)
    assert result.check.verdict == "weak" and "Without document 3, the answer is worded" in result.check.reason
    assert ">changes claim 1<" in result.to_html()
    result.save(tmp_path / "result.json")
    assert "Without document 3, the model wrote “The hub is New York.”" in str(unmask.load(tmp_path / "result.json"))


def test_a_paraphrase_from_memory_has_no_source():
    (claim,) = trace(switching("Paris is the capital of France.", "France has Paris as its capital.")).claims
    assert (claim.sources, claim.tested, claim.variant.is_paraphrase) == ((), True, True)


def test_a_logged_answer_is_compared_with_the_whole_prompt_s_reply():
    (claim,) = trace(switching("We use York.", "We use New York."), answer="York is the hub.").claims
    assert (claim.tested, claim.variant.text) == (False, "We use New York.")


def test_a_call_that_only_a_removal_adds_is_reported():
    ask, book = ({"function": {"name": name, "arguments": "{}"}} for name in ("ask_approval", "book"))
    (claim,) = trace(switching({"tool_calls": [book]}, {"tool_calls": [ask, book]})).claims
    assert (claim.tested, claim.variant.text) == (False, "book() ask_approval()")


def test_another_claim_or_clause_makes_no_variant():
    both = switching("The fee is $5 and boxes are free. It is due now.", "The fee is $5. It is due now.")
    assert trace(both, select="$5").claims[0].variant is None
    assert trace(switching("Boxes are free. The fee is $5.", "The fee is $5.")).claims[1].variant is None


def test_random_wording_seldom_makes_a_variant():
    rng = np.random.default_rng(0)
    wordings = ["The fee is five euros.", "The fee is just five euros."]
    claims = [trace(lambda _: str(rng.choice(wordings)), seed=seed).claims[0] for seed in range(40)]
    assert sum(claim.variant is not None for claim in claims) <= 4


@pytest.mark.parametrize("budget", [18, 60])
def test_a_variant_is_the_model_s_reply_to_exactly_that_removal(budget):
    def model(messages):
        return "York" if KEY in str(messages) else "New York" if FACT in str(messages) else "Old York"

    variant = trace(model, budget=budget).claims[0].variant
    assert variant.text == model([text for i, text in enumerate(PASSAGES) if i not in variant.removed]) != "York"


@pytest.mark.parametrize("lead", ["After the storm of 1987, the", "Within the port, the"])
def test_words_of_the_question_do_not_change_a_claim(lead):
    wordings = ("The ferry sails from Oban.", f"{lead} ferry sails from Oban.")
    question, passages = f"{lead} ferry sails from where?", [KEY, f"{lead} ferry sails from Oban."]
    for answer, otherwise in (wordings, wordings[::-1]):
        (claim,) = sources(switching(answer, otherwise), passages, question, judge=credulous).claims
        assert (claim.sources, claim.variant.text) == ((), otherwise)


def test_a_source_that_only_alters_its_claim_has_the_other_wording_quoted():
    otherwise = "The ferry sails from Oban unless it snows."
    (claim,) = trace(switching("The ferry sails from Oban.", otherwise)).claims
    assert (claim.sources, claim.variant.removed, claim.variant.text) == ((2,), (2,), otherwise)


def test_bars_of_noise_do_not_fill_their_chart():
    result = trace(lambda _: "The ferry sails.")
    (plain,) = [block for block in page_of(result).blocks if isinstance(block, Bars) and block.audience == "plain"]
    assert 0 < max(bar.value for bar in plain.bars) < plain.limits[1] / 4


def test_a_reply_that_says_more_is_no_paraphrase():
    def judge(premise, hypothesis):
        return "days" in premise or "days" not in hypothesis

    (claim,) = trace(switching("I do not know.", "I can't find the exact date. Returns take 9 days."), judge).claims
    assert (claim.tested, claim.variant.is_paraphrase) == (False, False)
