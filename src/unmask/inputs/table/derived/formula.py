"""A derived column's formula, and whether it holds up to the data's rounding."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

_MOST_DECIMALS, TOLERANCE = 7, 1e-6


@dataclass(frozen=True)
class Formula:
    """The column at `place` is `compute(rows)`, rounded to the data's decimals if it has few."""

    place: int
    text: str
    compute: Callable[[pd.DataFrame], Any]
    decimals: int | None
    #: The places of the columns that it reads. For a declared formula, they are sought only where they are needed.
    sources: tuple[int, ...] = ()
    #: For a column of categories, those that it has. The formula's values are then positions among them.
    levels: pd.Index | None = None

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = floats(pd.Series(self.compute(rows)))
            return values if self.decimals is None else values.round(self.decimals)

    def actual(self, rows: pd.DataFrame) -> np.ndarray:
        """What the rows hold in its column, as the formula would give it."""
        return encode(rows.iloc[:, self.place], self.levels)

    def lacks_source(self, rows: pd.DataFrame) -> np.ndarray:
        return rows.iloc[:, list(self.sources)].isna().any(axis=1).to_numpy(bool)

    def holds(self, rows: pd.DataFrame) -> np.ndarray:
        """Whether it gives the column's value, for each row that has one and lacks no source."""
        with np.errstate(all="ignore"):
            values, computed = self.actual(rows), floats(pd.Series(self.compute(rows)))
            gaps = self.lacks_source(rows) if self.sources else ~np.isfinite(computed)
            return matches(computed, values, self.decimals)[np.isfinite(values) & ~gaps]


def floats(column: Any) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan)


def levels_of(column: pd.Series) -> pd.Index:
    return pd.Index(pd.factorize(column)[1].astype(object), dtype=object)


def encode(column: Any, levels: pd.Index | None) -> np.ndarray:
    """Numbers as they are, and categories as positions among `levels`, or -1. A missing value is NaN."""
    if levels is None:
        return floats(column)
    codes, values = pd.factorize(pd.Series(column))
    return np.append(levels.get_indexer(pd.Index(values.astype(object), dtype=object)), np.nan)[codes]


def matches(computed: np.ndarray, values: np.ndarray, decimals: int | None) -> np.ndarray:
    size = np.abs(values[np.isfinite(values)]).mean() if decimals is None and np.isfinite(values).any() else 0
    rounding = 0 if decimals is None else 0.5 * 10.0**-decimals
    return np.abs(computed - values) <= rounding + TOLERANCE * (np.abs(values) + size)


def decimals_of(column: pd.Series) -> int | None:
    """The fewest decimals that the column's values need; None if they are not rounded."""
    if column.dtype.kind != "f":
        return 0
    values, tolerance = floats(column), 1e-7 if getattr(column.dtype, "itemsize", 8) < 8 else 1e-13
    values = values[np.isfinite(values)]
    exact = (d for d in range(_MOST_DECIMALS) if (np.abs(values.round(d) - values) <= tolerance * np.abs(values)).all())
    return next(exact, None)


def is_acyclic(sources: Mapping[int, Iterable[int]]) -> bool:
    try:
        TopologicalSorter(sources).prepare()
    except CycleError:
        return False
    return True
