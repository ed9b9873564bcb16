"""What a reader is told of pairs, confirmed reasons, and sufficient and necessary sets."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import records
from rich.console import Console
from scipy.spatial.distance import pdist

import unmask
from unmask.report.blocks import Bars, Highlights, Picture, Verdict
from unmask.report.graph import Network
from unmask.report.terminal import show
from unmask.workflows.explain.graph_excerpt import GraphExcerpt
from unmask.workflows.explain.minimal_sets import KEPT

WORDS = "it is never dull at all"


def blocks(result, kind, audience="plain"):
    return [block for block in result.page().view(audience) if isinstance(block, kind)]


def terminal(result):
    console = Console(file=io.StringIO(), width=100, color_system=None)
    show(result.page(), console)
    return " ".join(console.file.getvalue().split())


def plotted(result):
    return " ".join(text.get_text() for axes in result.plot().axes for text in axes.texts)


def paired(**changes):
    fields = {"values": [0, 0, 2, 1, 0, 0], "pairs": ((2, 3, 4.0), (0, 1, 0.5)), "confirmed_pairs": (0,)}
    return records.text(WORDS, **fields | changes)


@pytest.mark.parametrize("kind", ["text", "table"])
@pytest.mark.parametrize(
    ("truth", "sentence"),
    [
        (lambda a, b: a * b, "{a} and {b} count only together: then they push upward."),
        (lambda a, b: -a * b, "{a} and {b} count only together: then they push downward."),
        (lambda a, b: a | b, "{a} and {b} stand in for each other: either pushes upward, and the second adds little."),
        (lambda a, b: a ^ b, "{a} and {b} reverse each other: each pushes upward without the other, and downward with"),
        (lambda a, b: b * (2 * a - 1), "{a} reverses {b}, which then pushes upward and not downward."),
        (lambda a, b: a * (1 - 2 * b), "{b} reverses {a}, which then pushes downward and not upward."),
        (lambda a, b: 4 * a * b - 5 * a - 2 * b, "{a} reverses {b}, which then pushes upward and not downward."),
        (lambda a, b: b * (1 + 3 * a), "{a} strengthens the push of {b} upward."),
        (lambda a, b: b * (2 * a - 3), "{a} weakens the push of {b} downward."),
        (lambda a, b: b * (1 - a), "{a} all but cancels the push of {b} upward."),
    ],
)
def test_a_pair_is_worded_as_the_function_is_built(kind, truth, sentence):
    if kind == "text":
        names = {"a": "“never”", "b": "“dull”"}
        e = unmask.explain(
            lambda texts: [10.0 + truth(int("never" in text), int("dull" in text)) for text in texts], "so never dull"
        )
    else:
        names, row = {"a": "a (1)", "b": "b (1)"}, pd.DataFrame({"a": [1], "b": [1], "c": [1]})
        e = unmask.explain(lambda rows: 10.0 + truth(rows.a.astype(int), rows.b.astype(int)), row, row * 0)
    assert sentence.format(**names) in e.summary() and "no signal" not in e.summary()


@pytest.mark.parametrize(
    "changes",
    [
        {"errors": np.full(6, 2.0)},
        {"additive": False},
        {"errors": None, "confirmed": (2,), "check": records.check("weak")},
    ],
)
def test_values_in_doubt_give_a_pair_no_role(changes):
    assert "“never” and “dull” act together: beyond what each does apart" in paired(**changes).summary()


def test_only_confirmed_pairs_are_said_and_lettered():
    e = paired()
    assert "“never” reverses “dull”" in e.summary() and "“it”" not in e.summary()
    assert "it is never⁺[A] dull⁺[A] at all" in terminal(e) and "dull [A]" in plotted(e)
    assert [(bar.label, bar.tags, bar.muted) for bar in blocks(e, Bars)[1].bars] == [
        ("never × dull", "A", False),
        ("it × is", "", True),
    ]
    assert "reverses" not in paired(confirmed_pairs=None).summary()
    assert "data-tag=" in e.to_html() and "data-tag=" not in paired(confirmed_pairs=()).to_html()


def test_members_without_a_value_are_lettered_even_far_into_a_text():
    words = "so " * 3000 + "never dull"
    e = records.text(words, values=np.eye(1, 3002)[0], pairs=((3000, 3001, 4.0),), confirmed_pairs=(0,))
    assert "never[A] dull[A]" in terminal(e)


def test_the_score_says_when_it_includes_pairs():
    assert "Values and pairs: 0.94" in paired(check=records.check(pairs=1)).summary("expert")
    assert "the values and 2 pairs together" in records.check(pairs=2).summary()
    assert "pairs" not in records.check().summary("expert")


def test_only_confirmed_parts_are_named_and_the_largest_comes_first():
    summary = records.explanation([1, -2, 3], confirmed=(0, 1)).summary()
    assert "part2" not in summary and summary.index("part1") < summary.index("part0")


def test_a_page_with_nothing_confirmed_says_so_and_still_marks_the_values():
    e = records.text("so good", values=[1, 2], confirmed=())
    assert "No single word could be confirmed" in e.summary() and "larger budget" in e.summary()
    assert "so⁺ good⁺" in terminal(e)


@pytest.mark.parametrize("verdict", ["faithful", "weak", "unfaithful", "inconclusive"])
def test_the_sets_lead_unless_the_verdict_is_faithful(verdict):
    check = records.check(verdict, reason="Try fewer parts.")
    e = paired(sufficient=(2, 3), necessary=(2,), default_answer=False, check=check)
    for view in (e.summary(), terminal(e), plotted(e)):
        assert "These two words alone keep this answer: “never” and “dull”. Removing “never” changes" in view
        assert (view.index("These two") < view.index("Try fewer parts.")) == (verdict != "faithful")
    assert (e.to_html().index("These two") < e.to_html().index("Try fewer parts.")) == (verdict != "faithful")
    assert "… never dull …" in terminal(e)


def test_the_verdict_does_not_disown_confirmed_reasons():
    e = paired(check=records.check("unfaithful"), confirmed=(2,))
    assert "do not rely" not in blocks(e, Verdict)[0].headline and "face value" not in e.summary()


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"sufficient": (0,), "default_answer": True}, "Even with every column removed"),
        ({"default_answer": True}, "Even with every column removed, the model gives this answer."),
        ({"sufficient": (0,), "target": "no"}, "One column alone keeps the answer “yes”: age (52)."),
        ({"necessary": (0,), "multi_label": True}, "changes the decision on the label “yes”."),
        ({"necessary": (0, 1)}, "Removing age (52) and education (Masters) together changes this answer."),
        ({"sufficient": range(6)}, "A set of 6 of the 10 columns alone keeps this answer."),
        ({"necessary": range(6)}, "Removing a set of 6 of the 10 columns changes this answer."),
        ({"sufficient": (0,), "settings": {"background rows": 50}}, f"in at least {KEPT:.0%} of trials"),
        ({"necessary": (0,), "settings": {"background rows": 50}}, "changes this answer in most trials."),
    ],
)
def test_a_set_is_worded_as_it_was_tested(changes, sentence):
    changes = {key: tuple(value) if isinstance(value, range) else value for key, value in changes.items()}
    assert sentence in records.table(**changes).summary()


def test_a_set_of_all_parts_gets_no_sentence():
    everything = tuple(range(10))
    assert records.table(sufficient=everything, necessary=everything).summary() == records.table().summary()


def test_the_reduced_text_is_one_that_the_model_answers_alike():
    def model(texts):
        return np.array([[0.1, 0.9] if "never" in text and "dull" in text else [0.9, 0.1] for text in texts])

    e = unmask.explain(unmask.wrap(model, labels=["bad", "good"]), "it is never at all dull, I say")
    assert [run.text for run in blocks(e, Highlights)[-1].runs] == ["… never … dull…"]


def test_markup_in_pairs_and_sets_stays_text():
    e = replace(records.marked_up(), pairs=((0, 1, 1.0),), confirmed_pairs=(0,), sufficient=(0, 1, 2), necessary=(0,))
    assert "<img src=x" not in e.to_html() and "</script>" not in e.to_html() and "\x1b" not in terminal(e)


def photo(**changes):
    regions, values = np.arange(4, dtype=np.uint16).reshape(2, 2).repeat(8, 0).repeat(8, 1), np.array([1.0, 0, 0, 0])
    picture = np.full((16, 16, 3), (200, 30, 30), np.uint8)
    return records.explanation(values, picture=picture, regions=regions, heatmap=np.float32(values[regions]), **changes)


def test_the_reduced_picture_keeps_only_the_sufficient_regions():
    e = photo(sufficient=(1,), removal="filled in from its surroundings")
    reduced = blocks(e, Picture)[-1]
    assert np.array_equal((reduced.pixels == e.picture).all(axis=2), e.regions == 1)
    assert "· · · · · · ████████████ " * 6 in terminal(e)
    assert "drawing" in reduced.caption and e.removal in reduced.caption


def test_regions_of_a_pair_are_numbered_and_joined_even_without_a_value():
    e = photo(pairs=((1, 2, 3.0),), confirmed_pairs=(0,))
    (picture,) = blocks(e, Picture)
    (arc,) = picture.arcs
    assert [e.regions[int(y), int(x)] for x, y in arc.points[[0, -1]]] == [1, 2]
    assert [mark.minor for mark in picture.marks] == [False] * 3
    assert 'class="arc"' in e.to_html() and " A " in terminal(e).partition("In the picture")[2].partition("= and")[0]


def test_a_pair_of_edges_is_joined_and_a_long_set_is_drawn():
    links = np.column_stack([np.arange(7), np.arange(1, 8)])
    graph = GraphExcerpt(np.arange(8), ("",) * 8, np.full(8, -1), links.ravel(), np.arange(7), ("edge",) * 7)
    findings = {"pairs": ((0, 2, 2.0),), "confirmed_pairs": (0,), "sufficient": (0, 1, 2, 3, 4, 5)}
    e = records.explanation(np.ones(7), graph=graph, edges=links, unit="edge", **findings)
    whole, reduced = blocks(e, Network)
    assert np.allclose(whole.arcs[0].points[[0, -1]], whole.places[links[[0, 2]]].mean(axis=1))
    assert reduced.links[np.isnan(reduced.link_values)].tolist() == [[6, 7]]
    assert "Pair A" in e.to_html() and "On average, edge part0 and edge part2 count only together" in e.summary()


def test_the_letter_of_two_edges_that_meet_is_not_under_their_node():
    links = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (1, 5), (5, 6), (6, 7), (2, 8), (8, 9), (3, 10), (10, 11)])
    graph = GraphExcerpt(np.arange(12), ("",) * 12, np.full(12, -1), links.ravel(), np.arange(11), ("edge",) * 11)
    findings = {"pairs": tuple((*pair, 2.0) for pair in ((0, 1), (0, 2), (1, 3), (4, 5), (7, 8)))}
    e = records.explanation(np.ones(11), graph=graph, edges=links, confirmed_pairs=tuple(range(5)), **findings)
    (network,) = blocks(e, Network)
    letters = np.array([arc.middle for arc in network.arcs])
    assert len(letters) == 5 and (letters > 0).all() and (letters < (100, network.height)).all()
    assert np.linalg.norm(letters[:, None] - network.places, axis=2).min() > network.radius + 1.1


def test_the_letters_of_pairs_do_not_overlap():
    links = np.array([(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (1, 4), (2, 5)])
    graph = GraphExcerpt(np.arange(6), ("",) * 6, np.full(6, -1), links.ravel(), np.arange(7), ("edge",) * 7)
    findings = {"pairs": tuple((*pair, 2.0) for pair in ((0, 1), (0, 3), (1, 4), (0, 4), (1, 3)))}
    e = records.explanation(np.ones(7), graph=graph, edges=links, confirmed_pairs=tuple(range(5)), **findings)
    (network,) = blocks(e, Network)
    letters = [arc.middle for arc in network.arcs]
    assert len(letters) == 5 and pdist(letters, "chebyshev").min() > 2.2  # the side of a letter's square


def test_code_and_its_sarif_tie_the_members_of_a_pair():
    code = "a();\nb();\nc();"
    findings = {"pairs": ((0, 2, 2.0),), "confirmed_pairs": (0,), "sufficient": (0, 2), "confirmed": (0,)}
    e = records.text(code, values=[1, 0, 1], language="c", check=records.check("weak", reason="Try more."), **findings)
    assert "1 │ a();[A]" in terminal(e) and "3 │ c();[A]" in terminal(e)
    assert [(run.line, run.text) for run in blocks(e, Highlights)[0].runs] == [(1, "a();"), (3, "c();")]
    (result,) = json.loads(e.to_sarif())["runs"][0]["results"]
    assert all(words in result["message"]["text"] for words in ("only together", "alone keep", "Try more."))
    assert [place["physicalLocation"]["region"]["startLine"] for place in result["relatedLocations"]] == [3]
