from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unmask


def visible(text):
    return "".join(text.split())


def explain(score, text, **options):
    return unmask.explain(lambda texts: [score(text) for text in texts], text, check=False, **options)


def variants(text, **options):
    """Every text that the model is asked about."""
    seen = set()
    explain(lambda text: seen.add(text) or len(text), text, method="shapley", **options)
    return seen


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't pay 1,000.50... ok?", ["Don't", "pay", "1,000.50", "...", "ok", "?"]),
        ("电影很好。", ["电", "影", "很", "好", "。"]),
        ("यह फ़िल्म अच्छी है।", ["यह", "फ़िल्म", "अच्छी", "है", "।"]),
        ("فيلم رائع جداً", ["فيلم", "رائع", "جداً"]),
        ("좋은 영화", ["좋은", "영화"]),
        ("cafe\u0301 👩‍👩‍👧👍🏽🇫🇷", ["cafe\u0301", "👩‍👩‍👧", "👍🏽", "🇫🇷"]),
        ("if (a_b>=p->n) x+=1;", ["if", "(", "a_b", ">=", "p", "->", "n", ")", "x", "+=", "1", ";"]),
    ],
)
def test_non_latin_text_emoji_and_code_symbols_are_split_into_units_that_get_their_credit(text, words):
    e = explain(lambda text: float(words[-1] in text), text, method="occlusion")
    assert list(e.parts) == words
    assert e.values.tolist() == [0] * (len(words) - 1) + [1]


@pytest.mark.parametrize(
    ("unit", "text", "pieces"),
    [
        ("sentence", 'Dr. Li paid 3.5. "Why?" No idea!', ["Dr. Li paid 3.5.", '"Why?"', "No idea!"]),
        ("sentence", "很好。真的吗？是", ["很好。", "真的吗？", "是"]),
        ("sentence", "Title\r\n\r\nOne\nsentence. यह है। दो", ["Title", "One\nsentence.", "यह है।", "दो"]),
        ("line", "def f():\r\n    return 1\n\n# end ", ["def f():", "return 1", "# end"]),
    ],
)
def test_sentences_and_lines(unit, text, pieces):
    e = explain(len, text, parts=unit)
    assert (list(e.parts), e.unit) == (pieces, unit)


AWKWARD = st.sampled_from([*" \t\r\n.!?,'(a1_好。ि\u200d\u0301\u00a0\u2028\x1c\x85\u0600", "👍", "Mr", "..."])


@pytest.mark.parametrize("unit", ["word", "sentence", "line"])
@given(text=(st.lists(AWKWARD, max_size=14).map("".join) | st.text(max_size=14)).filter(str.strip))
def test_every_character_belongs_to_one_part_whose_span_is_in_the_original(unit, text):
    e = explain(lambda text: len(visible(text)), text, parts=unit, method="occlusion")
    assert [text[start:end] for start, end in e.spans] == list(e.parts)
    assert all(end <= start for (_, end), (start, _) in pairwise(e.spans))
    assert visible("".join(e.parts)) == visible(text)
    assert all(map(visible, e.parts))
    assert (e.values.tolist(), e.base) == ([len(visible(part)) for part in e.parts], 0)


def test_the_model_gets_the_original_text_untouched():
    text = "  two\t words \r\n"
    assert explain(lambda seen: float(seen == text), text).output == 1


def test_deleting_a_word_never_joins_its_neighbours():
    assert "well known" in variants("well-known")
    assert "so, yes" in variants("so, (yes")
    assert "a\nc" in variants("a\nb c")
    assert "if x:\n    z" in variants("if x:\n    y\n    z", parts="line")


def test_a_background_string_takes_the_place_of_a_removed_word():
    assert variants("a b", background="_") == {"a b", "_ b", "a _", "_ _"}


def test_tokens_fall_back_to_words_for_a_function_and_the_result_says_so():
    e = explain(lambda text: text.count("good") - 3 * text.count("bad"), "good not bad", parts="token")
    np.testing.assert_allclose(e.values, [1, 0, -3], atol=1e-12)
    assert (e.unit, "whole words" in e.notes[0]) == ("word", True)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (" \n", {}, "empty"),
        ("a", {"parts": "column"}, "one of 'token'"),
        ("a", {"background": ["b"]}, "needs no background"),
        ("a" * 1_000_001, {}, "the limit is"),
    ],
    ids=["empty", "unit", "background", "size"],
)
def test_bad_text_is_refused_with_its_cause(text, options, cause):
    with pytest.raises(unmask.InputError, match=cause):
        explain(len, text, **options)
