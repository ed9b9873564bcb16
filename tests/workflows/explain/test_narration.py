"""Every plain sentence must be true."""

import re
from dataclasses import replace

import numpy as np
import pytest
import records

import unmask
from unmask.core.errors import InputError
from unmask.report.blocks import Bars, HeatMap, Highlights
from unmask.report.words import number, percent


def block(result, kind, audience="plain"):
    return next(block for block in result.page().view(audience) if isinstance(block, kind))


def test_the_summary_gives_the_answer_the_verdict_and_both_sides():
    summary = str(records.table())
    assert summary.startswith("The model answered “yes”. Its probability for this answer is 88%.\n\nFaithful")
    assert "strongest push toward “yes” came from marital status (Married-civ-spouse)" in summary
    assert "against “yes” came from hours per week (32.5), helped by occupation (missing)" in summary
    assert not re.search("log-odds|shapley|correlation", summary, re.IGNORECASE)


def test_the_expert_summary_gives_units_errors_and_settings():
    summary = records.table().summary("expert")
    for fact in (
        "in log-odds",
        "age (52): +0.90 ± 0.06",
        "0.94 (0.89 to 0.97)",
        "method: shapley",
        "seed: 0",
    ):
        assert fact in summary
    with pytest.raises(InputError, match="'plain' or 'expert'"):
        records.table().summary("manager")


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"scale": "probability"}, "+30.0 points"),
        ({"scale": "log-odds"}, "toward"),
        ({"scale": "margin"}, "toward"),
        ({"scale": "probability", "additive": False}, "toward"),
        ({"scale": "probability", "output": 0.9}, "toward"),
    ],
)
def test_only_probabilities_that_add_up_are_called_points(changes, text):
    bars = block(records.explanation([0.3, -0.1], base=0.4, **changes), Bars)
    assert bars.bars[0].text == text
    assert ("40%" in bars.caption) == ("points" in text)


@pytest.mark.parametrize(
    ("changes", "caption"),
    [
        ({}, "lead from the base, -1, to the output, 2"),
        ({"additive": False}, "not meant to add up"),
        ({"output": 3}, "miss by 1"),
    ],
)
def test_a_total_is_claimed_only_where_it_holds(changes, caption):
    assert caption in block(records.explanation([1, 2], **changes), Bars, "expert").caption


@pytest.mark.parametrize("verdict", ["weak", "unfaithful", "inconclusive", None])
def test_any_verdict_short_of_faithful_comes_first_and_tempers_the_reasons(verdict):
    result = records.table(check=verdict and records.check(verdict))
    word, summary = verdict or "not checked", result.summary().lower()
    assert summary.index(word) < summary.index("taken at face value") < summary.index("marital status")
    assert word in block(result, Bars).title


def test_a_target_that_was_not_chosen_is_told_from_the_answer():
    summary = records.explanation([-2], target="no").summary()
    assert "answered “yes”" in summary and "about “no” (12%), which it did not choose" in summary
    assert "pushed against “no”" in summary


def test_a_class_called_zero_is_still_a_class():
    summary = records.explanation([2], target=0, prediction=0, probabilities=[(0, 0.7)]).summary()
    assert "answered class 0" in summary and "70%" in summary and "toward class 0" in summary


def test_a_regression_has_no_classes():
    result = records.regression()
    assert "output is 237,530" in result.summary() and "pushed downward by part1." in result.summary()
    assert not re.search("class|probab|None|answered", result.summary())
    assert block(result, Bars).bars[0].text == "+41,200"


@pytest.mark.parametrize(("error", "ranked"), [(0.001, True), (0.1, False)])
def test_differences_within_the_errors_are_not_asserted(error, ranked):
    assert ("strongest" in records.explanation([1.0, 0.9], errors=[error] * 2).summary()) == ranked


def test_the_largest_of_many_noisy_values_is_not_a_reason():
    result = records.explanation(np.random.default_rng(0).normal(size=300), errors=np.ones(300) * 1.1)
    assert "No column stands out" in result.summary()
    assert {bar.text for bar in block(result, Bars).bars} == {"unclear"}


def test_gradients_are_sensitivities():
    summary = records.table(method="gradient", additive=False, errors=None).summary()
    assert "sensitive to small changes in marital status" in summary and "push" not in summary


def test_the_length_of_a_gradient_is_given_no_direction():
    html = records.text("so good", values=[1, 2], method="gradient", additive=False).to_html()
    assert "more sensitive" in html and not re.search("raises|lowers|toward", html)


def test_zeros_are_no_signal():
    summary = records.explanation([0, 0, 0]).summary()
    assert "no signal" in summary and "part0" not in summary


def test_a_long_text_keeps_its_strongest_word_and_says_what_is_left_out():
    words = "dull " * 3000 + "superb " + "dull " * 3000
    result = records.text(words, unseen=(20_002, len(words)), values=np.eye(1, 4000, 3000)[0])
    runs = block(result, Highlights).runs
    assert [run.text for run in runs if run.value] == ["superb"]
    sizes = [int(run.text.split()[0].replace(",", "")) if run.role == "gap" else len(run.text) for run in runs]
    assert sum(sizes) == len(words)
    assert "never saw 10,005 of the text's 30,007 characters" in result.summary()


def test_a_tensor_of_any_rank_is_mapped_over_its_longest_axes():
    values = np.zeros((1, 3, 5, 7))
    values[0, 2, 4, 1] = -2
    heat = block(records.regression(values.ravel(), shape=values.shape), HeatMap)
    assert (heat.rows, heat.columns, heat.cells[4, 1]) == (("axis 2", 5), ("axis 3", 7), -2)


def test_rounding_invents_no_certainty():
    assert [percent(p) for p in (0, 1e-6, 0.5, 0.99996, 1)] == [
        "0%",
        "under 0.1%",
        "50%",
        "over 99.9%",
        "100%",
    ]
    assert [number(x) for x in (-0.0, 1.2e-7, 99.99, 123456.7)] == ["0", "1.2e-07", "100", "123,457"]


@pytest.mark.parametrize("values", [np.linspace(-1, 2, 20), np.ones(40)])
def test_bars_that_add_up_show_the_remainder(values):
    e = unmask.explain(lambda rows: rows @ values, np.ones(len(values)), np.zeros(len(values)), check=False)
    views = [block for block in e.page().blocks if isinstance(block, Bars) and block.title.startswith("Effect")]
    for block, shown in zip(views, (8, 15), strict=True):
        remainder = values[np.argsort(-np.abs(values))[shown:]].sum()
        assert block.sentences()[-1].startswith(f"{len(values) - shown} other elements")
        assert float(block.sentences()[-1].rpartition(" ")[2]) == pytest.approx(remainder, abs=0.01)


def test_a_note_appears_once():
    e = unmask.explain(lambda rows: rows.sum(axis=1), np.ones(3), check=False)
    assert replace(e, notes=("Mind this.", "And this.", "Mind this.")).summary().count("Mind this.") == 1
