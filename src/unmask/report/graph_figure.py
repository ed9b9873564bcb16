"""Draw a graph in a figure."""

import numpy as np
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.patches import Circle

from unmask.report import scales
from unmask.report.graph import WIDTH, Network
from unmask.report.sheet import INK, SOFT, Sheet, lettering


def draw_network(block: Network, sheet: Sheet) -> None:
    wide = min(sheet.width, 4.6 * WIDTH / block.height)
    spare, radius = (sheet.width - wide) / 2, block.radius * 72 * wide / WIDTH  # in points
    axes = sheet.axes(wide * block.height / WIDTH, spare, spare, below=0.1)
    axes.set(xlim=(0, WIDTH), ylim=(block.height, 0))
    axes.set_axis_off()
    for index in block.strongest_last:
        share = block.share(block.link_values[index])
        colour, thickness = to_rgba(_colour(share), 0.4 + 0.6 * abs(share)), radius * (0.1 + 0.55 * abs(share))
        line = (0, (1.6, 0.7)) if share < 0 else "-"
        axes.plot(*block.places[block.links[index]].T, color=colour, lw=thickness, ls=line, zorder=1)
    for index, (x, y) in enumerate(block.places):
        share, focus = block.share(block.node_values[index]), index == block.focus
        fill = tuple(1 - (1 - np.array(to_rgb(_colour(share)))) * 0.68 * abs(share))
        rim = {"ec": INK if focus else _colour(share), "lw": radius * (0.3 if focus else 0.1)}
        axes.add_patch(Circle((x, y), block.radius, fc=fill, ls="--" if share < 0 else "-", zorder=2, **rim))
        for text, size, down in block.lettering(index):
            axes.text(x, y + down * block.radius, ha="center", va="center", **lettering(text, radius * size, INK))


def _colour(share: float) -> str:
    return scales.NEGATIVE if share < 0 else scales.POSITIVE if share else SOFT
