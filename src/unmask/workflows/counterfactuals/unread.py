"""Columns of the data that the model does not read. They are held, but may tie together those that it does read."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.schema import fold_name
from unmask.inputs.table.derived.discovery import find_formulas
from unmask.inputs.table.derived.formula import Formula, is_acyclic, matches
from unmask.inputs.table.matching import as_frame
from unmask.workflows.counterfactuals.number_column import as_numbers

_STEPS = 20
_FILLED = 0.9  # of a column, to seek formulas with it: a gap takes the whole row out of the search


def unread_columns(rows: Any, read: Iterable[Any]) -> pd.DataFrame:
    """The columns of `rows` that have names, and are not among those `read`."""
    names = [] if hasattr(rows, "toarray") else list(read)
    frame, named = as_frame(rows, "The data") if names else (pd.DataFrame(), False)
    folded = frame.columns.map(fold_name)
    if not named or not set(map(fold_name, names)).issubset(folded):
        return pd.DataFrame(index=range(len(frame)))
    return frame.loc[:, ~(folded.isin(set(map(fold_name, names))) | folded.duplicated())].reset_index(drop=True)


def beside(table: pd.DataFrame, unread: pd.DataFrame) -> pd.DataFrame:
    """Both frames' columns, paired by position."""
    return pd.concat([table, unread.set_axis(table.index)], axis=1) if unread.shape[1] else table


class WideTable:
    """The matched table of `size` rows of data and then the rows to change, with the data's other columns last."""

    def __init__(self, table: pd.DataFrame, size: int, rows: Any, data: Any) -> None:
        others = unread_columns(data, table.columns)
        own = unread_columns(rows, table.columns).rename(columns=fold_name) if others.shape[1] else pd.DataFrame()
        #: The columns that only the data has.
        self.absent = [name for name in others if fold_name(name) not in own]
        own = own.reindex(range(len(table) - size), columns=others.columns.map(fold_name))
        columns = {}
        for (name, cells), (_, given) in zip(others.items(), own.items(), strict=True):
            given = pd.to_numeric(given, errors="coerce") if cells.dtype.kind in "fiu" else given
            columns[name] = pd.concat([cells, given], ignore_index=True)
        self.frame, self._size, self._read = beside(table, pd.DataFrame(columns)), size, table.shape[1]
        self._order = list(map(fold_name, as_frame(data, "The data")[0].columns)) if columns else []

    def places(self, names: Iterable[Any]) -> set[int]:
        """Those of the unread columns among `names`."""
        folded = set(map(fold_name, names))
        return {i for i, name in enumerate(self.frame.columns) if i >= self._read and fold_name(name) in folded}

    def formulas(
        self,
        known: dict[int, Formula],
        read: dict[int, int],
        categories: set[int],
        fixed: set[int],
        is_label: Callable[[pd.Series], bool],
    ) -> dict[int, Formula]:
        """`known` and the formulas with unread columns, by part and with sources first. The sets hold places.

        A formula counts if it ties its column to one that the model reads, or if all its sources are fixed. So a
        column is not frozen by those that it was made from, by a copy of it, by an id or by the label.
        """
        parts, data = {place: part for part, place in read.items()}, self.frame.iloc[: self._size]
        others = [
            place
            for place, (_, cells) in enumerate(data.items())
            if place >= self._read and cells.dtype.kind in "fiu" and cells.notna().mean() >= _FILLED
            if not any(cells.equals(data.iloc[:, i]) for i in parts)
        ]
        if not others:
            return known
        # As a rule, a column comes after those that it is computed from.
        places = {self._order.index(fold_name(data.columns[i])): i for i in (*parts, *others)}
        found = find_formulas(data, self._size, places, {key for key, i in places.items() if i in fixed}, categories)
        kept = {formula.place: formula for formula in known.values()}
        for formula in found.values():
            sources = set(formula.sources)
            tied = sources & {*parts, *kept} or sources <= fixed
            is_new = formula.place not in kept and max(formula.place, *sources) >= self._read
            if not (tied and is_new) or any(is_label(data.iloc[:, i]) for i in sources if i >= self._read):
                continue
            if is_acyclic({i: f.sources for i, f in (kept | {formula.place: formula}).items()}):
                kept[formula.place] = formula
        for place in TopologicalSorter({i: formula.sources for i, formula in kept.items()}).static_order():
            if place in kept:
                formula = kept.pop(place)
                for inner in [kept[i] for i in formula.sources if i >= self._read and i in kept]:
                    text = f"{formula.text}, with {data.columns[inner.place]} = {inner.text}"
                    leaves = (*(i for i in formula.sources if i != inner.place), *inner.sources)
                    formula = replace(formula, text=text, compute=partial(_after, inner, formula), sources=leaves)
                kept[place] = formula
                if place in parts:
                    self._fill_gaps(formula)
        return {parts[place]: formula for place, formula in kept.items() if place in parts}

    def _fill_gaps(self, formula: Formula) -> None:
        """Where a row lacks unread sources, find values that reproduce its derived column, by Newton's method."""
        rows = self.frame.iloc[self._size :].copy()
        wanted = formula.actual(rows)
        unexplained = rows.isna().to_numpy().T & ~matches(formula(rows), wanted, formula.decimals)
        gaps = {i: unexplained[i] for i in formula.sources if i >= self._read and unexplained[i].any()}
        known = {place: as_numbers(self.frame.iloc[: self._size, place]) for place in gaps}

        def miss(place: int, values: Any) -> np.ndarray:
            rows.isetitem(place, np.where(gaps[place], values, as_numbers(rows.iloc[:, place])))
            return np.asarray(formula.compute(rows)) - wanted

        with np.errstate(all="ignore"):
            for place, cells in known.items():
                miss(place, np.nanmedian(cells))
            for place, cells in known.items():
                values, step = as_numbers(rows.iloc[:, place]), 1e-6 * np.nanstd(cells)
                for _ in range(_STEPS):
                    ahead, here = miss(place, values + step), miss(place, values)
                    better = values - np.nan_to_num(step * here / (ahead - here), posinf=0, neginf=0)
                    values = np.maximum(better, values / 2) if np.nanmin(cells) >= 0 else better
                self.frame.isetitem(place, np.r_[cells, as_numbers(rows.iloc[:, place])])


def _after(inner: Formula, outer: Formula, rows: pd.DataFrame) -> Any:
    rows = rows.copy()
    rows.isetitem(inner.place, inner(rows))
    return outer.compute(rows)
