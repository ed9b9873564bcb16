"""The result of comparing two periods."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from unmask.core.fields import Record
from unmask.core.model import Label
from unmask.core.result import data_frame
from unmask.report.words import class_name, count, flat, minus, number, quote, series
from unmask.workflows.evaluation.section import Concern, Section

if TYPE_CHECKING:
    import pandas as pd

MODERATE, LARGE = 0.1, 0.25  # the customary bands of the PSI
RISK = 0.01  # that any column is said to have shifted when none has


@dataclass(frozen=True, eq=False)
class Distribution(Record):
    """The shares of the two periods in each bin."""

    bins: tuple[str, ...]
    before: tuple[float, ...]
    after: tuple[float, ...]
    psi: float
    #: Of a chi-squared test that nothing changed.
    p_value: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.bins) == len(self.before) == len(self.after) > 0:
            raise ValueError("a distribution needs two shares for each bin")


@dataclass(frozen=True, eq=False)
class ColumnDrift(Record):
    name: str
    distribution: Distribution
    #: Its part in the change of the mean output, with a 95% interval.
    effect: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Drift(Section):
    #: The largest effect first. Empty for texts and images.
    columns: tuple[ColumnDrift, ...]
    output: Distribution
    #: The mean output before and after, and a 95% interval of their difference.
    means: tuple[float, float]
    interval: tuple[float, float]
    #: The output is a regressor's number, the target's probability, or whether the target is chosen.
    scale: Literal["raw", "probability", "share"]
    target: Label | None
    model: str
    unit: str
    #: The inputs before and after.
    sizes: tuple[int, int]
    notes: tuple[str, ...] = ()

    @property
    def change(self) -> float:
        """In the mean output. The columns' effects add up to it."""
        return self.means[1] - self.means[0]

    @property
    def psi(self) -> float:
        """Of the output."""
        return self.output.psi

    @property
    def mean_moved(self) -> bool:
        return self.interval[0] > 0 or self.interval[1] < 0

    @property
    def shifted(self) -> tuple[ColumnDrift, ...]:
        """The columns whose distribution changed by more than chance would have it."""
        return tuple(column for column in self.columns if column.distribution.p_value < RISK / len(self.columns))

    @property
    def quantity(self) -> str:
        if self.scale == "raw":
            return "mean prediction"
        return f"{'share' if self.scale == 'share' else 'mean probability'} of {class_name(self.target)}"

    def amount(self, change: float, unit: bool = True) -> str:
        if self.scale == "raw":
            return minus(number(change, signed=True))
        return minus(f"{100 * change:+.2f}" if round(100 * change, 2) else "0.00") + (" points" if unit else "")

    @property
    def headline(self) -> str:
        if self.scale == "raw":
            before, after = (minus(number(mean, beside=[sum(self.means) / 2] * self.mean_moved)) for mean in self.means)
        else:
            before, after = (f"{mean:.1%}" for mean in self.means)
        if not self.mean_moved:
            shifted = f", though {count(len(self.shifted), 'column')} shifted" if self.shifted else ""
            return flat(f"The {self.quantity} did not clearly change ({before}, then {after}){shifted}.")
        moved = f"The {self.quantity} {'rose' if self.change > 0 else 'fell'} from {before} to {after}"
        causes = [c for c in self.columns if c in self.shifted and min(c.low * self.change, c.high * self.change) > 0]
        if not causes:
            return flat(f"{moved}.")
        return flat(f"{moved}; {quote(causes[0].name)} accounts for {self.amount(causes[0].effect)}.")

    @property
    def concerns(self) -> tuple[Concern, ...]:
        found = []
        if self.psi >= MODERATE and self.output.p_value < RISK:
            text = f"The distribution of the output shifted (PSI {self.psi:.2f})."
            if any(c.low > 0 or c.high < 0 or c.distribution.psi >= MODERATE for c in self.shifted) or (
                self.mean_moved and not self.columns
            ):
                found.append(Concern("high" if self.psi >= LARGE else "medium", text))
            else:
                found.append(Concern("low", f"{text} A model that is surer of its training data does that by itself."))
        if large := [column for column in self.shifted if column.distribution.psi >= LARGE]:
            names = [f"{quote(column.name)} ({column.distribution.psi:.2f})" for column in large[:4]]
            names += [f"{len(large) - 4:,} more"] if len(large) > 4 else []
            found.append(Concern("low", flat(f"A large shift, by PSI, in {series(names)}.")))
        return tuple(found)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each column, under its name: the PSI and its test, and the effect with its interval."""
        rows = [(c.distribution.psi, c.distribution.p_value, c.effect, c.low, c.high) for c in self.columns]
        frame = data_frame(rows, [c.name for c in self.columns], ["psi", "p_value", "effect", "low", "high"], float)
        return frame.rename_axis("column")
