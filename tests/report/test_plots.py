"""Lines with their own x, bands, histograms, categories and labelled heat maps, in every renderer."""

import numpy as np
import pytest
from rich.console import Console

from unmask.report import terminal
from unmask.report.blocks import HeatMap, Line, Page, Plot
from unmask.report.figure import figure
from unmask.report.html import document
from unmask.report.plot_layout import PlotLayout

X, Y = np.array([0, 2, 4, np.nan]), np.array([1.0, 2, 4, 3])
NAMES = ("Self-emp-not-inc", "<b>$x$</b>", "State-gov", "missing")
EFFECT = Plot(
    X,
    (Line("rows", np.array([Y - 1, Y + 1]), style="faint"), Line("mean", Y, band=np.array([Y - 0.2, Y + 0.2]))),
    "age",
    "risk",
    histogram=(np.array([4, 0, 1]), np.array([0, 1, 2, 4])),
    half=True,
)
ROC = Plot(
    np.empty(0),
    (
        Line("", np.array([0, 1]), np.array([0, 1]), style="reference"),
        Line("first", np.array([0, 0.8, 1]), np.array([0, 0.25, 1])),
        Line("second", np.array([0, 0.5, 0.8, 1]), np.array([0, 0.2, 0.5, 1]), style="marked"),
    ),
    "false positives",
    "true positives",
    half=True,
)
JOBS = Plot(np.arange(4), (Line("mean", Y, band=np.array([Y - 1, Y + 1])),), "job", "risk", categories=NAMES, half=True)
CELLS = np.array([[1, -1, np.nan, 0], [0.5, 0, 0, -0.5]])
PAIR = HeatMap(CELLS, ("day", 2), ("job", 4), 1, ("less", "more"), "risk", ("2024-01-31", "-5"), NAMES, half=True)
PAGE = Page("", (EFFECT, ROC, JOBS, PAIR))


def test_each_line_lies_at_its_own_x():
    diagonal, first, second = PlotLayout(ROC).lines
    assert first.paths[0][0].tolist() == [0, 25, 100] and second.marks[0].tolist() == [0, 20, 50, 100]
    assert (first.colour, second.colour) == (0, 1) and not diagonal.marks[0].size


def test_a_missing_value_stands_apart_and_the_histogram_lies_beneath_the_lines():
    layout = PlotLayout(EFFECT)
    faint, mean = layout.lines
    assert mean.marks[0].tolist() == [dict(map(reversed, layout.x_ticks))["missing"]]
    assert len(mean.paths[0][0]) == 3 and len(mean.whiskers) == 1
    assert [height for *_, height in layout.bars] == [14, 3.5] and min(y.min() for _, y in faint.paths) > 14
    assert dict(map(reversed, layout.y_ticks))["2"] == pytest.approx(mean.paths[0][1][1], abs=0.01)


def test_categories_are_not_joined():
    layout = PlotLayout(JOBS)
    assert not layout.lines[0].paths
    assert layout.x_ticks == list(zip(layout.lines[0].marks[0], NAMES, strict=True))


def test_labels_stay_as_they_are_in_every_renderer(tab):
    tab.set_content(document(PAGE))
    assert {*NAMES, "2024-01-31", "−5"} <= set(tab.locator(".ticks span").all_text_contents())
    drawn = figure(PAGE)
    texts = {text.get_text() for axes in drawn.axes for text in (*axes.get_xticklabels(), *axes.get_yticklabels())}
    assert {*NAMES, "2024-01-31", "−5"} <= texts
    console = Console(width=100, record=True)
    for block in PAGE.blocks:
        console.print(*terminal.draw(block, 100, "expert"))
    printed = console.export_text()
    assert all(name in printed for name in (*NAMES, "2024-01-31", "1 → 4"))
