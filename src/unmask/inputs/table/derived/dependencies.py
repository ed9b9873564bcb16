"""Find functional dependencies: columns that others determine, whether or not a formula is known."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from unmask.inputs.table.derived.discovery import EXPECTED_BREAKS, MOST_COLUMNS, SAMPLE, find_formulas


def recodings(data: pd.DataFrame, places: list[int]) -> Iterator[tuple[Any, Any]]:
    """Among the columns at `places`, the pairs that each fix the other's value, as a category and its code do."""
    sample, seen = data.iloc[:: len(data) // SAMPLE + 1], dict[bytes, Any]()
    for place in places[:MOST_COLUMNS]:
        codes, values = pd.factorize(sample.iloc[:, place])
        if 2 < len(values) <= len(sample) / 10:
            name = data.columns[place]
            if (first := seen.setdefault(codes.tobytes(), name)) != name:
                yield first, name


def dependents(data: pd.DataFrame, sources: list[int], others: list[int]) -> dict[int, int]:
    """Of the columns at `others`, each that one of `sources` determines by any rule, as age does an age band."""
    if not (sources and others):
        return {}
    sample = data.iloc[:: len(data) // SAMPLE + 1]
    codes = np.column_stack([_ranks(column) for _, column in sample.items()])
    codes = np.unique(codes, axis=0)  # a repeated row is no evidence
    unlike = np.array([1 - ((np.bincount(codes[:, i] + 1) / len(codes)) ** 2).sum() for i in others])
    numeric, found = np.array([dtype.kind in "fiub" for dtype in sample.dtypes]), dict[int, int]()
    for source in sources[:MOST_COLUMNS]:
        rows = codes[np.argsort(codes[:, source], kind="stable")]
        rows = rows[rows[:, source] >= 0]
        tied, steps = np.diff(rows[:, source]) == 0, np.diff(rows[:, others], axis=0)
        monotone = numeric[source] & numeric[others] & ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))
        evidence = unlike * np.where(monotone, len(steps), tied.sum())
        determined = ~steps[tied].any(axis=0) & (evidence >= EXPECTED_BREAKS)
        found |= dict.fromkeys(np.array(others)[determined].tolist(), source)
    return found


def computed_from(data: pd.DataFrame, given: set[int]) -> dict[int, tuple[int, ...]]:
    """The other columns that follow from the `given` ones alone, by a formula or any rule, each with its sources."""
    numeric = {place: place for place, dtype in enumerate(data.dtypes) if dtype.kind in "fiu"}
    found: dict[int, tuple[int, ...]] = {}
    for place, formula in find_formulas(data, len(data), numeric, given).items():
        if place not in given and given.union(found).issuperset(formula.sources):
            found[place] = formula.sources
    sources = sorted(given.union(found))
    others = [place for place in range(data.shape[1]) if place not in sources]
    return found | {place: (source,) for place, source in dependents(data, sources, others).items()}


def _ranks(column: pd.Series) -> np.ndarray:
    """A code for each value, in their order if they are numbers. A missing one is -1."""
    return pd.factorize(column, sort=column.dtype.kind in "fiub")[0]
