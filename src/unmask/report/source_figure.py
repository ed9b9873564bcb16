"""Source code in a figure."""

from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle
from rich.cells import cell_len, set_cell_size

from unmask.report import scales
from unmask.report.figure import draw
from unmask.report.fonts import drawable
from unmask.report.sheet import INK, SOFT, Sheet, font
from unmask.report.source import Source
from unmask.report.words import number, printable

_SIZE, _ROW = 7.5, 0.155  # points; inches
_LETTER = 0.602 * _SIZE / 72  # DejaVu Sans Mono, in inches


@draw.register
def _source(block: Source, sheet: Sheet) -> None:
    columns, margin = int(sheet.width / _LETTER), block.digits + 6
    axes = sheet.axes(_ROW * len(block.lines), below=0.1)
    axes.set(xlim=(0, sheet.width / _LETTER), ylim=(len(block.lines) - 0.5, -0.5))
    axes.set_axis_off()

    def write(column: int, row: int, text: str, colour: str) -> None:
        style = font(text, _SIZE, colour)
        style["family"] = ["DejaVu Sans Mono", *style["family"]]
        axes.text(column, row, text, va="center_baseline", **style)

    for row, line in enumerate(block.lines):
        write(0, row, f"{block.sign(line):>3} {line.number or '':>{block.digits}}", SOFT)
        column = margin
        for run in line.runs:
            text = drawable(printable(run.text))[0]
            if cut := column + cell_len(text) >= columns:
                text = set_cell_size(text, columns - column - 1) + "…"
            if run.value and block.peak:
                hue = scales.NEGATIVE if run.value < 0 else scales.POSITIVE
                colour = to_rgba(hue, 0.55 * min(abs(run.value) / block.peak, 1))
                axes.add_patch(Rectangle((column, row - 0.46), cell_len(text), 0.92, facecolor=colour, lw=0))
            if text.strip():
                write(column, row, text, INK if run.role == "text" else SOFT)
            column += cell_len(text)
            if cut:
                break
    if block.peak:
        against = f"Orange (-): {block.sides[0]}. " * bool(block.sides[0])
        scale = f" The full colour is {number(block.peak)} {block.axis}." * sheet.expert
        sheet.write(f"{against}Blue (+): {block.sides[1]}.{scale}", 8)
