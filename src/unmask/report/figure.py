"""Render a page as a matplotlib figure, with no display and none of pyplot's global state."""

from functools import singledispatch

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.cells import cell_len

from unmask.report import blocks, dots, live, pictures, scales
from unmask.report.graph import Network
from unmask.report.graph_figure import draw_network
from unmask.report.neurons import Neurons
from unmask.report.neurons_figure import draw_neurons
from unmask.report.sheet import COLOURS, INK, MARGIN, SOFT, WIDTH, Sheet, clip, font, lettering, name_axes
from unmask.report.steps import Steps
from unmask.report.steps_figure import draw_steps
from unmask.report.text_figure import draw_highlights, draw_table
from unmask.report.words import number


def figure(page: blocks.Page, audience: blocks.Audience = "expert") -> Figure:
    """Draw the blocks of one view that have a drawing."""
    sheet = Sheet(audience)
    sheet.write(page.subject, 8)
    sheet.write(page.title, 15, INK, "bold")
    sheet.write(page.subtitle, 10)
    waiting = list(filter(_drawn, page.view(audience)))
    while waiting:
        pair = len(waiting) > 1 and waiting[0].half and waiting[1].half
        row, waiting = waiting[: 1 + pair], waiting[1 + pair :]
        start, ends = sheet.top + 0.2, []
        sheet.width = (WIDTH - MARGIN) / len(row) - MARGIN
        for index, block in enumerate(row):
            sheet.left, sheet.top = MARGIN + index * (sheet.width + MARGIN), start
            sheet.heading(block)
            draw(block, sheet)
            sheet.write(block.caption, 8)
            ends.append(sheet.top)
        sheet.top = max(ends)
    return sheet.finish()


def _drawn(block: blocks.Block) -> bool:
    if isinstance(block, blocks.Table):
        return block.drawn
    return block.aside if isinstance(block, blocks.Prose) else draw.dispatch(type(block)) is not draw.dispatch(object)


def _round_ticks(axes: Axes, inches: float) -> None:
    """The ticks that the page has, as many as fit."""
    axis = scales.Axis(*axes.get_xlim())
    ticks = axis.ticks(int(np.clip(2.5 * inches, 2, 5)))
    places = [axis.low + place / 100 * (axis.high - axis.low) for place, _ in ticks]
    axes.set_xticks(places, [text.replace("-", "−") for _, text in ticks])


@singledispatch
def draw(block: blocks.Block, sheet: Sheet) -> None:
    """Add the body of a block to the sheet. Blocks that register no drawing are left out."""


draw.register(Steps, draw_steps)
draw.register(Neurons, draw_neurons)
draw.register(blocks.Highlights, draw_highlights)
draw.register(blocks.Table, draw_table)


@draw.register
def _prose(block: blocks.Prose, sheet: Sheet) -> None:
    sheet.write(" ".join(block.paragraphs), 8)


@draw.register
def _verdict(block: blocks.Verdict, sheet: Sheet) -> None:
    colour, start, pad = scales.LEVELS[block.level], sheet.top, 0.14
    sheet.left, sheet.width, sheet.top = sheet.left + pad, sheet.width - 2 * pad, start + pad
    sheet.write(f"{block.symbol} {block.headline}", 10.5, colour, "bold")
    sheet.write(block.reason, 9, INK)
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
    details = [f" · {clip(bar.detail, most // 2)}" * bool(bar.detail) for bar in bars]
    labels = [clip(bar.label, most + 3 - cell_len(detail)) + detail for bar, detail in zip(bars, details, strict=True)]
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
            axes.plot(bar.interval, [row, row], color=INK, lw=1, marker="|", markersize=5, clip_on=False)
        axes.text(-left / inner, row, va="center", transform=beside, **lettering(label, 9, INK))
        axes.text(1 + right / inner, row, va="center", ha="right", transform=beside, **lettering(bar.text))
    axes.axvline(0, color=SOFT, lw=0.8, clip_on=False)
    axes.set(xlim=block.limits, ylim=(len(bars) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_visible(bool(block.axis))
    axes.xaxis.set_visible(bool(block.axis))
    _round_ticks(axes, inner)
    name_axes(axes, block.axis)
    sheet.write(block.rest, 8.5)


@draw.register
def _heat_map(block: blocks.HeatMap, sheet: Sheet) -> None:
    (rows, columns), height, width = block.cells.shape, block.rows[1], block.columns[1]
    tall = float(np.clip(6 * rows / columns, 0.45, 3.0))
    spare = max(0, (sheet.width - tall * max(1, columns / rows)) / 2)
    axes = sheet.axes(tall, left=max(spare, 0.55 * (rows > 1)), right=spare, below=0.6)
    peak, extent = block.peak or 1, (-0.5, width - 0.5, height - 0.5, -0.5)
    image = axes.imshow(
        block.cells, COLOURS, vmin=-peak, vmax=peak, aspect="auto", extent=extent, interpolation="nearest"
    )
    row, column = np.nonzero(block.cells <= -scales.FAINT * peak)
    x, y = (column + 0.5) * width / columns - 0.5, (row + 0.5) * height / rows - 0.5
    axes.plot(x, y, "_", color=INK, markersize=min(6, 200 / columns), markeredgewidth=0.6)
    axes.locator_params(integer=True)
    axes.yaxis.set_visible(rows > 1)
    name_axes(axes, block.columns[0], block.rows[0])
    if block.peak:
        _legend(block, sheet, image, " (marked −)")


def _legend(
    block: blocks.HeatMap | blocks.Picture | Network, sheet: Sheet, scale: ScalarMappable, marked: str = ""
) -> None:
    inset = min(1.8, sheet.width / 3.7)
    legend = sheet.axes(0.1, left=inset, right=inset, below=0.5)
    bar = sheet.figure.colorbar(scale, legend, orientation="horizontal")
    bar.outline.set_visible(False)
    ends = [-block.peak, 0, block.peak]
    legend.set_xticks(ends, [number(end).replace("-", "−") for end in ends])
    legend.set_xlim(-block.peak if block.sides[0] else 0, block.peak)
    name_axes(legend, f"← {block.sides[0]}{marked}     " * bool(block.sides[0]) + f"{block.sides[1]} →")


@draw.register
def _picture(block: blocks.Picture, sheet: Sheet) -> None:
    panels = [block.pixels, pictures.overlaid(block)] if block.peak else [block.pixels]
    (height, width), start, room = block.pixels.shape[:2], sheet.top, sheet.width / len(panels)
    tall = min(4.0, (room - 0.1) * height / width)
    for index, panel in reversed(list(enumerate(panels))):
        sheet.top = start
        axes = sheet.axes(tall, left=index * room, right=(len(panels) - 1 - index) * room, below=0.15)
        axes.imshow(panel, extent=(0, width, height, 0))
        axes.set_axis_off()
    for mark in reversed([mark for mark in block.marks if sheet.expert or not mark.minor]):
        colour, form = (scales.NEGATIVE, "square") if mark.value < 0 else (scales.POSITIVE, "round")
        for ink, thickness in (("white", 2.4), (colour, 1.2)) * (not mark.minor):
            lines = LineCollection(list(pictures.edges(mark.area)), colors=ink, linewidths=thickness, capstyle="round")
            axes.add_collection(lines, autolim=False)
        box = {"boxstyle": f"{form},pad=0.2", "facecolor": "white", "edgecolor": colour}
        axes.text(mark.x, mark.y, ha="center", va="center", bbox=box, **lettering(mark.text, 7.5, INK))
    if block.peak:
        _legend(block, sheet, ScalarMappable(Normalize(-block.peak, block.peak), COLOURS))
        sheet.write(f"The scale is in {block.axis}.", 8)


@draw.register
def _network(block: Network, sheet: Sheet) -> None:
    draw_network(block, sheet)
    if block.peak:
        _legend(block, sheet, ScalarMappable(Normalize(-block.peak, block.peak), COLOURS))
    for line in block.sentences()[:5]:
        sheet.write(line, 8.5, INK)


@draw.register
def _curves(block: blocks.Curves, sheet: Sheet) -> None:
    axes = sheet.axes(1.9, left=0.6, below=0.72)
    for index, (name, line) in enumerate(block.lines):
        style = ("-", "--", ":", "-.")[index % 4]
        colour = (scales.POSITIVE, scales.NEGATIVE, scales.NEUTRAL)[index % 3]
        axes.plot(block.x, line, style, color=colour, lw=1.8, label=clip(name, 40))
    legend = axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper right", bbox_to_anchor=(1.03, -0.22))
    for text in legend.get_texts():
        text.set(**font(text.get_text(), 8))
    axes.locator_params("x", integer=block.x.dtype.kind == "i", nbins=6)
    name_axes(axes, block.x_label, block.y_label)


@draw.register
def _scatter(block: blocks.Scatter, sheet: Sheet) -> None:
    axes = sheet.axes(1.9, left=0.6, below=0.5)
    axes.scatter(block.x, block.y, 12, scales.POSITIVE, alpha=0.55, linewidths=0)
    name_axes(axes, block.x_label, block.y_label)


@draw.register
def _swarm(block: blocks.Swarm, sheet: Sheet) -> None:
    labels = [clip(strip.label, int(sheet.width * 4.5)) for strip in block.strips]
    left, axis = 0.075 * max(map(cell_len, labels)) + 0.15, dots.swarm_axis(block)
    numbers = sheet.expert or block.plain_axis
    sheet.write(f"← {block.sides[0]}     " * bool(block.sides[0]) + f"{block.sides[1]} →", 8.5)
    axes = sheet.axes(0.34 * len(labels), left, below=0.48 if numbers else 0.1)
    beside = axes.get_yaxis_transform()
    for row, (strip, label) in enumerate(zip(block.strips, labels, strict=True)):
        _, y, colours = dots.pile(strip, axis)
        axes.scatter(strip.values, row + 0.5 - y / 100, 7, colours.tolist(), linewidths=0, rasterized=True)
        axes.text(-left / (sheet.width - left), row, va="center", transform=beside, **lettering(label, 9, INK))
    axes.axvline(0, color=SOFT, lw=0.8)
    axes.set(xlim=(axis.low, axis.high), ylim=(len(labels) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_visible(numbers)
    axes.xaxis.set_visible(numbers)
    _round_ticks(axes, sheet.width - left)
    name_axes(axes, block.axis)
    if block.shaded:
        key = sheet.axes(0.16, below=0.08)
        key.set(xlim=(0, sheet.width), ylim=(-1, 1))
        key.set_axis_off()
        shades = [*scales.SHADES, *[scales.UNSHADED] * block.unshaded]
        key.scatter([0.65, 0.76, 0.87, 0.98, 1.09, 1.7][: len(shades)], [0] * len(shades), 36, shades, linewidths=0)
        for place, text in ((0, "low value"), (1.19, "high"), (1.8, "category or missing" * block.unshaded)):
            key.text(place, 0, va="center", **lettering(text, 8))


@draw.register
def _trend(block: blocks.Trend, sheet: Sheet) -> None:
    plot, numbers = dots.Plot(block), sheet.expert or block.plain_axis
    sheet.write(f"↑ {block.sides[1]}" + f" ({block.axis})" * (numbers and not block.plain_axis), 8.5)
    axes = sheet.axes(1.7, left=0.45 * numbers, below=0.5)
    for kind, (x, y) in plot.dots.items():
        colour, marker = scales.POSITIVE if kind == "known" else SOFT, "s" if kind == "pinned" else "o"
        axes.scatter(x, y, 9, colour, marker=marker, alpha=0.55, linewidths=0, rasterized=True)
    axes.axhline(plot.up.place(0), color=SOFT, lw=0.8)
    axes.plot(*plot.line, color=INK, lw=1.3)
    for axis, ticks in ((axes.xaxis, plot.ticks), (axes.yaxis, plot.up.ticks() * numbers)):
        axis.set_ticks([place for place, _ in ticks], [text.replace("-", "−") for _, text in ticks])
    axes.set(xlim=(0, 100), ylim=(0, 100))
    name_axes(axes, clip(block.x_label, 45))


@draw.register
def _pieces(block: live.Pieces, sheet: Sheet) -> None:
    sheet.write(clip(block.text, 1500), 9, INK)


@draw.register
def _links(block: live.Links, sheet: Sheet) -> None:
    sheet.write(block.still.title, 9, INK)
    draw(block.still, sheet)


@draw.register
def _dial(block: live.Dial, sheet: Sheet) -> None:
    draw(block.bars, sheet)
    axes = sheet.axes(1.9, left=0.7, below=0.55)
    axes.loglog(*(10**powers for powers in block.curve), ".-", color=scales.POSITIVE, lw=1.8, markersize=3)
    name_axes(axes, "rank", "probability")


@draw.register
def _grid(block: live.Grid, sheet: Sheet) -> None:
    shown = min(6, len(block.header) - 1)
    axes = sheet.axes(0.2 * (len(block.rows) + 1), below=0.1)
    axes.set(xlim=(-1, shown), ylim=(len(block.rows) - 0.5, -1.5))
    axes.set_axis_off()
    for column, heading in enumerate((block.header[0], *block.header[-shown:]), -1):
        axes.text(column + 0.04, -1, va="center", **lettering(clip(heading, 16), 7.5))
    for row, (label, cells) in enumerate(block.rows):
        axes.text(-0.96, row, va="center", **lettering(label, 7.5))
        for column, cell in enumerate(cells[-shown:]):
            colour = to_rgba(scales.POSITIVE, 0.04 + 0.5 * cell.shade)
            axes.add_patch(Rectangle((column, row - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
            words = lettering(f"{clip(cell.text, 11)} {cell.note}", 7, INK, "bold" if cell.marked else "normal")
            axes.text(column + 0.04, row, va="center", **words)


@draw.register
def _atlas(block: live.Atlas, sheet: Sheet) -> None:
    side = min(5.0, sheet.width)
    axes = sheet.axes(side, left=(sheet.width - side) / 2, right=(sheet.width - side) / 2, below=0.1)
    axes.set(xlim=(0, 100), ylim=(0, 100))
    axes.set_axis_off()
    colours = [scales.SHADES[1 + group % 4] for group in block.groups]
    axes.scatter(block.places[:, 0], block.places[:, 1], 22, colours, linewidths=0)
    for (x, y), name in zip(block.places, block.names, strict=True):
        axes.text(x, y + 2, ha="center", **lettering(name.text, 7, INK, "bold" if name.marked else "normal"))
