"""Show how a part's value goes with what the inputs hold in it, in a size that does not grow with their number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from unmask.report.blocks import Bar, Bars, Block, Strip, Trend
from unmask.report.words import aligned, label, name, number, percent
from unmask.results.explanation_page import both_views
from unmask.results.reading import Reading, class_name, holding, quote

if TYPE_CHECKING:
    from unmask.results.explanations import Explanations

MOST_ROWS = 50_000
_FEW_NUMBERS, _CATEGORIES, _BINS = 5, 8, 10
#: No pattern is put into words on fewer inputs, or if it accounts for less of the values' variance.
_ENOUGH, _EXPLAINED = 20, 0.4


class Column:
    """One part over `rows`: inputs that share a target, in random order, so that the first few are a sample too."""

    def __init__(self, many: Explanations, part: int, rows: np.ndarray, reading: Reading, dots: int) -> None:
        self.name, self.reading = label(many.parts[part], 60), reading
        self.y = many.values[rows, part]
        self.x = np.full(len(rows), np.nan) if many.data is None else many.data[rows, part].astype(float)
        self.categories = many.categories[part] if many.categories else None
        self.known = np.sort(self.x[np.isfinite(self.x)])
        #: What a part does as its value goes down, and up.
        self.verbs = ("lower the output", "raise the output")
        if reading.classifies:
            self.verbs = (f"count against {class_name(reading.e.target)}", f"favour {class_name(reading.e.target)}")
        # A sample alone would hide rare, large effects.
        rare = [self.y.argmin(), self.y.argmax(), np.isnan(self.x).argmax()]
        self.dots = np.union1d(np.arange(min(dots, len(rows))), rare)

    def strip(self) -> Strip:
        """A dot's shade is its rank among the column's numbers and its distinct numbers, so no outlier sets it."""
        x, shades = self.x[self.dots], np.full(len(self.dots), np.nan)
        if self.categories is None and len(self.known):
            distinct = np.unique(self.known)
            ranks = np.searchsorted(self.known, x) / max(np.searchsorted(self.known, distinct[-1]), 1)
            steps = np.searchsorted(distinct, x) / max(len(distinct) - 1, 1)
            shades = np.where(np.isnan(x), np.nan, np.minimum((ranks + steps) / 2, 1) if len(distinct) > 1 else 0.5)
        return Strip(self.name, self.y[self.dots], shades)

    def dependence(self) -> tuple[str, Sequence[Block]]:
        """What the chart shows in a sentence, if that can be said, and the chart."""
        if self.categories is not None or len(np.unique(self.known)) <= _FEW_NUMBERS:
            return self._levels()
        trend = self._trend()
        return trend.finding, [trend]

    def _sayable(self, means: np.ndarray, counts: np.ndarray, y: np.ndarray) -> bool:
        """Whether the groups' means account for the values, beyond what as many random groups would."""
        if self.reading.sensitivity or len(means) < 2 or len(y) < max(_ENOUGH, 2 * len(means)) or not np.ptp(y):
            return False
        left = 1 - counts @ ((means - y.mean()) / np.ptp(y)) ** 2 / len(y) / np.var(y / np.ptp(y))
        return bool(left * (len(y) - 1) / (len(y) - len(means)) < 1 - _EXPLAINED)

    def _levels(self) -> tuple[str, Sequence[Block]]:
        levels, codes, counts = np.unique(self.x, return_inverse=True, return_counts=True)
        means = np.bincount(codes, self.y) / counts
        shown = np.argsort(-np.bincount(codes, np.abs(self.y)), kind="stable")[:_CATEGORIES]
        shown = np.sort(shown) if self.categories is None else shown[np.argsort(-means[shown], kind="stable")]
        peak, bars = float(np.abs(means[shown]).max()), []
        for own in shown:
            item = float(levels[own])
            text = holding(item if self.categories is None or np.isnan(item) else self.categories[int(item)])
            low, high = np.quantile(self.y[codes == own], [0.05, 0.95])
            spread = (low, high) if high - low > 1e-6 * peak else None
            bars.append(Bar(text, means[own], aligned(means[own], peak), percent(counts[own] / len(codes)), spread))
        others, finding = len(levels) - len(shown), ""
        if len(bars) > 1 and self._sayable(means, counts, self.y):
            most, least = (quote(pick(bars, key=lambda bar: bar.value).label) for pick in (max, min))
            among = f", among its {len(bars)} main values" * bool(others)
            finding = self._ends(most, least + among)
        block = Bars(
            tuple(bars),
            None if self.reading.unsigned else self.reading.sides,
            self.reading.axis,
            rest=f"{others:,} more, rarer or weaker" * bool(others),
            title=name(self.name),
            caption="Beside each value is its share of the inputs."
            + " Whiskers, where drawn, span the middle 90% of them." * any(bar.interval for bar in bars),
            half=True,
        )
        return finding, both_views(block, self.reading.own_units)

    def _limits(self) -> tuple[float, float]:
        """The whole range, less any end where a few far values would squeeze the rest."""
        least, most = self.known[[0, -1]]
        skip = max(1, len(self.known) // 100)
        low, high = self.known[[skip, -1 - skip]]
        if low == high:
            return least, most
        return low if low - least > high - low else least, high if most - high > high - low else most

    def _trend(self) -> Trend:
        low, high = self._limits()
        inside = (self.x >= low) & (self.x <= high)
        x, y = self.x[inside], self.y[inside]
        # Even steps alone would blur a crowded stretch, and equal shares alone would skip a thin tail.
        steps = np.linspace(0, 1, min(_BINS, len(x) // 20 + 2) + 1)[1:-1]
        bins = np.searchsorted(np.union1d(np.quantile(x, steps), low + steps * (high - low)), x)
        codes, counts = np.unique(bins, return_inverse=True, return_counts=True)[1:]
        centres, means = np.bincount(codes, x) / counts, np.bincount(codes, y) / counts
        solid = counts >= min(max(3, len(x) // 200), 20)
        line = np.array([centres[solid], means[solid]])
        finding = self._course(*line) if solid.sum() > 1 and self._sayable(means, counts, y) else ""
        dots, caption = self.dots, []
        if (beyond := ~inside & ~np.isnan(self.x)).any():
            ends = " to ".join(number(end, digits=4) for end in (np.nanmin(self.x), np.nanmax(self.x)))
            caption.append(f"Values run from {ends}; the farthest ({percent(beyond.mean())}) are squares at the edge.")
            dots = np.union1d(dots, [beyond.argmax()])
        if missing := np.isnan(self.x).mean():
            caption.append(f"It is missing in {percent(missing)} of the inputs.")
        reading = self.reading
        return Trend(
            self.x[dots],
            self.y[dots],
            (low, high),
            line,
            self.name,
            reading.sides,
            reading.axis,
            reading.own_units,
            finding,
            title=name(self.name),
            caption=" ".join(caption),
            half=True,
        )

    def _course(self, x: np.ndarray, y: np.ndarray) -> str:
        for sign in (1, -1):
            if (np.maximum.accumulate(sign * y) - sign * y).max() < 0.2 * np.ptp(y) and sign * y[-1] > (
                sign * y
            ).max() - 0.1 * np.ptp(y):
                return f"A higher {name(self.name)} tends to {self.verbs[sign > 0]}."
        digits = int(np.clip(np.ceil(np.log10(np.abs(x).max() / np.ptp(x))) + 1, 2, 12))
        most, least = (number(float(f"{x[own]:.{digits}g}"), digits=digits) for own in (y.argmax(), y.argmin()))
        return self._ends(f"about {most}", f"about {least}")

    def _ends(self, most: str, least: str) -> str:
        return f"{name(self.name)} does most to {self.verbs[1]} at {most}, and least at {least}."
