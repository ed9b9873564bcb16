"""Let the columns that are derived from one part follow a change to it."""

from typing import Any, cast

import numpy as np
import pandas as pd

from unmask.inputs.table.dataset import TableDataset
from unmask.inputs.table.derived.dependencies import dependents
from unmask.inputs.table.derived.discovery import find_formulas
from unmask.inputs.table.derived.formula import Formula


class Followers:
    """The parts that `part` determines by any rule, and those whose formula reads it or one of them."""

    def __init__(self, table: TableDataset, part: int) -> None:
        self._table, parts = table, range(len(table.names))
        self._firsts = [own[0] for own in table.members]
        data = table.frame.iloc[:, self._firsts].set_axis(table.names, axis=1)
        kinds = [dtype.kind for dtype in data.dtypes]
        categories = {i for i in parts if table.members[i][1:] or kinds[i] not in ("fiub" if table.numeric[i] else "b")}
        for i in categories:
            data.isetitem(i, pd.Categorical(table.cells[:, i]))
        #: A column for each part.
        self._data = data
        others = [i for i in parts if i != part and not table.identifiers[i]]
        self._determined = list(dependents(data, [part], others))
        self._formulas: dict[int, Formula] = {}
        for i, formula in find_formulas(data, len(data), {i: i for i in parts}, set(), categories).items():
            if i != part and {part, *self._determined, *self._formulas}.intersection(formula.sources):
                self._formulas[i] = formula
        self.names = tuple(table.names[i] for i in sorted({*self._determined, *self._formulas}))

    def follow(self, items: pd.DataFrame, examples: np.ndarray) -> pd.DataFrame:
        """Update `items`, in which the part has the value of the rows `examples`; -1 where no row has it.

        A cell stays as it is where the data does not show what it becomes, or its type cannot hold that.
        """
        for part in self._determined:
            self._copy(items, part, examples)
        for part, formula in self._formulas.items():
            sources = items.iloc[:, self._firsts]
            values = formula(sources)
            wanted = (examples < 0) | (part not in self._determined)
            if formula.levels is not None:
                codes, rows = np.unique(formula.actual(self._data), return_index=True)
                found = pd.Index(codes).get_indexer(pd.Index(values))
                shown = (found >= 0) & (~np.isnan(values) | formula.lacks_source(sources))
                self._copy(items, part, np.where(wanted & shown, rows[found], -1))
                continue
            old = items.iloc[:, self._firsts[part]]
            wanted &= np.isfinite(values) | (formula.lacks_source(sources) & self._data.iloc[:, part].hasnans)
            if old.dtype.kind in "iu":
                limits = np.iinfo(cast(Any, getattr(old.dtype, "numpy_dtype", old.dtype)))
                wanted &= ~((values < limits.min) | (values > limits.max))
            cells = old.array.copy()
            cells[wanted] = pd.Series(values[wanted]).astype(old.dtype).array
            items.isetitem(self._firsts[part], cast(Any, pd.Series(cells, items.index, old.dtype)))
        return items

    def _copy(self, items: pd.DataFrame, part: int, rows: np.ndarray) -> None:
        """Take the part from each of these rows of the table, except from -1."""
        for place in self._table.members[part]:
            taken = self._table.frame.iloc[rows, place].set_axis(items.index)
            items.isetitem(place, cast(Any, taken.where(rows >= 0, items.iloc[:, place].array)))
