"""A model's metrics on labelled data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.fields import Record
from unmask.core.model import Label
from unmask.core.result import data_frame
from unmask.numerics.intervals import Estimate, wilson_interval
from unmask.report.words import percent, series
from unmask.workflows.evaluation.metrics import KINDS, Measured
from unmask.workflows.evaluation.section import Concern, Section, Task

if TYPE_CHECKING:
    import pandas as pd

_CHANCE = {"auc": 0.5, "r2": 0.0}
_MISCALIBRATED, _BADLY_MISCALIBRATED, _OVERFIT = 0.05, 0.2, 0.1


@dataclass(frozen=True)
class ClassMetrics(Record):
    """One class, or one label of several, against the rest."""

    label: Label
    #: The inputs that have it as their right answer.
    size: int
    metrics: dict[str, Measured]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Performance(Section, Mapping[str, float]):
    """Also a mapping from a metric's name to its value: `performance["auc"]`."""

    model: str
    task: Task
    unit: str
    size: int
    #: The chief one first. Those of a binary classifier are for `labels[positive]`; with more classes, macro averages.
    metrics: dict[str, Measured]
    #: The same on the training data, if that was given.
    train: dict[str, Measured] = field(default_factory=dict)
    labels: tuple[Label, ...] = ()
    positive: int = 1
    cutoff: Cutoff | None = None
    classes: tuple[ClassMetrics, ...] = ()
    #: Counts, with a row for each true class and a column for each answer.
    confusion: np.ndarray | None = None
    #: (points, 2): false and true positive rates.
    roc: np.ndarray | None = None
    #: (bins, 3): the mean probability, how often that came true, and the rows.
    calibration: np.ndarray | None = None
    #: (a sample of inputs, 2): a regressor's prediction, and that less the label.
    residuals: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.metrics and {*self.metrics, *self.train} <= set(KINDS), "its metrics must be known ones")
        self._require(self.task != "binary" or (len(self.labels), self.positive) in ((2, 0), (2, 1)), "two labels")
        for name, width in (("roc", 2), ("calibration", 3), ("residuals", 2), ("confusion", len(self.labels))):
            if (table := getattr(self, name)) is not None:
                self._require_shape((width if name == "confusion" else len(table), width), name)
        self._require(self.calibration is None or (self.calibration[:, 2] > 0).all(), "a bin must have rows")

    def __getitem__(self, name: str) -> float:
        return self.metrics[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def observed_rates(self, risk: float = 0.05) -> list[Estimate]:
        """For each bin of `calibration`, how often its probability came true."""
        bins = () if self.calibration is None else self.calibration
        return [wilson_interval(hits, int(rows), risk) for _, hits, rows in bins]

    @property
    def headline(self) -> str:
        chief, second = next(iter(self.metrics)), "mae" if self.task == "regression" else "accuracy"
        first, *rest = dict.fromkeys([chief, second])
        others = (f"{KINDS[name].in_sentence} {self.metrics[name].text(KINDS[name].form, False)}" for name in rest)
        return series([f"{KINDS[first].title} {self.metrics[first].text(KINDS[first].form)}", *others]) + "."

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return (*self._chance(), *self._miscalibration(), *self._overfit())

    def _chance(self) -> Iterator[Concern]:
        for name, chance in _CHANCE.items():
            if (found := self.metrics.get(name)) and found.low <= chance:
                rival = "chance" if name == "auc" else "a constant"
                text = f"The model cannot be shown to beat {rival}: its {KINDS[name].title} is {found.text('score')}."
                yield Concern("high" if found.high < chance + 0.1 else "medium", text)

    def _miscalibration(self) -> Iterator[Concern]:
        if self.calibration is None:
            return
        stated, rates = self.calibration[:, 0], self.observed_rates(0.05 / len(self.calibration))
        misses = [max(rate.low - chance, chance - rate.high) for chance, rate in zip(stated, rates, strict=True)]
        if misses[worst := int(np.argmax(misses))] > _MISCALIBRATED:
            text = f"Probabilities near {percent(stated[worst])} come true {percent(rates[worst].value)} of the time."
            yield Concern("medium" if misses[worst] > _BADLY_MISCALIBRATED else "low", text)

    def _overfit(self) -> Iterator[Concern]:
        name, here = next(iter(self.metrics.items()))
        kind, there = KINDS[name], self.train.get(name)
        if there and kind.form != "number" and there.low - here.high > _OVERFIT:
            figures = (found.text(kind.form, False) for found in (there, here))
            yield Concern("low", "{} is {} on the training data, but {} here.".format(kind.title, *figures))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each metric."""
        rows = {name: (found.value, found.low, found.high) for name, found in self.metrics.items()}
        frame = data_frame(list(rows.values()), list(rows), ["value", "low", "high"]).rename_axis("metric")
        return frame.assign(train=frame.index.map({n: m.value for n, m in self.train.items()})) if self.train else frame
