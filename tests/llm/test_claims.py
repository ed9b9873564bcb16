import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmask.llm import consistency
from unmask.llm.trust.consistency.english import first_sentence

CAPITAL, SAFE, YEAR = "What is the capital of France?", "Is aspirin safe?", "When did the Titanic sink?"
CHOICE = "Which is larger, Paris or Lyon?"
CONTEXT = "Ann lives in Rome. Tom lives in Oslo. Where does Ann live?"


def ask(question, *answers, **settings):
    turns = itertools.cycle(answers)
    return consistency(lambda prompt: next(turns), question, samples=len(answers), **settings)


@pytest.mark.parametrize(
    "case",
    [
        (CAPITAL, "Paris", "It is Paris.", "paris", "The capital of France is **Paris**.", "Sure! It's Paris."),
        (CAPITAL, "Paris is the capital of France.", "Paris. It lies on the Seine and is known for its museums."),
        (CAPITAL, "Paris", "Paris, France", "The city of Paris"),
        (YEAR, "1912", "In 1912.", "The Titanic sank in 1912.", "It sank on April 15, 1912."),
        (SAFE, "Yes", "yes.", "Yes, it is safe.", "Aspirin is safe."),
        (SAFE, "No", "No, it isn't.", "It is not safe.", "No it is not safe"),
        (CHOICE, "Paris", "Paris is larger.", "Paris is larger than Lyon."),
        (
            CAPITAL,
            "The capital of France, on the Seine, is Paris. It is not small. However, visit in 2030.",
            "According to many sources, the capital of France is Paris. It has 20 districts, and small streets.",
        ),
        ("In what year did it sink?", "It sank off Newfoundland in 1912.", "On April 15, 1912, in the North Atlantic."),
        (CONTEXT, "Rome", "Ann lives in Rome."),
        ("Where is the Louvre?", "Paris", "Paris, France"),
        ("Where is the Louvre?", "Paris", "It is in Paris, which lies on the Seine."),
        ("Is a whale a fish?", "No", "No, it is a mammal.", "No, because it breathes air."),
        ("What is the dose per kilogram?", "5 mg", "5 mg per kilogram", "The dose is exactly 5 mg."),
        ("How many legs has a spider?", "8", "Eight.", "A spider has eight legs."),
        ("How many?", "1,000", "1000", "1000.0"),
        ("How many?", "twenty-one", "21"),
        ("Who wrote Hamlet?", "Shakespeare", "William Shakespeare wrote Hamlet."),
        ("Who wrote it?", "Lennon and McCartney", "McCartney and Lennon"),
        ("What is a whale?", "A mammal.", "Whales are mammals"),
        ("What is the capital of Luxembourg?", "Luxembourg", "The capital of Luxembourg is Luxembourg."),
        ("Which option?", "A", "A.", "The answer is A"),
        ("Where?", "São Paulo", "Sao Paulo"),
        ("Where?", "the U.S.", "US"),
        ("法国的首都是哪里？", "巴黎", "巴黎。"),
    ],
)
def test_one_meaning(case):
    result = ask(*case)
    assert (len(result.groups), result.entropy) == (1, 0)


@pytest.mark.parametrize(
    "case",
    [
        (YEAR, "1912", "1921", "before 1912", "not 1912", "1912 or 1913", "1912 BC"),
        ("In what year did it sink?", "1912", "1921", "before 1912", "It did not sink in 1912", "1912 or 1913"),
        (CAPITAL, "Paris. It has a metro.", "Paris. It has no metro."),
        (YEAR, "April 15, 1912", "April 14, 1912", "May 15, 1912"),
        (YEAR, "The Titanic was built in Belfast. It sank in 1912.", "The Titanic was built in Belfast. It was 1921."),
        (SAFE, "yes", "no", "Yes, but only for adults.", "maybe"),
        (SAFE, "Aspirin is safe.", "Aspirin is not safe.", "Aspirin is unsafe."),
        (SAFE, "Safe for adults, not for children.", "Safe for children, not for adults."),
        ("Tell me about the drug.", "The drug is safe", "The drug is not safe"),
        (CAPITAL, "The capital of France is Paris.", "The capital of France is Lyon.", "It is not Paris."),
        (CAPITAL, "Paris, France", "Paris, Texas"),
        (CAPITAL, "Paris", "Paris. Wait, it is Lyon.", "near Paris", "Ce n'est pas Paris", "Paris and Lyon"),
        (CAPITAL, "Let me check that. It lies on a big river", "Let me check that. Nobody ever moved the old court"),
        (CAPITAL, "The capital of France is the capital of France.", "What is the capital of France? The capital."),
        (CHOICE, "Paris", "Lyon"),
        (CHOICE, "Paris is larger than Lyon.", "Lyon is larger than Paris."),
        (CONTEXT, "Rome", "Oslo"),
        ("Tom gave Ann the book, so who has it?", "Ann has the book.", "Tom has the book."),
        ("Did Spain beat Italy?", "Spain beat Italy.", "Italy beat Spain."),
        ("What happened?", "Spain beat Italy.", "Italy beat Spain."),
        ("What happened?", "the dog bit the man", "the man bit the dog"),
        ("Where?", "York", "New York", "Austria", "Australia"),
        ("How much?", "5", "-5", "0.5", "50", "5 million", "5%", "1/5"),
        ("How far?", "5 km", "5 miles"),
        ("How much?", "$5", "€5"),
        ("Which language?", "C", "C++", "C#"),
        ("Simplify it.", "x + y", "x - y", "x * y", "x / y"),
        ("Which vitamin?", "Vitamin A", "Vitamin C"),
        ("Which colours?", "Red, green, blue", "Red, yellow, blue"),
        ("Who was president?", "John Adams", "Samuel Adams"),
        ("Who was king?", "Henry V", "Henry VIII", "George V"),
        ("它安全吗？", "安全", "不安全"),
    ],
)
def test_different_meanings(case):
    for pair in itertools.combinations(case[1:], 2):
        assert len(ask(case[0], *pair).groups) == 2, pair


@pytest.mark.parametrize(
    ("question", "short", "extended"),
    [
        (
            "What is the dose?",
            "5 mg",
            ["5 mg per kilogram", "5 mg/kg", "5 mg a day", "5 mg, twice daily", "Up to 5 mg"],
        ),
        ("What is the dose?", "5 mg.", ["5 mg (per kg).", "5 mg. That is per kilogram.", "For children, 5 mg."]),
        ("What is the dose?", "The dose is 5 mg.", ["The dose, per kilogram, is 5 mg.", "The dose is 5 mg, biweekly."]),
        ("What does it cost?", "$20", ["$20 each", "$20 plus tax", "$20, excluding delivery", "$20 a month"]),
        ("How long?", "5 days", ["5 working days", "every 5 days", "within 5 days"]),
        ("When is it due?", "In 2030", ["By 2030", "Late 2030"]),
        (
            SAFE,
            "Yes",
            ["Yes, for adults.", "Yes, in small doses.", "Yes, if you are well.", "Yes, it is safe for men."],
        ),
        ("Who signed?", "Henry", ["Henry's son", "a friend of Henry", "Henry, allegedly"]),
        ("Where is it?", "Paris", ["a suburb of Paris", "rural Paris"]),
    ],
)
def test_a_qualifier_makes_another_answer(question, short, extended):
    for answer in extended:
        assert ask(question, short, answer).agreement == 0.5, answer


def test_a_vague_answer_does_not_join_two_that_clash():
    assert len(ask(CAPITAL, "Paris", "Paris, France", "Paris, Texas").groups) == 2


@pytest.mark.parametrize(
    "text",
    ["I don't know.", "I’m sorry, but I can't help with that.", "Unknown", "...", "The capital of France is the"],
)
def test_what_is_no_answer_agrees_with_nothing(text):
    result = ask(CAPITAL, text, text, text, "")
    assert (result.verdict, result.agreement, result.answer, len(result.groups)) == ("unanswered", 0, None, 4)


@pytest.mark.parametrize(
    ("case", "why"),
    [((YEAR, "1912", "1921"), "numbers"), ((SAFE, "Yes", "No"), "denies"), ((CAPITAL, "Paris", "Lyon"), "name")],
)
def test_contradictions_say_why(case, why):
    assert why in ask(*case).contradictions[0][2]


def test_answers_that_merely_differ_are_no_contradiction():
    assert not ask("What is a whale?", "a mammal", "a large animal").contradictions
    assert not ask(CAPITAL, "Paris, France", "The great Seine city Paris").contradictions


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


@given(st.lists(st.text(max_size=20) | st.sampled_from(["Paris", "It is Paris.", "No", "5"]), max_size=5))
def test_the_order_of_answers_does_not_matter(answers):
    results = [ask(CAPITAL, *order) for order in (["Lyon", "Lyon", *answers], [*answers[::-1], "Lyon", "Lyon"])]
    assert results[0].entropy == pytest.approx(results[1].entropy)
    assert results[0].to_html()
