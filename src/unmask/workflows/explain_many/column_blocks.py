"""Show how a part's value goes with what the inputs hold in it, in a size that does not grow with their number."""

from collections.abc import Sequence

import numpy as np

from unmask.report.blocks import Bar, Bars, Block, Plot, Strip
from unmask.report.words import aligned, cell_text, class_name, in_column, label, name, number, percent, quote, series
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.page import both_views
from unmask.workflows.explain_many.partial_dependence import (
    FEW_NUMBERS,
    FEWEST_INPUTS,
    PartialDependence,
    main_categories,
)
from unmask.workflows.explain_many.result import Explanations

MOST_ROWS = 50_000
_BINS = 10
#: No pattern is put into words if it accounts for less of the values' variance.
_EXPLAINED = 0.4


class Column:
    """One part over `rows`: inputs that share a target, in random order, so that the first few are a sample too."""

    def __init__(self, many: Explanations, part: int, rows: np.ndarray, narrator: Narrator, dots: int) -> None:
        self.name, self.narrator = label(many.parts[part], 60), narrator
        self.y = many.values[rows, part]
        self.x = np.full(len(rows), np.nan) if many.data is None else many.data[rows, part].astype(float)
        self.categories = many.categories[part] if many.categories else None
        self.known = np.sort(self.x[np.isfinite(self.x)])
        target = None if many.targets is None else many.targets[rows[0]]
        measured = next((c for c in many.dependence if (c.part, c.target) == (part, target)), None)
        smallest = max(0.5 * np.abs(self.y).mean() if many.additive else 0, 1e-6 * np.abs(many.output[rows]).mean())
        #: What the model does when this part alone is changed, if that was measured and is clear.
        self.curve = measured if measured and measured.is_clear(smallest) else None
        #: A warning for a chart whose pattern the model did not bear out.
        self.doubt = ""
        if measured and not self.curve:
            self.doubt = f"Changing only {self.name} has no steady effect, so a pattern here may be due to others."
        #: What a part does as its value goes down, and up.
        self.verbs = (f"lower the {narrator.quantity}", f"raise the {narrator.quantity}")
        if narrator.classifies:
            self.verbs = (f"count against {class_name(narrator.e.target)}", f"favour {class_name(narrator.e.target)}")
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
        if self.categories is not None and len(np.unique(self.known)) > max(len(self.x) / 2, 2 * FEW_NUMBERS):
            return "", []  # ids, or groups of numbers: hardly any two inputs share a value
        if self.categories is not None or len(np.unique(self.known)) <= FEW_NUMBERS:
            return self._levels()
        trend = self._trend()
        return trend.finding, [trend]

    def _explains_variance(self, means: np.ndarray, counts: np.ndarray, y: np.ndarray) -> bool:
        """Whether the groups' means account for the values, beyond what as many random groups would."""
        if self.narrator.sensitivity or len(means) < 2 or len(y) < max(FEWEST_INPUTS, 2 * len(means)) or not np.ptp(y):
            return False
        left = 1 - counts @ ((means - y.mean()) / np.ptp(y)) ** 2 / len(y) / np.var(y / np.ptp(y))
        return bool(left * (len(y) - 1) / (len(y) - len(means)) < 1 - _EXPLAINED)

    def _levels(self) -> tuple[str, Sequence[Block]]:
        levels, codes, counts = np.unique(self.x, return_inverse=True, return_counts=True)
        means = np.bincount(codes, self.y) / counts
        shown = main_categories(codes, self.y)
        shown = np.sort(shown) if self.categories is None else shown[np.argsort(-means[shown], kind="stable")]
        peak, bars = float(np.abs(means[shown]).max()), []
        for level in shown.tolist():
            text = self._cell_text(levels[level])
            low, high = np.quantile(self.y[codes == level], [0.05, 0.95])
            spread = (low, high) if high - low > 1e-6 * peak else None
            bars.append(
                Bar(text, means[level], aligned(means[level], peak), percent(counts[level] / len(codes)), spread)
            )
        others, finding = len(levels) - len(shown), ""
        if self.curve and self._explains_variance(means, counts, self.y):
            finding = self._describe_categories(self.curve, len(levels))
        caption = ["Beside each value is its share of the inputs.", self.doubt]
        if any(bar.interval for bar in bars):
            caption.insert(1, "Whiskers, where drawn, span the middle 90% of them.")
        block = Bars(
            tuple(bars),
            None if self.narrator.unsigned else self.narrator.sides,
            self.narrator.axis,
            rest=f"{others:,} more, rarer or weaker" if others else "",
            title=name(self.name),
            caption=" ".join(caption).strip(),
            half=True,
        )
        return finding, both_views(block, self.narrator.in_output_units)

    def _cell_text(self, cell: float) -> str:
        value = float(cell) if self.categories is None or np.isnan(cell) else self.categories[int(cell)]
        return cell_text(value, column=self.name)

    def _limits(self) -> tuple[float, float]:
        """The whole range, less any end where a few far values would squeeze the rest."""
        least, most = self.known[[0, -1]]
        skip = max(1, len(self.known) // 100)
        low, high = self.known[[skip, -1 - skip]]
        if low == high:
            return least, most
        return low if low - least > high - low else least, high if most - high > high - low else most

    def _trend(self) -> Plot:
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
        finding = self._describe_curve(self.curve) if self.curve and self._explains_variance(means, counts, y) else ""
        dots, caption = self.dots, [self.doubt] if self.doubt else []
        if (beyond := ~inside & ~np.isnan(self.x)).any():
            ends = " to ".join(self._cell_text(end) for end in (np.nanmin(self.x), np.nanmax(self.x)))
            caption.append(f"Values run from {ends}; the farthest ({percent(beyond.mean())}) are squares at the edge.")
            dots = np.union1d(dots, [beyond.argmax()])
        if missing := np.isnan(self.x).mean():
            caption.append(f"It is missing in {percent(missing)} of the inputs.")
        narrator = self.narrator
        return Plot(
            self.x[dots],
            (),
            self.name,
            f"↑ {narrator.sides[1]}",
            dots=self.y[dots],
            trend=line,
            limits=(low, high),
            expert_unit="" if narrator.in_output_units else narrator.axis,
            finding=finding,
            title=name(self.name),
            caption=" ".join(caption),
            half=True,
        )

    def _describe_categories(self, curve: PartialDependence, levels: int) -> str:
        """The highest and lowest categories, each with those that it ties with."""
        high, low = curve.extremes(1), curve.extremes(-1)
        if (high & low).any():
            return ""
        most, least = (series([quote(self._cell_text(cell)) for cell in curve.grid[end]]) for end in (high, low))
        among = f", among its {len(curve.grid)} main values" if levels > len(curve.grid) else ""
        return self._extremes_sentence(f"at {most}", f"at {least}{among}")

    def _describe_curve(self, curve: PartialDependence) -> str:
        """A direction, or else the highest and lowest stretches. A level stretch is never described as one point."""
        if not np.isfinite(curve.grid).all():
            return ""
        if sign := curve.direction():
            return f"A higher {name(self.name)} tends to {self.verbs[sign > 0]}."
        high, low = curve.extremes(1), curve.extremes(-1)
        most, least = _stretches(curve.grid, high, self.name), _stretches(curve.grid, low, self.name)
        if (high & low).any() or max(len(most), len(least)) > 2:
            return ""
        return self._extremes_sentence(series(most), series(least))

    def _extremes_sentence(self, most: str, least: str) -> str:
        return f"{name(self.name)} does most to {self.verbs[1]} {most}, and least {least}."


def _stretches(grid: np.ndarray, marked: np.ndarray, column: str) -> list[str]:
    """Each run of marked values of a rising grid, in words."""
    digits = int(np.clip(np.ceil(np.log10(np.abs(grid).max() / np.ptp(grid))) + 1, 2, 12))
    shown = [in_column(number(float(f"{cell:.{digits}g}"), digits=digits), column) for cell in grid]
    runs = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    ends = [(shown[start], shown[stop - 1]) for start, stop in runs]
    return [f"at about {first}" if first == last else f"from about {first} to {last}" for first, last in ends]
