"""Put trial values into one column of a few rows, to learn from the model's answers how it reads that column."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import outputs_of, try_outputs
from unmask.core.errors import InputError
from unmask.core.model import Model

_ROWS = 16
_UNKNOWN_CATEGORY = "no such category 5f0c9a"


def sample_rows(table: pd.DataFrame) -> pd.DataFrame:
    """A few evenly spaced rows, with the first and the last."""
    return table.iloc[np.unique(np.linspace(0, len(table) - 1, _ROWS).astype(int))]


def try_untouched(model: Model, rows: pd.DataFrame) -> np.ndarray | None:
    """`try_outputs` for rows that were not matched, which the model's adapter may refuse too."""
    try:
        return try_outputs(model, rows.copy())
    except InputError:
        return None


def try_cells(model: Model, rows: pd.DataFrame, name: Hashable, cells: Any) -> np.ndarray | None:
    """The outputs with `cells` in the named column, or None if the model fails on that."""
    trial = rows.copy()
    trial[name] = cells
    return try_untouched(model, trial)


def recognised(model: Model, rows: pd.DataFrame, name: Hashable, spellings: Sequence[Any]) -> list[Any]:
    """The spellings for which the model answers otherwise than for nonsense."""
    trials = rows.iloc[np.tile(np.arange(len(rows)), len(spellings) + 1)].reset_index(drop=True)
    trials[name] = pd.Series(np.array([_UNKNOWN_CATEGORY, *spellings], dtype=object).repeat(len(rows)), dtype=object)
    answers = outputs_of(model, model.predict, trials, len(trials)).reshape(len(spellings) + 1, -1)
    differ = ~np.isclose(answers[1:], answers[0], rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
    return [spelling for spelling, known in zip(spellings, differ, strict=True) if known]
