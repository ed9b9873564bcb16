"""What a page can hold. Blocks are plain data: they say what to show, and renderers decide how.

To add a kind of block, subclass `Block` and write `assets/<class name in lower case>.html`. The terminal
prints its `sentences()` and figures leave it out, until it registers with `terminal.draw` or `figure.draw`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from unmask.report.scales import MARKED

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
    #: Whether figures hold it too: a finding that no chart shows.
    drawn: bool = False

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
    #: Letters that tie it to other bars, and to marks on the input.
    tags: str = ""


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
        return [*rows, self.rest] if self.rest else rows


@dataclass(frozen=True)
class Run:
    """A stretch of text: scored, ordinary, never seen by the model, a remark in place of text left out, or a tag.

    A tag's letters tie the run before it to others.
    """

    text: str
    value: float | None = None
    role: Literal["text", "unseen", "gap", "tag"] = "text"
    #: In source code, the number of its line, from 1; None for a remark in place of lines that are left out.
    line: int | None = None


@dataclass(frozen=True, eq=False)
class Highlights(Block):
    """Text coloured by value. If its runs have line numbers, it is shown as a listing of source code."""

    runs: tuple[Run, ...]
    #: The size of value that gets the full colour; zero when there is no signal.
    peak: float
    #: What negative and positive values mean; the first is empty where none can be negative.
    sides: tuple[str, str]
    #: The unit of the values; empty where text is only marked or not.
    axis: str

    @property
    def digits(self) -> int:
        """The width of the line numbers; zero for text that is not source code."""
        return max((len(str(run.line)) for run in self.runs if run.line), default=0)

    def lines(self) -> Iterator[tuple[int | None, str, list[Run]]]:
        """Each line of source code: its number, up to three signs that give its value without colour, and its runs."""
        for line, group in groupby(self.runs, lambda run: run.line):
            runs = list(group)
            value = max((run.value or 0.0 for run in runs), key=abs)
            strength = sum(abs(value) / (self.peak or 1) >= least for least in (MARKED, 0.45, 0.75))
            yield line, ("+" if value > 0 else "-") * strength, runs


@dataclass(frozen=True, eq=False)
class HeatMap(Block):
    #: (rows, columns); a single row is drawn as a strip. A cell that is NaN is struck out, as having no data.
    cells: np.ndarray
    #: The name and the true length of the rows' and the columns' axis; one cell may stand for several places.
    rows: tuple[str, int]
    columns: tuple[str, int]
    peak: float
    sides: tuple[str, str]
    axis: str
    #: A label for each row or column of `cells`, in place of its number. Where they crowd, only some are shown.
    row_labels: tuple[str, ...] = ()
    column_labels: tuple[str, ...] = ()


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
class Arc:
    """A lettered curve that joins two places of a picture or a graph."""

    tag: str
    points: np.ndarray  # (count, 2): x and y

    @classmethod
    def between(cls, tag: str, start: np.ndarray, end: np.ndarray, centre: np.ndarray, bend: float = 0.9) -> "Arc":
        """A positive `bend` is toward `centre`, so that the arc stays in the drawing and hides no straight edge."""
        normal = (end - start)[::-1] * (1, -1)
        normal = normal if normal @ (centre - start) >= 0 else -normal
        along = np.linspace(0, 1, 17)[:, None]
        return cls(tag, start + along * (end - start) + along * (1 - along) * bend * normal)

    @property
    def middle(self) -> np.ndarray:
        return self.points[len(self.points) // 2]

    @property
    def svg_path(self) -> str:
        return "M" + "L".join(f"{x:.2f} {y:.2f}" for x, y in self.points)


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
    arcs: tuple[Arc, ...] = ()
    #: (height, width) booleans, where the rest is greyed out. The terminal draws only this area's shape.
    kept: np.ndarray | None = None


class Line(NamedTuple):
    #: For the legend, which leaves out a line without one.
    name: str
    #: (points,); for the style "faint", (lines, points).
    y: np.ndarray
    #: In place of the plot's x. A point whose x is NaN is drawn apart, as missing.
    x: np.ndarray | None = None
    #: (2, points): the ends of an interval at each point.
    band: np.ndarray | None = None
    #: "marked" has a dot on each point. "reference" is thin, grey and dashed.
    style: Literal["line", "marked", "faint", "reference"] = "line"


@dataclass(frozen=True, eq=False)
class Plot(Block):
    """Lines, dots or both."""

    #: For the dots, and for lines that have no x of their own. It may be empty.
    x: np.ndarray
    #: A pair is a `Line`'s name and y.
    lines: tuple[Line | tuple[str, np.ndarray], ...]
    x_label: str
    y_label: str
    #: The height of a dot at each x. Dots whose x is NaN are drawn apart, as missing.
    dots: np.ndarray | None = None
    #: (2, points): a line through the dots. With it, the y axis reaches zero.
    trend: np.ndarray | None = None
    #: The range of x that is drawn, if not all. Dots beyond it are pinned to its ends.
    limits: tuple[float, float] | None = None
    #: A unit of y that only experts know. With it, the plain view has no numbers on that axis.
    expert_unit: str = ""
    #: What the plot shows, in a sentence.
    finding: str = ""
    #: Where the data lie, drawn along the x axis: counts and bin edges, as from `np.histogram`.
    histogram: tuple[np.ndarray, np.ndarray] | None = None
    #: Names for x = 0, 1, 2... A line's points are then not joined.
    categories: tuple[str, ...] = ()
    #: Values of x and their labels, in place of round numbers.
    x_ticks: tuple[tuple[float, str], ...] = ()
    #: Values that the y axis must include.
    reach: tuple[float, ...] = ()

    @property
    def curves(self) -> list[tuple[Line, np.ndarray]]:
        """Each line and its x."""
        lines = [Line(*line) for line in self.lines]
        return [(line, self.x if line.x is None else line.x) for line in lines]

    def sentences(self) -> list[str]:
        return [self.finding] if self.finding else []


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
class Fold:
    heading: str
    detail: str
    blocks: tuple[Block, ...] = ()
    #: In place of blocks, the name of a file beside this page, to link to.
    file: str = ""


@dataclass(frozen=True, eq=False)
class Folds(Block):
    """Sections that open on demand, in place or as other pages. Where nothing can open, only their headings show."""

    folds: tuple[Fold, ...]
    #: A document's chapters: all are open, after a list of contents.
    chapters: bool = False

    def sentences(self) -> list[str]:
        return [f"{f.file}: {f.heading}" if f.file else f"{f.heading}: {f.detail}" for f in self.folds]


@dataclass(frozen=True)
class Piece:
    """A short text on a shaded ground: a token, or a table's cell."""

    text: str
    #: Shown beside a cell's text, and when a token is pointed at.
    note: str = ""
    #: From 0 to 1.
    shade: float = 0
    marked: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.note}"


@dataclass(frozen=True, eq=False)
class Table(Block):
    rows: tuple[tuple[str | Piece, ...], ...]
    #: Without a header, each row is a name and its value.
    header: tuple[str, ...] = ()
    #: Whether figures hold it too: a short table that is the result itself.
    drawn: bool = False

    @property
    def shaded(self) -> bool:
        return any(isinstance(cell, Piece) for row in self.rows for cell in row)

    def narrowed(self, columns: int) -> list[tuple[str | Piece, ...]]:
        """The header, if any, and the rows. A shaded table keeps its first column, and at most its last `columns`."""
        rows = [self.header, *self.rows] if self.header else list(self.rows)
        return [(row[0], *row[1:][-columns:]) for row in rows] if self.shaded else rows

    def sentences(self) -> list[str]:
        rows = [list(map(str, row)) for row in self.rows]
        if self.shaded:
            return [f"{row[0]}: {', '.join(row[1:])}" for row in rows]
        if self.header:
            return [", ".join(map(" ".join, zip(self.header, row, strict=True))) for row in rows]
        return [": ".join(row) for row in rows]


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
