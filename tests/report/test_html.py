from dataclasses import dataclass
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pytest
import records
from hypothesis import given, settings
from hypothesis import strategies as st

from unmask.report.blocks import Bar, Bars, Highlights, Page, Prose, Run, Table, Verdict
from unmask.report.html import document
from unmask.report.scales import Axis, shrink
from unmask.report.words import name


@dataclass
class Structure(HTMLParser):
    source: str

    def __post_init__(self):
        super().__init__()
        self.tags = []
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        if tag != "bdi":
            self.tags.append((tag, [key for key, _ in attrs]))


def page_of(text):
    blocks = (
        Prose((text, name(text)), title=text, caption=text),
        Verdict("bad", text, text),
        Bars((Bar(text, 1, text, text),), (text, text), text, rest=text),
        Highlights((Run(text, 1), Run(text), Run(text, role="unseen")), 1, (text, text), text),
        Table(((text, text),), (text, text)),
    )
    return document(Page(text, blocks, text, text))


@cache
def plain_tags():
    return Structure(page_of("plain")).tags


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from([records.MARKUP, "<b>", "<!--", '"', "{{", "\u2068", "\u2069"]) | st.text(min_size=1),
        min_size=1,
    )
)
def test_markup_in_data_never_changes_the_structure(pieces):
    html = page_of("".join(pieces))
    assert Structure(html).tags == plain_tags()
    assert not set(html.encode().decode()) & set("\x00\x1b\u202e\u2068")


def test_the_page_forbids_scripts_and_requests():
    html = records.table().to_html()
    assert "default-src 'none'" in html
    assert not any(word in html for word in ("<script", "script-src", "http:", "https:", "url("))


def test_a_hundred_thousand_parts_make_a_small_page():
    for result in (records.text("word " * 100_000), records.tensor((250, 400))):
        html = result.to_html()
        assert len(html) < 150_000
        assert "99,992 other" in html


@pytest.mark.parametrize(("peak", "shown"), [(0.002, "+0.002"), (5000, "+5,000")])
def test_heatmap_scaling_shows_the_real_scale(peak, shown):
    assert f"<span>{shown}</span>" in records.regression([peak, 0, -peak / 2, 0], shape=(2, 2)).to_html()


def test_heatmap_scaling_says_when_there_is_no_signal():
    for result in (records.regression(np.zeros(6), shape=(2, 3)), records.text("a b", values=[0, 0])):
        html = result.to_html()
        assert "No signal" in html
        assert "<mark" not in html and 'class="tile' not in html


def test_heatmap_scaling_keeps_a_lone_peak_in_its_place():
    cells = np.full((1000, 30), 0.01)
    cells[750, 29] = -3
    small = shrink(cells, (48, 96))
    assert small.shape == (48, 30)
    assert small[36, 29] == -3 == small.min()


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=3))
def test_any_range_gets_distinct_ticks_inside_the_axis(values):
    places, labels = zip(*Axis.around(np.array(values)).ticks(), strict=True)
    assert len(set(labels)) == len(labels) <= 6
    assert all(0 <= place <= 100 for place in places)
