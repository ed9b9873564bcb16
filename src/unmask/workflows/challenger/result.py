"""A challenger against the model in use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.errors import InputError
from unmask.core.fields import Record
from unmask.core.result import data_frame
from unmask.report.words import percent, plural, quote
from unmask.workflows.evaluation.metrics import KINDS, Measured
from unmask.workflows.evaluation.section import Concern, Section

if TYPE_CHECKING:
    import pandas as pd

_ALIKE, _FEW_SHARED, _SHIFTED = 0.15, 0.5, 0.15


@dataclass(frozen=True)
class Difference(Record):
    model: float
    challenger: float
    #: The challenger's less the model's, paired by input.
    change: Measured


@dataclass(frozen=True)
class Disagreement(Record):
    """All the inputs, or a segment of them."""

    description: str
    size: int
    #: The share that the two answer differently. For a segment, among rows that took no part in finding it.
    rate: Measured
    #: Of the inputs that they answer differently, how many each has nearer to the label.
    model_better: int
    challenger_better: int


@dataclass(frozen=True, eq=False)
class ReasonShift(Record):
    parts: tuple[str, ...]
    #: (2, parts): each part's share of the model's, and of the challenger's, mean Shapley size.
    shares: np.ndarray
    #: The share of a row's values that the two have in common, by part and direction; its mean over `rows` rows.
    overlap: Measured
    rows: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.parts or self.shares.shape != (2, len(self.parts)) or not np.isfinite(self.shares).all():
            raise InputError("ReasonShift needs two shares for each part.")

    def sentence(self) -> str:
        """The parts that lost and gained the most."""
        gains = self.shares[1] - self.shares[0]
        moves = (
            f"{quote(self.parts[i])} from {percent(self.shares[0, i])} to {percent(self.shares[1, i])}"
            for i in dict.fromkeys([gains.argmin(), gains.argmax()])
        )
        return f"The challenger moves the weight of {', and that of '.join(moves)}."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Challenge(Section):
    model: str
    challenger: str
    unit: str
    #: By metric, the chief one first.
    differences: dict[str, Difference]
    disagreement: Disagreement
    #: The positions of the inputs that the two answer differently, the farthest apart first.
    rows: np.ndarray
    #: How far apart two regressors must be to disagree.
    tolerance: float | None = None
    segments: tuple[Disagreement, ...] = ()
    #: For a few of `rows`, in words: its name, the input, its label, and the two answers.
    examples: tuple[tuple[str, str, str, str, str], ...] = ()
    reasons: ReasonShift | None = None
    cutoffs: tuple[Cutoff | None, Cutoff | None] = (None, None)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.differences and set(self.differences) <= set(KINDS), "its metrics must be known ones")

    def winner(self, metric: str | None = None) -> str | None:
        """Which is better in a metric, by default the chief one: "model", "challenger", or None if that is unclear."""
        metric = metric or next(iter(self.differences))
        change = self.differences[metric].change
        sign = KINDS[metric].better * ((change.low > 0) - (change.high < 0))
        return {1: "challenger", -1: "model"}.get(sign)

    @property
    def headline(self) -> str:
        name, found = next(iter(self.differences.items()))
        outcome = {
            "challenger": "The challenger is better",
            "model": "The challenger is worse",
            None: "Neither is clearly better",
        }
        return (
            f"{outcome[self.winner()]} in {KINDS[name].in_sentence}: {found.change.as_change(KINDS[name].form)}. "
            f"They disagree on {percent(self.disagreement.rate.value)} of the {plural(self.unit)}."
        )

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return tuple(self._concerns())

    def _concerns(self) -> Iterator[Concern]:
        name, found = next(iter(self.differences.items()))
        if winner := self.winner():
            change = f"{KINDS[name].in_sentence}: {found.change.as_change(KINDS[name].form)}"
            yield Concern("low", f"The challenger is {'better' if winner == 'challenger' else 'worse'} in {change}.")
        if not (shift := self.reasons) or self.disagreement.rate.value >= _ALIKE:
            return
        if (apart := shift.overlap.high < _FEW_SHARED) or np.abs(shift.shares[0] - shift.shares[1]).max() > _SHIFTED:
            yield Concern(
                "medium" if apart else "low",
                f"The two models predict alike for different reasons: they agree on "
                f"{percent(1 - self.disagreement.rate.value)} of the {plural(self.unit)}, but share "
                f"{percent(shift.overlap.value)} of their reasons. {shift.sentence()}",
            )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each metric: both values, and the challenger's less the model's, with its interval."""
        rows = [(d.model, d.challenger, d.change.value, d.change.low, d.change.high) for d in self.differences.values()]
        columns = ["model", "challenger", "difference", "low", "high"]
        return data_frame(rows, list(self.differences), columns).rename_axis("metric")
