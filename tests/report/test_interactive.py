"""The interactive page, in a browser."""

import re
from dataclasses import replace

import numpy as np
import pytest
from records import MARKUP
from tiny_language_models import tiny

from unmask import llm
from unmask.llm.internals.attention.result import Attention
from unmask.report.words import percent


@pytest.fixture(scope="module")
def result():
    return llm.inspect(tiny("GPT2"), "The cat sat on the mat. John gave Mary", length=8)


@pytest.fixture
def visit(tab, tmp_path):
    def open_report(shown):
        tab.goto(shown.save(tmp_path / "report.html").as_uri())
        return tab

    return open_report


def shown_weights(page):
    return np.square(
        page.eval_on_selector_all(".links .chips span", "all => all.map(s => +s.style.getPropertyValue('--share'))")
    )


def long_attention(layers, heads, length=500, kept=8):
    """Each token gives a tenth of its attention to each of some earlier ones, so a fifth is never kept."""
    keys = np.broadcast_to((np.arange(length)[:, None] - np.arange(kept)) % length, (layers, heads + 1, length, kept))
    scores, weights = np.zeros((layers, heads)), np.full(keys.shape, 0.1, np.float32)
    words = tuple(f" word{i}" for i in range(length))
    return Attention(words, tuple(range(layers)), keys.astype(np.uint16), weights, scores, scores, scores, 0, "long")


def test_hover_and_keys_show_a_heads_weights(visit, result):
    page, weights = visit(result), result.attention.weights
    page.get_by_label("Layer").first.select_option("1")
    page.locator(".links select").last.select_option("0")
    page.locator(".links .chips span").nth(5).hover()
    np.testing.assert_allclose(shown_weights(page), weights[1, 0, 5], atol=2e-3)
    page.locator(".links .chips").press("ArrowRight")
    np.testing.assert_allclose(shown_weights(page), weights[1, 0, 6], atol=2e-3)
    page.locator(".links select").first.select_option("0")
    np.testing.assert_allclose(shown_weights(page), weights[0, 0, 6], atol=2e-3)
    page.locator(".links select").last.select_option("mean of all")
    np.testing.assert_allclose(shown_weights(page), weights[0, :, 6].mean(0), atol=2e-3)


def test_a_tap_shows_a_tokens_alternatives_on_a_phone(browser, result, tmp_path):
    page = browser.new_page(has_touch=True, viewport={"width": 360, "height": 640}, offline=True)
    page.goto(result.save(tmp_path / "report.html").as_uri())
    page.locator(".notes").last.locator(".chips span").nth(2).tap()
    readout = page.locator(".readout").last.inner_text()
    assert all(percent(chance) in readout for _, chance in result.generation.sampled.alternatives[2])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()


def test_the_slider_gives_the_distribution_at_another_temperature(visit, result):
    page, cooler = visit(result), replace(result.next_tokens, temperature=0.5)
    line = page.get_attribute(".temperature .line", "d")
    page.get_by_label("Temperature", exact=False).first.fill("9")
    assert page.inner_text(".temperature output") == f"0.5 · entropy {cooler.entropy:.2f} bits"
    assert page.locator(".temperature .amount").all_inner_texts() == [percent(p) for p in cooler.probabilities]
    assert page.inner_text(".temperature .rest").endswith(percent(1 - cooler.probabilities.sum()))
    moved = page.get_attribute(".temperature .line", "d")
    assert moved != line
    assert float(re.match(r"M0,([\d.]+)", moved)[1]) == pytest.approx(-100 * np.log10(cooler.probabilities[0]) / 12)


def test_markup_in_tokens_stays_text(visit, result):
    def hostile(tokens):
        return (MARKUP,) * len(tokens)

    page = visit(
        replace(
            result,
            tokens=replace(result.tokens, tokens=hostile(result.tokens.tokens)),
            attention=replace(result.attention, tokens=hostile(result.attention.tokens)),
            lens=replace(result.lens, inputs=("<img src=x>",) * 6),
            neighbours=replace(
                result.neighbours, mapped=[("<img src=x>", *point[1:]) for point in result.neighbours.mapped]
            ),
            next_tokens=replace(result.next_tokens, tokens=hostile(result.next_tokens.tokens), prompt=MARKUP),
        )
    )
    for chips in page.locator(".chips").all():
        chips.press("End")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert '</script><img src=x onerror="alert(1)">' in page.inner_text(".links .readout")


def test_only_the_pages_own_script_may_run(browser, result):
    page = browser.new_page(offline=True)
    page.set_content(result.to_html().replace("</main>", "<script>document.title = 'ran'</script></main>"))
    assert page.title() != "ran" and "attends to" in page.inner_text(".links .readout")
    page.close()
    assert "<script" not in result.lens.to_html()


def test_reports_in_a_notebook_work_apart(tab, result):
    tab.set_content("<!doctype html><body>")
    for _ in range(2):  # as a notebook adds an output: long after the page has loaded
        add = "html => document.body.append(document.createRange().createContextualFragment(html))"
        tab.evaluate(add, result.next_tokens._repr_html_())
    tab.locator("input[type=range]").last.fill("0")
    assert [text.split()[0] for text in tab.locator("output").all_inner_texts()] == ["1", "0.05"]


@pytest.mark.parametrize(("heads", "drops"), [(9, False), (32, True)])
def test_a_long_prompt_makes_a_small_page_that_says_what_is_left_out(visit, result, heads, drops):
    long = replace(result, attention=long_attention(30, heads))
    assert len(long.to_html().encode()) < 4.2e6
    page = visit(long)
    page.locator(".links .chips span").nth(300).hover()
    missing = re.search(r"word300” attends to .*Not shown: ([\d.]+)%", page.inner_text(".links .readout"))
    assert float(missing[1]) == pytest.approx(40, abs=0.2)
    assert "6 largest weights; on average 40% is left out" in (caption := page.inner_text(".links + .caption"))
    assert ("of 990 heads and means" in caption) == drops
