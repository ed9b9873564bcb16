"""Read the right answers of a multi-label model: a column for each label, or one column that lists them."""

import re
from typing import Any

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.readers.grid import Grid
from unmask.readers.table import find_column

_MARKS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


def read_label_sets(grid: Grid, names: list[str]) -> pd.Series | pd.DataFrame:
    """A column of booleans for each of several names; for one name, a set for each row. An empty cell lists none."""
    places = [find_column(grid, name, "--label") for name in names]
    if len(places) > 1:
        return pd.DataFrame({grid.names[place]: _marks(grid, place) for place in places})
    cells = grid.columns[places[0]].tolist()
    written = "".join(cell for cell in cells if isinstance(cell, str))
    separator = next((sign for sign in ";|" if sign in written), ",")  # a name may hold a comma
    sets = [_listed(cell, separator) for cell in cells]
    return pd.Series([next(iter(one)) for one in sets] if set(map(len, sets)) == {1} else sets, name=names[0])


def _marks(grid: Grid, place: int) -> list[bool]:
    cells = grid.columns[place].tolist()
    marks = [_MARKS.get(str(cell).strip().casefold()) for cell in cells]
    if None in marks:
        row = marks.index(None)
        raise InputError(
            f"{grid.where(row)} has {listing([cells[row]])} in the label column {listing([grid.names[place]])}. "
            "Write 1 or 0, true or false, or yes or no."
        )
    return [bool(mark) for mark in marks]


def _listed(cell: Any, separator: str) -> set[Any]:
    """The labels in a list, or in a text such as `a; b` or `['a', 'b']`."""
    if not pd.api.types.is_scalar(cell):
        return set(cell)
    if not isinstance(cell, str):
        return set() if pd.isna(cell) else {cell}
    names = (name.strip().strip("'\"") for name in re.sub(r"^\s*\[(.*)\]\s*$", r"\1", cell).split(separator))
    return {int(name) if name.isdecimal() else name for name in names if name}
