"""Source code with line numbers and values, as a block, and its form in a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import RenderableType
from rich.text import Text

from unmask.report import scales, terminal
from unmask.report.blocks import Audience, Block, Prose, Run
from unmask.report.words import printable

_MARKED = 0.15  # of the peak


@dataclass(frozen=True)
class Line:
    #: From 1; None for a remark in place of lines that are left out.
    number: int | None
    runs: tuple[Run, ...]

    @property
    def value(self) -> float:
        """That of its strongest part."""
        return max((run.value or 0.0 for run in self.runs), key=abs, default=0.0)


@dataclass(frozen=True, eq=False)
class Source(Block):
    lines: tuple[Line, ...]
    #: The size of value that gets the full colour; zero when there is no signal.
    peak: float
    sides: tuple[str, str]
    axis: str

    @property
    def digits(self) -> int:
        return len(str(max(line.number or 0 for line in self.lines)))

    def sign(self, line: Line) -> str:
        """Up to three marks for the margin, so that the values read without colour."""
        share = abs(line.value) / (self.peak or 1)
        return "-+"[line.value > 0] * sum(share >= least for least in (_MARKED, 0.45, 0.75))


@terminal.draw.register
def _source(block: Source, width: int, audience: Audience) -> Iterator[RenderableType]:
    for line in block.lines:
        shown = Text.assemble((block.sign(line).rjust(3), _style(line.value, block.peak)), no_wrap=True)
        shown.append(f" {line.number or '':>{block.digits}} │ ", "dim")
        for run in line.runs:
            shown.append(printable(run.text), _style(run.value or 0, block.peak) if run.role == "text" else "dim")
        shown.truncate(width, overflow="ellipsis")
        yield shown
    if block.peak:
        sides = " · ".join(f"{mark} {side}" for mark, side in zip("-+", block.sides, strict=True) if side)
        yield from terminal.draw(Prose((f"{sides} · more marks are stronger",)), width, audience)


def _style(value: float, peak: float) -> str:
    share = abs(value) / (peak or 1)
    return "bold " * (share >= 0.45) + (scales.NEGATIVE if value < 0 else scales.POSITIVE) if share >= _MARKED else ""
