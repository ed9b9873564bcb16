"""A picture and its heat map, on the page, in a figure and in a terminal."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from rich.console import Console

import unmask
from unmask.report import pictures, scales, terminal
from unmask.report.blocks import Picture


@pytest.fixture(scope="module")
def explanation():
    """The top left quarter adds 200, and the bottom right takes away 100."""

    def corners(images):
        return [2 * image.getpixel((3, 3))[0] - image.getpixel((36, 26))[0] for image in images]

    return unmask.explain(corners, Image.new("RGB", (40, 30), (100, 150, 50)), "black", parts=(2, 2))


def block_of(e):
    return next(block for block in e.page().blocks if isinstance(block, Picture))


def test_the_colours_are_those_of_the_scale(explanation):
    address = re.search('class="heat" src="data:image/png;base64,([^"]*)', explanation.to_html())[1]
    heat = np.asarray(Image.open(io.BytesIO(base64.b64decode(address))))
    low, zero, high = (np.array(ImageColor.getrgb(c)) for c in (scales.NEGATIVE, pictures.ZERO, scales.POSITIVE))
    np.testing.assert_allclose([heat[0, 0], heat[0, -1], heat[-1, -1]], [high, zero, (low + zero) / 2], atol=0.5)
    assert block_of(explanation).peak == pytest.approx(200)
    assert [(mark.text, mark.x < 20, mark.y < 15) for mark in block_of(explanation).marks] == [
        ("1", True, True),
        ("4", False, False),
    ]


def test_one_wild_pixel_does_not_wash_out_the_map(explanation):
    heatmap = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float32)
    heatmap[5, 5] = 90
    block = block_of(replace(explanation, heatmap=heatmap))
    assert 2 < block.peak / 12 < 4  # 12 pixels are 1% of the picture
    assert "beyond the scale's ends, up to 1,080" in block.caption


def test_no_signal_is_said_and_not_coloured(explanation):
    blank = replace(explanation, values=np.zeros(4), heatmap=np.zeros((30, 40), np.float32))
    assert "No signal" in block_of(blank).caption
    assert 'class="heat"' not in blank.to_html()
    assert sum(len(axes.images) for axes in blank.plot().axes) == 1


def test_edges_go_around_an_area():
    area = np.zeros((4, 5), bool)
    area[1:3, 2:] = True
    assert sorted(pictures.edges(area).reshape(-1, 4).tolist()) == [
        [2, 1, 2, 3],
        [2, 1, 5, 1],
        [2, 3, 5, 3],
        [5, 1, 5, 3],
    ]


def test_the_figure_and_the_terminal_show_it(explanation):
    shown = [image.get_array() for axes in explanation.plot().axes for image in axes.images]
    assert len(shown) == 2
    assert any(np.array_equal(array, explanation.picture) for array in shown)
    terminal.show(explanation.page(), Console(file=(out := io.StringIO()), width=40))
    assert re.search(r"# 1 # .*[-=] 4 [-=]", out.getvalue(), re.DOTALL)


@pytest.mark.parametrize("width", [360, 1000])
def test_the_slider_fades_the_heat_map_without_a_script(explanation, tab, tmp_path, width):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto(explanation.save(tmp_path / "report.html").as_uri())
    assert tab.locator("script").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.locator(".heat").bounding_box() == tab.locator(".beneath").bounding_box()
    after_a_frame = (
        "n => new Promise(done => requestAnimationFrame(() => setTimeout(() => done(getComputedStyle(n).opacity))))"
    )
    for value in (0, 40, 100):
        tab.get_by_role("slider").fill(str(value))
        assert float(tab.locator(".heat").evaluate(after_a_frame)) == pytest.approx(value / 100, abs=0.02)
