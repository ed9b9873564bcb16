"""Learn how a model spells its categories when it will not say: CatBoost keeps only hashes, ONNX a graph.

Such a model answers an unknown value just as it answers nonsense. A spelling that it answers otherwise is one
that it knows. A category that it knows but never uses looks unknown, so a value is refused only if the
background does not vouch for it either, and shows no sign of rare or unused categories.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from unmask.core.errors import ModelError
from unmask.core.model import Model, outputs_of
from unmask.core.schema import Column, fold

_ROWS = 16
_MOST_VALUES = 200
_OFTEN = 4
_NONSENSE = "no such category 5f0c9a"


def discover_categories(
    model: Model, table: pd.DataFrame, names: list[Hashable], background_rows: int
) -> Iterator[tuple[Column, bool]]:
    """For each named text column, the categories to match it to, and whether those are likely to be all."""
    rows = table.iloc[np.unique(np.linspace(0, len(table) - 1, _ROWS).astype(int))]
    for name in names:
        asked, others = (table[name].iloc[background_rows:].dropna(), table[name].iloc[:background_rows].dropna())
        values = list(dict.fromkeys([*asked.unique(), *others.value_counts().loc[lambda n: n > 0].index]))
        if not all(isinstance(value, str) for value in values):
            continue
        try:
            known = _known(model, rows, name, values[:_MOST_VALUES])
        except ModelError:  # it refuses what it does not know, so a wrong spelling cannot pass in silence
            continue
        # Stray spaces and letter case are habits of a whole column, so they carry over to the untested values.
        habits = [spell for spell in _SPELLINGS if known and all(spell(value) == value for value in known)]
        vouched = {fold(value): (habits or [str])[0](value) for value in (others if len(others) else asked).unique()}
        for value in known:
            vouched.pop(fold(value), None)
        counts = others.value_counts().loc[lambda n: n > 0]
        sure = len(counts) > 0 and (counts.min() >= _OFTEN or len(vouched) <= 1)
        strangers = asked[~asked.isin([*counts.index, *known])].value_counts()
        # One that recurs, yet is so rare that the background could well lack it, is real data and no slip.
        rare = (strangers > 1) & (strangers * len(others) < _OFTEN * len(asked))
        complete = sure and bool(known) and not rare.any()
        yield Column(name, "category", (*known, *vouched.values())), complete


_SPELLINGS = [
    lambda value: value.strip(),
    lambda value: " " + value.strip(),
    lambda value: value.strip().lower(),
    lambda value: value.strip().upper(),
    lambda value: value.strip().capitalize(),
    lambda value: value.strip().title(),
]


def _known(model: Model, rows: pd.DataFrame, name: Hashable, values: list[str]) -> list[str]:
    def recognised(spellings: list[str]) -> list[str]:
        trials = rows.iloc[np.tile(np.arange(len(rows)), len(spellings) + 1)].reset_index(drop=True)
        trials[name] = pd.Series(np.repeat([_NONSENSE, *spellings], len(rows)), dtype=object)
        answers = outputs_of(model, model.predict, trials, len(trials)).reshape(len(spellings) + 1, -1)
        differ = ~np.isclose(answers[1:], answers[0], rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
        return [spelling for spelling, known in zip(spellings, differ, strict=True) if known]

    known = recognised(values)
    retries = {spell(value) for value in values if value not in known for spell in _SPELLINGS} - set(values)
    return known + recognised(sorted(retries)) if retries else known
