import io
import unicodedata
from dataclasses import dataclass

import numpy as np
import pytest
import records
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from unmask.report.blocks import Bar, Bars, Block, Line, Page, Plot, Table
from unmask.report.figure import figure
from unmask.report.terminal import printable, show


def shown(page, audience="plain", encoding="utf-8", **options):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    show(page, Console(file=file, **{"width": 60, "color_system": None} | options), audience)
    file.seek(0)
    return file.read()


@pytest.mark.parametrize("audience", ["plain", "expert"])
@pytest.mark.parametrize("build", [records.table, records.text, records.regression, records.tensor, records.check])
def test_every_result_fits_sixty_columns(build, audience):
    output = shown(build().page(), audience)
    assert max(map(cell_len, output.splitlines())) <= 60
    assert "Faithful: the reasons passed" in output
    assert ("Removal curves" in output) == (audience == "expert")


def test_sign_and_size_show_without_colour():
    output = shown(records.text("good bad", values=[2, -1]).page())
    good, bad = (line.split("│") for line in output.splitlines() if "█" in line)
    assert "█" not in good[0] + bad[1]
    assert good[1].count("█") == pytest.approx(2 * bad[0].count("█"), abs=1)
    assert "good⁺ bad⁻" in output


def test_markup_and_escapes_in_data_stay_text():
    output = shown(records.marked_up().page(), "expert", width=100)
    assert "[/bold]" in output and "\\x1b[2J\\u202e\\ud83d" in output
    assert not set(output) & set("\x1b\u202e\u2068\u2069")


def test_a_terminal_without_unicode_still_gets_the_report():
    output = shown(records.text("很棒 film").page(), "expert", encoding="ascii")
    assert 'answered "yes"' in output and "###" in output


def test_a_new_kind_of_block_needs_no_change_to_the_renderers():
    @dataclass(frozen=True, eq=False)
    class Steps(Block):
        def sentences(self):
            return ["first this"]

    page = Page("Title", (Steps(title="Steps"),))
    assert shown(page).split() == ["Title", "Steps", "first", "this"]
    assert len(figure(page).axes) == 1


@settings(deadline=None, derandomize=True, database=None)
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\x1b\x9b\r\u202e\u200f\u2067\udc80")))
def test_printable_leaves_no_control_character(text):
    safe = printable(text)
    assert printable(safe) == safe
    for char in set(safe) - {"\n", "\t"}:
        assert unicodedata.category(char) not in ("Cc", "Cs")
        assert unicodedata.bidirectional(char) not in ("RLO", "LRO", "RLE", "LRE", "RLI", "LRI", "FSI")


def test_printable_keeps_ordinary_text_in_any_script():
    text = "می\u200cخواهم 👩\u200d🔬 很棒\n\tC:\\data"
    assert printable(text) == text


def test_a_tiny_negative_numpy_value_gets_its_bar():
    bars = Bars((Bar("large", np.float64(1), "1"), Bar("tiny", np.float64(-1e-6), "0")))
    assert shown(Page("Title", (bars,))).splitlines()[-1].split() == ["tiny", "│", "0"]


def test_a_table_wraps_between_words():
    header = ("Column", "Its value now", "Its value then", "Retrieved")
    table = Table(
        (("checking_account_balance", "more than two hundred marks", "less than one mark in all", "1"),), header
    )
    output = shown(Page("Options", (table,)))
    assert "checking_account_balance" in output and "Retrieved" in output
    assert max(map(cell_len, output.splitlines())) <= 60


@pytest.mark.parametrize("width", [40, 60, 80])
def test_a_table_of_many_columns_breaks_no_word(width):
    header = ("Group", *(f"False negatives{i}" for i in range(9)))
    row = ("divorced", *(f"{i}3.4%" for i in range(9)))
    words = shown(Page("", (Table((row,), header),)), width=width).split()
    assert set(words) == set(" ".join(header + row).split())


def test_bars_by_category_state_their_unit():
    lines = tuple(Line(name, np.array([30.0, 70.0]), style="marked") for name in ("before", "after"))
    assert "% of rows" in shown(Page("", (Plot(np.arange(2.0), lines, "", "% of rows", categories=("a", "b")),)))
