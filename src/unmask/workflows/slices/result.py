"""The segments on which a model does worst, and its worst errors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.fields import Raster, Record
from unmask.core.result import data_frame
from unmask.report.words import count, number, percent
from unmask.workflows.evaluation.section import Concern, Section, Task
from unmask.workflows.explain.result import Explanation

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Mistake(Record):
    """One of the worst errors. It holds the input."""

    #: Its position among the inputs, and its label in their index.
    row: int
    name: str
    #: The right answer and the model's, in words.
    truth: str
    answer: str
    #: Of the model's answer. Where there is none, `failure` says why.
    explanation: Explanation | None
    failure: str = ""
    #: For an image that came as an array, whose explanation holds no picture: (height, width, 3) bytes.
    picture: Raster | None = None


@dataclass(frozen=True, eq=False)
class Confusion(Record):
    truth: str
    answer: str
    times: int


@dataclass(frozen=True, eq=False)
class Reliance(Record):
    """The mean size of the change in the model's output when a part is removed: in a slice, and over all inputs."""

    part: str
    here: float
    overall: float


@dataclass(frozen=True, eq=False)
class Slice(Record):
    """An error is 1 for a wrong class, the share of wrong labels, or a regressor's absolute error."""

    description: str
    #: Positions among the inputs.
    rows: np.ndarray
    #: The mean error in it, and outside it.
    error: float
    rest: float
    #: The mean error on those of its rows that took no part in finding it, with a 95% interval.
    held_out: float
    interval: tuple[float, float]
    #: Of the test on those rows, corrected for the number of slices tested.
    p_value: float
    #: The mean error of all the inputs that got the same answers as these, about as confidently.
    expected: float
    #: Its commonest confusions of classes; for a regressor, the mean of prediction minus label.
    confusions: tuple[Confusion, ...] = ()
    bias: float | None = None
    #: What the model leans on there, strongest first.
    reliance: tuple[Reliance, ...] = ()
    mistakes: tuple[Mistake, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Slices(Section):
    #: Highest mean error first.
    slices: tuple[Slice, ...]
    #: The mean error of all the inputs, their commonest confusions and their worst errors.
    error: float
    confusions: tuple[Confusion, ...]
    mistakes: tuple[Mistake, ...]
    task: Task
    model: str
    unit: str
    size: int
    #: What was done to measure `Slice.reliance`, to follow "when".
    removal: str
    cutoff: Cutoff | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for rows in (found.rows for found in self.slices):
            fits = rows.dtype.kind == "i" and rows.ndim == 1 and len(rows) and 0 <= rows.min() <= rows.max() < self.size
            self._require(fits, "a slice's rows must be positions among the inputs")

    @property
    def measure(self) -> str:
        return {"regression": "mean absolute error", "multi-label": "share of wrong labels"}.get(
            self.task, "error rate"
        )

    def amount(self, error: float) -> str:
        return number(error) if self.task == "regression" else percent(error)

    def sentence(self, found: Slice) -> str:
        return (
            f"In the {count(len(found.rows), self.unit)} where {found.description}, the {self.measure} of those "
            f"held out is {self.amount(found.held_out)}, against {self.amount(found.rest)} elsewhere."
        )

    @property
    def headline(self) -> str:
        if self.slices:
            return self.sentence(self.slices[0])
        return f"No weak slice was confirmed among {count(self.size, self.unit)}."

    @property
    def concerns(self) -> tuple[Concern, ...]:
        """Every model has hard slices. One is a medium concern if most answers there are wrong, and unexpectedly so."""
        failing = tuple(
            Concern("medium", f"{self.sentence(found)} The model's confidence gives no warning of that.")
            for found in self.slices
            if self.task != "regression" and found.interval[0] > max(0.5, 2 * found.expected)
        )
        return failing or tuple(Concern("low", self.sentence(found)) for found in self.slices[:1])

    def to_frame(self) -> "pd.DataFrame":
        """A row a slice: description, size, error, rest, held_out, low, high and p_value."""
        rows = [(s.description, len(s.rows), s.error, s.rest, s.held_out, *s.interval, s.p_value) for s in self.slices]
        return data_frame(rows, columns=["description", "size", "error", "rest", "held_out", "low", "high", "p_value"])
