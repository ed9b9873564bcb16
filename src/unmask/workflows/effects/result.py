"""The result of `effects`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from unmask.core.fields import Record
from unmask.core.model import Label
from unmask.core.result import data_frame
from unmask.report.words import cell_text, class_name, count, flat, name, number, percent, read, series
from unmask.workflows.evaluation.section import Concern, Section

if TYPE_CHECKING:
    import pandas as pd

Method = Literal["pdp", "ale"]
Measure = Literal["number", "date", "category"]
Direction = Literal["increasing", "decreasing"]
_WIDESPREAD = 0.05  # of the rows


@dataclass(frozen=True, eq=False)
class Axis(Record):
    """A column's grid, and where the inputs lie."""

    column: str
    measure: Measure
    ordered: bool
    #: None is a missing value.
    values: tuple[Any, ...]
    #: Each value's place: the number itself, days since 1970, or a category's position.
    x: tuple[float | None, ...]
    #: Of the inputs, the share that is nearest to each value.
    shares: np.ndarray
    #: A histogram of the inputs over `x`; for categories, a count for each value.
    counts: np.ndarray
    edges: np.ndarray

    @cached_property
    def texts(self) -> list[str]:
        """The values in words. Fractions keep the fewest digits, from three, that tell them all apart."""
        for digits in range(3, 18):
            rounded = [read(number(v, digits=digits)) if isinstance(v, float) else v for v in self.values]
            if len(set(rounded)) == len(rounded):
                break
        return [
            cell_text(value, column=self.column, beside=rounded if digits > 6 or isinstance(value, str) else ())
            for value in rounded
        ]


@dataclass(frozen=True, eq=False)
class Curve(Record):
    axis: Axis
    method: Method
    #: (targets, values): for "pdp" the mean output, and for "ale" its gap from the average; and standard errors.
    effects: np.ndarray
    errors: np.ndarray
    #: (some rows, values): single rows' outputs (ICE). None for "ale", and for several targets.
    ice: np.ndarray | None
    rows: int
    #: The share of the column's variance that the other columns predict, where that chose the method.
    predictability: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.effects.shape[1:] != (len(self.axis.values),) or self.errors.shape != self.effects.shape:
            raise ValueError("a curve needs an effect and an error for each value.")

    @property
    def column(self) -> str:
        return self.axis.column

    @property
    def strengths(self) -> np.ndarray:
        """For each target, the standard deviation of the effect over the inputs."""
        shares = (self.axis.shares + 1e-12) / (self.axis.shares + 1e-12).sum()
        return np.sqrt((self.effects - (self.effects @ shares)[:, None]) ** 2 @ shares)


@dataclass(frozen=True, eq=False)
class Surface(Record):
    axes: tuple[Axis, Axis]
    method: Method
    #: (first's values, second's values): for "pdp" the mean output, and for "ale" the interaction alone.
    effects: np.ndarray
    #: How many inputs are nearest to each cell.
    counts: np.ndarray
    rows: int
    #: A position in `Effects.targets`.
    target: int = 0


@dataclass(frozen=True, eq=False)
class Violation(Record):
    #: Its position among the inputs, and its label in their index.
    row: int
    name: str
    #: The column's lower and higher value, and the model's own output at each.
    values: tuple[Any, Any]
    outputs: tuple[float, float]
    preview: str = ""


@dataclass(frozen=True, eq=False)
class Monotonicity(Record):
    column: str
    direction: Direction
    #: How many rows were tested, each at how many values.
    tested: int
    points: int
    #: The positions of the rows that break the direction, worst first, and the worst few in full.
    rows: np.ndarray
    worst: tuple[Violation, ...]
    #: The columns that are derived from this one, and followed it.
    followers: tuple[str, ...] = ()

    @property
    def holds(self) -> bool:
        return not len(self.rows)


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Section):
    """How a model's output follows some of its columns."""

    curves: tuple[Curve, ...]
    surfaces: tuple[Surface, ...]
    monotonicity: tuple[Monotonicity, ...]
    #: The classes or labels whose scores are followed; empty for a regressor.
    targets: tuple[Label, ...]
    scale: str
    model: str
    #: The number of inputs.
    size: int
    estimator: str
    calls: int
    notes: tuple[str, ...] = ()

    def output(self, target: int | None = None) -> str:
        """What is measured, to follow "the"."""
        scale = {"raw": "score" if self.targets else "prediction"}.get(self.scale, self.scale)
        if not self.targets or (target is None and len(self.targets) > 1):
            return scale
        return f"{scale} of {class_name(self.targets[target or 0])}"

    def amount(self, value: float, beside: float | None = None) -> str:
        others = () if beside is None else (beside,)
        if self.scale != "probability":
            return number(value, beside=others)
        return f"{number(100 * value, beside=[100 * other for other in others])}%"

    def gap(self, size: float) -> str:
        return f"{number(100 * size, digits=2)} points" if self.scale == "probability" else number(size)

    def verdict(self, test: Monotonicity) -> str:
        wrong = "falls" if test.direction == "increasing" else "rises"
        followers = series([name(column) for column in test.followers]) if test.followers else ""
        along = followers and f" Wherever the data shows how, {followers} followed it."
        if test.holds:
            return (
                f"The {self.output()} never {wrong} as {name(test.column)} rises, in {count(test.tested, 'row')} "
                f"tried at {count(test.points, 'value')} each.{along}"
            )
        size = abs(test.worst[0].outputs[1] - test.worst[0].outputs[0])
        return (
            f"The {self.output()} was stated never to {wrong[:-1]} as {name(test.column)} rises, but it does so in "
            f"{len(test.rows):,} of {count(test.tested, 'row')} ({percent(len(test.rows) / test.tested)}), by up to "
            f"{self.gap(size)}.{along}"
        )

    @property
    def headline(self) -> str:
        if broken := [name(test.column) for test in self.monotonicity if not test.holds]:
            return flat(f"The model breaks the stated direction of {series(broken)}.")
        if not self.curves:
            columns = series(list(dict.fromkeys(name(axis.column) for pair in self.surfaces for axis in pair.axes)))
            return flat(f"The {self.output()} is mapped over {columns}.")
        curve = max(self.curves, key=lambda curve: curve.strengths.max())
        target = int(curve.strengths.argmax())
        if all(len(curve.axis.values) == 1 for curve in self.curves):
            return "Each column was tried at a single value, so there is no curve."
        if (span := np.ptp(curve.effects[target])) <= 1e-9 * np.abs(curve.effects).max():
            return flat(f"On average, the {self.output()} does not move with the columns shown.")
        held = " Every stated direction holds." if self.monotonicity else ""
        if len(self.curves) > 1:
            return flat(f"Across the rows, the {self.output(target)} varies most with {name(curve.column)}.{held}")
        return flat(f"The {self.output(target)} moves by {self.gap(span)} with {name(curve.column)}.{held}")

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return tuple(
            Concern("high" if len(test.rows) >= _WIDESPREAD * test.tested else "medium", flat(self.verdict(test)))
            for test in self.monotonicity
            if not test.holds
        )

    def to_frame(self) -> "pd.DataFrame":
        """`column`, `value`, `effect` and `kind`; with several classes, also `target`. A pair's are tuples."""
        rows: list[tuple[Any, ...]] = [
            (curve.column, value, effect, curve.method, target)
            for curve in self.curves
            for target, effects in enumerate(curve.effects)
            for value, effect in zip(curve.axis.values, effects, strict=True)
        ]
        for pair in self.surfaces:
            first, second = pair.axes
            rows += [
                ((first.column, second.column), (first.values[i], second.values[j]), effect, pair.method, pair.target)
                for (i, j), effect in np.ndenumerate(pair.effects)
            ]
        frame = data_frame(rows, columns=["column", "value", "effect", "kind", "target"])
        if len(self.targets) > 1:
            return frame.assign(target=[self.targets[target] for target in frame["target"]])
        return frame.drop(columns="target")
