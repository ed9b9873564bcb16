"""Where the dots and lines of a swarm or a plot go, in a 100 by 100 box, for every renderer."""

from typing import NamedTuple

import numpy as np

from unmask.report import scales
from unmask.report.blocks import HeatMap, Line, Plot, Strip, Swarm
from unmask.report.scales import Axis
from unmask.report.words import in_column, label

_GUTTER = 0.24  # the width for missing values, beside a range of 1
_MISSING = 93.0  # its centre
_HISTOGRAM = 14  # the height of the tallest bar
_ACROSS = 40  # characters that fit along an axis of half the page
_LONGEST_LABEL = 18

Points = tuple[np.ndarray, np.ndarray]
Ticks = list[tuple[float, str]]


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


def slanted(ticks: Ticks) -> int:
    """The length of the longest label, if the labels must slant to fit across an axis; else zero."""
    longest = max((len(text) for _, text in ticks), default=0)
    return longest if (longest + 1) * len(ticks) > _ACROSS else 0


def label_ticks(labels: tuple[str, ...], most: int = 16) -> Ticks:
    """A tick at the centre of each of equal cells, or of every few where there are more than `most`."""
    shown = range(0, len(labels), -(-len(labels) // most))
    return [(round(100 * (i + 0.5) / len(labels), 2), label(labels[i], _LONGEST_LABEL)) for i in shown]


def heat_map_ticks(block: HeatMap) -> tuple[Ticks, Ticks]:
    """Down the rows and across the columns."""
    down, across = (
        label_ticks(labels, most) if labels else Axis(-0.5, length - 0.5).ticks(whole=True)
        for labels, (_, length), most in ((block.row_labels, block.rows, 24), (block.column_labels, block.columns, 16))
    )
    return down, across


class PlacedLine(NamedTuple):
    name: str
    style: str
    #: Among the lines that take a colour.
    colour: int
    paths: list[Points]
    marks: Points
    #: The outline of the interval of the joined points.
    band: Points | None
    #: The interval of each point that is not joined.
    whiskers: list[Points]


class PlotLayout:
    """A plot's ticks, and the coordinates of its lines, trend, dots and histogram."""

    def __init__(self, block: Plot) -> None:
        curves = block.curves
        every_x = np.hstack([block.x, *(x for _, x in curves)])
        known_x = every_x[~np.isnan(every_x)]
        missing = len(known_x) < len(every_x)
        if block.categories:
            low, high = -0.5, len(block.categories) - 0.5
        else:
            low, high = block.limits or (known_x.min(), known_x.max())
        margin = 0 if block.dots is None else 0.03 if block.limits else 0.05
        known = Axis.around(np.array([low, high]), margin)
        self.x_axis = x_axis = Axis(known.low, known.high + (_GUTTER * (known.high - known.low) if missing else 0))

        drawn = [block.dots, block.reach, *(part for line, _ in curves for part in (line.y, line.band))]
        heights = np.hstack([np.ravel(part) for part in drawn if part is not None])
        y_axis = Axis.around(heights if block.trend is None else np.append(heights, 0))
        self.y_ticks = y_axis.ticks()
        self.bars: list[tuple[float, float, float]] = []  # left, right, height
        if block.histogram:  # it gets a strip of its own, beneath the lines
            counts, edges = block.histogram[0], x_axis.places(np.clip(block.histogram[1], low, high))
            bars = zip(edges[:-1], edges[1:], _HISTOGRAM * counts / max(counts.max(), 1e-300), strict=True)
            self.bars = [(left, right, max(height, 0.6)) for left, right, height in bars if height]
            y_axis = Axis(y_axis.high - (y_axis.high - y_axis.low) * 100 / (100 - _HISTOGRAM), y_axis.high)
            self.y_ticks = [(round(_HISTOGRAM + at * (1 - _HISTOGRAM / 100), 2), text) for at, text in self.y_ticks]
        self.y_axis = y_axis

        if block.categories:
            self.x_ticks = label_ticks(block.categories, 24)
        elif block.x_ticks:
            self.x_ticks = [(x_axis.place(value), label(text, _LONGEST_LABEL)) for value, text in block.x_ticks]
        else:
            ticks = x_axis.ticks(
                7 if block.histogram else 5 if block.trend is None else 6,
                whole=bool((np.floor(known_x) == known_x).all()),
            )
            self.x_ticks = [(place, in_column(text, block.x_label)) for place, text in ticks]
        if missing:
            self.x_ticks = [tick for tick in self.x_ticks if tick[0] <= x_axis.place(known.high) - 4]
            self.x_ticks.append((_MISSING, "missing"))
        self.slanted = slanted(self.x_ticks) if block.categories or block.x_ticks else 0

        colours = np.cumsum([line.style in ("line", "marked") for line, _ in curves]) - 1
        self.lines = [
            self._place(line, np.clip(x, low, high), max(colour, 0), not block.categories)
            for (line, x), colour in zip(curves, colours, strict=True)
        ]
        self.trend = None if block.trend is None else (x_axis.places(block.trend[0]), y_axis.places(block.trend[1]))
        self.dots: dict[str, Points] = {}
        if block.dots is not None:
            x, apart = x_axis.places(np.clip(block.x, low, high)), np.isnan(block.x)
            x[apart] = _MISSING - 3 + 6 * (np.arange(apart.sum()) * 0.618 % 1)
            pinned = (block.x < low) | (block.x > high)
            masks = {"known": ~apart & ~pinned, "missing": apart, "pinned": pinned}
            self.dots = {kind: (x[mask], y_axis.places(block.dots[mask])) for kind, mask in masks.items() if mask.any()}

    def _place(self, line: Line, values: np.ndarray, colour: int, continuous: bool) -> PlacedLine:
        x, y = np.nan_to_num(self.x_axis.places(values), nan=_MISSING), self.y_axis.places(np.atleast_2d(line.y))
        main = line.style in ("line", "marked")
        joined = ~np.isnan(values) & (continuous or not main)
        joined &= joined.sum() > 1
        marked = (~joined | (line.style == "marked")) & main
        band, whiskers = None, []
        if line.band is not None:
            ends = self.y_axis.places(np.asarray(line.band))
            whiskers = [(x[[i, i]], ends[:, i]) for i in np.flatnonzero(~joined)]
            if joined.any():
                band = np.r_[x[joined], x[joined][::-1]], np.r_[ends[0, joined], ends[1, joined][::-1]]
        paths = [(x[joined], row[joined]) for row in y] if joined.any() else []
        return PlacedLine(line.name, line.style, colour, paths, (x[marked], y[0, marked]), band, whiskers)
