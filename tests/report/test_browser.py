import re

import numpy as np
import pytest
import records

from unmask.report.blocks import Page, Table
from unmask.report.html import document


@pytest.fixture
def visit(tab, tmp_path):
    def open_report(result):
        tab.goto(result.save(tmp_path / "report.html").as_uri())
        return tab

    return open_report


def style(locator, name):
    return locator.first.evaluate("(node, name) => getComputedStyle(node).getPropertyValue(name)", name)


def luminance(colour):
    channels = np.array(re.findall(r"\d+", colour)[:3], dtype=float) / 255
    return ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]


def test_one_switch_moves_between_the_views(visit):
    page = visit(records.table())
    plain = page.inner_text("body")
    assert not re.search("log-odds|shapley|correlation|Removal curves", plain, re.IGNORECASE)
    assert plain.index("answered “yes”") < plain.index("Faithful") < plain.index("marital status")
    page.get_by_label("Expert").check()
    expert = page.inner_text("body")
    for shown in (
        "+1.90 ± 0.06",
        "0.94 (0.89 to 0.97)",
        "In random order",
        "Removal curves",
        "What was tried",
    ):
        assert shown in expert
    assert "A longer bar" not in expert
    page.get_by_label("Plain").check()
    assert page.inner_text("body") == plain


def test_the_keyboard_works_the_switch(visit):
    page = visit(records.table())
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    assert page.get_by_text("Removal curves").is_visible()
    assert style(page.locator("label:has(:checked)"), "outline-style") == "solid"


def test_bars_are_drawn_to_scale_on_their_side_of_zero(visit):
    page = visit(records.explanation([2.0, -1.0, 0.5]))
    big, negative, small = (bar.bounding_box() for bar in page.locator(".for-plain .fill").all())
    assert [big["width"], negative["width"]] == pytest.approx([4 * small["width"], 2 * small["width"]], abs=1)
    assert negative["x"] + negative["width"] == pytest.approx(big["x"], abs=1)


@pytest.mark.parametrize(
    ("scheme", "media", "dark"),
    [("light", "screen", False), ("dark", "screen", True), ("dark", "print", False)],
)
def test_text_is_readable_in_dark_mode_and_print(visit, scheme, media, dark):
    page = visit(records.table())
    page.emulate_media(color_scheme=scheme, media=media)
    paper = luminance(style(page.locator("article"), "background-color"))
    assert (paper < 0.1) == dark
    for selector in ("h1", ".caption"):
        low, high = sorted([paper, luminance(style(page.locator(selector), "color"))])
        assert (high + 0.05) / (low + 0.05) > 4.5
    assert page.locator(".switch").is_visible() == (media == "screen")


def test_nothing_scrolls_sideways_on_a_phone(visit, tab):
    tab.set_viewport_size({"width": 360, "height": 640})
    wide = "W" * 300
    for result in (
        records.table(),
        records.text(f"{wide} ok", model=wide, target=wide, prediction=wide, settings={wide: wide}),
        records.regression([4e10, -3e10], parts=(wide, "b"), data=(wide, 1), errors=[1e9, 1e9]),
        records.tensor((2, 500)),
        records.check(),
    ):
        page = visit(result)
        for view in ("Plain", "Expert"):
            page.get_by_label(view).check()
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, (repr(result), view)


def test_numbers_in_a_wide_table_stay_whole_on_a_phone(tab):
    tab.set_viewport_size({"width": 360, "height": 640})
    tab.set_content(document(Page("Wide", (Table((("131,300",) * 9,), header=("influence",) * 9),))))
    lines = "cell => { const all = new Range(); all.selectNodeContents(cell); return all.getClientRects().length; }"
    assert {cell.evaluate(lines) for cell in tab.locator("th, td").all()} == {1}
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_markup_in_data_stays_text(visit):
    page = visit(records.marked_up())
    page.get_by_label("Expert").check()
    assert page.locator("img, script").count() == 0
    for place in (
        page.title(),
        page.inner_text("h1"),
        page.inner_text(".passage"),
        page.inner_text(".banner"),
    ):
        assert '</style></script><img src=x onerror="alert(1)">' in place
        assert "\\u202e" in place


def test_text_keeps_its_lines_and_direction_and_shows_sign_without_colour(visit):
    words = "סרט נהדר מאוד\nnot  so good"
    page = visit(records.text(words, values=[1, -1, 1, 1, 1, 1]))
    assert page.inner_text(".passage") == words
    boxes = [mark.bounding_box() for mark in page.locator("mark").all()]
    assert boxes[0]["x"] > boxes[1]["x"] > boxes[4]["x"] > boxes[3]["x"]
    assert boxes[3]["y"] > boxes[0]["y"] + 20
    lines = {style(page.locator(f"mark.{side}"), "border-bottom-style") for side in ("positive", "negative")}
    assert lines == {"solid", "dotted"}


def test_text_past_the_window_is_marked_as_never_seen(visit):
    page = visit(records.text("seen words, lost words", unseen=(12, 22)))
    assert page.inner_text(".unseen").splitlines() == ["Never seen by the model", "lost words"]


def test_reports_in_a_notebook_leave_it_and_each_other_alone(tab):
    host = "<style>.cell td {text-align: right}</style><h1 id=outside class='lead item'>Notebook</h1>"
    styles = "() => { const s = getComputedStyle(outside); return [...s].map(name => s.getPropertyValue(name)) }"
    tab.set_viewport_size({"width": 900, "height": 9000})
    tab.set_content(f"<!doctype html>{host}")
    before = tab.evaluate(styles)
    tab.set_content(f"<!doctype html>{host}" + f"<div class=cell>{records.table()._repr_html_()}</div>" * 2)
    assert tab.evaluate(styles) == before
    tab.get_by_label("Expert").first.check()
    assert [title.is_visible() for title in tab.get_by_text("Removal curves").all()] == [True, False]
    assert tab.get_by_label("Plain").last.is_checked()
    assert style(tab.locator("td"), "text-align") == "left"
    tab.evaluate("document.body.dataset.jpThemeLight = 'false'")
    assert luminance(style(tab.locator("article"), "background-color")) < 0.1


def test_many_inputs_open_on_demand_and_fit_a_phone(visit, tab):
    tab.set_viewport_size({"width": 360, "height": 640})
    wide, classes = "W" * 300, np.arange(400) % 2
    for result in (
        records.many(parts=(wide, "b", "c", "d"), categories=(None, (wide, "x", "y"), None, None)),
        records.many(targets=classes, predictions=classes, labels=(wide, "b")),
        records.corpus([f"{wide} good", "bad"], {wide.lower(): 1, "bad": -1}),
    ):
        page = visit(result)
        assert not re.search("log-odds|shapley", page.inner_text("body"))
        assert not page.locator("details .fill").first.is_visible()
        for fold in page.locator("summary").all():
            fold.click()
        assert page.locator("details .fill").first.is_visible()
        for view in ("Plain", "Expert"):
            page.get_by_label(view).check()
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, (repr(result), view)
