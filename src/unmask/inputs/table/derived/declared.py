"""Read the user's formulas, and test them on the data."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import fold_name
from unmask.inputs.table.derived.formula import Formula, decimals_of, encode, levels_of
from unmask.inputs.table.derived.special_cases import with_missing_sources

_DECLARED_SHARE = 0.9  # of the data's rows, on which a declared formula must hold


def declared_formulas(
    table: pd.DataFrame, size: int, places: dict[int, int], categories: Collection[int], declared: Mapping[Any, Any]
) -> dict[int, Formula]:
    """The user's formulas by part, tested on the `size` rows of data. The other arguments are `find_formulas`'s."""
    if not isinstance(declared, Mapping):
        raise InputError(f'derived is a dict such as {{"total": "rent + bills"}}, or False, not {declared!r:.80}.')
    parts = {fold_name(table.columns[place]): part for part, place in places.items()}
    parts |= {table.columns[place]: part for part, place in places.items()}
    formulas = {}
    for name, given in declared.items():
        if (part := parts.get(name, parts.get(fold_name(name)))) is None:
            raise InputError(
                f"derived names {listing([name])}, which is no single column of numbers or categories that the model "
                f"reads. Those are {listing(table.columns[list(places.values())], 20)}."
            )
        text = given if isinstance(given, str) else "a function of the row"
        compute = partial(pd.DataFrame.eval, expr=given) if isinstance(given, str) else given
        if (place := places[part]) in categories:
            levels = levels_of(table.iloc[:, place])
            formula = Formula(place, text, partial(_encoded, compute, levels), 0, levels=levels)
        else:
            formula = Formula(place, text, compute, decimals_of(table.iloc[:size, place]))
        try:
            holds = formula.holds(table.iloc[:size].copy())
        except Exception as error:
            raise InputError(
                f"The formula for {listing([name])} failed ({type(error).__name__}: {error!s:.200}). Give a function "
                "from a DataFrame to the column, or an expression with `backticks` around names that have spaces. "
                "Its columns must be in both the data and the row."
            ) from error
        if not len(holds) or holds.mean() < _DECLARED_SHARE:
            raise InputError(
                f"{listing([name])} equals {text} in only {holds.sum():,} of the data's {size:,} rows. "
                "Correct the formula."
            )
        if (np.isnan(formula(table.copy())) & table.iloc[:, formula.place].notna()).any():
            data = table.iloc[:size].copy()
            sources = tuple(place for place in places.values() if _reads(formula, data, place))
            formula = with_missing_sources(replace(formula, sources=sources), data)
        formulas[part] = formula
    return formulas


def _encoded(compute: Callable[[pd.DataFrame], Any], levels: pd.Index, rows: pd.DataFrame) -> np.ndarray:
    return encode(compute(rows), levels)


def _reads(formula: Formula, data: pd.DataFrame, place: int) -> bool:
    """Whether its values change when this column's are moved on by a row."""
    moved = data.copy()
    moved.isetitem(place, data.iloc[np.arange(len(data)) - 1, place].array)
    return not np.array_equal(formula(moved), formula(data.copy()), equal_nan=True)
