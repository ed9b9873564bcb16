"""Render a page as a matplotlib figure, with no display and none of pyplot's global state."""

import io
from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from unmask.report import blocks, dots, scales
from unmask.report.fonts import drawable
from unmask.report.words import flat

_WIDTH, _MARGIN = 8.0, 0.4  # inches
_INK, _SOFT, _RULE = "#1b2230", "#586273", "#d5d9e0"
_COLOURS = LinearSegmentedColormap.from_list("unmask", [scales.NEGATIVE, "#f4f5f7", scales.POSITIVE], 255)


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
        self.figure = NotebookFigure(figsize=(_WIDTH, 1), dpi=130, facecolor="white")
        self.figure.set_layout_engine("none")
        self.left, self.width, self.top = _MARGIN, _WIDTH - 2 * _MARGIN, _MARGIN
        self._places: list[tuple[Axes, float, float, float, float]] = []

    def axes(self, height: float, left: float = 0, right: float = 0, below: float = 0) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), facecolor="none")
        self._places.append((axes, self.left + left, self.top + height, self.width - left - right, height))
        self.top += height + below
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(_RULE)
        axes.tick_params(color=_RULE, labelcolor=_SOFT, labelsize=8)
        axes.grid(False)
        return axes

    def write(self, sentence: str, size: float = 9, colour: str = _SOFT, weight: str = "normal") -> None:
        """Add a wrapped paragraph."""
        if not sentence:
            return
        columns = int(self.width * 72 / (size * (0.66 if weight == "bold" else 0.56)))
        lines = [line.plain.rstrip() for line in Text(drawable(flat(sentence))[0]).wrap(Console(), columns)]
        axes = self.axes(len(lines) * size * 1.35 / 72, below=0.07)
        axes.set_axis_off()
        for row, line in enumerate(lines):
            axes.text(0, 1 - (row + 0.75) / len(lines), **_text(line, size, colour, weight))

    def heading(self, block: blocks.Block) -> None:
        self.write(block.title, 10.5, _INK, "bold")

    def finish(self) -> Figure:
        total = self.top + _MARGIN / 2
        self.figure.set_size_inches(_WIDTH, total)
        for axes, left, bottom, width, height in self._places:
            axes.set_position((left / _WIDTH, 1 - bottom / total, width / _WIDTH, height / total))
        return self.figure


def figure(page: blocks.Page, audience: blocks.Audience = "expert") -> Figure:
    """Draw the blocks of one view that have a drawing."""
    sheet = Sheet(audience)
    sheet.write(page.subject, 8)
    sheet.write(page.title, 15, _INK, "bold")
    sheet.write(page.subtitle, 10)
    waiting = list(filter(_drawn, page.view(audience)))
    while waiting:
        pair = len(waiting) > 1 and waiting[0].half and waiting[1].half
        row, waiting = waiting[: 1 + pair], waiting[1 + pair :]
        start, ends = sheet.top + 0.2, []
        sheet.width = (_WIDTH - _MARGIN) / len(row) - _MARGIN
        for index, block in enumerate(row):
            sheet.left, sheet.top = _MARGIN + index * (sheet.width + _MARGIN), start
            sheet.heading(block)
            draw(block, sheet)
            sheet.write(block.caption, 8)
            ends.append(sheet.top)
        sheet.top = max(ends)
    return sheet.finish()


def _drawn(block: blocks.Block) -> bool:
    return block.aside if isinstance(block, blocks.Prose) else draw.dispatch(type(block)) is not draw.dispatch(object)


def _font(text: str, size: float = 8.5, colour: str = _SOFT, weight: str = "normal") -> dict[str, Any]:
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


def _text(text: str, *style: Any) -> dict[str, Any]:
    return {"s": drawable(flat(text))[0], **_font(flat(text), *style)}


def _clip(text: str, most: int) -> str:
    text = drawable(flat(text))[0]
    return text if cell_len(text) <= most else set_cell_size(text, most - 1).rstrip() + "…"


def _name_axes(axes: Axes, x: str, y: str = "") -> None:
    for axis, name in ((axes.xaxis, _clip(x, 90)), (axes.yaxis, _clip(y, 40))):
        axis.set_label_text(name, **_font(name))


def _round_ticks(axes: Axes, inches: float) -> None:
    """The ticks that the page has, as many as fit."""
    axis = scales.Axis(*axes.get_xlim())
    ticks = axis.ticks(int(np.clip(2.5 * inches, 2, 5)))
    places = [axis.low + place / 100 * (axis.high - axis.low) for place, _ in ticks]
    axes.set_xticks(places, [text.replace("-", "−") for _, text in ticks])


@singledispatch
def draw(block: blocks.Block, sheet: Sheet) -> None:
    """Add the body of a block to the sheet. Blocks that register no drawing are left out."""


@draw.register
def _prose(block: blocks.Prose, sheet: Sheet) -> None:
    sheet.write(" ".join(block.paragraphs), 8)


@draw.register
def _verdict(block: blocks.Verdict, sheet: Sheet) -> None:
    colour, start, pad = scales.LEVELS[block.level], sheet.top, 0.14
    sheet.left, sheet.width, sheet.top = sheet.left + pad, sheet.width - 2 * pad, start + pad
    sheet.write(f"{block.symbol} {block.headline}", 10.5, colour, "bold")
    sheet.write(block.reason, 9, _INK)
    height = sheet.top - start + pad / 2
    sheet.left, sheet.width, sheet.top = sheet.left - pad, sheet.width + 2 * pad, start
    panel = sheet.axes(height)
    panel.set(zorder=-1)
    panel.set_axis_off()
    panel.add_patch(Rectangle((0, 0), 1, 1, facecolor=to_rgba(colour, 0.08), edgecolor=colour, clip_on=False))


@draw.register
def _bars(block: blocks.Bars, sheet: Sheet) -> None:
    bars, letter = block.bars, 0.075
    most = int(sheet.width * 5.5)
    details = [f" · {_clip(bar.detail, most // 2)}" * bool(bar.detail) for bar in bars]
    labels = [_clip(bar.label, most + 3 - cell_len(detail)) + detail for bar, detail in zip(bars, details, strict=True)]
    left = letter * max(map(cell_len, labels)) + 0.15
    right = letter * max(cell_len(bar.text) for bar in bars) + 0.15
    if block.sides and block.sides[1]:
        sheet.write(f"← {block.sides[0]}     {block.sides[1]} →", 8.5)
    axes = sheet.axes(0.25 * len(bars), left, right, below=0.48 if block.axis else 0.1)
    beside = axes.get_yaxis_transform()
    inner = sheet.width - left - right
    for row, (bar, label) in enumerate(zip(bars, labels, strict=True)):
        colour = (scales.NEGATIVE if bar.value < 0 else scales.POSITIVE) if block.sides else scales.NEUTRAL
        axes.barh(row, bar.value, 0.6, color=to_rgba(colour, 0.15 if bar.muted else 1), edgecolor=colour, lw=0.6)
        if bar.interval:
            axes.plot(bar.interval, [row, row], color=_INK, lw=1, marker="|", markersize=5, clip_on=False)
        axes.text(-left / inner, row, va="center", transform=beside, **_text(label, 9, _INK))
        axes.text(1 + right / inner, row, va="center", ha="right", transform=beside, **_text(bar.text))
    axes.axvline(0, color=_SOFT, lw=0.8, clip_on=False)
    axes.set(xlim=block.limits, ylim=(len(bars) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_visible(bool(block.axis))
    axes.xaxis.set_visible(bool(block.axis))
    _round_ticks(axes, inner)
    _name_axes(axes, block.axis)
    sheet.write(block.rest, 8.5)


@draw.register
def _heat_map(block: blocks.HeatMap, sheet: Sheet) -> None:
    (rows, columns), height, width = block.cells.shape, block.rows[1], block.columns[1]
    tall = float(np.clip(6 * rows / columns, 0.45, 3.0))
    spare = max(0, (sheet.width - tall * max(1, columns / rows)) / 2)
    axes = sheet.axes(tall, left=max(spare, 0.55 * (rows > 1)), right=spare, below=0.6)
    peak, extent = block.peak or 1, (-0.5, width - 0.5, height - 0.5, -0.5)
    image = axes.imshow(
        block.cells, _COLOURS, vmin=-peak, vmax=peak, aspect="auto", extent=extent, interpolation="nearest"
    )
    row, column = np.nonzero(block.cells <= -scales.FAINT * peak)
    x, y = (column + 0.5) * width / columns - 0.5, (row + 0.5) * height / rows - 0.5
    axes.plot(x, y, "_", color=_INK, markersize=min(6, 200 / columns), markeredgewidth=0.6)
    axes.locator_params(integer=True)
    axes.yaxis.set_visible(rows > 1)
    _name_axes(axes, block.columns[0], block.rows[0])
    if block.peak:
        legend = sheet.axes(0.1, left=1.8, right=1.8, below=0.5)
        sheet.figure.colorbar(image, legend, orientation="horizontal").outline.set_visible(False)
        legend.set_xlim(-peak if block.sides[0] else 0, peak)
        _name_axes(legend, f"← {block.sides[0]} (marked −)     " * bool(block.sides[0]) + f"{block.sides[1]} →")


@draw.register
def _curves(block: blocks.Curves, sheet: Sheet) -> None:
    axes = sheet.axes(1.9, left=0.6, below=0.72)
    for index, (name, line) in enumerate(block.lines):
        style = ("-", "--", ":", "-.")[index % 4]
        colour = (scales.POSITIVE, scales.NEGATIVE, scales.NEUTRAL)[index % 3]
        axes.plot(block.x, line, style, color=colour, lw=1.8, label=_clip(name, 40))
    legend = axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper right", bbox_to_anchor=(1.03, -0.22))
    for text in legend.get_texts():
        text.set(**_font(text.get_text(), 8))
    axes.locator_params("x", integer=block.x.dtype.kind == "i", nbins=6)
    _name_axes(axes, block.x_label, block.y_label)


@draw.register
def _scatter(block: blocks.Scatter, sheet: Sheet) -> None:
    axes = sheet.axes(1.9, left=0.6, below=0.5)
    axes.scatter(block.x, block.y, 12, scales.POSITIVE, alpha=0.55, linewidths=0)
    _name_axes(axes, block.x_label, block.y_label)


@draw.register
def _swarm(block: blocks.Swarm, sheet: Sheet) -> None:
    labels = [_clip(strip.label, int(sheet.width * 4.5)) for strip in block.strips]
    left, axis = 0.075 * max(map(cell_len, labels)) + 0.15, dots.swarm_axis(block)
    numbers = sheet.expert or block.plain_axis
    sheet.write(f"← {block.sides[0]}     " * bool(block.sides[0]) + f"{block.sides[1]} →", 8.5)
    axes = sheet.axes(0.34 * len(labels), left, below=0.48 if numbers else 0.1)
    beside = axes.get_yaxis_transform()
    for row, (strip, label) in enumerate(zip(block.strips, labels, strict=True)):
        _, y, colours = dots.pile(strip, axis)
        axes.scatter(strip.values, row + 0.5 - y / 100, 7, colours.tolist(), linewidths=0, rasterized=True)
        axes.text(-left / (sheet.width - left), row, va="center", transform=beside, **_text(label, 9, _INK))
    axes.axvline(0, color=_SOFT, lw=0.8)
    axes.set(xlim=(axis.low, axis.high), ylim=(len(labels) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_visible(numbers)
    axes.xaxis.set_visible(numbers)
    _round_ticks(axes, sheet.width - left)
    _name_axes(axes, block.axis)
    if block.shaded:
        key = sheet.axes(0.16, below=0.08)
        key.set(xlim=(0, sheet.width), ylim=(-1, 1))
        key.set_axis_off()
        shades = [*scales.SHADES, *[scales.UNSHADED] * block.unshaded]
        key.scatter([0.65, 0.76, 0.87, 0.98, 1.09, 1.7][: len(shades)], [0] * len(shades), 36, shades, linewidths=0)
        for place, text in ((0, "low value"), (1.19, "high"), (1.8, "category or missing" * block.unshaded)):
            key.text(place, 0, va="center", **_text(text, 8))


@draw.register
def _trend(block: blocks.Trend, sheet: Sheet) -> None:
    plot, numbers = dots.Plot(block), sheet.expert or block.plain_axis
    sheet.write(f"↑ {block.sides[1]}" + f" ({block.axis})" * (numbers and not block.plain_axis), 8.5)
    axes = sheet.axes(1.7, left=0.45 * numbers, below=0.5)
    for kind, (x, y) in plot.dots.items():
        colour, marker = scales.POSITIVE if kind == "known" else _SOFT, "s" if kind == "pinned" else "o"
        axes.scatter(x, y, 9, colour, marker=marker, alpha=0.55, linewidths=0, rasterized=True)
    axes.axhline(plot.up.place(0), color=_SOFT, lw=0.8)
    axes.plot(*plot.line, color=_INK, lw=1.3)
    for axis, ticks in ((axes.xaxis, plot.ticks), (axes.yaxis, plot.up.ticks() * numbers)):
        axis.set_ticks([place for place, _ in ticks], [text.replace("-", "−") for _, text in ticks])
    axes.set(xlim=(0, 100), ylim=(0, 100))
    _name_axes(axes, _clip(block.x_label, 45))
