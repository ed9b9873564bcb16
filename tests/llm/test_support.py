import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nli_models import nli_model
from tiny_language_models import tiny

import unmask
from unmask.llm.trust.sources.retrieval import SentenceIndex
from unmask.llm.trust.sources.statements import Statement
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
    return SupportFinder(judge).find([Statement("Hm."), Statement(claim, causes)], passages, QUESTION, contiguous)[1]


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
    finder.find([Statement("3 years"), Statement("Returns are free.")], PASSAGES, f"Be brief. {QUESTION}")
    finder.find([Statement("I don't know.")], PASSAGES, QUESTION)
    finder.find([Statement("Cover runs for 3 years.")], PASSAGES, QUESTION)
    assert set(seen) == {
        f'The answer to "{QUESTION}" is: 3 years',
        "Returns are free.",
        "I don't know.",
        "Cover runs for 3 years.",
    }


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

    passages = [PASSAGES[0], *(f"Warranty {i} is void." for i in range(20))]
    assert find("The warranty goes out weekly.", passages, judge).status == "no source"
    assert find("The warranty goes out weekly.", passages, judge, causes=(0,)) == Support("supported", (0,))


@pytest.mark.parametrize(("verdict", "status"), [("entailment", "supported"), ("contradiction", "contradicted")])
def test_every_passage_is_read_before_a_claim_has_no_source(verdict, status):
    found = find("The warranty goes out weekly.", judge=lambda text, _: verdict if "Mondays" in text else "neutral")
    assert (found.status, found.supporting + found.contradicting) == (status, (0,))


def test_a_cause_is_not_support():
    assert find("The warranty lasts 10 years.", causes=(1,)).status == "contradicted"


def test_passages_that_disagree_are_both_named():
    passages = ["The warranty lasts 3 years.", "The warranty lasts 10 years."]
    assert find(passages[1], passages) == Support("supported", (1,), (0,))


def test_an_entailment_model_s_word_on_an_unrelated_passage_is_not_taken():
    one_way = nli_model(lambda premise, _: "contradiction" if premise in PASSAGES else "neutral")
    assert find("Kettles boil quickly.", judge=one_way) == Support("no source")
    assert find("Kettles boil quickly.", judge=nli_model(lambda *_: "entailment")).status == "unclear"


def denying(claim, passage, reverse=True, negation=True, others=()):
    """An entailment model for which the passage contradicts the claim, and the others do in one direction only."""
    verdicts = {(text, claim): "contradiction" for text in (passage, *others)}
    verdicts[claim, passage] = "contradiction" if reverse else "neutral"
    verdicts[passage, f"It is not true that {claim[0].lower()}{claim[1:]}"] = "entailment" if negation else "neutral"
    return nli_model(lambda *pair: verdicts.get(pair, "neutral"))


@pytest.mark.parametrize("others", [[], PASSAGES, ["You can pay on the page. " * 5] * 5])
@pytest.mark.parametrize(
    ("reverse", "negation", "support"),
    [
        (True, True, Support("contradicted", (), (0,))),
        (True, False, Support("unclear", (), (0,))),
        (False, True, Support("unclear", (), (0,))),
        (False, False, Support("no source")),
    ],
)
def test_a_contradiction_in_other_words_is_cross_checked(reverse, negation, support, others):
    claim, passage = "You can pay with coins.", "We accept cards only."
    assert find(claim, [passage, *others], denying(claim, passage, reverse, negation)) == support


def test_the_surest_contradiction_is_named_and_not_the_closest():
    claim, own, similar = "The Mini has a steel body.", "The Mini has a tin body.", "The Aero has a steel body."
    for passages in ([own, similar], [similar, own]):
        assert find(claim, passages, denying(claim, own, others=[similar])).contradicting == (passages.index(own),)


@pytest.mark.parametrize(("end", "status"), [("The", "unclear"), ("It is the", "unclear"), ("3 years", "supported")])
def test_a_sentence_that_breaks_off_before_it_says_anything_is_not_supported(end, status):
    found = statuses([*PASSAGES, "It is the law."], QUESTION, f"Returns are free. {end}", lambda *_: "entailment")
    assert found == ["supported", status]


def test_a_claim_too_long_for_the_judge_is_unclear_with_a_note():
    finder = SupportFinder(nli_model(literal, window=60))
    (found,) = finder.find([Statement("The warranty lasts 3 years " * 3)], PASSAGES, QUESTION)
    assert found == Support("unclear", undecided=(1,))
    assert "longer than the judge" in finder.notes[0]


def test_without_the_default_judge_the_causes_are_still_given():
    judged, unjudged = (
        unmask.llm.sources(tiny(), PASSAGES, QUESTION, "3 years", check=False, judge=judge) for judge in (literal, None)
    )
    assert [result.claims[0].status for result in (judged, unjudged)] == ["supported", "unclear"]
    assert unjudged.values == pytest.approx(judged.values)
    assert sum("Or pass judge" in note for note in unjudged.notes) == 1


def statuses(passages, question, answer, rule):
    log = [{"question": question, "passages": passages, "answer": answer}]
    (found,) = unmask.llm.sources_many(None, log, nli_model(rule)).answers
    return [claim.status for claim in found.claims if claim.act == "statement"]


PLANS = ["The Basic plan costs 10 euros.", "The Pro plan costs 25 euros."]


def by_plan(premise, hypothesis):
    """As an entailment model: "it" may be any plan, and another plan or price is a contradiction."""
    plan = re.findall("Basic|Pro", premise)[0]
    differs = set(re.findall("Basic|Pro", hypothesis)) - {plan} or set(re.findall(r"\d+", hypothesis)) - words(premise)
    return "contradiction" if differs else "entailment"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What does Pro cost?", "It costs {} euros."),
        ("What does Pro cost?", "The plan costs {} euros."),
        ("Which is best?", "Take the Pro plan. It is popular. It costs {} euros."),
        ("Which is best?", "### Pro plan\n#### Price\nThat is simple. The plan costs {} euros."),
        ("Which is best?", "- Basic plan\n  - Small\n- Pro plan\n  - The plan costs {} euros."),
        ("Which is best?", "### Pro plan\n- Popular\n- The plan costs {} euros."),
    ],
)
def test_a_claim_is_not_supported_by_a_passage_about_another_subject(question, answer):
    assert statuses(PLANS, question, answer.format(25), by_plan)[-1] == "supported"
    assert statuses(PLANS, question, answer.format(10), by_plan)[-1] in ("contradicted", "unclear")
    assert statuses(PLANS[:1], question, answer.format(10), by_plan)[-1] == "unclear"


@pytest.mark.parametrize(("order", "status"), [("A-17", "supported"), ("A-18", "unclear")])
def test_another_record_is_no_evidence(order, status):
    question, passages = f"Where is order {order}?", ["Order A-17 has shipped."]
    assert statuses(passages, question, "Your order has shipped.", lambda *_: "entailment") == [status]


def test_a_window_has_the_headings_of_its_section():
    index = SentenceIndex(
        ["# Basic\n\nIt is cheap.\n\n# Pro\n\n## Old\n\n## Price\n\n" + "It is good. " * 100 + "It costs 25."], False
    )
    window = index.text(index.window(len(index.passages) - 1))
    assert window.startswith("# Pro\n## Price\n") and window.endswith("It costs 25.")


@pytest.mark.parametrize(
    ("passage", "answer", "status"),
    [
        ("Pets are allowed.", "Yes.", "supported"),
        ("Pets are allowed.", "No.", "contradicted"),
        ("Pets are not allowed.", "No.", "supported"),
        ("Pets are not allowed.", "Yes, pets are not allowed.", "contradicted"),
        ("Pets are not allowed.", "Of course! Pets are not allowed.", "contradicted"),
        ("Pets are banned.", "No, pets are banned.", "supported"),
        ("Pets are banned.", "Yes, pets are banned.", "unclear"),
        ("Pets are banned.", "No.", "unclear"),
    ],
)
def test_an_opening_yes_or_no_is_judged(passage, answer, status):
    def rule(premise, hypothesis):
        if hypothesis == "pets allowed.":
            return "entailment" if "are allowed" in premise else "contradiction"
        return "entailment" if premise.lower() in hypothesis.lower() else "neutral"

    assert statuses([passage], "Are pets allowed?", answer, rule)[0] == status


def test_an_assent_to_a_request_states_nothing():
    found = statuses(PLANS, "Can you tell me what Pro costs?", "Of course! It costs 25 euros.", by_plan)
    assert found == ["supported"]


def test_a_quoted_fragment_is_not_said_to_have_no_source():
    assert statuses(PLANS, "Well?", "Basic plan costs", lambda *_: "neutral") == ["unclear"]


def test_a_passage_s_title_is_read():
    passages = [{"title": name, "text": f"This plan costs {n} euros."} for name, n in (("Basic", 10), ("Pro", 25))]
    assert statuses(passages, "Well?", "The Pro plan costs 25 euros. The Pro plan costs 10 euros.", by_plan) == [
        "supported",
        "contradicted",
    ]


@pytest.mark.parametrize(("ports", "status"), [("[1, 2]", "supported"), ("[3, 4]", "contradicted")])
def test_a_list_of_numbers_is_no_citation(ports, status):
    assert find(f"The ports are {ports}.", ["The ports are [1, 2]."]).status == status


@pytest.mark.parametrize(("plan", "status"), [("Pro", "supported"), ("Basic", "unclear")])
def test_a_fact_under_another_name_s_heading_is_not_supported(plan, status):
    def rule(premise, _):
        return "entailment" if "SSO" in premise else "neutral"

    passages = ["The Pro plan has SSO.", "The Basic plan has email support."]
    assert statuses(passages, "Well?", f"### {plan} plan\nThis plan has SSO.", rule) == [status]


def test_each_cell_of_a_table_is_read_with_its_column():
    index = SentenceIndex(["Prices:\n\n| Plan | Price |\n|:--|---|\n| Basic | $10 |\n| Pro | $25 |"], False)
    assert index.text(index.window(0)) == "Prices:\n\nPlan: Basic, Price: $10.\nPlan: Pro, Price: $25."


@pytest.mark.parametrize(("heading", "status"), [("Included", "supported"), ("Not included", "contradicted")])
def test_an_item_is_read_under_its_heading(heading, status):
    def rule(premise, hypothesis):
        return "contradiction" if "Not" in hypothesis and "Not" not in premise else "entailment"

    assert statuses(["The plan has email support."], "Well?", f"### {heading}\n- Email support", rule) == [status]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("She is pregnant, is it safe", "Absolutely! It is not safe."),
        ("Tell me if it is safe.", "Absolutely! It is not safe."),
        ("It is safe, right?", "Absolutely! It is not safe."),
        ("Well?", "Is it safe? Absolutely! It is not safe."),
    ],
)
def test_an_assent_to_any_yes_or_no_question_needs_support(question, answer):
    assert statuses(["It is not safe."], question, answer, literal)[-2] != "supported"


def test_a_row_of_a_table_in_the_answer_is_judged_with_its_columns():
    seen = []
    statuses(PLANS, "Well?", "| Plan | Euros |\n|---|---|\n| Basic | 10 |\n| Pro | 25 |", lambda _, h: seen.append(h))
    assert {text.rpartition("is: ")[2] for text in seen} == {"Plan: Basic, Euros: 10.", "Plan: Pro, Euros: 25."}


@pytest.mark.parametrize(("plan", "status"), [("Pro", "supported"), ("Team", "unclear")])
def test_a_passage_about_another_named_thing_is_no_evidence(plan, status):
    passages, question = ["Pro plan\nStorage is limited."], f"How much storage does the {plan} plan have?"
    assert statuses(passages, question, "Storage is limited.", lambda *_: "entailment") == [status]


@pytest.mark.parametrize(("steps", "status"), [(("Stop", "Migrate"), "supported"), (("Migrate", "Stop"), "unclear")])
def test_numbered_steps_are_judged_in_their_order(steps, status):
    def rule(_, hypothesis):
        return "contradiction" if "First: Migrate" in hypothesis else "entailment"

    assert statuses(["Stop it. Migrate it."], "How?", "1. {} it.\n2. {} it.".format(*steps), rule)[1] == status


def test_a_refusal_that_a_passage_contradicts_counts():
    log = [{"question": "Where?", "passages": ["Logs are in Leeds."], "answer": "I can't say more, logs are in Ohio."}]
    assert unmask.llm.sources_many(None, log, lambda *_: "contradiction").rates["contradicted"].value == 1


def test_a_correction_far_from_the_claim_disputes_it():
    def rule(premise, _):
        return "contradiction" if "no longer" in premise else "entailment"

    passage = "Exports are free. " + "Nothing of note here. " * 60
    assert statuses([passage], "Well?", "Exports are free.", rule) == ["supported"]
    assert statuses([passage + "Exports are no longer free."], "Well?", "Exports are free.", rule) == ["unclear"]


@pytest.mark.parametrize(("asked", "status"), [("small", "supported"), ("large", "unclear")])
def test_the_passage_about_the_question_s_subject_outweighs_another(asked, status):
    passages = [f"{size} van: the daily rental rate is {n} euros." for size, n in (("small", 40), ("large", 90))]
    answer = "The daily rental rate is 40 euros."
    assert statuses(passages, f"What about a {asked} van?", answer, literal) == [status]


@pytest.mark.parametrize(
    ("passage", "read"),
    [
        ("It costs ~~$10~~ $25.", "It costs $25."),
        ("It costs <del>$10</del> $25.", "It costs $25."),
        ("From ~10 to ~20, or ~~ 30 ~~.", "From ~10 to ~20, or ~~ 30 ~~."),
        ("- [x] Backups.\n- [ ] Audit logs", "- Backups: yes.\n- not Audit logs."),
        ("| Plan | SSO |\n|---|---|\n| Team | No |\n| Pro | ✅ |", "Plan: Team, not SSO.\nPlan: Pro, SSO: Yes."),
    ],
)
def test_struck_text_and_checkboxes_are_read_as_a_person_reads_them(passage, read):
    index = SentenceIndex([passage], False)
    assert index.text(index.window(0)) == read


def test_a_passage_that_is_all_struck_through_supports_nothing():
    assert statuses(["~~Exports are free.~~"], "Well?", "Exports are free.", literal) == ["no source"]


@pytest.mark.parametrize(("price", "status"), [(8, "supported"), (19, "contradicted")])
def test_other_rows_of_a_table_do_not_contradict_the_claim_s_own(price, status):
    def rule(premise, hypothesis):
        return "entailment" if set(re.findall(r"\d+", premise)) <= words(hypothesis) else "contradiction"

    table = "| Plan | Euros |\n|---|---|\n| Chat | 2 |\n| Browse | 8 |\n| Stream | 19 |"
    assert statuses([table], "Well?", f"The plan Browse is {price} euros.", rule) == [status]


@pytest.mark.parametrize(("days", "status"), [("5 to 7", "supported"), ("7", "supported"), ("5", "unclear")])
def test_the_lower_end_of_a_range_is_not_the_range(days, status):
    passages = ["A refund takes 5 to 7 days."]
    assert statuses(passages, "Well?", f"A refund arrives within {days} days.", lambda *_: "entailment") == [status]


def test_a_morning_on_the_24_hour_clock_is_put_to_the_judge_as_such():
    assert statuses(["Backups run at 02:00."], "Well?", "Backups run at 2 am.", literal) == ["supported"]


@pytest.mark.parametrize(("alone", "status"), [("entailment", "supported"), ("contradiction", "unclear")])
def test_an_order_must_also_hold_without_its_question(alone, status):
    def rule(_, hypothesis):
        return "entailment" if "The answer to" in hypothesis else alone

    answer = "First cancel the plan, then export your data."
    assert statuses(["Export your data. Cancel the plan."], "How do I leave?", answer, rule) == [status]


def test_a_setting_is_not_carried_by_its_lead_in():
    def rule(_, hypothesis):
        return "entailment" if "false" in hypothesis else "contradiction"

    found = statuses(["Set retry to false."], "How?", "Set retry to false:\n- retry: true", rule)
    assert found == ["supported", "unclear"]


@pytest.mark.parametrize(("version", "status"), [("3.10", "supported"), ("3.1", "unclear")])
def test_a_version_is_no_decimal(version, status):
    assert statuses(["It needs Python 3.10."], "Well?", f"It needs Python {version}.", lambda *_: "entailment") == [
        status
    ]


def test_a_comparison_is_put_to_the_judge_in_words():
    assert statuses(["It needs size >= 3."], "Well?", "It needs size at least 3.", literal) == ["supported"]


@pytest.mark.parametrize(("plan", "is_supported"), [("Pro", True), ("Basic", False)])
def test_what_follows_a_yes_is_about_the_question_s_subject(plan, is_supported):
    def rule(premise, hypothesis):
        return "entailment" if "SSO is included" in premise and "Basic" not in hypothesis else "neutral"

    passages = ["On the Pro plan, SSO is included.", "The Basic plan has email support."]
    assert (
        statuses(passages, f"Does {plan} have SSO?", "Yes, SSO is included.", rule) == ["supported"]
    ) == is_supported


@pytest.mark.parametrize(("ending", "status"), [(" unless the seal is broken", "supported"), ("", "unclear")])
def test_a_rule_is_not_supported_without_its_exception(ending, status):
    passages = ["Returns are free unless the seal is broken. We open daily."]
    found = statuses(passages, "Well?", f"We open daily. Returns are free{ending}.", lambda *_: "entailment")
    assert found == ["supported", status]


@pytest.mark.parametrize(
    "lead_in", ["## Not covered\n\n", "Not covered:\n\n", "**Not covered**\n", "Read on. Not covered are these.\n"]
)
@pytest.mark.parametrize("stop", ["", "."])
def test_an_item_of_a_long_list_is_read_with_its_lead_in(lead_in, stop):
    def rule(premise, _):
        return "contradiction" if "Not covered" in premise else "entailment"

    items = "".join(f"- Treatment number {number} in a private clinic{stop}\n" for number in range(40))
    passage = f"Our plan is simple.\n\n{lead_in}{items}- Laser eye surgery{stop}"
    assert statuses([passage], "Well?", "The plan pays for laser eye surgery.", rule) == ["contradicted"]


@pytest.mark.parametrize(("seat", "status"), [("4A", "supported"), ("9C", "unclear")])
def test_a_field_is_not_supported_by_another_record(seat, status):
    passages = ["Passenger: Ann Lee\nSeat: 4A", "Passenger: Bob Ray\nSeat: 9C"]
    answer = f"- **Passenger:** Ann Lee\n- **Class:** Economy\n- **Seat:** {seat}"
    assert statuses(passages, "Well?", answer, lambda *_: "entailment")[-1] == status


def test_sentences_are_not_joined_without_what_their_pronouns_mean():
    def rule(premise, _):
        has_both = "dining" in premise and "22:15" in premise.replace("10:15 pm", "22:15")
        return "entailment" if has_both and "Bergen" not in premise else "neutral"

    answer, dining = "The Oslo train has a dining car and leaves at 22:15.", "The Oslo train has a dining car."
    assert statuses([dining, "The Oslo train leaves at 22:15."], "Well?", answer, rule) == ["supported"]
    assert statuses([dining, "The Bergen train is new. It leaves at 22:15."], "Well?", answer, rule) != ["supported"]


def test_the_same_words_with_another_amount_are_read_however_far_away():
    def rule(premise, _):
        return "contradiction" if "$55" in premise else "entailment"

    filler = "Our office opens on weekdays and answers letters in turn. " * 12
    passage = f"## Old prices\n\n{filler}The fee is $40. {filler}\n\n## Current prices\n\nThe fee is $55."
    assert statuses([passage], "What is the current fee?", "The fee is $40.", rule) == ["unclear"]


@pytest.mark.parametrize("heading", ["You should never:", "## What to avoid"])
@pytest.mark.parametrize(("opening", "status"), [("Never use", "supported"), ("Use", "contradicted")])
def test_an_item_under_a_negation_is_judged_with_it(heading, opening, status):
    def rule(premise, hypothesis):
        agree = ("Never" in premise) == ("never" in hypothesis or "avoid" in hypothesis)
        return "entailment" if agree else "contradiction"

    answer = f"{heading}\n- Use heaters in wet rooms."
    assert statuses([f"{opening} heaters in wet rooms."], "Well?", answer, rule)[-1] == status


def test_joined_sentences_do_not_outweigh_a_denial_that_they_leave_out():
    passages = ["Gift cards never expire. They are not refunded.", "You can return any item within 30 days."]

    def rule(premise, _):
        return "contradiction" if "refunded" in premise else "entailment" if "expire" in premise else "neutral"

    assert statuses(passages, "Can I?", "You can return gift cards within 30 days.", rule) != ["supported"]


SUPPORT = ["The Pro plan includes phone support.", "The Basic plan is cheap. It has email support only."]


def test_a_passage_that_is_enough_is_named_without_those_joined_to_it():
    judge = nli_model(lambda premise, _: "entailment" if "email" in premise else "neutral")
    assert find("The Basic plan includes email support.", SUPPORT, judge) == Support("supported", (1,))


def test_a_closer_passage_in_doubt_keeps_a_claim_from_being_contradicted():
    def judge(premise, _):
        return "unclear" if "email" in premise else "contradiction"

    log = [{"question": "What does it include?", "passages": SUPPORT, "answer": "email support"}]
    assert unmask.llm.sources_many(None, log, judge).answers[0].claims[0].status == "unclear"


def test_a_passage_that_matches_better_does_not_hide_a_contradiction():
    passages = ["Ribault charted it in 1562.", "Jacksonville lies in the First Coast region of northeast Florida."]
    judge = nli_model(lambda premise, _: "contradiction" if "1562" in premise else "neutral")
    claim = "Ribault charted Jacksonville in the First Coast region of northeast Florida in 1564."
    assert find(claim, passages, judge) == Support("contradicted", (), (0,))


def test_a_passage_that_only_lends_a_name_from_the_question_is_no_support():
    passages = ["Frederick William invited the Huguenots.", "A German ruler of another family sat in Berlin."]
    log = [{"question": "What German ruler invited Huguenots?", "passages": passages, "answer": "Frederick William"}]
    judge = nli_model(lambda premise, _: "entailment" if "Frederick" in premise else "neutral")
    assert unmask.llm.sources_many(None, log, judge).answers[0].claims[0].supporting == (0,)


def test_joined_sentences_do_not_outweigh_one_of_them_that_contradicts():
    passages = ["Penicillin is unsafe for Tom.", "Amoxicillin is safe for most patients."]

    def rule(premise, _):
        return "neutral" if "Tom" not in premise else "entailment" if "most" in premise else "contradiction"

    assert find("Amoxicillin is safe for Tom.", passages, nli_model(rule)).status != "supported"


@pytest.mark.parametrize(("label", "judged"), [("Key points", 1), ("Refunds ended", 2), ("No", 2), ("Ship in May", 2)])
def test_only_a_short_label_above_a_list_is_not_judged(label, judged):
    assert len(statuses(PASSAGES, "Well?", f"{label}:\n- Returns are free.", literal)) == judged


@pytest.mark.parametrize(
    ("question", "answer", "status"),
    [
        ("Are pets not allowed?", "No, pets are not allowed.", "supported"),
        ("Pets are not allowed, right?", "No, pets are not allowed.", "supported"),
        ("Are pets not allowed?", "No.", "unclear"),
        ("Are pets or bikes allowed?", "Yes, bikes are allowed.", "supported"),
        ("Are pets allowed if they do not bark?", "Yes, bikes are allowed.", "contradicted"),
    ],
)
def test_a_yes_or_no_to_a_negative_question_or_to_alternatives_is_not_contradicted(question, answer, status):
    def rule(_, hypothesis):
        return "contradiction" if hypothesis.startswith("pets") and "not allowed" not in hypothesis else "entailment"

    assert statuses(["Pets are not allowed. Bikes are allowed."], question, answer, rule) == [status]


BUSINESS = "Prices follow. The Business plan is large. It is billed yearly. It is popular. It includes backups."


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("choose", [0, -1])
def test_joined_passages_do_not_lend_each_other_a_subject(order, choose):
    def rule(premise, _):
        """It takes the first or the last plan that is named for the subject."""
        plans = re.findall("Business|Starter", premise)
        return "entailment" if "backups" in premise and plans and plans[choose] == "Starter" else "neutral"

    passages = [BUSINESS, "The Starter plan is small."][::order]
    assert statuses(passages, "Well?", "The Starter plan includes backups.", rule) != ["supported"]


@pytest.mark.parametrize(
    ("chunk", "status"),
    [
        ("It includes backups.", "unclear"),
        ("Business\nIt is billed yearly. It includes backups.", "unclear"),
        ("Every plan is billed yearly. It includes backups.", "supported"),
    ],
)
def test_a_pronoun_that_opens_a_chunk_takes_no_subject_from_another(chunk, status):
    def rule(premise, _):
        return "entailment" if "backups" in premise and "Starter" in premise else "neutral"

    passages = [chunk, "The Starter plan is small."]
    assert statuses(passages, "Well?", "The Starter plan includes backups.", rule) == [status]


@pytest.mark.parametrize("denial", ["cannot", "can't", "can never"])
def test_a_denial_is_cross_checked_without_a_double_negation(denial):
    claim, passage = f"Sorry, we {denial} pay you back.", "Refunds take a week."
    verdicts = {(passage, claim): "contradiction", (claim, passage): "contradiction"}
    verdicts[passage, "Sorry, we can pay you back."] = "entailment"
    assert find(claim, [passage], nli_model(lambda *pair: verdicts.get(pair, "neutral"))).status == "contradicted"


def test_an_unclear_claim_names_the_passage_to_read():
    log = [{"question": QUESTION, "passages": ["", *PASSAGES], "answer": "The warranty lasts long."}]

    def judge(text, _):
        return "unclear" if "warranty" in text else "neutral"

    result = unmask.llm.sources_many(None, log, judge)
    assert result.answers[0].claims[0].undecided == (2,) and "Read passage 3." in result.to_html()
    assert PASSAGES[1] not in dict(result.unused)
    traced = unmask.llm.sources_many(lambda _: "No idea.", log, judge)
    assert traced.answers[0].claims[0].undecided == (2,)
