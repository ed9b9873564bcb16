"""Where the dots of a swarm or a trend go, in a 100 by 100 box, for every renderer."""

import numpy as np

from unmask.report import scales
from unmask.report.blocks import Strip, Swarm, Trend
from unmask.report.scales import Axis

_GUTTER = 0.24  # the room for missing values, beside a trend's range of 1


def swarm_axis(block: Swarm) -> Axis:
    return Axis.around(np.hstack([0, *(strip.values for strip in block.strips)]), 0.02)


def pile(strip: Strip, axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each dot's place across and up, and its colour. A pile's height grows with the root of its dots."""
    x = _places(strip.values, axis)
    bins, y = x.astype(int), np.zeros(len(x))
    crowds = np.bincount(bins)
    for own in np.flatnonzero(crowds > 1):
        y[bins == own] = np.linspace(-1, 1, crowds[own]) * np.sqrt((crowds[own] - 1) / max(crowds.max(), 24))
    steps = np.minimum(strip.shades * len(scales.SHADES), len(scales.SHADES) - 1)
    colours = np.array([*scales.SHADES, scales.UNSHADED])[np.nan_to_num(steps, nan=-1).astype(int)]
    return x, 50 + 38 * y, colours


class Plot:
    """A trend's axes, and the places of its dots and line."""

    def __init__(self, block: Trend) -> None:
        known, missing = Axis.around(np.array(block.limits), 0.03), np.isnan(block.x)
        across = Axis(known.low, known.high + _GUTTER * (known.high - known.low) * missing.any())
        self.up = Axis.around(np.append(block.y, 0))
        self.line = _places(block.line[0], across), _places(block.line[1], self.up)
        ticks = across.ticks(6, whole=bool((np.floor(block.x) == block.x)[~missing].all()))
        self.ticks = [tick for tick in ticks if tick[0] <= across.place(known.high) - 4 * missing.any()]
        self.ticks += [(93.0, "missing")] * bool(missing.any())
        x, y = _places(np.clip(block.x, *block.limits), across), _places(block.y, self.up)
        x[missing] = 90 + 6 * (np.arange(missing.sum()) * 0.618 % 1)
        pinned = (block.x < block.limits[0]) | (block.x > block.limits[1])
        kinds = {"known": ~missing & ~pinned, "missing": missing, "pinned": pinned}
        self.dots = {kind: (x[own], y[own]) for kind, own in kinds.items() if own.any()}


def _places(values: np.ndarray, axis: Axis) -> np.ndarray:
    return 100 * ((values - axis.low) / (axis.high - axis.low))
