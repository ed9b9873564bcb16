"""What follows a context in a corpus, and how many n-grams a corpus covers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.core.result import Result, data_frame
from unmask.glassbox.ngrams.units import UNITS, Unit, normalize_text
from unmask.numerics.softmax import log_softmax
from unmask.report.blocks import Bar, Bars, Block, Page, Plot, Table
from unmask.report.steps import Step, Steps
from unmask.report.tokens import visible
from unmask.report.words import count, name, percent

if TYPE_CHECKING:
    import pandas as pd

_BARS = 15


def apply_temperature(counts: np.ndarray, temperature: float) -> np.ndarray:
    """Probabilities that go as count ** (1 / temperature). At 0, the commonest share them."""
    weights = np.exp(log_softmax(np.log(counts), temperature))
    return weights / weights.sum()


def unit_label(unit: str) -> str:
    return visible(unit, 40) if unit else "(end of document)"


def quoted(units: Sequence[str], unit: Unit) -> str:
    text = " ".join(units) if unit == "word" else "".join(map(visible, units))
    if len(text) > 70:
        text = f"…{text[-70:]}"
    return f"“{name(text)}”"


@dataclass(frozen=True, eq=False, repr=False)
class Continuations(Result):
    #: The n - 1 units that were used and, if the corpus lacks a longer ending, the one before them.
    context: tuple[str, ...]
    n: int
    #: All that follow, commonest first. The empty string is the end of a document.
    units: tuple[str, ...]
    counts: np.ndarray
    #: Some endings of the context: the length of each, and its occurrences.
    endings: tuple[tuple[int, int], ...]
    temperature: float
    unit: Unit

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.units),), "counts")
        self._require((self.counts > 0).all() and self.temperature >= 0, "a count or the temperature is too low")

    @property
    def probabilities(self) -> np.ndarray:
        return apply_temperature(self.counts, self.temperature)

    def probability(self, unit: str) -> float:
        """Zero for a unit that never follows: nothing is smoothed."""
        if not isinstance(unit, str) or (unit and len(UNITS[self.unit].split(unit)) != 1):
            raise InputError(f'{listing([unit])} is not one {self.unit}. Pass one, or "" for the end of a document.')
        unit = normalize_text(unit.strip()) if self.unit == "word" else unit
        return float(self.probabilities[self.units.index(unit)]) if unit in self.units else 0.0

    def page(self) -> Page:
        probabilities, total = self.probabilities, int(self.counts.sum())
        bars = tuple(
            Bar(unit_label(unit), chance, percent(chance), count(times, "time"))
            for unit, chance, times in zip(self.units[:_BARS], probabilities, self.counts, strict=False)
        )
        others = probabilities[_BARS:]
        rest = f"{count(len(others), 'other')}: {percent(others.sum())}" if len(others) else ""
        blocks: list[Block] = [Bars(bars, reach=(1.0,), rest=rest, title=f"At temperature {self.temperature:g}")]
        if self.endings:
            caption = "The longest ending that occurs is used." + (" ␣ is a space." if self.unit == "letter" else "")
            steps = tuple(self._step(*suffix) for suffix in self.endings)
            blocks.append(Steps(steps, title="Looking up the context", caption=caption))
        used = f"Counted after the {count(total, 'occurrence')} of {quoted(self.context[1 - self.n :], self.unit)}"
        subtitle = f"{used if self.n > 1 else 'Counted over the whole corpus, with no context'}, so n is {self.n}."
        title = f"The likeliest next {self.unit} is {name(unit_label(self.units[0]))}"
        if tied := int((self.counts[1:] == self.counts[0]).sum()):
            title += f", tied with {count(tied, 'other')}"
        return Page(title, tuple(blocks), "", subtitle)

    def _step(self, size: int, times: int) -> Step:
        detail = f"Occurs {count(times, 'time')}." if times else "Never occurs."
        if size == self.n - 1:
            detail += " This one is used."
        return Step(quoted(self.context[-size:], self.unit), detail)

    def to_frame(self) -> "pd.DataFrame":
        return data_frame({self.unit: self.units, "count": self.counts, "probability": self.probabilities})


@dataclass(frozen=True, eq=False, repr=False)
class Coverage(Result):
    #: For n from 1: the n-grams that were tested, those of them that were found, and the corpus's different ones.
    totals: np.ndarray
    seen: np.ndarray
    distinct: np.ndarray
    unit: Unit
    corpus_size: int
    #: Whether another text was tested. If not, each of the corpus's n-grams was sought in the rest of it.
    held_out: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.totals),), "totals", "seen", "distinct")
        self._require((self.totals > 0).all() and self.distinct[0] > 0, "there are no n-grams")

    @property
    def n(self) -> np.ndarray:
        return np.arange(1, len(self.totals) + 1)

    @property
    def shares(self) -> np.ndarray:
        return self.seen / self.totals

    def page(self) -> Page:
        low = self.n[self.shares < 0.5]
        title = (
            f"Coverage falls below half at n = {low[0]}"
            if len(low)
            else f"Coverage is still {percent(self.shares[-1])} at n = {self.n[-1]}"
        )
        subtitle = (
            "The share of the text's n-grams that the corpus holds. Plain counts of n-grams give the rest no chance."
            if self.held_out
            else "The share of the corpus's n-grams that occur in a second place. Repeated passages raise it."
        )
        powers = self.n * np.log10(self.distinct[0])
        rows = tuple(
            (str(n), percent(share), f"{distinct:,}", f"{round(10**power):,}" if power < 9 else f"about 10^{power:.0f}")
            for n, share, distinct, power in zip(self.n, self.shares, self.distinct, powers, strict=True)
        )
        curve = Plot(self.n, (("covered", 100 * self.shares),), f"n, in {self.unit}s", "% of n-grams", reach=(0, 100))
        table = Table(rows, ("n", "Covered", "Different in the corpus", "Possible"), title="For each n")
        blocks = (curve, table) if len(rows) > 1 else (table,)
        return Page(title, blocks, f"A corpus of {count(self.corpus_size, self.unit)}", subtitle)

    def to_frame(self) -> "pd.DataFrame":
        columns = {"n": self.n, "share": self.shares, "seen": self.seen, "total": self.totals}
        return data_frame(columns | {"distinct": self.distinct})
