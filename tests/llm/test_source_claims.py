import io
import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rich.console import Console

import unmask
from unmask.report.terminal import show

pytest.importorskip("torch")
from tiny_language_models import planted, tiny

from unmask.llm.trust.sources.claims import claim_spans
from unmask.llm.trust.sources.isolation import best_source_values

FILLER = ["The cat sat on the mat.", "John gave a bottle.", "Who sat where?", "The mat sat.", "France sat."]
DOCUMENTS = [FILLER[0], "John is Mary.", FILLER[2], "The mat is of milk.", "It costs <b>3</b>."]
ANSWER = " Mary. milk. It costs 3. Who?"


def judge(passage, claim):
    """The context contradicts what it caused, and supports what it did not."""
    if "Mary" in passage and "Mary" in claim:
        return "contradiction"
    return "entailment" if any(word in passage and word in claim for word in ("milk", "costs")) else "neutral"


@pytest.fixture(scope="module")
def result():
    return unmask.llm.sources(planted(), DOCUMENTS, "Who?", ANSWER, method="isolation", judge=judge)


def test_cause_and_support_are_separate_fields(result, tmp_path):
    again = unmask.load(result.save(tmp_path / "sources.json"))
    found = [(c.text, c.status, c.sources, c.supporting, c.contradicting) for c in again.claims]
    assert found == [
        ("Mary.", "contradicted", (1,), (), (1,)),
        ("milk.", "supported", (3,), (3,), ()),
        ("It costs 3.", "supported", (), (4,), ()),
        ("Who?", "no source", (), (), ()),
    ]
    assert json.loads(result.to_json())["claims"][0]["sources"] == [1]


def test_the_frames_link_claims_and_parts(result):
    assert result.to_frame("claims").status.tolist() == [claim.status for claim in result.claims]
    frame = result.to_frame().sort_index()
    assert frame.caused.tolist() == [(), (0,), (), (1,), ()] and frame.supports.tolist() == [(), (), (), (1,), (2,)]
    with pytest.raises(unmask.InputError, match="'parts' or 'claims'"):
        result.to_frame("rows")


def test_every_view_marks_the_claims(result):
    console = Console(file=io.StringIO(), width=100)
    show(result.page(), console)
    for view in (console.file.getvalue(), result.to_html(), result.summary()):
        assert "1 of 4 claims is contradicted" in view and "Contradicted by document 2." in view
        assert "No document was found whose removal makes it much less likely." in view
    assert "contradicts claim 1" in result.to_html() and "<b>3</b>" not in result.to_html()
    assert "It costs <b>3</b>." in console.file.getvalue() and result.plot().axes


@pytest.mark.parametrize(("given", "status"), [(False, "unclear"), (None, "unclear"), (judge, "contradicted")])
def test_faithful_causes_are_never_shown_as_support(given, status):
    result = unmask.llm.sources(planted(), DOCUMENTS, "Who?", " Mary", judge=given)
    assert (result.check.verdict, result.claims[0].status) == ("faithful", status)
    assert "banner good" not in result.to_html() and "Faithful:" not in result.summary()


def test_five_claims_share_the_passes_of_one():
    (model, tokenizer), passes = planted(), []
    model.register_forward_hook(lambda _, arguments, output: passes.append(len(output.logits)))
    context = [f"The cat {number}." for number in range(18)] + DOCUMENTS[1:4]
    for answer in (" Mary.", " Mary. milk. Mary. milk. Mary."):
        passes.clear()
        result = unmask.llm.sources((model, tokenizer), context, "Who?", answer, check=False, judge=False)
        assert sum(passes) <= 1.3 * (len(context) + 3)
    assert [claim.sources for claim in result.claims] == [(18,), (20,), (18,), (20,), (18,)]


@pytest.mark.parametrize("method", ["auto", "occlusion"])
def test_a_budget_leaves_no_claim_with_an_untested_absence(method):
    result = unmask.llm.sources(planted(), DOCUMENTS, "Who?", ANSWER, method=method, budget=16, check=False)
    for claim, source in zip(result.claims, (1, 3), strict=False):
        assert claim.sources == (source,) or not claim.tested


def test_a_slow_model_gets_a_brief_check(monkeypatch):
    monkeypatch.setattr("unmask.core.budget._WORK", 1)
    result = unmask.llm.sources(planted(), [*FILLER, *DOCUMENTS[1:3], *FILLER], "Who?", " Mary", judge=False)
    assert result.check.verdict == "faithful" and len(result.check.observed) == 16


@given(arrays(float, st.tuples(st.integers(1, 5), st.just(2)), elements=st.integers(-9, 0)))
def test_isolation_gives_the_banzhaf_values_of_its_game(alone):
    masks = np.array(list(product([False, True], repeat=len(alone))))
    worth = np.array([np.vstack([alone[mask], alone.min(0)]).max(0) for mask in masks])
    expected = [worth[kept].mean(0) - worth[~kept].mean(0) for kept in masks.T]
    assert best_source_values(alone) == pytest.approx(np.array(expected))


@given(st.text("Ab1.!\n 。", max_size=40))
def test_claims_hold_all_of_the_answer_once(answer):
    assert "".join("".join(answer[a:b] for a, b in claim_spans(answer)).split()) == "".join(answer.split())


def test_a_year_alone_is_a_claim_and_a_list_marker_is_not():
    from unmask.llm.trust.sources.claims import claim_spans

    answer = "1998. It has two uses:\n1. Tea."
    assert [answer[a:b] for a, b in claim_spans(answer)] == ["1998.", "It has two uses:", "1. Tea."]


def copying(gain):
    """A model that makes " Mary" likelier by `gain` nats wherever it has read that word, also in its own answer."""
    model, tokenizer = tiny("Mistral")
    word = tokenizer.encode(" Mary", add_special_tokens=False)[0]

    def copy(_, arguments, keywords, output):
        read = (keywords["input_ids"] == word).cumsum(1)[:, -output.logits.shape[1] :] > 0
        output.logits = output.logits * 0
        output.logits[:, :, word] += gain * read - 10

    model.register_forward_hook(copy, with_kwargs=True)
    return model, tokenizer


def test_a_restated_claim_keeps_its_source():
    result = unmask.llm.sources(copying(9), DOCUMENTS, "Who?", " Mary. John is Mary. Who?", judge=False)
    assert [claim.sources for claim in result.claims] == [(1,), (1,), ()]


@pytest.mark.parametrize(("gain", "sources", "tested"), [(1, (), True), (4, (), False), (5, (1,), True)])
def test_a_source_that_narrowly_fails_its_test_is_not_ruled_out(gain, sources, tested):
    (claim,) = unmask.llm.sources(copying(gain), DOCUMENTS, "Who?", " Mary", judge=False).claims
    assert (claim.sources, claim.tested) == (sources, tested)


def test_a_disagreeing_passage_is_in_the_headline():
    def by_number(passage, claim):
        return "entailment" if "30" in passage else "contradiction"

    passages = ["Returns are accepted for 30 days.", "Returns are accepted for 14 days."]
    result = unmask.llm.sources(lambda _: passages[0], passages, "How long?", judge=by_number)
    assert "The answer is supported, but a passage disagrees" in result.summary()
