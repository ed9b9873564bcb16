"""Learn whether a model that reveals no types takes a file's 2 or TRUE as text, which a CSV does not record."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import same_outputs
from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.inputs.table.probing import sample_rows, try_cells

_ROWS = 256
_MAX_COLUMNS = 200  # more are pixels or counts
_Spelling = Callable[[Any], str]


def match_text_codes(model: Model, table: pd.DataFrame, names: list[Hashable], typed: bool) -> tuple[str, ...]:
    """Turn whole numbers and booleans into text, in place, in those of the named columns where the model needs that.

    If the rows' file is `typed`, they only follow a background that holds text.
    """
    names = [name for name in names if not typed or _holds_text(table[name].dropna())]
    spelt = {name: found for name in names if model.from_file and (found := _spellings(table[name]))}
    if not 0 < len(spelt) <= _MAX_COLUMNS:
        return ()
    changed = []

    def convert(beside: pd.DataFrame) -> None:
        for name in [name for name in spelt if name not in changed]:
            trial = beside.copy(deep=False)
            trial[name] = table[name]
            if spell := _choose(model, trial, name, spelt[name]):
                table[name] = _as_text(table[name], spell)
                changed.append(name)

    convert(table)
    # A rule on two codes responds to one only while the other is text.
    rows, texts = sample_rows(table), table.copy(deep=False)
    for name, (spell, *_) in spelt.items():
        if try_cells(model, rows, name, _as_text(rows[name], spell)) is not None:
            texts[name] = _as_text(table[name], spell)
    convert(texts)
    return (f"The model responds to the values in {listing(changed)} as text, so it got text.",) if changed else ()


def _holds_text(column: pd.Series) -> bool:
    return any(isinstance(cell, str) for cell in column.iloc[:1])


def _as_text(column: pd.Series, spell: _Spelling) -> pd.Series:
    return column.map({cell: cell if isinstance(cell, str) else spell(cell) for cell in column.dropna().unique()})


def _spellings(column: pd.Series) -> list[_Spelling]:
    """The ways in which a file may have written the column's values that are not text."""
    values = column.dropna()
    if values.dtype == object:
        values = pd.Series([value for value in values.unique() if not isinstance(value, str)])
    if values.dtype.kind == "b":
        return [str, lambda value: str(value).lower(), lambda value: str(value).upper()]
    return [lambda value: str(int(value))] if values.dtype.kind in "iuf" and (values % 1 == 0).all() else []


def _choose(model: Model, table: pd.DataFrame, name: Hashable, spellings: list[_Spelling]) -> _Spelling | None:
    column = table[name].dropna()
    if _holds_text(column):  # a background that was matched before
        return next((spell for spell in spellings if column.isin([spell(True), spell(False)]).any()), spellings[0])
    # Each value gets its turn, and the rows to explain come before the background.
    turns = column[::-1].groupby(column).cumcount().sort_values(kind="stable")
    rows = table.loc[turns.index[:_ROWS]].reset_index(drop=True)
    if column.dtype.kind == "f":  # a model that calls str() itself tells 2.0 from "2", but not 2
        rows[name] = rows[name].map(int)
    return next((spell for spell in spellings if _needs_text(model, rows, name, rows[name].map(spell))), None)


def _needs_text(model: Model, rows: pd.DataFrame, name: Hashable, texts: pd.Series) -> bool:
    """A padded " 2" parses as 2 but equals neither 2 nor "2". The form that is answered alike goes unrecognised."""

    def ask(cells: pd.Series) -> np.ndarray | None:
        outputs = try_cells(model, rows, name, cells)
        return None if outputs is None or np.isnan(outputs).all() else outputs

    if (as_text := ask(texts)) is None or same_outputs(as_read := ask(rows[name]), as_text):
        return False
    if as_read is None:
        return True
    if (padded := ask(" " + texts)) is None or same_outputs(padded, as_text):
        return False
    if same_outputs(padded, as_read):
        return True
    if not same_outputs(ask(texts), as_text):  # noise
        return False
    raise InputError(
        f"The model responds to {listing([name])} both as text, such as {texts[0]!r}, and not as text, with different "
        "answers. A CSV file does not say which is meant. Convert the column in your function, with astype."
    )
