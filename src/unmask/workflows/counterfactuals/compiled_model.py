"""A quick copy of a model of trees or linear terms, Pipeline included, on which to draft answers.

A call to a Pipeline takes tens of milliseconds however few the rows, and a search makes dozens. Here each domain goes
through the Pipeline once. The real model checks every draft before it is shown.
"""

from collections.abc import Callable

import numpy as np

from unmask.core.protocols import compiled_of
from unmask.core.structure import Compiled, StructureError, Sum
from unmask.workflows.counterfactuals.candidates import fractions
from unmask.workflows.counterfactuals.goal import Goal
from unmask.workflows.counterfactuals.table import Table

_READ = 512  # levels of a fine domain that are encoded; those between must lie on a line
_MOST_SUMS, _MOST_CELLS, _BATCH = 50, 2**23, 8192


def columns_by_part(table: Table, total: Sum) -> list[list[int]]:
    """The encoded columns that each part decides. Those that nothing can change go to the first."""
    if table.data.formulas:
        raise StructureError("some columns are derived from others")
    owner = {place: part for part, places in enumerate(table.data.members.values()) for place in places}
    columns: list[list[int]] = [[] for _ in table.choices]
    sizes = table.space.sizes.tolist()
    for column, sources in enumerate(total.sources):
        if len(moving := {owner[place] for place in sources if sizes[owner[place]] > 1}) > 1:
            raise StructureError("a step of the Pipeline mixes columns")
        columns[min(moving, default=0)].append(column)
    return columns


def encode_domains(tables: list[Table], total: Sum, levels: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
    """For each table and part, (its encoded columns, its levels). They go through the Pipeline side by side."""
    columns, rows = [columns_by_part(table, total) for table in tables], []
    for picks in levels:
        turns = np.arange(max(map(len, picks)))
        rows.append(np.column_stack([at.take(turns, mode="clip") for at in picks]))
    frame = tables[0].data.frame(list(map(Table.cells, tables, rows)))
    encoded = np.hstack([total.encode(frame.iloc[i : i + _BATCH]) for i in range(0, len(frame), _BATCH)])
    blocks = np.split(encoded, np.cumsum(list(map(len, rows)))[:-1], axis=1)
    return [
        [block[indices, : len(at)] for indices, at in zip(by_part, picks, strict=True)]
        for block, by_part, picks in zip(blocks, columns, levels, strict=True)
    ]


def _levels_to_encode(table: Table) -> list[np.ndarray]:
    return [
        np.arange(size)
        if table.rounded or domain.numbers is None or size <= _READ
        else np.union1d(((size - 2) * fractions(_READ - 2)).astype(int), [domain.origin, size - 1])
        for domain, size in zip(table.space.domains, table.space.sizes, strict=True)
    ]


def _fit_line(numbers: np.ndarray, cells: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The line through all the cells. It is true to less than their rounding, which decides ties with a threshold."""
    cells, numbers = cells[:, ~np.isnan(numbers)], numbers[~np.isnan(numbers)]
    centre, means = numbers.mean(), cells.mean(axis=1, keepdims=True)
    slopes = (cells - means) @ (numbers - centre)[:, None] / ((numbers - centre) ** 2).sum()
    dtype = np.float32 if np.array_equal(cells, cells.astype(np.float32)) else np.float64

    def line(values: np.ndarray) -> np.ndarray:
        return (means + slopes * (values - centre)).astype(dtype)

    if not (np.abs(line(numbers) - cells) <= 1e-6 * np.abs(cells).max(axis=1, keepdims=True)).all():
        raise StructureError("a step of the Pipeline is not linear")
    return line


class Encoding:
    """What the model's last step is given for a row of levels. `cells` hold that for each part's levels in `picks`."""

    def __init__(self, table: Table, total: Sum, picks: list[np.ndarray], cells: list[np.ndarray]) -> None:
        self._space, self._width, self._columns = table.space, len(total.sources), columns_by_part(table, total)
        self._picks, self._cells = picks, cells
        #: For each part with levels that were not read, the function from its numbers to its cells.
        self._lines = {
            part: _fit_line(domain.numbers[at], values)
            for part, (domain, at, values) in enumerate(zip(self._space.domains, picks, cells, strict=True))
            if domain.numbers is not None and len(at) < len(domain.costs)
        }

    def is_exact(self, part: int, levels: np.ndarray) -> bool:
        """Whether all these levels were read, so that nothing is interpolated."""
        return len(levels) <= len(self._picks[part]) and bool(np.isin(levels, self._picks[part]).all())

    def read(self, part: int, levels: np.ndarray) -> np.ndarray:
        """(the part's encoded columns, levels)"""
        domain, cells, at = self._space.domains[part], self._cells[part], self._picks[part]
        if domain.numbers is None or part not in self._lines:
            return cells.take(levels, axis=1)
        places = np.searchsorted(at, levels)
        return np.where(at[places] == levels, cells[:, places], self._lines[part](domain.numbers[levels]))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        encoded = np.empty((self._width, len(rows)))
        for part, columns in enumerate(self._columns):
            encoded[columns] = self.read(part, rows[:, part])
        return encoded


class CompiledModel:
    """From rows of levels to what the model's `predict` would return. `encodings` has one for each `encode`."""

    def __init__(self, compiled: Compiled, encodings: dict[object, Encoding], is_probability: bool) -> None:
        self._compiled, self.encodings, self._is_probability = compiled, encodings, is_probability

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        cells = {encode: encoding(rows) for encode, encoding in self.encodings.items()}
        sums = [total.intercept + total.terms.predict(cells[total.encode]) for total in self._compiled.sums]
        outputs = self._compiled.predict(np.column_stack(sums))
        if self._is_probability:  # rounded so that a forest's ties stay ties, but tiny probabilities stay apart
            return np.where(outputs > 1e-3, outputs.round(12), outputs.clip(0))
        return outputs

    def agrees(self, rows: np.ndarray, outputs: np.ndarray) -> bool:
        """Whether these outputs of the model are the compiled model's, but for rounding."""
        precision = 10 * max(total.precision for total in self._compiled.sums)
        return np.allclose(self(rows), outputs, rtol=0, atol=precision * np.abs(outputs).max())


def compile_models(tables: list[Table], goal: Goal) -> list[CompiledModel] | None:
    """One for each table, or None if the search must ask the model itself."""
    compiled = compiled_of(goal.model)
    if not isinstance(compiled, Compiled) or len(compiled.sums) > _MOST_SUMS or goal.kind == "multi-label":
        return None
    totals, picks = {total.encode: total for total in compiled.sums}, list(map(_levels_to_encode, tables))
    longest = max(len(at) for levels in picks for at in levels)
    too_wide = longest * sum(len(total.sources) for total in totals.values()) > _MOST_CELLS
    if too_wide or not tables[0].data.index_use.allows_repeats:
        return None
    encodings: list[dict[object, Encoding]] = [{} for _ in tables]
    try:
        for encode, total in totals.items():
            for i, cells in enumerate(encode_domains(tables, total, picks)):
                encodings[i][encode] = Encoding(tables[i], total, picks[i], cells)
    except (StructureError, ValueError):  # the real model is asked instead, and says what is wrong
        return None
    return [CompiledModel(compiled, encoding, goal.kind == "probability") for encoding in encodings]
