"""What a page can hold. Blocks are plain data: they say what to show, and renderers decide how.

To add a kind of block, subclass `Block` and write `assets/<class name in lower case>.html`. The terminal
prints its `sentences()` and figures leave it out, until it registers with `terminal.draw` or `figure.draw`.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Audience = Literal["plain", "expert"]
AUDIENCES: tuple[Audience, ...] = ("plain", "expert")


@dataclass(frozen=True, eq=False, kw_only=True)
class Block:
    title: str = ""
    #: How to read the block, shown beneath it.
    caption: str = ""
    #: The one view that shows the block; None for both.
    audience: Audience | None = None
    #: May share its row with a neighbour.
    half: bool = False

    def sentences(self) -> list[str]:
        """The content as lines of text, where words can carry it."""
        return []


@dataclass(frozen=True, eq=False)
class Prose(Block):
    paragraphs: tuple[str, ...]
    #: The page's main message, set larger.
    lead: bool = False
    #: Introduces the charts that follow, so it is left out where they are.
    aside: bool = False

    def sentences(self) -> list[str]:
        return [] if self.aside else list(self.paragraphs)


@dataclass(frozen=True, eq=False)
class Verdict(Block):
    level: Literal["good", "caution", "bad", "unknown"]
    headline: str
    reason: str

    @property
    def symbol(self) -> str:
        return {"good": "✓", "caution": "!", "bad": "✗", "unknown": "?"}[self.level]

    def sentences(self) -> list[str]:
        return [f"{self.headline}. {self.reason}"]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    #: The value as the reader should see it.
    text: str
    detail: str = ""
    interval: tuple[float, float] | None = None
    #: Drawn hollow: in doubt, or there only for comparison.
    muted: bool = False


@dataclass(frozen=True, eq=False)
class Bars(Block):
    bars: tuple[Bar, ...]
    #: What negative and positive values mean; empty if the title says. None for amounts that take no side.
    sides: tuple[str, str] | None = None
    #: The unit of the values; empty when only their relative size should be read.
    axis: str = ""
    #: Values that the axis must reach.
    reach: tuple[float, ...] = ()
    #: A line on what has no bar of its own.
    rest: str = ""

    @property
    def limits(self) -> tuple[float, float]:
        ends = [0.0, *self.reach, *(end for bar in self.bars for end in (bar.value, *(bar.interval or ())))]
        return (min(ends), max(ends)) if any(ends) else (0.0, 1.0)

    def sentences(self) -> list[str]:
        rows = [f"{bar.label}{f' ({bar.detail})' if bar.detail else ''}: {bar.text}" for bar in self.bars]
        return rows + [self.rest] * bool(self.rest)


@dataclass(frozen=True)
class Run:
    """A stretch of text: scored, ordinary, never seen by the model, or a remark in place of text left out."""

    text: str
    value: float | None = None
    role: Literal["text", "unseen", "gap"] = "text"


@dataclass(frozen=True, eq=False)
class Highlights(Block):
    runs: tuple[Run, ...]
    #: The size of value that gets the full colour; zero when there is no signal.
    peak: float
    #: What negative and positive values mean; the first is empty where none can be negative.
    sides: tuple[str, str]
    #: The unit of the values; empty where text is only marked or not.
    axis: str


@dataclass(frozen=True, eq=False)
class HeatMap(Block):
    #: (rows, columns); a single row is drawn as a strip.
    cells: np.ndarray
    #: The name and the true length of the rows' and the columns' axis; one cell may stand for several places.
    rows: tuple[str, int]
    columns: tuple[str, int]
    peak: float
    sides: tuple[str, str]
    axis: str


@dataclass(frozen=True, eq=False)
class Mark:
    """A numbered area of a picture."""

    text: str
    value: float
    area: np.ndarray  # (height, width) booleans
    #: Where the number goes, in pixels from the top left corner.
    x: float
    y: float
    #: Numbered only for experts, and not outlined.
    minor: bool = False


@dataclass(frozen=True, eq=False)
class Picture(Block):
    """A picture and, where there is a signal, a heat map over a copy of it."""

    pixels: np.ndarray  # (height, width, 3) bytes
    #: For a reader who cannot see it.
    description: str
    heat: np.ndarray | None = None
    #: The size of value at which the scale ends; zero when there is no signal.
    peak: float = 0
    sides: tuple[str, str] = ("", "")
    axis: str = ""
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True, eq=False)
class Curves(Block):
    x: np.ndarray
    lines: tuple[tuple[str, np.ndarray], ...]
    x_label: str
    y_label: str


@dataclass(frozen=True, eq=False)
class Scatter(Block):
    x: np.ndarray
    y: np.ndarray
    x_label: str
    y_label: str


@dataclass(frozen=True, eq=False)
class Strip:
    label: str
    values: np.ndarray
    #: For each dot, from 0 (low) to 1 (high); NaN for one that has no place on that scale.
    shades: np.ndarray


@dataclass(frozen=True, eq=False)
class Swarm(Block):
    """Rows of dots along one axis, piled up where they crowd."""

    strips: tuple[Strip, ...]
    sides: tuple[str, str]
    axis: str
    #: Whether the plain view shows the axis's numbers too.
    plain_axis: bool

    @property
    def shaded(self) -> bool:
        return not all(np.isnan(strip.shades).all() for strip in self.strips)

    @property
    def unshaded(self) -> bool:
        return any(np.isnan(strip.shades).any() for strip in self.strips)


@dataclass(frozen=True, eq=False)
class Trend(Block):
    """Signed values against an amount, which may be missing (NaN) or lie far out."""

    x: np.ndarray
    y: np.ndarray
    #: The range of x that is drawn. Dots beyond it are pinned to its ends.
    limits: tuple[float, float]
    #: (2, points): the course of the mean.
    line: np.ndarray
    x_label: str
    sides: tuple[str, str]
    axis: str
    plain_axis: bool
    #: What the chart shows, in a sentence, if it can be said.
    finding: str = ""

    def sentences(self) -> list[str]:
        return [self.finding] * bool(self.finding)


@dataclass(frozen=True, eq=False)
class Fold:
    heading: str
    detail: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True, eq=False)
class Folds(Block):
    """Sections that open on demand. Where nothing can open, only their headings show."""

    folds: tuple[Fold, ...]

    def sentences(self) -> list[str]:
        return [f"{fold.heading}: {fold.detail}" for fold in self.folds]


@dataclass(frozen=True, eq=False)
class Table(Block):
    rows: tuple[tuple[str, ...], ...]
    #: Without a header, each row is a name and its value.
    header: tuple[str, ...] = ()
    #: Whether figures hold it too: a short table that is the result itself.
    drawn: bool = False

    def sentences(self) -> list[str]:
        if not self.header:
            return [": ".join(row) for row in self.rows]
        return [", ".join(map(" ".join, zip(self.header, row, strict=True))) for row in self.rows]


@dataclass(frozen=True, eq=False)
class Page:
    """A whole report. Titles, captions and sentences may mark users' text with `words.name`."""

    title: str
    blocks: tuple[Block, ...]
    #: A few words above the title on what the page is about.
    subject: str = ""
    subtitle: str = ""

    def view(self, audience: Audience) -> list[Block]:
        return [block for block in self.blocks if block.audience in (None, audience)]
