"""Draw the blocks that are mostly text: prose, verdicts, steps, tables and highlighted text."""

import re
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle
from rich.cells import cell_len, chop_cells, set_cell_size

from unmask.report import scales
from unmask.report.blocks import Highlights, Piece, Prose, Run, Table, Verdict
from unmask.report.evidence import Evidence
from unmask.report.figure.canvas import INK, SOFT, Canvas, clip, draw, font, put_text
from unmask.report.figure.fonts import drawable
from unmask.report.interactive import Tokens
from unmask.report.steps import Steps
from unmask.report.words import count, flat, label, number, printable

_MOST_STEPS, _MOST_ROWS, _MOST_SHADED_COLUMNS = 60, 40, 6
_TABLE_LETTER = 0.068  # the usual width of a letter in a table, in inches
_MONO_SIZE = 7.36  # points, at which a letter is a whole 8 pixels and long rows do not drift
_MONO_LETTER, _MONO_ROW = 0.602 * _MONO_SIZE / 72, 0.155  # inches


@draw.register
def _prose(block: Prose, canvas: Canvas) -> None:
    canvas.write(" ".join(block.paragraphs), *((10, INK) if block.lead else (8, SOFT)))


@draw.register
def _evidence(block: Evidence, canvas: Canvas) -> None:
    for place, claim in enumerate(block.claims[:_MOST_ROWS], 1):
        canvas.write(f"Claim {place}: {claim.support.headline}", 9, scales.LEVELS[claim.support.level], "bold")
        canvas.write(label(claim.text, 400), 10, INK)
        canvas.write(f"Support: {claim.support.reason} Cause: {claim.cause}", 8, SOFT)
    if block.claims[_MOST_ROWS:]:
        canvas.write(f"The HTML report shows {count(len(block.claims) - _MOST_ROWS, 'more claim')}.", 8, SOFT)


@draw.register
def _verdict(block: Verdict, canvas: Canvas) -> None:
    colour, pad = scales.LEVELS[block.level], 0.14
    left, width, top = canvas.left, canvas.width, canvas.top
    canvas.left, canvas.width, canvas.top = left + pad, width - 2 * pad, top + pad
    canvas.write(f"{block.symbol} {block.headline}", 10.5, colour, "bold")
    canvas.write(block.reason, 9, INK)
    height = canvas.top - top + pad / 2
    canvas.left, canvas.width, canvas.top = left, width, top
    panel = canvas.bare_axes(height, below=0, zorder=-1)
    panel.add_patch(Rectangle((0, 0), 1, 1, facecolor=to_rgba(colour, 0.08), edgecolor=colour, clip_on=False))


@draw.register
def _tokens(block: Tokens, canvas: Canvas) -> None:
    canvas.write(clip(block.text, 1500), 9, INK)
    if block.links:
        canvas.write(block.links.still.title, 9, INK)
        draw(block.links.still, canvas)


@draw.register
def _steps(block: Steps, canvas: Canvas) -> None:
    left, width = canvas.left, canvas.width
    for numbering, step in list(block.numbered())[:_MOST_STEPS]:
        top, indent, gutter = canvas.top, 0.25 * step.indent, 0.2 + 0.07 * len(numbering)
        canvas.left, canvas.width = left + indent, gutter
        put_text(canvas.bare_axes(0.17), 0, 0.25, numbering, 9, va="baseline")
        canvas.left, canvas.width, canvas.top = left + indent + gutter, max(1, width - indent - gutter), top
        canvas.write(step.rule, 9, INK, "bold")
        canvas.top -= 0.04
        canvas.write(step.detail, 8.5)
        canvas.write(clip(step.outcome, 600), 9, scales.POSITIVE)
        canvas.top += 0.04
    canvas.left, canvas.width = left, width
    if len(block.steps) > _MOST_STEPS:
        canvas.write(f"The HTML report shows {count(len(block.steps) - _MOST_STEPS, 'more step')}.", 8.5)


@draw.register
def _table(block: Table, canvas: Canvas) -> None:
    rows, letters = block.narrowed(_MOST_SHADED_COLUMNS), canvas.width / _TABLE_LETTER
    widths = [max(cell_len(flat(str(cell))) for cell in column) + 3 for column in zip(*rows, strict=True)]
    while sum(widths) > letters:
        widths[widths.index(max(widths))] -= 1
    axes = canvas.bare_axes(0.2 * len(rows), below=0.08, xlim=(0, letters), ylim=(len(rows) - 0.5, -0.5))
    for y, row in enumerate(rows):
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            x = sum(widths[:column])
            if isinstance(cell, Piece):
                shade = to_rgba(scales.POSITIVE, 0.04 + 0.5 * cell.shade)
                axes.add_patch(Rectangle((x - 0.5, y - 0.5), width, 1, facecolor=shade, edgecolor="white"))
                text = f"{clip(cell.text, width - 2 - len(cell.note))} {cell.note}"
                put_text(axes, x, y, text, 7, INK, "bold" if cell.marked else "normal")
            else:
                put_text(axes, x, y, clip(cell, width - 3), 8.5, SOFT if block.header and not y else INK)


@draw.register
def _highlights(block: Highlights, canvas: Canvas) -> None:
    columns = int(canvas.width / _MONO_LETTER)
    if digits := block.digits:
        rows = [
            [Run(f"{signs:>3} {n or '':>{digits}}", role="gap"), Run("  "), *runs] for n, signs, runs in block.lines()
        ]
    else:
        rows = _around_strongest(list(_wrap(block.runs, columns - 1)))
    limits = {"xlim": (0, canvas.width / _MONO_LETTER), "ylim": (len(rows) - 0.5, -0.5)}
    axes = canvas.bare_axes(_MONO_ROW * len(rows), 0, 0.1, **limits)
    for y, runs in enumerate(rows):
        _write_row(axes, y, runs, columns, block.peak)
    if block.peak:
        orange, blue = ("Orange (-)", "Blue (+)") if digits else ("Orange", "Blue")
        against = f"{orange}: {block.sides[0]}. " if block.sides[0] else ""
        scale = f" The full colour is {number(block.peak)} {block.axis}." if canvas.expert and block.axis else ""
        canvas.write(f"{against}{blue}: {block.sides[1]}.{scale}", 8)


def _write_row(axes: Axes, y: int, runs: Sequence[Run], columns: int, peak: float) -> None:
    """Write runs in a fixed-width font, coloured by value. What does not fit is cut off."""
    x = 0
    for run in runs:
        text = f"[{run.text}]" if run.role == "tag" else drawable(printable(run.text))[0]
        overflows = x + cell_len(text) >= columns
        if overflows:
            text = set_cell_size(text, columns - x - 1) + "…"
        if run.value and peak:
            colour = to_rgba(scales.sign_colour(run.value), 0.55 * min(abs(run.value) / peak, 1))
            axes.add_patch(Rectangle((x, y - 0.46), cell_len(text), 0.92, facecolor=colour, lw=0))
        if text.strip():
            style = font(text, _MONO_SIZE, INK if run.role == "text" else SOFT)
            style["family"] = ["DejaVu Sans Mono", *style["family"]]
            axes.text(x, y, text, va="center_baseline", **style)
        if overflows:
            return
        x += cell_len(text)


def _around_strongest(rows: list[list[Run]]) -> list[list[Run]]:
    """Of too many rows, keep those around the strongest one, and say how many are left out."""
    strengths = [max((abs(run.value or 0) for run in row), default=0) for row in rows]
    first = max(0, min(strengths.index(max(strengths)) - _MOST_ROWS // 4, len(rows) - _MOST_ROWS))
    before, after = (
        [[Run(f"[{count(size, 'more line')}]", role="gap")]] if size > 0 else []
        for size in (first, len(rows) - first - _MOST_ROWS)
    )
    return [*before, *rows[first : first + _MOST_ROWS], *after]


def _wrap(runs: Sequence[Run], columns: int) -> Iterator[list[Run]]:
    row: list[Run] = []
    used = 0
    for run in runs:
        form = {"unseen": "[never seen by the model: {}]", "gap": " [{}] ", "tag": "[{}]"}.get(run.role, "{}")
        text = drawable(printable(form.format(run.text)))[0].replace("\t", "    ")
        role = "gap" if run.role == "tag" else run.role  # it has its brackets now
        for word in re.findall(r"\n| +|[^ \n]+", text):
            for piece in chop_cells(word, columns) if cell_len(word) > columns else [word]:
                if piece == "\n" or used + cell_len(piece) > columns:
                    yield row
                    row, used = [], 0
                    if piece.isspace():
                        continue
                joins = bool(row) and (row[-1].value, row[-1].role) == (run.value, role)
                row.append(Run((row.pop().text if joins else "") + piece, run.value, role))
                used += cell_len(piece)
    yield row
