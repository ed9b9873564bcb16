"""The categories that a column, or a group of columns, may take."""

from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import match_categories
from unmask.inputs.table.parts import group_value, json_cell
from unmask.workflows.counterfactuals.candidates import Domain
from unmask.workflows.counterfactuals.column_limits import Choices, Limit, no_value
from unmask.workflows.counterfactuals.missing_values import names_missing
from unmask.workflows.counterfactuals.number_column import as_numbers

_MOST_CATEGORIES = 1000


class CategoryColumn:
    """`columns` hold `size` rows of data, and below them the rows to change. The model knows the `known` categories."""

    middle, scale = 0.0, 1.0

    def __init__(
        self,
        name: str,
        columns: list[pd.Series],
        size: int,
        limit: Limit,
        known: tuple[Any, ...] | None,
        markers: list[list[Any]],
        sample: np.ndarray,
    ) -> None:
        self._name, self._arrays, self._limit = name, [column.array for column in columns], limit
        codes = pd.factorize(pd.factorize(columns[0])[0])[0]  # the second time, a missing value gets a code too
        for column in columns[1:]:
            codes = pd.factorize(codes * (len(codes) + 1) + pd.factorize(column)[0])[0]
        counts = np.bincount(codes[:size])
        common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        # The categories are now numbered anew: the commonest first, then those that only the rows have, then the rest.
        order = pd.unique(np.concatenate([common, codes[size:]]))
        self._codes = np.argsort(pd.unique(np.concatenate([order, codes])))[codes]
        self._count = int(self._codes.max()) + 1
        examples = np.zeros(self._count, int)
        examples[self._codes[::-1]] = np.arange(len(codes))[::-1]
        #: For each category, a row that has it.
        self._examples = examples[: len(order)]
        #: The categories of the sampled rows of the data.
        self.sampled = self._codes[sample]
        cells, names = [array[self._examples] for array in self._arrays], [column.name for column in columns]
        if single := len(columns) == 1:
            self._values = values = cells[0].astype(object).tolist()
        else:
            self._values = values = [display_value(name, names, cells, level) for level in range(len(order))]
        absent = np.any([column.isna() for column in cells], axis=0)
        keep = ~absent & (np.arange(len(order)) < len(common))
        if known is not None:
            matches = match_categories(values, known)
            keep &= [value in matches for value in values]
        self._is_identifier = single and len(counts) > 50 and len(counts) > size / 2
        self._may_stay = np.ones(len(order), bool)
        if limit.allowed is None:
            marked = [] if single else [list(map(names_missing, values))]  # the category that dummy columns spell
            for array, marks in zip(cells, markers, strict=True):
                marked.append([names_missing(cell) or cell in marks for cell in array.to_numpy(object, na_value=None)])
            keep &= ~np.any(marked, axis=0) & (not self._is_identifier)
        else:
            listed, may_be_absent = self._listed(limit.allowed)
            absent &= may_be_absent
            keep, self._may_stay = keep & listed | absent, listed | absent
        self._may_become = keep & (not limit.fixed)
        self._ranks = _ranks(name, cells) if limit.direction else None

    def _listed(self, allowed: Any) -> tuple[np.ndarray, bool]:
        """Whether the range names each category, and whether it names a missing value."""
        given = list(allowed) if isinstance(allowed, list | tuple | set | np.ndarray) else [allowed]
        wanted = [value for value in given if not pd.isna(value)]
        matches = match_categories(wanted, self._values)
        if unknown := [value for value in wanted if value not in matches]:
            raise InputError(
                f"{listing([self._name])} holds categories, so its range lists those allowed. The data has no "
                f"{listing(unknown)} there; it has {listing(self._values)}."
            )
        values = pd.Series(self._values, dtype=object).fillna("")
        return np.array([value in matches.values() for value in values]), len(wanted) < len(given)

    def choices(self, row: int, rounded: bool) -> Choices:
        present, keep = self._codes[row], self._may_become.copy()
        if self._ranks is not None:
            keep &= self._limit.direction * (self._ranks - self._ranks[present]) > 0
        keep[present], forced = False, not self._may_stay[present]
        codes = np.flatnonzero(keep)
        rows = self._examples[codes]
        if not forced:
            codes, rows = np.append(present, codes), np.append(row, rows)
        if not (size := len(codes)):
            raise no_value(self._name, self._values[present])
        levels = np.zeros(self._count, int)
        levels[codes] = np.arange(size)
        domain = Domain(self._limit.cost * ((np.arange(size) > 0) | forced), np.arange(1, size))
        if size > 1 or forced:
            description = f"{size:,} categories"
        else:
            description = "fixed, as most rows differ in it" if self._is_identifier else "fixed"
        cells = [array[rows] for array in self._arrays]
        return Choices(domain, cells, -1 if forced else 0, levels[self.sampled], codes, description)


def display_value(name: str, columns: list[Any], cells: list[Any], level: int) -> Any:
    """One level's value, as a reader sees it."""
    return group_value(name, columns, [json_cell(column[level]) for column in cells])


def _ranks(name: str, cells: list[Any]) -> np.ndarray:
    if len(cells) == 1 and getattr(cells[0].dtype, "ordered", False):
        return np.where(cells[0].isna(), np.nan, cells[0].codes)
    if len(cells) == 1 and cells[0].dtype.kind in "fiub":
        return as_numbers(cells[0])
    raise InputError(
        f"{listing([name])} holds categories without an order, so it cannot only rise or only fall. "
        "List the allowed ones as its range, or make it an ordered categorical."
    )
