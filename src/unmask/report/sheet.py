"""The sheet that a figure is laid out on, and its lettering."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from unmask.report import blocks, pictures, scales
from unmask.report.fonts import drawable
from unmask.report.words import flat

WIDTH, MARGIN = 8.0, 0.4  # inches
INK, SOFT, _RULE = "#1b2230", "#586273", "#d5d9e0"
COLOURS = LinearSegmentedColormap.from_list("unmask", [scales.NEGATIVE, pictures.ZERO, scales.POSITIVE], 255)


class NotebookFigure(Figure):
    """A figure that a notebook displays even though pyplot never loaded."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class Sheet:
    """Lays things out from the top down, in inches; the figure gets its height at the end."""

    def __init__(self, audience: blocks.Audience) -> None:
        self.expert = audience == "expert"
        self.figure = NotebookFigure(figsize=(WIDTH, 1), dpi=130, facecolor="white")
        self.figure.set_layout_engine("none")
        self.left, self.width, self.top = MARGIN, WIDTH - 2 * MARGIN, MARGIN
        self._places: list[tuple[Axes, float, float, float, float]] = []

    def axes(self, height: float, left: float = 0, right: float = 0, below: float = 0) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), facecolor="none")
        self._places.append((axes, self.left + left, self.top + height, self.width - left - right, height))
        self.top += height + below
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(_RULE)
        axes.tick_params(color=_RULE, labelcolor=SOFT, labelsize=8)
        axes.grid(False)
        return axes

    def write(self, sentence: str, size: float = 9, colour: str = SOFT, weight: str = "normal") -> None:
        """Add a wrapped paragraph."""
        if not sentence:
            return
        columns = int(self.width * 72 / (size * (0.66 if weight == "bold" else 0.56)))
        lines = [line.plain.rstrip() for line in Text(drawable(flat(sentence))[0]).wrap(Console(), columns)]
        axes = self.axes(len(lines) * size * 1.35 / 72, below=0.07)
        axes.set_axis_off()
        for row, line in enumerate(lines):
            axes.text(0, 1 - (row + 0.75) / len(lines), **lettering(line, size, colour, weight))

    def heading(self, block: blocks.Block) -> None:
        self.write(block.title, 10.5, INK, "bold")

    def finish(self) -> Figure:
        total = self.top + MARGIN / 2
        self.figure.set_size_inches(WIDTH, total)
        for axes, left, bottom, width, height in self._places:
            axes.set_position((left / WIDTH, 1 - bottom / total, width / WIDTH, height / total))
        return self.figure


def font(text: str, size: float = 8.5, colour: str = SOFT, weight: str = "normal") -> dict[str, Any]:
    """Settings under which `text` is drawn letter for letter: dollar signs start no formula."""
    families = drawable(text)[1]
    weight = weight if len(families) == 1 else "normal"  # not every fallback has a bold face
    return {
        "size": size,
        "color": colour,
        "weight": weight,
        "family": families,
        "parse_math": False,
        "usetex": False,
    }


def lettering(text: str, *style: Any) -> dict[str, Any]:
    return {"s": drawable(flat(text))[0], **font(flat(text), *style)}


def clip(text: str, most: int) -> str:
    text = drawable(flat(text))[0]
    return text if cell_len(text) <= most else set_cell_size(text, most - 1).rstrip() + "…"


def name_axes(axes: Axes, x: str, y: str = "") -> None:
    for axis, name in ((axes.xaxis, clip(x, 90)), (axes.yaxis, clip(y, 40))):
        axis.set_label_text(name, **font(name))
