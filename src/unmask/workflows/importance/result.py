"""The result of permuting each part of a table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.special import ndtri

from unmask.core.fields import Record
from unmask.core.result import data_frame
from unmask.report.words import aligned, flat, minus, quote, series
from unmask.workflows.evaluation.metrics import KINDS
from unmask.workflows.evaluation.section import Concern, Section

if TYPE_CHECKING:
    import pandas as pd

#: The model does better with the part permuted; or the loss is far less, or far more, than its Shapley size suggests.
Remark = Literal["harms", "helps less", "helps more"]
_FACTOR, _NOTABLE = 3, 0.03  # a share that is off by this factor, and is at least this large on one side


@dataclass(frozen=True, eq=False)
class PartImportance(Record):
    name: str
    #: How much worse the metric gets when the part is permuted, with a 95% interval.
    loss: float
    low: float
    high: float
    #: Its mean absolute Shapley value, and the standard error of that.
    shapley: float
    shapley_error: float


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Section):
    #: The largest loss first.
    parts: tuple[PartImportance, ...]
    metric: Literal["auc", "accuracy", "log_loss", "brier", "r2", "rmse", "mae"]
    #: The metric with nothing permuted.
    baseline: float
    repeats: int
    #: The rows that were permuted, of `size` in all.
    rows: int
    #: The scale of the Shapley values, and the rows that they are from.
    scale: str
    shapley_rows: int
    model: str
    size: int
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.parts, "it needs at least one part")

    def _wide_intervals(self) -> np.ndarray:
        """(2, parts): intervals of the losses that hold for all parts at once."""
        losses, highs = np.array([(part.loss, part.high) for part in self.parts]).T
        return losses + np.outer([-1, 1], (highs - losses) * ndtri(0.025 / len(losses)) / ndtri(0.025))

    @property
    def remarks(self) -> dict[str, Remark]:
        """The parts on which the two measures clearly disagree. A loss goes with the square of a Shapley size."""
        losses, sizes, errors = np.array([(part.loss, part.shapley, part.shapley_error) for part in self.parts]).T
        lows, highs = self._wide_intervals()
        total, squares = np.maximum(losses, 0).sum(), np.sum(sizes**2) or 1
        least, most = (np.maximum(sizes + side * 2 * errors, 0) ** 2 / squares * total for side in (-1, 1))
        found: dict[str, Remark] = {}
        for part, low, high, floor, ceiling in zip(self.parts, lows, highs, least, most, strict=True):
            if high < 0:
                found[part.name] = "harms"
            elif floor > max(_FACTOR * high, _NOTABLE * total):
                found[part.name] = "helps less"
            elif low > max(_FACTOR * ceiling, _NOTABLE * total):
                found[part.name] = "helps more"
        return found

    def amount(self, loss: float) -> str:
        peak = max(abs(part.loss) for part in self.parts)
        return minus(aligned(loss, peak, signed=False))

    @property
    def headline(self) -> str:
        title = KINDS[self.metric].in_sentence
        first, clear = self.parts[0], self._wide_intervals()[0] > 0
        if all(part.low <= 0 for part in self.parts):
            return f"Permuting any one column does not clearly worsen the model's {title}."
        others = self.parts[1 : min(int(np.cumprod(clear).sum()), 3)]
        then = (
            f", then {series([f'{quote(part.name)} ({self.amount(part.loss)})' for part in others])}" if others else ""
        )
        rest = then if clear[0] else ", though so few rows leave that in doubt"
        return flat(f"Permuting {quote(first.name)} costs most ({self.amount(first.loss)} in {title}){rest}.")

    @property
    def concerns(self) -> tuple[Concern, ...]:
        harmful = [name for name, remark in self.remarks.items() if remark == "harms"]
        return tuple(Concern("low", flat(f"The model does better with {quote(name)} permuted.")) for name in harmful)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each part, under its name: the loss as `importance`, its interval, and the mean Shapley size."""
        remarks = self.remarks
        rows = [(part.loss, part.low, part.high, part.shapley, remarks.get(part.name, "")) for part in self.parts]
        columns = ["importance", "low", "high", "shapley", "remark"]
        return data_frame(rows, [part.name for part in self.parts], columns).rename_axis("part")
