"""Lay out a figure from the top down, and write users' text on it."""

import io
from functools import singledispatch
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from unmask.report import pictures, scales
from unmask.report.blocks import Audience, Block
from unmask.report.figure.fonts import drawable
from unmask.report.words import flat, minus, number

WIDTH, MARGIN = 8.0, 0.4  # inches
INK, SOFT, _RULE = "#1b2230", "#586273", "#d5d9e0"
COLOURS = LinearSegmentedColormap.from_list("unmask", [scales.NEGATIVE, pictures.ZERO, scales.POSITIVE], 255)


class NotebookFigure(Figure):
    """A figure that a notebook displays even though pyplot never loaded."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class Canvas:
    """A cursor (`left`, `top`, `width`, in inches) that moves down as axes are added. `finish` sets the height."""

    def __init__(self, audience: Audience) -> None:
        self.expert = audience == "expert"
        self.figure = NotebookFigure(figsize=(WIDTH, 1), dpi=130, facecolor="white")
        self.figure.set_layout_engine("none")
        self.left, self.width, self.top = MARGIN, WIDTH - 2 * MARGIN, MARGIN
        self._positions: list[tuple[Axes, float, float, float, float]] = []

    def axes(self, height: float, left: float = 0, right: float = 0, below: float = 0) -> Axes:
        """Add axes at the cursor, with margins on three sides."""
        axes = self.figure.add_axes((0, 0, 1, 1), facecolor="none")
        self._positions.append((axes, self.left + left, self.top + height, self.width - left - right, height))
        self.top += height + below
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(_RULE)
        axes.tick_params(color=_RULE, labelcolor=SOFT, labelsize=8)
        axes.grid(False)
        return axes

    def bare_axes(self, height: float, inset: float = 0, below: float = 0.1, **settings: Any) -> Axes:
        """Add centred axes without frame or ticks. `settings` go to `Axes.set`."""
        axes = self.axes(height, inset, inset, below)
        axes.set(**settings)
        axes.set_axis_off()
        return axes

    def write(self, sentence: str, size: float = 9, colour: str = SOFT, weight: str = "normal") -> None:
        """Add a wrapped paragraph."""
        if not sentence:
            return
        columns = int(self.width * 72 / (size * (0.66 if weight == "bold" else 0.56)))
        lines = [line.plain.rstrip() for line in Text(drawable(flat(sentence))[0]).wrap(Console(), columns)]
        axes = self.bare_axes(len(lines) * size * 1.35 / 72, below=0.07)
        for row, line in enumerate(lines):
            put_text(axes, 0, 1 - (row + 0.75) / len(lines), line, size, colour, weight, va="baseline")

    def colour_bar(
        self, peak: float, sides: tuple[str, str], scale: ScalarMappable | None = None, negative_mark: str = ""
    ) -> None:
        """Add the legend of a scale from -peak to peak, or from zero if there is no negative side."""
        inset = min(1.8, self.width / 3.7)
        axes = self.axes(0.1, inset, inset, below=0.5)
        scale = scale or ScalarMappable(Normalize(-peak, peak), COLOURS)
        self.figure.colorbar(scale, axes, orientation="horizontal").outline.set_visible(False)
        ends = [-peak, 0, peak]
        axes.set_xticks(ends, [minus(number(end)) for end in ends])
        axes.set_xlim(-peak if sides[0] else 0, peak)
        label_axes(axes, arrows(sides, negative_mark))

    def finish(self) -> Figure:
        total = self.top + MARGIN / 2
        self.figure.set_size_inches(WIDTH, total)
        for axes, left, bottom, width, height in self._positions:
            axes.set_position((left / WIDTH, 1 - bottom / total, width / WIDTH, height / total))
        return self.figure


@singledispatch
def draw(block: Block, canvas: Canvas) -> None:
    """Add the body of a block to the canvas. Blocks that register no drawing are left out."""


def font(text: str, size: float = 8.5, colour: str = SOFT, weight: str = "normal") -> dict[str, Any]:
    """Settings under which `text` is drawn letter for letter: dollar signs start no formula."""
    families = drawable(text)[1]
    weight = weight if len(families) == 1 else "normal"  # not every fallback has a bold face
    return {"size": size, "color": colour, "weight": weight, "family": families, "parse_math": False, "usetex": False}


def put_text(axes: Axes, x: float, y: float, text: str, *style: Any, va: str = "center", **options: Any) -> None:
    """Write one line. `style` is the size, colour and weight; `options` go to `Axes.text`."""
    axes.text(x, y, drawable(flat(text))[0], va=va, **font(flat(text), *style), **options)


def clip(text: str, most: int) -> str:
    text = drawable(flat(text))[0]
    return text if cell_len(text) <= most else set_cell_size(text, most - 1).rstrip() + "…"


def label_axes(axes: Axes, x: str, y: str = "") -> None:
    for axis, name in ((axes.xaxis, clip(x, 90)), (axes.yaxis, clip(y, 40))):
        axis.set_label_text(name, **font(name))


def arrows(sides: tuple[str, str], negative_mark: str = "") -> str:
    """What lies to the left of zero, if anything, and to the right."""
    return f"← {sides[0]}{negative_mark}     {sides[1]} →" if sides[0] else f"{sides[1]} →"
