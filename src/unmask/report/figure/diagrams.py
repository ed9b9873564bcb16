"""Draw the blocks that have no axes: pictures, graphs, small networks and token maps."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.patches import Circle

from unmask.report import pictures, scales
from unmask.report.blocks import Arc, Picture
from unmask.report.figure.canvas import INK, SOFT, Canvas, clip, draw, put_text
from unmask.report.graph import WIDTH, Network
from unmask.report.interactive import TokenMap
from unmask.report.neurons import Neurons
from unmask.report.words import number


def _draw_arcs(axes: Axes, arcs: tuple[Arc, ...]) -> None:
    for arc in arcs:
        axes.plot(*arc.points.T, color="white", lw=2.6, zorder=1.9, scalex=False, scaley=False)
        axes.plot(
            *arc.points.T,
            ":o",
            color=INK,
            lw=1.2,
            markersize=3,
            markevery=[0, -1],
            zorder=1.9,
            scalex=False,
            scaley=False,
        )
        box = {"boxstyle": "round,pad=0.2", "facecolor": INK, "edgecolor": "white"}
        put_text(axes, arc.middle[0], arc.middle[1], arc.tag, 7, "white", "bold", ha="center", bbox=box)


@draw.register
def _picture(block: Picture, canvas: Canvas) -> None:
    panels = [block.pixels, pictures.overlaid(block)] if block.peak else [block.pixels]
    height, width = block.pixels.shape[:2]
    start, panel_width = canvas.top, canvas.width / len(panels)
    tall = min(4.0, (panel_width - 0.1) * height / width)
    for index, panel in reversed(list(enumerate(panels))):  # the marks go on the first panel, so it comes last
        canvas.top = start
        axes = canvas.axes(tall, index * panel_width, (len(panels) - 1 - index) * panel_width, below=0.15)
        axes.imshow(panel, extent=(0, width, height, 0))
        axes.set_axis_off()
    _draw_arcs(axes, block.arcs)
    for mark in reversed([mark for mark in block.marks if canvas.expert or not mark.minor]):
        colour = scales.sign_colour(mark.value)
        if not mark.minor:
            edges = list(pictures.edges(mark.area))
            for ink, thickness in (("white", 2.4), (colour, 1.2)):
                axes.add_collection(LineCollection(edges, colors=ink, linewidths=thickness, capstyle="round"), False)
        shape = "square" if mark.value < 0 else "round"
        box = {"boxstyle": f"{shape},pad=0.2", "facecolor": "white", "edgecolor": colour}
        put_text(axes, mark.x, mark.y, mark.text, 7.5, INK, ha="center", bbox=box)
    if block.peak:
        canvas.colour_bar(block.peak, block.sides)
        canvas.write(f"The scale is in {block.axis}.", 8)


@draw.register
def _network(block: Network, canvas: Canvas) -> None:
    width = min(canvas.width, 4.6 * WIDTH / block.height)
    radius = block.radius * 72 * width / WIDTH  # in points
    inset = (canvas.width - width) / 2
    axes = canvas.bare_axes(width * block.height / WIDTH, inset, xlim=(0, WIDTH), ylim=(block.height, 0))
    for index in block.strongest_last:
        share = block.share(block.link_values[index])
        colour = to_rgba(scales.sign_colour(share) if share else SOFT, 0.4 + 0.6 * abs(share))
        thickness = radius * (0.1 + 0.55 * abs(share))
        dashes = (0, (1.6, 0.7)) if share < 0 else "-"
        axes.plot(*block.places[block.links[index]].T, color=colour, lw=thickness, ls=dashes, zorder=1)
    _draw_arcs(axes, block.arcs)
    for index, (x, y) in enumerate(block.places):
        share = block.share(block.node_values[index])
        hue = scales.sign_colour(share) if share else SOFT
        fill = tuple(1 - (1 - np.array(to_rgb(hue))) * 0.68 * abs(share))
        rim = {"ec": INK, "lw": radius * 0.3} if index == block.focus else {"ec": hue, "lw": radius * 0.1}
        axes.add_patch(Circle((x, y), block.radius, fc=fill, ls="--" if share < 0 else "-", zorder=2, **rim))
        for text, size, down in block.node_text(index):
            put_text(axes, x, y + down * block.radius, text, radius * size, INK, ha="center")
    if block.peak and block.axis:
        canvas.colour_bar(block.peak, block.sides)
    for line in block.sentences()[:5]:
        canvas.write(line, 8.5, INK)


@draw.register
def _neurons(block: Neurons, canvas: Canvas) -> None:
    axes = canvas.bare_axes(0.4 * (block.rows + 0.6), xlim=(0, 100), ylim=(block.rows, -0.6))
    for link in block.connections():
        xs, ys = zip(link.start, link.end, strict=True)
        style = "--" if link.weight < 0 else "-"
        axes.plot(xs, ys, style, color=link.colour, lw=0.5 + 2.5 * link.share, alpha=0.3 + 0.6 * link.share)
        if link.label:
            x, y = (0.62 * start + 0.38 * end for start, end in (xs, ys))
            put_text(axes, x, y, link.label, ha="center", bbox={"facecolor": "white", "lw": 0, "pad": 1})
    box = {"boxstyle": "round,pad=0.45,rounding_size=0.9", "facecolor": "white", "edgecolor": SOFT}
    for index, column in enumerate(block.columns):
        put_text(axes, block.place(index, 0)[0], -0.35, column.heading, 8, ha="center")
        for neuron, (name, value) in enumerate(zip(column.names, column.values, strict=True)):
            x, y = block.place(index, neuron)
            put_text(axes, x, y, number(value), 8.5, INK if value else SOFT, ha="center", bbox=box)
            if index == 0:
                put_text(axes, x - 5.5, y, clip(name, 18), 8.5, INK, ha="right")
            elif index == len(block.columns) - 1:
                put_text(axes, x + 5.5, y, clip(name, 14), 8.5, INK)


@draw.register
def _token_map(block: TokenMap, canvas: Canvas) -> None:
    side, places = min(5.0, canvas.width), block.places
    axes = canvas.bare_axes(side, (canvas.width - side) / 2, xlim=(0, 100), ylim=(0, 100))
    colours = [scales.SHADES[1 + group % 4] for group in block.groups]
    axes.scatter(places[:, 0], places[:, 1], 22, colours, linewidths=0)
    for (x, y), name in zip(places, block.names, strict=True):
        put_text(axes, x, y + 2, name.text, 7, INK, "bold" if name.marked else "normal", ha="center", va="baseline")
