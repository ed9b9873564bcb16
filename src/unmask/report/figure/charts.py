"""Draw the blocks that have axes: bars, swarms, plots and heat maps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from rich.cells import cell_len

from unmask.report import scales
from unmask.report.blocks import Bars, HeatMap, Plot, Swarm
from unmask.report.figure.canvas import COLOURS, INK, SOFT, Canvas, arrows, clip, draw, font, label_axes, put_text
from unmask.report.interactive import Temperature
from unmask.report.plot_layout import PlacedLine, PlotLayout, Ticks, heat_map_ticks, slanted, swarm_axis, swarm_dots
from unmask.report.words import minus, tick


def _text_width(texts: list[str]) -> float:
    """The inches that a column of texts needs."""
    return 0.075 * max(map(cell_len, texts)) + 0.15


def _labelled_rows(
    canvas: Canvas, labels: list[str], amounts: list[str], row_height: float, axis: scales.Axis, unit: str
) -> Axes:
    """Axes with a row for each label, and any amounts on the right. Without a unit, the axis is hidden."""
    left = _text_width(labels)
    right = _text_width(amounts) if amounts else 0
    width = canvas.width - left - right
    axes = canvas.axes(row_height * len(labels), left, right, below=0.48 if unit else 0.1)
    beside = axes.get_yaxis_transform()
    for row, label in enumerate(labels):
        put_text(axes, -left / width, row, label, 9, INK, transform=beside)
    for row, amount in enumerate(amounts):
        put_text(axes, 1 + right / width, row, amount, ha="right", transform=beside)
    axes.axvline(0, color=SOFT, lw=0.8, clip_on=False)
    ticks = axis.ticks(int(np.clip(2.5 * width, 2, 5)))
    places = [axis.low + place / 100 * (axis.high - axis.low) for place, _ in ticks]
    axes.set_xticks(places, [minus(text) for _, text in ticks])
    axes.set(xlim=(axis.low, axis.high), ylim=(len(labels) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_visible(bool(unit))
    axes.xaxis.set_visible(bool(unit))
    label_axes(axes, unit)
    return axes


@draw.register
def _bars(block: Bars, canvas: Canvas) -> None:
    most, labels = int(canvas.width * 5.5), []
    for bar in block.bars:
        detail = f" · {clip(bar.detail, most // 2)}" if bar.detail else ""
        detail = f" [{bar.tags}]{detail}" if bar.tags else detail
        labels.append(clip(bar.label, most + 3 - cell_len(detail)) + detail)
    if block.sides and block.sides[1]:
        canvas.write(arrows(block.sides), 8.5)
    amounts = [bar.text for bar in block.bars]
    axes = _labelled_rows(canvas, labels, amounts, 0.25, scales.Axis(*block.limits), block.axis)
    for row, bar in enumerate(block.bars):
        colour = scales.sign_colour(bar.value) if block.sides else scales.NEUTRAL
        axes.barh(row, bar.value, 0.6, color=to_rgba(colour, 0.15 if bar.muted else 1), edgecolor=colour, lw=0.6)
        if bar.interval:
            axes.plot(bar.interval, [row, row], color=INK, lw=1, marker="|", markersize=5, clip_on=False)
    canvas.write(block.rest, 8.5)


@draw.register
def _swarm(block: Swarm, canvas: Canvas) -> None:
    labels = [clip(strip.label, int(canvas.width * 4.5)) for strip in block.strips]
    axis = swarm_axis(block)
    canvas.write(arrows(block.sides), 8.5)
    axes = _labelled_rows(canvas, labels, [], 0.34, axis, block.axis if canvas.expert or block.plain_axis else "")
    for row, strip in enumerate(block.strips):
        _, y, colours = swarm_dots(strip, axis)
        axes.scatter(strip.values, row + 0.5 - y / 100, 7, colours.tolist(), linewidths=0, rasterized=True)
    if block.shaded:
        key = canvas.bare_axes(0.16, below=0.08, xlim=(0, canvas.width), ylim=(-1, 1))
        put_text(key, 0, 0, "low value", 8)
        key.scatter([0.65, 0.76, 0.87, 0.98, 1.09], [0] * 5, 36, list(scales.SHADES), linewidths=0)
        put_text(key, 1.19, 0, "high", 8)
        if block.unshaded:
            key.scatter(1.7, 0, 36, scales.UNSHADED, linewidths=0)
            put_text(key, 1.8, 0, "category or missing", 8)


def _slant_height(longest: int) -> float:
    """The further inches that slanted labels need."""
    return 0.055 * longest


def _set_ticks(axes: Axes, across: Ticks, upright: Ticks, slant: int) -> None:
    """Label axes that run from 0 to 100."""
    for axis, ticks in ((axes.xaxis, across), (axes.yaxis, upright)):
        axis.set_ticks([place for place, _ in ticks], [clip(tick(text), 40) for _, text in ticks])
        for text in axis.get_ticklabels():
            text.set(**font(text.get_text(), 8))
    for text in axes.get_xticklabels() if slant else ():
        text.set(rotation=55, ha="right", rotation_mode="anchor")


def _draw_line(axes: Axes, line: PlacedLine) -> None:
    colour = (scales.POSITIVE, scales.NEGATIVE, scales.NEUTRAL)[line.colour % 3]
    styles: dict[str, dict[str, Any]] = {
        "faint": {"color": SOFT, "lw": 0.6, "alpha": 0.25},
        "reference": {"color": SOFT, "lw": 0.8, "ls": "--"},
    }
    style = styles.get(line.style, {"color": colour, "lw": 1.8, "ls": ("-", "--", ":", "-.")[line.colour % 4]})
    if line.band:
        axes.fill(*line.band, color=colour, alpha=0.18, lw=0)
    for points in line.whiskers:
        axes.plot(*points, color=colour, lw=1.3)
    drawn = [axes.plot(*points, **style) for points in line.paths]
    if line.marks[0].size:
        drawn.append(axes.plot(*line.marks, "o", color=colour, markersize=4, clip_on=False))
    if line.name and drawn:
        drawn[0][0].set_label(clip(line.name, 40))


@draw.register
def _plot(block: Plot, canvas: Canvas) -> None:
    layout = PlotLayout(block)
    y_ticks = layout.y_ticks if canvas.expert or not block.expert_unit else []
    canvas.write(
        f"{block.y_label} ({block.expert_unit})" if canvas.expert and block.expert_unit else block.y_label, 8.5
    )
    left = _text_width([text for _, text in y_ticks]) if y_ticks else 0
    named, slant = sum(bool(line.name) for line in layout.lines), _slant_height(layout.slanted)
    axes = canvas.axes(1.7, left, below=0.5 + slant + 0.22 * -(-named // 2))
    for start, stop, height in layout.bars:
        axes.bar(start, height, stop - start, align="edge", color=to_rgba(SOFT, 0.3), edgecolor="white", lw=0.4)
    for kind, (x, y) in layout.dots.items():
        colour = scales.POSITIVE if kind == "known" else SOFT
        axes.scatter(x, y, 10, colour, marker="s" if kind == "pinned" else "o", alpha=0.55, lw=0, rasterized=True)
    if layout.trend:
        axes.axhline(layout.y_axis.place(0), color=SOFT, lw=0.8)
        axes.plot(*layout.trend, color=INK, lw=1.3)
    for line in layout.lines:
        _draw_line(axes, line)
    if named:
        corner = (1.03, -0.25 - slant / 1.7)
        legend = axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper right", bbox_to_anchor=corner)
        for entry in legend.get_texts():
            entry.set(**font(entry.get_text(), 8))
    _set_ticks(axes, layout.x_ticks, y_ticks, layout.slanted)
    axes.set(xlim=(0, 100), ylim=(0, 100))
    label_axes(axes, clip(block.x_label, 45))


@draw.register
def _heat_map(block: HeatMap, canvas: Canvas) -> None:
    rows, columns = block.cells.shape
    down, across = heat_map_ticks(block)
    slant = slanted(across) if block.column_labels else 0
    tall = float(np.clip(6 * rows / columns, 0.45, 3.0))
    spare = max(0, (canvas.width - tall * max(1, columns / rows)) / 2)
    left = max(spare, _text_width([text for _, text in down]) + 0.2) if rows > 1 else spare
    axes = canvas.axes(tall, left=left, right=spare, below=0.6 + _slant_height(slant))
    peak = block.peak or 1
    image = axes.imshow(
        block.cells, COLOURS, vmin=-peak, vmax=peak, aspect="auto", extent=(0, 100, 100, 0), interpolation="nearest"
    )
    for marked, marker in ((block.cells <= -scales.FAINT * peak, "_"), (np.isnan(block.cells), (2, 2, -45))):
        row, column = np.nonzero(marked)
        x, y = 100 * (column + 0.5) / columns, 100 * (row + 0.5) / rows
        axes.plot(x, y, ls="", marker=marker, color=INK, markersize=min(6, 200 / columns), markeredgewidth=0.6)
    _set_ticks(axes, across, down, slant)
    axes.yaxis.set_visible(rows > 1)
    label_axes(axes, block.columns[0], block.rows[0])
    if block.peak:
        canvas.colour_bar(block.peak, block.sides, image, " (marked −)")


@draw.register
def _temperature(block: Temperature, canvas: Canvas) -> None:
    draw(block.bars, canvas)
    axes = canvas.axes(1.9, left=0.7, below=0.55)
    axes.loglog(*(10**powers for powers in block.curve), ".-", color=scales.POSITIVE, lw=1.8, markersize=3)
    label_axes(axes, "rank", "probability")
