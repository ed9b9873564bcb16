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

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = floats(pd.Series(self.compute(rows)))
            return values if self.decimals is None else values.round(self.decimals)

    def lacks_source(self, rows: pd.DataFrame) -> np.ndarray:
        return rows.iloc[:, list(self.sources)].isna().any(axis=1).to_numpy(bool)

    def holds(self, rows: pd.DataFrame) -> np.ndarray:
        """Whether it gives the column's value, for each row that has one and lacks no source."""
        with np.errstate(all="ignore"):
            values, computed = floats(rows.iloc[:, self.place]), floats(pd.Series(self.compute(rows)))
            gaps = self.lacks_source(rows) if self.sources else ~np.isfinite(computed)
            return matches(computed, values, self.decimals)[np.isfinite(values) & ~gaps]


def floats(column: Any) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan)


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
