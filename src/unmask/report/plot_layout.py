"""Where the dots and lines of a swarm or a plot go, in a 100 by 100 box, for every renderer."""

import numpy as np

from unmask.report import scales
from unmask.report.blocks import Plot, Strip, Swarm
from unmask.report.scales import Axis
from unmask.report.words import in_column

_GUTTER = 0.24  # the width for missing values, beside a range of 1


def swarm_axis(block: Swarm) -> Axis:
    return Axis.around(np.hstack([0, *(strip.values for strip in block.strips)]), 0.02)


def swarm_dots(strip: Strip, axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each dot's x, y and colour. A bin's height grows with the square root of its count."""
    x = axis.places(strip.values)
    bins, y = x.astype(int), np.zeros(len(x))
    counts = np.bincount(bins)
    for index in np.flatnonzero(counts > 1):
        y[bins == index] = np.linspace(-1, 1, counts[index]) * np.sqrt((counts[index] - 1) / max(counts.max(), 24))
    steps = np.minimum(strip.shades * len(scales.SHADES), len(scales.SHADES) - 1)
    colours = np.array([*scales.SHADES, scales.UNSHADED])[np.nan_to_num(steps, nan=-1).astype(int)]
    return x, 50 + 38 * y, colours


class PlotLayout:
    """A plot's ticks, and the coordinates of its lines, trend and dots."""

    def __init__(self, block: Plot) -> None:
        missing = np.isnan(block.x)
        low, high = block.limits or (block.x.min(), block.x.max())
        margin = 0 if block.dots is None else 0.03 if block.limits else 0.05
        known = Axis.around(np.array([low, high]), margin)
        gutter = _GUTTER * (known.high - known.low) if missing.any() else 0
        x_axis = Axis(known.low, known.high + gutter)
        heights = np.hstack([line for _, line in block.lines]) if block.dots is None else block.dots
        self.y_axis = y_axis = Axis.around(heights if block.trend is None else np.append(heights, 0))

        whole = bool((np.floor(block.x) == block.x)[~missing].all())
        ticks = x_axis.ticks(5 if block.trend is None else 6, whole)
        self.x_ticks = [(place, in_column(text, block.x_label)) for place, text in ticks]
        if missing.any():
            self.x_ticks = [tick for tick in self.x_ticks if tick[0] <= x_axis.place(known.high) - 4]
            self.x_ticks.append((93.0, "missing"))

        x = x_axis.places(np.clip(block.x, low, high))
        x[missing] = 90 + 6 * (np.arange(missing.sum()) * 0.618 % 1)
        self.lines = [(name, x, y_axis.places(line)) for name, line in block.lines]
        self.trend = None if block.trend is None else (x_axis.places(block.trend[0]), y_axis.places(block.trend[1]))
        self.dots: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        if block.dots is not None:
            pinned = (block.x < low) | (block.x > high)
            masks = {"known": ~missing & ~pinned, "missing": missing, "pinned": pinned}
            self.dots = {kind: (x[mask], y_axis.places(block.dots[mask])) for kind, mask in masks.items() if mask.any()}
