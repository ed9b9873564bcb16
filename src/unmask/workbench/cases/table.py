"""Rows of a table: a control for each column."""

import io
import json
from collections.abc import Iterable
from csv import Error as CsvError
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import match_categories
from unmask.inputs.table.matching import as_frame
from unmask.inputs.table.parts import json_cell
from unmask.workbench.cases.base import Cases, Edit, field
from unmask.workflows.counterfactuals.result import Counterfactuals, Option

BACKGROUND_ROWS = 100
_SAMPLE, _MOST_OPTIONS, _GRID, _RARE = 10_000, 500, 25, 0.002


class TableCases(Cases):
    """`read` names the columns that the model reads. An edit is {"cells": {column: value}}."""

    kind = "table"

    def __init__(self, inputs: Any, read: Iterable[Any], background: Any) -> None:
        self.listing, self._named = as_frame(inputs, "The inputs")
        names = [str(name) if self._named else f"x{name}" for name in self.listing.columns]
        read = set(map(str, read))
        #: The position of each column that can be edited.
        self.places = {name: i for i, name in enumerate(names) if name in read or not read <= set(names)}
        self.listing, self._frame = self.listing.set_axis(names, axis=1), self.listing
        self._sample = self._frame.sample(min(len(self), _SAMPLE), random_state=0)
        self._source = "inputs" if isinstance(inputs, pd.DataFrame) else "pd.DataFrame(inputs)"
        self.background = background
        if background is None:
            count = min(len(self), BACKGROUND_ROWS)
            self.background = self._as_given(self._frame.sample(count, random_state=0))
            self.background_code = f"background = {self._source}.sample({count}, random_state=0){self._conversion}"

    @property
    def _conversion(self) -> str:
        return "" if self._named else ".to_numpy()"

    def _as_given(self, rows: pd.DataFrame) -> Any:
        return rows if self._named else rows.to_numpy()

    @cached_property
    def _controls(self) -> dict[str, dict[str, Any]]:
        return {name: {"name": name} | _control(self._sample.iloc[:, place]) for name, place in self.places.items()}

    def controls(self) -> list[dict[str, Any]]:
        return list(self._controls.values())

    def content(self, case: int) -> dict[str, Any]:
        return {name: _shown(self._frame.iat[case, place]) for name, place in self.places.items()}

    def _cells(self, edit: Edit) -> dict[int, tuple[Any, str]]:
        """By position, each edited cell and the dtype that holds it."""
        cells = field(edit, "cells", dict, {})
        if unknown := cells.keys() - self.places.keys():
            raise InputError(f"The model reads no column {listing(sorted(unknown))}.")
        return {self.places[name]: _cell(name, self._sample.iloc[:, self.places[name]], v) for name, v in cells.items()}

    def build(self, case: int, edit: Edit) -> Any:
        row = self._frame.iloc[[case]].copy()
        for place, (value, dtype) in self._cells(edit).items():
            row.isetitem(place, cast(Any, pd.Series([value], row.index, dtype or row.dtypes.iloc[place])))
        return self._as_given(row)

    def code(self, case: int, edit: Edit) -> str:
        lines = [f"x = {self._source}.iloc[[{case}]].copy()"]
        for place, (value, dtype) in self._cells(edit).items():
            column = repr(json_cell(self._frame.columns[place]) if not self._named else self._frame.columns[place])
            kind = repr(dtype) if dtype else f"x[{column}].dtype"
            lines.append(f"x[{column}] = pd.Series([{_shown(value)!r}], x.index, {kind})")
        return "\n".join(lines if self._named else [*lines, "x = x.to_numpy()"])

    def search_arguments(self, locked: list[str]) -> dict[str, Any]:
        return {"data": self._as_given(self._sample), "fixed": [name for name in locked if name in self.places]}

    def apply(self, found: Counterfactuals, option: Option) -> Edit:
        names = [str(name) if self._named else f"x{place}" for place, (name, _) in enumerate(found.columns)]
        cells = zip(names, option.cells, strict=True)
        return self._as_shown({name: _shown(cell) for name, cell in cells if name in self.places})

    def _as_shown(self, cells: dict[str, Any]) -> Edit:
        """Cells spelt as `content` spells them, so that the page can tell which have changed."""
        found = self._cells({"cells": cells})
        return {"cells": {name: _shown(found[self.places[name]][0]) for name in cells}}

    def grid(self, name: str, x: Any) -> tuple[Any, list[Any], Any]:
        """For a column's curve: the row `x`, once for each category; the values; and the row's own number."""
        if name not in self.places:
            raise InputError(f"The model reads no column {listing([name])}.")
        row, place, kind = pd.DataFrame(x), self.places[name], self._controls[name]["type"]
        values, own = self._sample.iloc[:, place].dropna(), row.iloc[:, place].dropna()
        if kind in ("choice", "text"):
            grid = list(dict.fromkeys([*own, *values.value_counts().loc[lambda counts: counts > 0].index[:_GRID]]))
        else:
            grid = sorted({*own, *values.quantile(np.linspace(0.01, 0.99, _GRID).tolist(), interpolation="nearest")})
        if kind == "number":
            return x, grid, next(iter(own), None)
        rows = row.iloc[[0] * len(grid)].reset_index(drop=True)
        rows.isetitem(place, cast(Any, pd.Series(grid, dtype=own.dtype if len(own) else values.dtype)))
        return self._as_given(rows), grid, None

    def parse(self, text: str) -> Edit:
        """A pasted row: a JSON object, or cells with or without a header line."""
        try:
            if text.lstrip().startswith("{"):
                cells = json.loads(text)
            else:
                header = 0 if len(text.strip().splitlines()) > 1 else None
                rows = pd.read_csv(
                    io.StringIO(text), sep=None, engine="python", header=header, dtype=str, keep_default_na=False
                )
                fitting = [names for names in (self.places, self.listing.columns) if len(names) == rows.shape[1]]
                if len(rows) != 1 or not (header == 0 or fitting):
                    raise InputError(f"Paste one row of {len(self.places)} cells, with or without a header line.")
                cells = dict(zip(rows.columns if header == 0 else fitting[0], rows.iloc[0], strict=True))
        except (ValueError, CsvError, RecursionError) as error:
            raise InputError(f"That could not be read as one row: {error}") from error
        spelt = {known: cells[given] for given, known in match_categories(cells, list(self.places)).items()}
        if missing := [name for name in self.places if name not in spelt]:
            raise InputError(f"The row lacks {listing(missing)}.")
        return self._as_shown(spelt)


def _shown(cell: Any) -> Any:
    """As JSON holds it. Text stays as it is, and a whole number too large for a browser becomes text."""
    cell = cell if isinstance(cell, str) else json_cell(cell)
    return str(cell) if isinstance(cell, int) and abs(cell) > 2**53 else cell


def _control(values: pd.Series) -> dict[str, Any]:
    known = values.dropna()
    if values.dtype.kind in "fiu":
        ends = known[np.isfinite(known.astype(float))].quantile([0, _RARE, 1 - _RARE, 1], interpolation="nearest")
        return {"type": "number", "whole": bool((known % 1 == 0).all()), "range": list(map(json_cell, ends))}
    shares = values.value_counts(normalize=True)
    if values.dtype.kind == "M":
        return {"type": "date" if known.dt.tz is None and (known == known.dt.normalize()).all() else "time"}
    if len(shares) > _MOST_OPTIONS:
        return {"type": "text"}
    options = shares.index.sort_values() if values.dtype != object else sorted(shares.index, key=str)
    return {
        "type": "choice",
        "options": list(map(_shown, options)),
        "rare": list(map(_shown, shares.index[shares < _RARE])),
    }


def _date(value: Any, dtype: Any) -> Any:
    """Only year first: 04/03 is a different day from one country to the next."""
    return pd.Series([pd.to_datetime(str(value), format="ISO8601")], dtype=dtype).iloc[0]


def _cell(name: str, values: pd.Series, value: Any) -> tuple[Any, str]:
    """The value, and a dtype for it where the column's own would change it."""
    kind, plain = values.dtype.kind, isinstance(values.dtype, np.dtype)
    if not isinstance(value, str | int | float | None):
        raise InputError(f"A cell of {listing([name])} is a number or a text.")
    if value is None or value == "":
        return None, "float64" if plain and kind in "iub" else ""
    if kind in "fiuM":
        try:
            read: Any = _date(value, values.dtype) if kind == "M" else pd.to_numeric(value)
        except (ValueError, OverflowError):
            wanted = "a date like 2024-12-31" if kind == "M" else "a number"
            raise InputError(f"{listing([name])} takes {wanted}, not {listing([value])}.") from None
        limits = np.iinfo(str(values.dtype).lower().partition("[")[0]) if kind in "iu" else None
        return read, "float64" if limits and not (read % 1 == 0 and limits.min <= read <= limits.max) else ""
    known = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else values.dropna().unique()
    if match := match_categories([value], known.tolist()):
        return match[value], ""
    return value, "object" if kind == "b" or isinstance(values.dtype, pd.CategoricalDtype) else ""
