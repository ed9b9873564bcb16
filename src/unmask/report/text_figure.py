"""Highlighted text and tables in a figure."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from unmask.report.blocks import Highlights, Run, Table
from unmask.report.fonts import drawable
from unmask.report.sheet import INK, SOFT, Sheet, clip, lettering
from unmask.report.typeset import Typeset, write_key
from unmask.report.words import count, flat, printable

_MOST_ROWS = 40
_LETTER = 0.068  # the usual width in a table, in inches


def draw_highlights(block: Highlights, sheet: Sheet) -> None:
    rows = list(_wrapped(block.runs, Typeset.columns(sheet) - 1))
    # Of too many rows, those around the strongest one are drawn.
    strengths = [max((abs(run.value or 0) for run in row), default=0) for row in rows]
    first = max(0, min(strengths.index(max(strengths)) - _MOST_ROWS // 4, len(rows) - _MOST_ROWS))
    before, after = (
        [[Run(f"[{count(size, 'more line')}]", role="gap")]] * (size > 0)
        for size in (first, len(rows) - first - _MOST_ROWS)
    )
    rows = [*before, *rows[first : first + _MOST_ROWS], *after]
    text = Typeset(sheet, len(rows), block.peak)
    for row, runs in enumerate(rows):
        text.write_runs(0, row, runs)
    write_key(sheet, block.peak, block.sides, block.axis, ("", ""))


def _wrapped(runs: Sequence[Run], columns: int) -> Iterator[list[Run]]:
    row: list[Run] = []
    used = 0
    for run in runs:
        form = {"text": "{}", "unseen": "[never seen by the model: {}]", "gap": " [{}] "}[run.role]
        text = drawable(printable(form.format(run.text)))[0].replace("\t", "    ")
        for word in re.findall(r"\n| +|[^ \n]+", text):
            for piece in chop_cells(word, columns) if cell_len(word) > columns else [word]:
                if piece == "\n" or used + cell_len(piece) > columns:
                    yield row
                    row, used = [], 0
                    if piece.isspace():
                        continue
                joins = bool(row) and (row[-1].value, row[-1].role) == (run.value, run.role)
                row.append(Run((row.pop().text if joins else "") + piece, run.value, run.role))
                used += cell_len(piece)
    yield row


def draw_table(block: Table, sheet: Sheet) -> None:
    rows = [block.header] * bool(block.header) + list(block.rows)
    widths = [max(cell_len(flat(cell)) for cell in column) + 3 for column in zip(*rows, strict=True)]
    while sum(widths) > sheet.width / _LETTER:
        widths[widths.index(max(widths))] -= 1
    axes = sheet.axes(0.2 * len(rows), below=0.08)
    axes.set(xlim=(0, sheet.width / _LETTER), ylim=(len(rows) - 0.5, -0.5))
    axes.set_axis_off()
    for row, cells in enumerate(rows):
        colour = SOFT if block.header and not row else INK
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            axes.text(sum(widths[:column]), row, va="center", **lettering(clip(cell, width - 3), 8.5, colour))
