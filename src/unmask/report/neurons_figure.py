"""A small network in a figure."""

from typing import Any

from unmask.report.neurons import Neurons
from unmask.report.sheet import INK, SOFT, Sheet, clip, lettering
from unmask.report.words import number


def draw_neurons(block: Neurons, sheet: Sheet) -> None:
    axes = sheet.axes(0.4 * (block.rows + 0.6), below=0.1)
    axes.set(xlim=(0, 100), ylim=(block.rows, -0.6))
    axes.set_axis_off()
    middle: dict[str, Any] = {"ha": "center", "va": "center"}
    for wire in block.wires():
        across, down = zip(wire.start, wire.end, strict=True)
        style = "--" if wire.weight < 0 else "-"
        axes.plot(across, down, style, color=wire.colour, lw=0.5 + 2.5 * wire.share, alpha=0.3 + 0.6 * wire.share)
        if wire.label:
            box = {"facecolor": "white", "lw": 0, "pad": 1}
            x, y = (0.62 * start + 0.38 * end for start, end in (across, down))
            axes.text(x, y, bbox=box, **middle, **lettering(wire.label))
    for index, column in enumerate(block.columns):
        axes.text(block.place(index, 0)[0], -0.35, **middle, **lettering(column.heading, 8))
        for neuron, (name, value) in enumerate(zip(column.names, column.values, strict=True)):
            x, y = block.place(index, neuron)
            box = {"boxstyle": "round,pad=0.45,rounding_size=0.9", "facecolor": "white", "edgecolor": SOFT}
            axes.text(x, y, bbox=box, **middle, **lettering(number(value), 8.5, INK if value else SOFT))
            if index in (0, len(block.columns) - 1):
                shift, side, most = (5.5, "left", 14) if index else (-5.5, "right", 18)
                axes.text(x + shift, y, ha=side, va="center", **lettering(clip(name, most), 8.5, INK))
