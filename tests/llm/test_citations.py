"""The test of a citation, on planted log-probabilities."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")

from unmask.core.attribution import Attribution
from unmask.llm.trust.sources.citations import CitationTest
from unmask.llm.trust.sources.redundancy import RedundancySearch

ANSWER, VALUES = "aa bb cc dd", np.array([1.0, 0, 0, 0])


def citation_test(with_source, without, token_spans=((0, 2), (2, 5), (5, 8), (8, 11))):
    """The first of four sources decides the tokens' log-probabilities."""
    predictor, parts = SimpleNamespace(charge=lambda calls: None), SimpleNamespace(replaced_with=str)
    passes = SimpleNamespace(
        question=SimpleNamespace(size=4, predictor=predictor, parts=parts),
        log_probabilities=lambda masks: np.array([with_source if masks[0, 0] else without]),
        model=SimpleNamespace(log_probabilities=lambda prompts: np.array([without])),
    )
    return CitationTest(passes, ANSWER, np.array(token_spans))


def test_a_fall_that_is_spread_over_words_is_cited():
    assert not citation_test([-8, -8, -8, -8], [-10, -10, -10, -10]).find(0, 11, VALUES)  # as a shared topic gives
    (citation,) = citation_test([-2.2, -0.1, -2.2, 0], [-4.2, -3.1, -4.2, 0]).find(0, 11, VALUES)
    assert (citation.source, citation.words) == (0, ("aa bb cc",))


@given(*[st.lists(st.floats(-12, 0), min_size=4, max_size=4)] * 2)
def test_a_source_that_makes_a_claim_twenty_times_likelier_is_not_ruled_out(with_source, without):
    test = citation_test(with_source, without)
    is_ruled_out = not test.find(0, 11, VALUES) and not test.is_borderline(0, 11, VALUES)
    assert not is_ruled_out or sum(with_source) - sum(without) < np.log(20) + 1e-9


def test_a_space_that_is_a_token_counts_for_the_next_word():
    test = citation_test([-9, 0, 0, -9], [-9, -6, 0, -9], [(0, 2), (2, 3), (3, 5), (5, 11)])
    assert test.find(0, 11, VALUES)[0].words == ("bb",)


def test_each_of_a_few_sources_is_removed_before_all_are_ruled_out():
    test = citation_test([-1, -1, -1, -1], [-1, -1, -1, -1])
    test._passes.log_probabilities = lambda masks: np.full((1, 4), -2.0 if masks.tolist() == [[1, 1, 0, 1]] else -1)
    assert test.is_borderline(0, 11, VALUES)


@pytest.mark.parametrize(("without_one", "pairs"), [(-15, [(0, 1)]), (-23, [])])
def test_two_sources_are_redundant_only_if_each_is_enough(without_one, pairs):
    question = SimpleNamespace(size=2, output=-14.0, budget=SimpleNamespace(left=9))
    question.parts = SimpleNamespace(labels=("aa", "bb"))
    question.scores = lambda masks, low_precision: np.where(masks.any(1), without_one, -70.0)
    search = RedundancySearch(ANSWER)
    ((_, method),) = search.wrap_methods([("isolation", lambda *_: Attribution(np.ones(2)))])
    method(question, None)
    assert search.pairs == pairs
