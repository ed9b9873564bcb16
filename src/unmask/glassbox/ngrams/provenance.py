"""Which spans of a text are copied from a corpus, and from where."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import freeze
from unmask.core.result import Result, data_frame
from unmask.glassbox.ngrams.counts import quoted, unit_label
from unmask.glassbox.ngrams.units import Unit
from unmask.report.blocks import Block, Highlights, Page, Plot, Prose, Table
from unmask.report.steps import Step, Steps
from unmask.report.text_runs import character_runs
from unmask.report.words import count, label, name, percent

if TYPE_CHECKING:
    import pandas as pd

_COPIES, _STEPS = 15, 10


@dataclass(frozen=True)
class _Record:
    def __post_init__(self) -> None:
        freeze(self)


@dataclass(frozen=True)
class Place(_Record):
    """An occurrence in the corpus: characters `start` to `end` of a document. Only lines count from 1."""

    document: int
    name: str
    line: int
    start: int
    end: int

    def __str__(self) -> str:
        name = f"…{self.name[-40:]}" if len(self.name) > 40 else self.name  # or the line may not fit in a cell
        return f"{name}, line {self.line:,}" if name else f"line {self.line:,}"


@dataclass(frozen=True)
class Copy(_Record):
    """Characters `start` to `end` of a text. With one more unit on either side, the corpus would not hold them."""

    start: int
    end: int
    length: int
    occurrences: int
    #: The first few occurrences.
    sources: tuple[Place, ...]


@dataclass(frozen=True)
class Draw(_Record):
    """One step of writing: `unit` follows `count` of the `total` occurrences of the last n - 1 units."""

    #: The end of that context.
    context: tuple[str, ...]
    n: int
    #: Empty for the end of a document.
    unit: str
    count: int
    total: int
    choices: int
    #: After the temperature.
    probability: float


@dataclass(frozen=True, eq=False, repr=False)
class Provenance(Result):
    text: str
    #: In the text's order. They may overlap.
    copies: tuple[Copy, ...]
    #: In units: the text, the part of it inside copies, and its longest match, however short.
    length: int
    copied_units: int
    longest: int
    #: For n from 1, how many of the text's n-grams the corpus holds.
    seen: np.ndarray
    min_length: int
    unit: Unit
    corpus_size: int
    #: Of a text that `NGrams.generate` wrote. The prompt is no part of `text`.
    prompt: str = ""
    steps: tuple[Draw, ...] = ()
    n: int | None = None
    temperature: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(all(0 <= copy.start < copy.end <= len(self.text) for copy in self.copies), "a copy is misplaced")
        self._require(all(copy.sources for copy in self.copies), "a copy has no source")
        self._require(0 <= self.copied_units <= self.length, "more is copied than there is")
        self._require(self.seen.ndim == 1 and len(self.seen) <= self.length, "seen is longer than the text")

    @property
    def copied(self) -> float:
        """The share of the units that lie in a copied span."""
        return self.copied_units / max(1, self.length)

    @property
    def new(self) -> float:
        return 1 - self.copied

    @property
    def spans(self) -> tuple[tuple[int, int], ...]:
        return tuple((copy.start, copy.end) for copy in self.copies)

    @property
    def passages(self) -> tuple[str, ...]:
        return tuple(self.text[start:end] for start, end in self.spans)

    def page(self) -> Page:
        subject = f"A corpus of {count(self.corpus_size, self.unit)}"
        if not self.length:
            return Page("Nothing was written", tuple(self._writing()), subject, "The first draw ended the document.")
        title = f"{percent(self.copied)} of the text is copied, and {percent(self.new)} is new"
        subtitle = (
            f"A span counts as copied from {count(self.min_length, self.unit)} in a row. The text has "
            f"{self.length:,}, and its longest match has {self.longest:,}."
        )
        return Page(
            title if self.copies else "No span is copied", (*self._blocks(), *self._writing()), subject, subtitle
        )

    def _blocks(self) -> Iterator[Block]:
        heading = f"Written after “{name(self.prompt)}”" if self.prompt.strip() else "The text"
        ranked = sorted(self.copies, key=lambda copy: -copy.length)
        marks = np.zeros(len(self.text))
        for start, end in self.spans:
            marks[start:end] = 1
        runs = character_runs(self.text, marks, ranked[0].start if ranked else 0)
        yield Highlights(runs, 1.0, ("", "copied from the corpus"), "", title=heading)
        if ranked:
            rows = tuple(
                (
                    label(self.text[copy.start : copy.end], 60),
                    f"{copy.length:,}",
                    f"{copy.occurrences:,}",
                    name(copy.sources[0]),
                )
                for copy in ranked[:_COPIES]
            )
            more = f"And {count(len(ranked) - _COPIES, 'shorter span')}." if len(ranked) > _COPIES else ""
            header = ("Span", f"{self.unit.capitalize()}s", "Copies", "First at")
            yield Table(rows, header, title="Where it comes from", caption=more, drawn=True)
        if len(self.seen) > 1:
            n = np.arange(1, len(self.seen) + 1)
            lines = (("in the corpus", 100 * self.seen / (self.length - n + 1)),)
            axes = f"n, in {self.unit}s", "% of the text's n-grams"
            yield Plot(n, lines, *axes, reach=(0, 100), title="Short runs and long ones")
        note = "Only exact matches count, so a paraphrase is new. A stock phrase can match by chance."
        yield Prose((note,), title="Good to know")

    def _writing(self) -> Iterator[Block]:
        if not self.steps:
            return
        forced = sum(draw.choices == 1 for draw in self.steps)
        caption = (
            f"n is {self.n} and the temperature {self.temperature:g}. The corpus left no choice in {forced:,} of "
            f"{count(len(self.steps), 'step')}."
        )
        if len(self.steps) > _STEPS:
            caption += f" The first {_STEPS} are shown."
        if not self.steps[-1].unit:
            caption += " The last one drew the end of a document."
        yield Steps(tuple(map(self._step, self.steps[:_STEPS])), title="How it was written", caption=caption)

    def _step(self, draw: Draw) -> Step:
        rule = f"After {quoted(draw.context, self.unit)}" if draw.context else "With no context"
        if draw.choices == 1:
            return Step(rule, f"The only choice, seen {count(draw.count, 'time')}.", unit_label(draw.unit))
        detail = f"{draw.count:,} of {draw.total:,} times, among {count(draw.choices, 'choice')}"
        return Step(rule, f"{detail}; drawn with a chance of {percent(draw.probability)}.", unit_label(draw.unit))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each copied span, with its first source."""
        columns = {
            key: [getattr(copy, key) for copy in self.copies] for key in ("start", "end", "length", "occurrences")
        }
        keys = ("document", "name", "line", "start", "end")
        sources = {f"source_{key}": [getattr(copy.sources[0], key) for copy in self.copies] for key in keys}
        return data_frame({"passage": self.passages} | columns | sources)
