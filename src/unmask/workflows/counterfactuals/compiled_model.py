"""A quick copy of a tree ensemble or linear model, Pipeline included, on which to draft answers.

A call to a Pipeline takes tens of milliseconds however few the rows, and a search makes dozens. Here each domain goes
through the Pipeline once. The real model checks every draft before it is shown.
"""

import numpy as np
from scipy.special import expit, softmax

from unmask.core.protocols import structure_of
from unmask.core.structure import StructureError, Sum
from unmask.numerics.trees.ensemble import Ensemble
from unmask.workflows.counterfactuals.candidates import Domain
from unmask.workflows.counterfactuals.goal import Goal
from unmask.workflows.counterfactuals.table import Table

_READ = 512  # levels of a domain that are encoded; those between are interpolated
_MOST_OUTPUTS, _MOST_CELLS = 10, 2**23


def columns_by_part(table: Table, total: Sum) -> list[list[int]]:
    """The encoded columns that each part decides. Those that nothing can change go to the first."""
    owner = {place: part for part, places in enumerate(table.members.values()) for place in places}
    columns: list[list[int]] = [[] for _ in table.names]
    for column, sources in enumerate(total.sources):
        if len(moving := {owner[place] for place in sources if table.space.sizes[owner[place]] > 1}) > 1:
            raise StructureError("a step of the Pipeline mixes columns")
        columns[min(moving, default=0)].append(column)
    return columns


def encode_domains(table: Table, total: Sum, levels: list[np.ndarray]) -> list[np.ndarray]:
    """For each part, (its encoded columns, its levels). The parts go through the Pipeline side by side."""
    turns = np.arange(max(map(len, levels)))
    rows = np.column_stack([indices.take(turns, mode="clip") for indices in levels])
    encoded = np.hstack([total.encode(table.frame(rows[i : i + 8192])) for i in range(0, len(rows), 8192)])
    return [encoded[indices, : len(at)] for indices, at in zip(columns_by_part(table, total), levels, strict=True)]


def _levels_to_encode(domain: Domain) -> np.ndarray:
    size = len(domain.costs)
    if domain.numbers is None or size <= _READ:
        return np.arange(size)
    return np.union1d(np.linspace(0, size - 2, _READ - 2).astype(int), [domain.origin, size - 1])


class Encoding:
    """What the model's last step is given for a row of levels."""

    def __init__(self, table: Table, total: Sum) -> None:
        self._space, self._width, self._columns = table.space, len(total.sources), columns_by_part(table, total)
        self._picks = [_levels_to_encode(domain) for domain in table.space.domains]
        if self._width * max(map(len, self._picks)) > _MOST_CELLS:
            raise StructureError("it is too wide")
        self._cells = encode_domains(table, total, self._picks)

    def is_exact(self, part: int, levels: np.ndarray) -> bool:
        """Whether all these levels were read, so that nothing is interpolated."""
        return len(levels) <= len(self._picks[part]) and bool(np.isin(levels, self._picks[part]).all())

    def read(self, part: int, levels: np.ndarray) -> np.ndarray:
        """(the part's encoded columns, levels)"""
        domain, cells, at = self._space.domains[part], self._cells[part], self._picks[part]
        if domain.numbers is None or len(at) == len(domain.costs):
            return cells.take(levels, axis=1)
        numbers, known = domain.numbers[levels], domain.numbers[at]
        filled = len(at) - np.isnan(known[-1])
        between = [np.interp(numbers, known[:filled], values[:filled]) for values in cells]
        return np.where(np.isnan(numbers), cells[:, -1:], np.reshape(between, (len(cells), len(levels))))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        encoded = np.empty((self._width, len(rows)))
        for part, columns in enumerate(self._columns):
            encoded[columns] = self.read(part, rows[:, part])
        return encoded


class CompiledModel:
    """From rows of levels to what the model's `predict` would return."""

    def __init__(self, table: Table, goal: Goal) -> None:
        structure, self._margins = structure_of(goal.model), goal.model.margins is not None
        if not callable(structure) or goal.width > _MOST_OUTPUTS or goal.kind == "multi-label":
            raise StructureError("it is no small sum of trees or terms")
        self._binary = goal.kind == "probability" and goal.width == 2
        axes = np.eye(1) if self._binary and self._margins else np.eye(goal.width)[1 if self._binary else 0 :]
        self._totals = [structure(weights) for weights in axes]
        self.encoding = Encoding(table, self._totals[0])
        self._shared = isinstance(self._totals[0].terms, Ensemble)  # a linear model's encoding holds its weights
        self._others = [] if self._shared else [Encoding(table, total) for total in self._totals[1:]]
        is_allowed = all(choices.present >= 0 for choices in table.choices)
        if is_allowed and not np.allclose(self(table.space.origin[None]), goal.outputs, rtol=1e-3, atol=1e-5):
            raise StructureError("the model's output is not the plain sum of its terms")

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        first = self.encoding(rows)
        cells = [first] * len(self._totals) if self._shared else [first, *(encoding(rows) for encoding in self._others)]
        sums = np.column_stack(
            [total.intercept + total.terms.predict(c) for total, c in zip(self._totals, cells, strict=True)]
        )
        if self._binary:
            share = (expit(sums) if self._margins else sums).round(12)  # so that a forest's ties stay ties
            return np.hstack([1 - share, share])
        return softmax(sums, axis=1) if self._margins else sums

    def agrees(self, rows: np.ndarray, outputs: np.ndarray) -> bool:
        """Whether these outputs of the model are the compiled model's, but for rounding."""
        return np.allclose(self(rows), outputs, rtol=10 * self._totals[0].precision, atol=1e-12)


def compile_model(table: Table, goal: Goal) -> CompiledModel | None:
    try:
        return CompiledModel(table, goal)
    except (StructureError, ValueError):  # the real model is asked instead, and says what is wrong
        return None
