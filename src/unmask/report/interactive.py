"""Blocks that respond to the reader. Most need the page's one script, and show their first state without it."""

import base64
from dataclasses import dataclass

import numpy as np

from unmask.report.blocks import Bars, Block, HeatMap, Piece
from unmask.report.scales import Axis

#: A link is three bytes on the page: twelve bits for the piece that it points to, and twelve for its weight.
MOST_LINKED = 4096
_LINE = 4.2  # the height of a named point, in hundredths of a token map


@dataclass(frozen=True, eq=False)
class Links:
    """Weighted links from each token to earlier ones, in several views. The first view opens."""

    #: What the two menus choose, and for each view its entry in both.
    menus: tuple[str, str]
    views: tuple[tuple[str, str], ...]
    #: The order of the views in the menus.
    order: tuple[int, ...]
    #: (views, pieces, links), strongest first. A piece's weights would sum to one if all were here.
    targets: np.ndarray
    weights: np.ndarray
    #: The first view, for a figure.
    still: HeatMap

    def packed(self) -> str:
        links = self.targets.astype(np.uint32) << 12 | np.rint(self.weights * 4095).astype(np.uint32)
        return base64.b64encode(links.astype(">u4").reshape(-1, 1).view(np.uint8)[:, 1:].tobytes()).decode()


@dataclass(frozen=True, eq=False)
class Tokens(Block):
    """Tokens to point at. Each shows its note or, with `links`, the tokens that it links to."""

    pieces: tuple[Piece, ...]
    #: What stands for the tokens where nothing can be pointed at.
    text: str = ""
    #: What the shades and marks mean.
    key: str = ""
    links: Links | None = None

    def sentences(self) -> list[str]:
        return [self.text] if self.text else []


@dataclass(frozen=True, eq=False)
class Temperature(Block):
    """A distribution over ranked choices, and a slider for its temperature."""

    #: The likeliest choices, at the stop where the slider starts.
    bars: Bars
    #: Some ranks, from 1 on and with all those of `bars`, and their logits less the largest.
    ranks: np.ndarray
    logits: np.ndarray
    #: For each stop: the temperature, the log of the likeliest choice's probability, and the entropy in bits.
    stops: tuple[tuple[float, float, float], ...]
    start: int

    @property
    def axes(self) -> tuple[Axis, Axis]:
        """In powers of ten."""
        return Axis(0, max(1, float(np.log10(self.ranks[-1])))), Axis(-12, 0)

    @property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """In powers of ten, as far as it lies on the axes."""
        temperature, peak, _ = self.stops[self.start]
        heights = (self.logits / max(temperature, 1e-9) + peak) / np.log(10)
        seen = heights >= self.axes[1].low
        return np.log10(self.ranks[seen]), heights[seen]

    def sentences(self) -> list[str]:
        return self.bars.sentences()


@dataclass(frozen=True, eq=False)
class TokenMap(Block):
    """Named points in groups, on a plane whose axes mean nothing. A marked point leads its group."""

    names: tuple[Piece, ...]
    groups: tuple[int, ...]
    points: np.ndarray  # (names, 2)

    @property
    def places(self) -> np.ndarray:
        """From 0 to 100, on one scale both ways. Points whose names would overlap are eased apart, up and down."""
        centred = self.points - (self.points.max(0) + self.points.min(0)) / 2
        across, up = (50 + 38 * centred / (np.abs(centred).max() or 1)).T
        halves = 0.8 * np.array([len(name.text) for name in self.names])
        beside = np.abs(across[:, None] - across) < halves[:, None] + halves
        for _ in range(100):
            ranks = up.argsort().argsort()
            overlaps = beside * np.maximum(0, _LINE - np.abs(up[:, None] - up))
            up = (up + (overlaps * np.sign(ranks[:, None] - ranks)).sum(1) / 4).clip(3, 94)
        return np.column_stack([across, up]).round(1)
