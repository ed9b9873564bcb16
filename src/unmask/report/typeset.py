"""Rows of fixed-width text in a figure, coloured by value."""

from collections.abc import Iterable

from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle
from rich.cells import cell_len, set_cell_size

from unmask.report import scales
from unmask.report.blocks import Run
from unmask.report.fonts import drawable
from unmask.report.sheet import INK, SOFT, Sheet, font
from unmask.report.words import number, printable

_SIZE, _ROW = 7.36, 0.155  # points, at which a letter is a whole 8 pixels and long rows do not drift; inches
_LETTER = 0.602 * _SIZE / 72  # DejaVu Sans Mono, in inches


class Typeset:
    def __init__(self, sheet: Sheet, rows: int, peak: float) -> None:
        self._columns, self._peak = self.columns(sheet), peak
        self._axes = sheet.axes(_ROW * rows, below=0.1)
        self._axes.set(xlim=(0, sheet.width / _LETTER), ylim=(rows - 0.5, -0.5))
        self._axes.set_axis_off()

    @staticmethod
    def columns(sheet: Sheet) -> int:
        return int(sheet.width / _LETTER)

    def write(self, column: int, row: int, text: str, colour: str) -> None:
        style = font(text, _SIZE, colour)
        style["family"] = ["DejaVu Sans Mono", *style["family"]]
        self._axes.text(column, row, text, va="center_baseline", **style)

    def write_runs(self, column: int, row: int, runs: Iterable[Run]) -> None:
        """What does not fit the row is cut off."""
        for run in runs:
            text = drawable(printable(run.text))[0]
            if cut := column + cell_len(text) >= self._columns:
                text = set_cell_size(text, self._columns - column - 1) + "…"
            if run.value and self._peak:
                hue = scales.NEGATIVE if run.value < 0 else scales.POSITIVE
                colour = to_rgba(hue, 0.55 * min(abs(run.value) / self._peak, 1))
                self._axes.add_patch(Rectangle((column, row - 0.46), cell_len(text), 0.92, facecolor=colour, lw=0))
            if text.strip():
                self.write(column, row, text, INK if run.role == "text" else SOFT)
            column += cell_len(text)
            if cut:
                break


def write_key(sheet: Sheet, peak: float, sides: tuple[str, str], axis: str, marks: tuple[str, str]) -> None:
    if peak:
        against = f"Orange{marks[0]}: {sides[0]}. " * bool(sides[0])
        scale = f" The full colour is {number(peak)} {axis}." * bool(sheet.expert and axis)
        sheet.write(f"{against}Blue{marks[1]}: {sides[1]}.{scale}", 8)
