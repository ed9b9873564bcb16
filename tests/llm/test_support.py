import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nli_models import nli_model
from tiny_language_models import tiny

import unmask
from unmask.llm.trust.sources.retrieval import SentenceIndex
from unmask.llm.trust.sources.support import Support, SupportFinder

QUESTION = "How long does the warranty last?"
PASSAGES = ["Orders ship on Mondays.", "The warranty lasts 3 years. Ann Lee signs it.", "Returns are free."]


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def literal(premise, hypothesis):
    """Entailed if the premise has every word; contradicted if it lacks only a number."""
    missing = words(hypothesis.rpartition("is: ")[2]) - words(premise) - {"and"}
    return "entailment" if not missing else "contradiction" if all(map(str.isdigit, missing)) else "neutral"


def find(claim, passages=PASSAGES, judge=literal, causes=(), contiguous=False):
    """The support of a claim that does not open the answer."""
    return SupportFinder(judge).find(["Hm.", claim], passages, QUESTION, [(), causes], contiguous)[1]


@pytest.mark.parametrize("contiguous", [False, True])
@pytest.mark.parametrize("judge", [literal, nli_model(literal)])
@pytest.mark.parametrize(
    ("claim", "support"),
    [
        ("The warranty lasts 3 years.", Support("supported", (1,))),
        ("2. **The warranty** lasts 3 years [7].", Support("supported", (1,))),
        ("The warranty lasts 10 years.", Support("contradicted", (), (1,))),
        ("The kettle is blue.", Support("no source")),
        ("Returns are free and orders ship on Mondays.", Support("supported", (0, 2))),
    ],
)
def test_statuses_and_their_passages(claim, support, judge, contiguous):
    assert find(claim, judge=judge, contiguous=contiguous) == support


def test_only_a_bare_answer_is_judged_with_its_question():
    seen = []
    finder = SupportFinder(lambda _, hypothesis: seen.append(hypothesis) or False)
    finder.find(["3 years", "Returns are free."], PASSAGES, f"Be brief. {QUESTION}", [(), ()])
    finder.find(["I don't know."], PASSAGES, QUESTION, [()])
    assert set(seen) == {f'The answer to "{QUESTION}" is: 3 years', "Returns are free.", "I don't know."}


@pytest.mark.parametrize("filler", ["Nothing of note here. ", "a,b,c ", "x", "表"])
def test_evidence_at_the_end_of_a_long_passage_is_found_in_a_few_calls(filler):
    premises = []
    judge = nli_model(lambda premise, hypothesis: premises.append(premise) or literal(premise, hypothesis))
    passages = [*["Nothing else."] * 200, filler * 3000 + " The warranty lasts 3 years."]
    assert find("The warranty lasts 3 years.", passages, judge) == Support("supported", (200,))
    assert len(premises) <= 8


@given(st.lists(st.text(min_size=1) | st.sampled_from(["表" * 900, "ab " * 500]), max_size=4), st.booleans())
def test_every_sentence_fits_and_nothing_is_left_out(passages, contiguous):
    index = SentenceIndex(passages, contiguous)
    windows = [index.text(index.window(i)) for i in range(len(index.passages))]
    assert all(len(text.encode()) <= 700 for text in windows)
    assert len("".join("".join(windows).split())) >= len("".join("".join(passages).split()))
    assert {i for held in index.passages for i in held} >= {i for i, text in enumerate(passages) if text.strip()}


def test_a_cause_is_judged_though_it_shares_no_word():
    def judge(premise, _):
        return "Mondays" in premise

    assert find("The warranty goes out weekly.", judge=judge).status == "no source"
    assert find("The warranty goes out weekly.", judge=judge, causes=(0,)) == Support("supported", (0,))


def test_a_cause_is_not_support():
    assert find("The warranty lasts 10 years.", causes=(1,)).status == "contradicted"


def test_passages_that_disagree_are_both_named():
    passages = ["The warranty lasts 3 years.", "The warranty lasts 10 years."]
    assert find(passages[1], passages) == Support("supported", (1,), (0,))


def test_an_entailment_model_s_word_on_an_unrelated_passage_is_not_taken():
    assert find("Kettles boil quickly.", judge=nli_model(lambda *_: "contradiction")) == Support("no source")
    assert find("Kettles boil quickly.", judge=nli_model(lambda *_: "entailment")) == Support("unclear")


def test_a_claim_too_long_for_the_judge_is_unclear_with_a_note():
    finder = SupportFinder(nli_model(literal, window=60))
    assert finder.find(["The warranty lasts 3 years " * 3], PASSAGES, QUESTION, [()]) == [Support("unclear")]
    assert "longer than the judge" in finder.notes[0]


def test_without_the_default_judge_the_causes_are_still_given():
    judged, unjudged = (
        unmask.llm.sources(tiny(), PASSAGES, QUESTION, "3 years", check=False, judge=judge) for judge in (literal, None)
    )
    assert [result.claims[0].status for result in (judged, unjudged)] == ["supported", "unclear"]
    assert unjudged.values == pytest.approx(judged.values)
    assert sum("Or pass judge" in note for note in unjudged.notes) == 1
