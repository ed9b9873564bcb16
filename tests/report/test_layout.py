"""Blocks keep inside their room."""

import numpy as np

from unmask.report.blocks import Fold, Folds, Page, Picture, Table
from unmask.report.figure import figure
from unmask.report.html import document

HEATED = Picture(np.zeros((8, 8, 3), np.uint8), "", np.eye(8), 1.0, ("lowers", "raises"), "log-odds", half=True)


def test_a_legend_in_half_a_figure_runs_from_left_to_right():
    drawn = figure(Page("", (HEATED, HEATED)))
    assert all(axes.get_position().x0 < axes.get_position().x1 for axes in drawn.axes)


def test_heat_maps_side_by_side_stay_in_their_halves(tab):
    tab.set_viewport_size({"width": 760, "height": 800})
    tab.set_content(document(Page("", (HEATED, HEATED))))
    assert tab.locator("section.half").evaluate_all("all => all.map(node => node.scrollWidth - node.clientWidth)") == [
        0,
        0,
    ]


def test_a_heat_map_inside_a_fold_lies_over_its_picture(tab):
    tab.set_content(document(Page("", (Folds((Fold("More", "", (HEATED,)),)),))))
    tab.click("summary")
    assert tab.locator(".heat").bounding_box() == tab.locator(".beneath").bounding_box()


def test_a_table_gives_long_texts_the_room_and_breaks_no_short_word(tab):
    rows = (("1204", "many words " * 40, "NEGATIVE"), ("7", "x" * 400, "POSITIVE"))
    tab.set_content(document(Page("", (Table(rows, ("No.", "Input", "Label")),))))
    first, text, _ = (cell.bounding_box()["width"] for cell in tab.locator("thead th").all())
    lines = "node => { const all = new Range(); all.selectNodeContents(node); return all.getClientRects().length }"
    assert text > 4 * first and tab.get_by_text("NEGATIVE").evaluate(lines) == 1
    assert tab.locator("section").evaluate("node => node.scrollWidth == node.clientWidth")
