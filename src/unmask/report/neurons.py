"""A small network, neuron by neuron, as a block."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unmask.report import scales
from unmask.report.blocks import Block
from unmask.report.words import number

_MOST_LABELLED = 4  # connections between two layers whose weights are written on them; a single neuron may have more


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    names: tuple[str, ...]
    values: np.ndarray
    #: (these neurons, those of the column before); None for the inputs.
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Connection:
    start: tuple[float, float]
    end: tuple[float, float]
    weight: float
    #: What it carries, as a share of the most that one between these layers does.
    share: float
    colour: str
    label: str


@dataclass(frozen=True, eq=False)
class Neurons(Block):
    """Places run across in percent, and down in rows."""

    columns: tuple[Column, ...]

    @property
    def rows(self) -> int:
        return max(len(column.values) for column in self.columns)

    def place(self, column: int, neuron: int) -> tuple[float, float]:
        spare = (self.rows - len(self.columns[column].values)) / 2
        return round(22 + 60 * column / (len(self.columns) - 1), 2), spare + neuron + 0.5

    def connections(self) -> Iterator[Connection]:
        for index, (before, column) in enumerate(zip(self.columns, self.columns[1:], strict=False)):
            weights = np.asarray(column.weights)
            carried = weights * before.values
            peak = np.abs(carried).max() or 1
            labelled = np.count_nonzero(weights) <= _MOST_LABELLED or len(weights) == 1
            for (to, origin), weight in np.ndenumerate(weights):
                if not weight:
                    continue
                amount = carried[to, origin]
                colour = scales.sign_colour(amount) if amount else scales.UNSHADED
                label = f"× {number(weight)}" if labelled else ""
                ends = self.place(index, origin), self.place(index + 1, to)
                yield Connection(*ends, float(weight), float(abs(amount) / peak), colour, label)
