"""A Sum's `encode` for a few rows, in microseconds: formulas for numbers, and a look-up for everything else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.structure import Formula, StructureError, Sum
from unmask.numerics.additive import Additive
from unmask.numerics.jit import jit
from unmask.workflows.explainer.columns import LARGEST, ORDINARY, Known

# What becomes of a formula's result.
_CONSTANT, _AS_IT_IS, _FLOAT32, _TRUNCATED = range(4)
_ROUNDINGS: dict[int, Any] = {_AS_IT_IS: np.asarray, _FLOAT32: np.float32, _TRUNCATED: np.trunc}
_ZERO = 2e-35  # LightGBM counts what is smaller as zero


class Encoder:
    """Learnt from `cells`, which the real `encode` gave for the columns' probes. Raises StructureError if it differs.

    Trees compare with values of the training data, so for them a formula must reproduce every bit.
    """

    def __init__(self, total: Sum, columns: Sequence[Known], cells: np.ndarray) -> None:
        if any(len(source) != 1 for source in total.sources):
            raise StructureError("a step before it mixes several columns into one")
        sources = [min(source) for source in total.sources]
        self._sources = np.array(sources, dtype=np.int64)
        self._linear = isinstance(total.terms, Additive)
        own = [columns[source] for source in sources]
        fits = [self._fit(column, row) for column, row in zip(own, cells, strict=True)]

        # For each encoded column: its value for an ordinary number, if that is constant, then for each listed value.
        looked_up = [
            np.r_[row[len(c.listed) % len(row)], row[: len(c.listed)]] for c, row in zip(own, cells, strict=True)
        ]
        self._known = np.concatenate([[0.0], *looked_up])
        starts = np.cumsum([1, *map(len, looked_up)])[:-1]
        self._plan = np.column_stack([self._sources, starts, [rounding for _, rounding in fits]]).astype(np.int64)
        self._counts = np.array([len(column.listed) if column.formulas else -1 for column in columns])
        self._listed = np.zeros((len(columns), max(self._counts.max(), 0)))
        for listed, column, count in zip(self._listed, columns, self._counts, strict=True):
            listed[: max(count, 0)] = column.listed[: max(count, 0)]
        missing = [formula.missing for column in columns for formula in column.formulas or ()]
        self._markers = np.unique(np.array(missing, dtype=float))
        self._groups = list(_grouped([formula for formula, _ in fits]))

    def _fit(self, column: Known, cells: np.ndarray) -> tuple[Formula, int]:
        cells = cells[len(column.listed) :][:ORDINARY]
        if not column.formulas or len(np.unique(cells)) == 1:
            return Formula(-1), _CONSTANT
        for formula in column.formulas:
            if self._linear:
                formula = _linear_term(formula, column.ordinary, cells)
            computed = formula(column.ordinary)
            kept = (np.abs(computed) > _ZERO) & (np.float32(computed) != np.float32(formula.missing))
            for rounding, rounded in _ROUNDINGS.items():
                if kept.any() and self._same(rounded(computed[kept]), cells[kept]):
                    return formula, rounding
        raise StructureError("no formula gives what its transformers do")

    def _same(self, found: np.ndarray, cells: np.ndarray) -> bool:
        return np.allclose(found, cells, rtol=1e-10 * self._linear, atol=1e-12 * self._linear, equal_nan=True)

    def agrees(self, numbers: np.ndarray, cells: np.ndarray) -> bool:
        """Whether it gives these cells, or else leaves the numbers to the real transform."""
        found = self(numbers)
        return found is None or self._same(found, cells)

    def __call__(self, numbers: np.ndarray) -> np.ndarray | None:
        """(encoded columns, rows), from a Numbering's numbers. None if any of them needs the real transform."""
        cells = numbers.take(self._sources, axis=0)
        if self._groups:
            with np.errstate(all="ignore"):
                for places, operations in self._groups:
                    block = cells.take(places, axis=0)
                    for function, operands in operations:
                        function(block, *operands, out=block)
                    cells[places] = block
        done = _finish(numbers, self._listed, self._counts, self._plan, self._known, self._markers, cells)
        return cells if done else None


def _linear_term(formula: Formula, numbers: np.ndarray, cells: np.ndarray) -> Formula:
    """The formula times a coefficient, plus a constant such as the term of a scaled missing-value indicator."""
    computed = formula(numbers)
    near, far = np.abs(computed).argsort()[[0, -1]]
    slope = (cells[far] - cells[near]) / (computed[far] - computed[near] or 1)
    line = (np.multiply, slope), (np.add, cells[near] - slope * computed[near])
    return replace(formula, operations=(*(formula.operations or ()), *line))


def _grouped(formulas: list[Formula]) -> Iterator[tuple[np.ndarray, list[tuple[np.ufunc, tuple[np.ndarray, ...]]]]]:
    """The positions of formulas that differ only in their operands, with each function and a column of those."""
    alike: dict[tuple[np.ufunc, ...], dict[int, list[Any]]] = {}
    for place, formula in enumerate(formulas):
        if formula.operations:
            functions, operands = zip(*formula.operations, strict=True)
            alike.setdefault(functions, {})[place] = list(operands)
    for functions, members in alike.items():
        operands_of = np.array(list(members.values()), dtype=float).T[:, :, None]
        operations = [(f, (own.copy(),)[: f.nin - 1]) for f, own in zip(functions, operands_of, strict=True)]
        yield np.array(list(members)), operations


@jit(inline="always")
def _code(number: float, listed: np.ndarray, counts: np.ndarray, column: int) -> int:
    """The position among the column's listed values, or -1. A count of -1 marks categories, which come as positions."""
    code = int(number) if counts[column] < 0 else -1
    for place in range(counts[column]):
        if number == listed[column, place] or (number != number and listed[column, place] != listed[column, place]):
            code = place
    return code


@jit()
def _finish(
    numbers: np.ndarray,
    listed: np.ndarray,
    counts: np.ndarray,
    plan: np.ndarray,
    known: np.ndarray,
    markers: np.ndarray,
    cells: np.ndarray,
) -> bool:
    """Round the formulas' results in `cells`, and put in those of listed values. False if any is not ordinary.

    A result of zero is not: a sparse matrix leaves it out, and a booster may then read it as missing.
    """
    for row in range(numbers.shape[1]):
        for column in range(len(numbers)):  # first those that no cell reads, which the model may still refuse
            if not abs(numbers[column, row]) < LARGEST and _code(numbers[column, row], listed, counts, column) < 0:
                return False
        for cell in range(len(cells)):
            column, start, rounding = plan[cell, 0], plan[cell, 1], plan[cell, 2]
            code, value = _code(numbers[column, row], listed, counts, column), cells[cell, row]
            if code >= 0 or rounding == _CONSTANT:
                cells[cell, row] = known[start + 1 + code]
                continue
            if not _ZERO < abs(value) < LARGEST:
                return False
            for place in range(len(markers)):
                if np.float32(value) == np.float32(markers[place]):
                    return False
            if rounding == _FLOAT32:
                cells[cell, row] = np.float32(value)
            elif rounding == _TRUNCATED:
                cells[cell, row] = np.trunc(value)
    return True
