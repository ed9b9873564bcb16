"""A graph with its nodes and edges coloured by their values, and walks that light up."""

from dataclasses import dataclass

import numpy as np

from unmask.report.blocks import Arc, Block
from unmask.report.scales import FAINT

#: The drawing's width; nodes are sized in the same unit.
WIDTH = 100


@dataclass(frozen=True)
class Walk:
    #: Places among the network's nodes, without the steps that stay.
    stops: tuple[int, ...]
    label: str
    value: float
    text: str


@dataclass(frozen=True, eq=False)
class Network(Block):
    #: (nodes, 2), from the top left corner of a box of WIDTH by `height`.
    places: np.ndarray
    height: float
    radius: float
    #: For each node: its type or "" and its number, to write in it; what it is called in full, and its value or NaN.
    marks: tuple[tuple[str, str], ...]
    names: tuple[str, ...]
    node_values: np.ndarray
    #: (edges, 2) places among the nodes, and each edge's value or NaN.
    links: np.ndarray
    link_values: np.ndarray
    peak: float
    sides: tuple[str, str]
    #: The unit of the values; empty where nodes and edges are only marked or not.
    axis: str
    focus: int | None = None
    walks: tuple[Walk, ...] = ()
    arcs: tuple[Arc, ...] = ()

    def share(self, value: float) -> float:
        """From -1 to 1; zero for no value, and for one that is too faint to see."""
        share = 0.0 if np.isnan(value) else float(value) / (self.peak or 1)
        return round(share, 2) if abs(share) >= FAINT else 0.0

    @property
    def strongest_last(self) -> list[int]:
        return np.argsort(np.nan_to_num(np.abs(self.link_values)), kind="stable").tolist()

    def node_text(self, node: int) -> list[tuple[str, float, float]]:
        """The lines of text in a node: each one's size, and how far down from the middle it lies, in radii."""
        kind, number = self.marks[node]
        lines = [(kind, 0.85, -0.2), (number, 0.5, 0.52)] if kind else [(number, 0.95, 0.0)]
        return [(text, min(size, (3 - 2 * abs(down)) / (len(text) + 0.3)), down) for text, size, down in lines]

    def svg_path(self, stops: tuple[int, ...] | np.ndarray) -> str:
        """An SVG path through nodes. For one node it is a dot."""
        return "M" + "L".join(f"{x:.2f} {y:.2f}" for x, y in self.places[list(stops)]) + "h.001"

    def sentences(self) -> list[str]:
        return [f"Walk {walk.label}: {walk.text}" for walk in self.walks]
