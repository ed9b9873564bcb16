import dataclasses
import io
import re

import numpy as np
import pytest
import records
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rich.console import Console

from unmask.report import blocks, plot_layout, scales, terminal
from unmask.report.words import flat
from unmask.workflows.explain_many.corpus import Corpus


def of_kind(result, kind):
    return [block for block in result.page().view("expert") if isinstance(block, kind)]


def trends(result):
    return [plot for plot in of_kind(result, blocks.Plot) if plot.trend is not None]


def test_the_summary_finds_what_was_planted():
    summary = records.many().summary()
    assert summary.startswith("The model relies most on age, job and dose. Over 400 inputs.")
    assert "A higher age tends to favour “yes”." in summary
    assert "job does most to favour “yes” at “pilot”, and least at “clerk”." in summary
    assert float(re.search(r"dose does most to favour “yes” at about ([\d.]+),", summary)[1]) == pytest.approx(0.5, 0.2)
    assert not re.search("log-odds|shapley", summary)
    assert "age × job: 0.250" in records.many().summary("expert")


def test_noise_and_ties_are_not_put_into_words():
    noise = records.many(values=np.random.default_rng(0).choice([-1.0, 1.0], (400, 4))).summary()
    assert noise.startswith("No single column") and not re.search("tends to|does most", noise)
    assert "no signal" in records.many(values=np.zeros((400, 4))).summary()


@pytest.mark.parametrize("check", [None, records.check("unfaithful")])
def test_doubt_comes_before_any_claim(check):
    many = records.many(check=check)
    assert many.summary().startswith("What may drive") and "face value" in many.summary()
    assert "check" in of_kind(many, blocks.Swarm)[0].title


def test_signs_are_never_pooled_across_classes():
    classes = np.arange(400) % 2
    many = records.many(values=np.outer(2 * classes - 1, [4.0, 3, 2, 1]), targets=classes, predictions=classes)
    swarms = {flat(swarm.sides[1]): set(swarm.strips[0].values) for swarm in of_kind(many, blocks.Swarm)}
    assert swarms == {"toward “no”": {-4}, "toward “yes”": {4}}
    assert not trends(many)


def test_missing_and_far_values_are_shown_apart():
    age, _, noise = trends(records.many())
    plot = plot_layout.PlotLayout(age)
    assert plot.dots["missing"][0].min() > plot.dots["known"][0].max() and "missing in 5%" in age.caption
    assert noise.limits[1] < 1 and "1,000,000,000" in noise.caption and "pinned" in plot_layout.PlotLayout(noise).dots


def test_a_dot_has_the_shade_of_its_own_input():
    swarm = of_kind(records.many(), blocks.Swarm)[0]
    x, _, colours = plot_layout.swarm_dots(swarm.strips[0], plot_layout.swarm_axis(swarm))
    assert (colours[x.argmin()], colours[x.argmax()]) == (scales.SHADES[0], scales.SHADES[-1])
    assert (colours == scales.UNSHADED).sum() == 20


def test_a_page_does_not_grow_with_the_inputs_and_says_that_it_samples():
    small, large = records.many(1000).to_html(), records.many(200_000).to_html()
    assert len(large) < 1.1 * len(small) < 300_000
    assert "a random 600 of 200,000 inputs" in large and "over a random 50,000" in large
    assert len(records.corpus(["a b " * 1400] * 8, {"a": 1, "b": -1}).to_html()) < 300_000


def test_single_inputs_are_the_ends_and_the_checked_ones():
    many = records.many(checked=(1, 2), checks=(records.check(), records.check("weak")))
    assert [fold.heading for fold in of_kind(many, blocks.Folds)[0].folds] == [
        f"Input {many.output.argmax()} (highest output)",
        f"Input {many.output.argmin()} (lowest output)",
        "Input 2 (checked, weak)",
        "Input 1 (checked, faithful)",
    ]


def test_a_tensor_gets_a_map_of_importance():
    many = records.many(shape=(2, 2), categories=None)
    np.testing.assert_allclose(of_kind(many, blocks.HeatMap)[0].cells.ravel(), np.abs(many.values).mean(axis=0))


def test_one_answer_shows_its_whole_interactions():
    halves = np.array([[1.5, -0.5, 0], [-0.5, 0.25, 0.125], [0, 0.125, 1]])
    e = records.explanation(halves.sum(axis=1), interactions=halves, exact=True)
    assert "part0 × part1: -1.00\n  part1 × part2: +0.25\n\n" in e.summary("expert")
    assert "No two columns interact" in dataclasses.replace(e, interactions=np.diag(e.values)).summary()


CELLS = st.sampled_from([0.0, 1.0, np.nan, np.inf, -np.inf, 1e12, 1e-12]) | st.floats(-9, 9, width=32)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=30)
@given(st.sampled_from([1, 2, 7, 40]), st.sampled_from(["shapley", "gradient"]), st.data())
def test_any_cells_give_a_page(inputs, method, data):
    many = records.many(
        inputs,
        values=data.draw(arrays(float, (inputs, 4), elements=st.floats(-9, 9, width=32))),
        data=data.draw(st.none() | arrays(float, (inputs, 4), elements=CELLS, fill=st.nothing())),
        targets=data.draw(arrays(int, inputs, elements=st.integers(0, 1))),
        categories=None,
        method=method,
    )
    assert not re.search(r"\bnan\b", many.to_html())


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("audience", blocks.AUDIENCES)
def test_figures_and_terminals_show_them(audience):
    many, screen = records.many(parts=(records.MARKUP, "job", "dose", "noise")), io.StringIO()
    terminal.show(many.page(), Console(file=screen, width=80), audience)
    assert "pilot" in screen.getvalue() and "[/bold]" in screen.getvalue() and "\x1b" not in screen.getvalue()
    figure = many.plot(audience)
    figure.draw_without_rendering()
    swarm = next(axes for axes in figure.axes if axes.collections)
    np.testing.assert_array_equal(np.sort(swarm.collections[0].get_offsets()[:, 0]), np.sort(many.values[:, 0]))


def pushes(corpus):
    return set(re.findall("“(.*?)”", " ".join(re.findall(r"came from (.*?)\.", corpus.summary()))))


def noisy_corpus(effects, errors, seed):
    """13 texts of filler and one rare word each. Every value has noise of 0.1."""
    rng, filler, items = np.random.default_rng(seed), ["the", "a", "was", "film", "it", "and", "this", "plot"], []
    for row in range(13):
        words = [*rng.choice(filler, 5, replace=False), f"rare{row}"]
        values = [effects.get(word, 0) for word in words] + rng.normal(0, 0.1, 6)
        items.append(records.text(" ".join(words), values=values, errors=errors))
    return Corpus(tuple(items), records.check())


@pytest.mark.parametrize("errors", [None, np.full(6, 0.1)])
def test_only_words_with_a_real_push_are_named(errors):
    strong = {f"rare{row}": 3 * (-1) ** row for row in range(13)}
    named = pushes(noisy_corpus(strong | {"the": 0.1}, errors, 0))
    assert len(named) == 6 and named <= set(strong)
    assert pushes(noisy_corpus({"film": -1}, errors, 0)) == {"film"}
    assert np.mean([bool(pushes(noisy_corpus({}, errors, seed))) for seed in range(60)]) <= 0.05


def test_the_estimates_noise_is_not_ranked_in_words():
    assert "No word stands out from the noise" in noisy_corpus({}, np.full(6, 0.1), 0).summary()
