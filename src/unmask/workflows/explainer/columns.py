"""The values of each column that the compiled encoders know, and rows as numbers in those terms."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.schema import Column
from unmask.core.structure import Formula, StructureError

LARGEST = float(np.finfo(np.float32).max)
ORDINARY = 96  # numbers on which a formula must reproduce the real transform
_MOST_CATEGORIES = 2048
_NUMBERS = frozenset(
    {float, int, bool, type(None), np.float64, np.bool_, *(np.dtype(code).type for code in "bBhHiIlLq")}
)
_BOOLEANS = frozenset({bool, np.bool_})
_FOREIGN: dict[Any, frozenset[Any]] = {int: _BOOLEANS, float: _BOOLEANS, bool: _NUMBERS - _BOOLEANS}


@dataclass(frozen=True)
class Known:
    """One column. The encoding of its `listed` values is looked up; that of any other number is computed."""

    name: Hashable
    listed: tuple[Any, ...]
    #: None for categories.
    formulas: tuple[Formula, ...] | None = None
    #: Other numbers, near those of the background and far from them.
    ordinary: Any = ()
    #: Whether it has pandas' categorical dtype, which reads None as NaN. An encoder may tell the two apart.
    categorical: bool = False

    @property
    def category_type(self) -> type | None:
        return type(self.listed[0]) if self.categorical else None

    def with_missing(self) -> "Known":
        return replace(self, listed=(*self.listed, np.nan, *(() if self.formulas or self.categorical else (None,))))

    def probes(self, count: int) -> pd.Series:
        """The listed values, then the ordinary ones, over and over."""
        values = [*self.listed, *self.ordinary]
        return pd.Series([values[i % len(values)] for i in range(count)], dtype=object if None in values else None)


def know(values: pd.Series, column: Column, formulas: Sequence[Formula]) -> Known:
    """From a column of matched rows. Raises StructureError if what the model does with it cannot be compiled."""
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    if column.categorical and column.categories is None:
        raise StructureError("it reads the codes of whichever categories it is given")
    if column.categories is not None or column.kind == "category" or values.dtype.kind not in "fiu":
        seen = values.cat.categories if categorical else values.dropna().unique()
        listed = column.categories or ((False, True) if values.dtype.kind == "b" else tuple(seen.tolist()))
        if not listed:
            raise StructureError("none of a column's categories is known")
        return Known(values.name, listed[:_MOST_CATEGORIES], categorical=categorical)
    if any(formula.operations is None for formula in formulas):
        raise StructureError("a step before it is no plain arithmetic")
    formulas = formulas or [Formula(-1)]

    def encodable(numbers: np.ndarray) -> np.ndarray:
        return numbers[np.all([np.abs(formula(numbers)) < LARGEST for formula in formulas], axis=0)]

    special = [0.0, 1.0, *(number for formula in formulas for number in (*formula.special, formula.missing))]
    rng = np.random.default_rng(0)
    near = rng.choice(values.to_numpy(float, na_value=np.nan), 4 * ORDINARY) * rng.uniform(0.7, 1.3, 4 * ORDINARY)
    far = rng.normal(size=4 * ORDINARY) * 10 ** rng.uniform(-2, 8, 4 * ORDINARY)
    looked_up, mixed = encodable(np.unique(special)), np.column_stack([near, far]).ravel()
    ordinary = encodable(mixed[~np.isin(mixed, looked_up)])[:ORDINARY]
    if len(ordinary) < ORDINARY:
        raise StructureError("a step before it takes too few numbers")
    return Known(values.name, tuple(looked_up.tolist()), tuple(formulas), ordinary)


class Numbering:
    """Turns columns of plain values into (columns, rows) float64, where a category is its position in `listed`."""

    def __init__(self, columns: Sequence[Known]) -> None:
        self._numbers = [i for i, column in enumerate(columns) if column.formulas]
        self._codes = {i: _Codes(column) for i, column in enumerate(columns) if not column.formulas}
        #: Whether a transformer does arithmetic, whose result depends on the width of the floats.
        self.computes = any(formula.operations for column in columns for formula in column.formulas or ())
        #: For each categorical column, the types that would pass for its own: True equals 1, but not as a category.
        self._foreign = {i: _FOREIGN[kind] for i, c in enumerate(columns) if (kind := c.category_type) in _FOREIGN}
        self._types = _NUMBERS if self.computes else _NUMBERS | {np.float32}

    def __call__(self, columns: Any, positions: list[int]) -> np.ndarray | None:
        """None for a category that is not listed, or anything but a number among numbers."""
        if type(columns) is np.ndarray:
            if not self._codes:
                return np.ascontiguousarray(columns.take(positions, axis=0), dtype=float)
            columns = columns.tolist()
        picked = [columns[position] for position in positions]
        if not self._types.issuperset(map(type, chain.from_iterable([picked[i] for i in self._numbers]))):
            return None
        if self._foreign and not all(kinds.isdisjoint(map(type, picked[i])) for i, kinds in self._foreign.items()):
            return None
        try:
            for i, codes in self._codes.items():
                picked[i] = map(codes.__getitem__, picked[i])
            return np.array(list(chain.from_iterable(picked)), dtype=float).reshape(len(picked), -1)
        except (KeyError, TypeError, OverflowError):
            return None


class _Codes(dict[Any, int]):
    def __init__(self, column: Known) -> None:
        super().__init__((value, code) for code, value in enumerate(column.listed))
        if np.nan in self and column.categorical:
            self[None] = self[np.nan]

    def __missing__(self, value: Any) -> int:
        if isinstance(value, float) and value != value and np.nan in self:  # no NaN equals another
            return self[np.nan]
        raise KeyError(value)
