"""The conditions that a segment is made of. Each is a run of bins of one attribute, or all but one bin."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from unmask.inputs.dataset import quoted
from unmask.report.words import cell_text, label

_BINS, _FEW_VALUES, _MAX_WORDS = 40, 80, 20_000
_QUANTILES = np.r_[0, 0.01, np.arange(1, _BINS) / _BINS, 0.99]
_SIZE_WORDS, _DATE_WORDS = ("at most", "at least", "over"), ("on or before", "on or after", "after")


class _Binned(NamedTuple):
    #: Each row's bin, or -1. The last bin holds the missing values.
    codes: np.ndarray
    bins: int
    ordered: bool
    #: The bins from one up to another, in words that follow the attribute's name.
    words: Callable[[int, int], str]


class Conditions:
    """Condition `i` holds for a row with a bin in `range(starts[i], stops[i])`, or without one if `negated[i]`.

    The bins come from the attributes alone, so they tell nothing of where the errors are.
    """

    def __init__(self, attributes: pd.DataFrame, present: sparse.csc_matrix, tokens: np.ndarray, least: int) -> None:
        self._names = [label(name) for name in attributes.columns]
        self._binned = [_binned(column, least) for _, column in attributes.items()]
        uses = present.getnnz(axis=0)
        common = np.argsort(-uses, kind="stable")[: min(_MAX_WORDS, int((uses >= least).sum()))]
        self._tokens = tokens[common]
        self._offsets = np.cumsum([0, *(binned.bins for binned in self._binned)])
        runs = [np.zeros((4, 0), int)]
        for attribute, (binned, offset) in enumerate(zip(self._binned, self._offsets, strict=False)):
            starts, stops, negated = _runs(binned)
            runs.append(np.array([np.full(len(starts), attribute), offset + starts, offset + stops, negated]))
        words = np.arange(len(common))
        first = words + self._offsets[-1]
        runs.append(np.array([words + len(self._binned), first, first + 1, 0 * words]))
        self.attributes, self.starts, self.stops, negated = np.hstack(runs)
        self.negated = negated.astype(bool)
        #: (rows, bins)
        self.members = sparse.hstack([*map(_indicators, self._binned), present[:, common]], "csr", np.int8)
        two_bounds = ~np.isin(self.starts, self._offsets) & ~np.isin(self.stops + 1, self._offsets)
        kinds = 2 * self.attributes + two_bounds
        #: What a condition must gain to be more than luck: the log of how many like it there are to choose from,
        #: discounted because ranges overlap.
        self.costs = np.log(max(len(self._binned), 1) * np.bincount(kinds)[kinds] ** 0.8)
        self.costs[self.attributes >= len(self._binned)] = np.log(max(len(common), 1))

    def __len__(self) -> int:
        return len(self.starts)

    def holds(self, conditions: tuple[int, ...], by_column: sparse.csc_matrix) -> np.ndarray:
        """Whether each row meets them all. `by_column` is some rows of `members`."""
        holds = np.ones(by_column.shape[0], bool)
        for i in conditions:
            inside = np.zeros(len(holds), bool)
            inside[by_column.indices[by_column.indptr[self.starts[i]] : by_column.indptr[self.stops[i]]]] = True
            holds &= inside != self.negated[i]
        return holds

    def describe(self, conditions: tuple[int, ...]) -> str:
        return " and ".join(map(self._words, sorted(conditions)))

    def _words(self, i: int) -> str:
        attribute = self.attributes[i]
        if attribute >= len(self._binned):
            return f"{quoted(self._tokens[attribute - len(self._binned)])} occurs"
        binned, offset = self._binned[attribute], self._offsets[attribute]
        start, stop = self.starts[i] - offset, self.stops[i] - offset
        words = "missing" if stop == binned.bins else binned.words(start, stop)
        return f"{self._names[attribute]} is {'not ' * int(self.negated[i])}{words}"


def _indicators(binned: _Binned) -> sparse.csr_matrix:
    rows = np.flatnonzero(binned.codes >= 0)
    return sparse.csr_matrix(
        (np.ones(len(rows), np.int8), (rows, binned.codes[rows])), (len(binned.codes), binned.bins)
    )


def _runs(binned: _Binned) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Starts, stops and negations. A negation is left out where it only says that the value is the other of two."""
    known, gaps = binned.bins - 1, bool((binned.codes == binned.bins - 1).any())
    if binned.ordered:
        starts, stops = np.triu_indices(known + 1, 1)
        starts, stops = starts[stops - starts < known], stops[stops - starts < known]
    else:
        starts, stops = np.arange(known), np.arange(known) + 1
    others = np.arange(known if not binned.ordered and len(np.unique(binned.codes)) > 2 else 0)
    missing = np.full(int(gaps), known)
    negated = np.repeat([0, 1], [len(starts) + len(missing), len(others) + len(missing)])
    return np.r_[starts, missing, others, missing], np.r_[stops, missing + 1, others + 1, missing + 1], negated


def _binned(column: pd.Series, least: int) -> _Binned:
    def text(value: Any) -> str:
        value = value.item() if isinstance(value, np.generic) else value
        return cell_text(value, column=column.name).removesuffix(" 00:00:00")

    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
        return _ranges(np.where(np.isfinite(values), values, np.nan), text, rounded=True)
    if column.dtype.kind in "Mm" or getattr(column.dtype, "ordered", False):
        codes, known = pd.factorize(column, sort=True)
        places = np.where(codes < 0, np.nan, codes)
        words_for = _DATE_WORDS if known.astype(str).str.match(r"\d{4}[-/]\d\d[-/]").all() else _SIZE_WORDS
        return _ranges(places, lambda code: text(known[int(code)]), False, words_for)
    codes, known = pd.factorize(column)
    common = np.flatnonzero(np.bincount(codes[codes >= 0], minlength=1) >= least)
    bins = np.full(len(known) + 1, -1)
    bins[np.r_[common, -1]] = np.arange(len(common) + 1)

    def words(start: int, stop: int) -> str:
        value = known[common[start]]
        return quoted(value) if isinstance(value, str) else text(value)

    return _Binned(bins[codes], len(common) + 1, False, words)


def _ranges(
    values: np.ndarray, text: Callable[[float], str], rounded: bool, words: tuple[str, ...] = _SIZE_WORDS
) -> _Binned:
    """A bin holds the values over one edge and up to the next."""
    known = values[~np.isnan(values)]
    edges = np.unique(known)
    if exact := len(edges) <= _FEW_VALUES:
        count = len(edges)
    else:
        edges = np.unique(np.r_[np.quantile(known, _QUANTILES, method="lower"), edges[-1]])
        edges = np.unique(_round(edges) if rounded else edges[:-1])
        edges = edges[(edges >= known.min()) & (edges < known.max())]
        count = len(edges) + 1
    codes = np.where(np.isnan(values), count, np.searchsorted(edges, values))
    lowest = known.min(initial=np.inf)
    return _Binned(codes, count + 1, True, partial(_range_words, edges, count, exact, lowest, text, words))


def _round(edges: np.ndarray) -> np.ndarray:
    """All but the last, each to the roundest number that stays clear of its neighbours, in at most six digits."""
    gaps = np.diff(edges)
    steps = np.maximum(np.minimum(gaps, np.r_[np.inf, gaps[:-1]]), 1e-5 * np.abs(edges[:-1]) * (edges[:-1] % 1 != 0))
    decimals = np.minimum(-np.floor(np.log10(steps)), np.where(edges[:-1] % 1 == 0, 0, np.inf))
    return np.array([round(float(edge), int(places)) for edge, places in zip(edges, decimals, strict=False)])


def _range_words(
    edges: np.ndarray,
    count: int,
    exact: bool,
    lowest: float,
    text: Callable[..., str],
    words: tuple[str, ...],
    start: int,
    stop: int,
) -> str:
    at_most, at_least, over = words
    if stop - start == 1 and (exact or (start == 0 and edges[0] == lowest)):
        return text(edges[start])
    if start == 0:
        return f"{at_most} {text(edges[stop - 1])}"
    if exact:
        return (
            f"{at_least} {text(edges[start])}" if stop == count else f"{text(edges[start])} to {text(edges[stop - 1])}"
        )
    return f"{over} {text(edges[start - 1])}" + ("" if stop == count else f" but {at_most} {text(edges[stop - 1])}")
