"""Find functional dependencies: columns that others determine, whether or not a formula is known."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from unmask.inputs.table.derived.candidates import steps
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
    codes = np.column_stack([_ranks(column) for _, column in data.items()])
    sample = np.unique(codes[:: len(codes) // SAMPLE + 1], axis=0)  # a repeated row is no evidence
    distinct = cache(lambda: pd.DataFrame(codes).drop_duplicates().to_numpy())
    unlike = np.array([1 - ((np.bincount(sample[:, i] + 1) / len(sample)) ** 2).sum() for i in others])
    numeric, sources = np.array([dtype.kind in "fiub" for dtype in data.dtypes]), sources[:MOST_COLUMNS]
    ranks = {i: np.where(codes[:, i] < 0, np.nan, codes[:, i]) for i in sources if numeric[i]}
    bands = steps({i: codes[:, i].astype(float) for i in others} | ranks, list(ranks), set())
    found = {place: source for place, (source,), *_ in bands if place not in ranks}
    for source in sources:
        rows = _sorted_by(sample, source)
        tied, moves = np.diff(rows[:, source]) == 0, np.diff(rows[:, others], axis=0)
        monotone = numeric[source] & numeric[others] & ((moves >= 0).all(axis=0) | (moves <= 0).all(axis=0))
        unbroken = ~moves[tied].any(axis=0)
        shown = unlike * np.where(monotone, len(moves), tied.sum()) >= EXPECTED_BREAKS
        found |= dict.fromkeys(np.array(others)[unbroken & shown].tolist(), source)
        if tied.any() and (rare := np.array(others)[unbroken & ~shown].tolist()):
            rows = _sorted_by(distinct()[:, [source, *rare]], 0)
            repeats = np.flatnonzero(np.diff(rows[:, 0]) == 0)
            found |= {i: source for i, cells in zip(rare, rows.T[1:], strict=True) if _always_agree(cells, repeats)}
    return found


def _sorted_by(codes: np.ndarray, column: int) -> np.ndarray:
    """The rows that have a value in this column, in its order."""
    rows = codes[np.argsort(codes[:, column], kind="stable")]
    return rows[rows[:, column] >= 0]


def _always_agree(codes: np.ndarray, repeats: np.ndarray) -> bool:
    """Whether the code at each of `repeats` equals the next, and chance would hardly give that."""
    shares = np.bincount(codes + 1)[codes[repeats] + 1] / len(codes)
    return bool((codes[repeats] == codes[repeats + 1]).all() and -np.log(shares).sum() >= EXPECTED_BREAKS)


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
