"""Learn how a model spells its categories when it will not say: CatBoost keeps only hashes, ONNX a graph.

Such a model answers an unknown value just as it answers nonsense. A spelling that it answers otherwise is one
that it knows. A category that it knows but never uses looks unknown, so a value is refused only if the
background lacks it too, and shows no sign of rare or unused categories.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import try_outputs
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model
from unmask.core.schema import Column, fold, fold_category, shortest_code
from unmask.inputs.table.probing import recognised, sample_rows, try_cells

_MAX_VALUES = 200
_MAX_CODES = 16  # that are tried in each format
_FREQUENT = 4
_CODE = re.compile(r"-?[0-9]{1,18}")
#: What a missing value becomes when a column is turned into text.
_EMPTY_TEXTS = ("", "nan", "<NA>")


def discover_categories(
    model: Model, table: pd.DataFrame, names: list[Hashable], background_rows: int
) -> Iterator[tuple[Column, bool]]:
    """For each named text column, the categories to match it to, and whether those are likely to be all."""
    if not names:
        return
    rows = sample_rows(table)
    for name in names:
        asked, others = (table[name].iloc[background_rows:].dropna(), table[name].iloc[:background_rows].dropna())
        values = list(dict.fromkeys([*asked.unique(), *others.value_counts().loc[lambda n: n > 0].index]))
        try:
            if set(map(fold, values)) <= {"true", "false"} and (booleans := _boolean_spelling(model, rows, name)):
                yield Column(name, "category", booleans), False
                continue
            if values and all(isinstance(value, Integral) for value in values):
                if (codes := _spelt_codes(model, rows, name, values)) is not None:
                    yield Column(name, "category", codes), False
                continue
            if not all(isinstance(value, str | Integral) for value in values):  # integers beside a matched background
                continue
            known = _known(model, rows, name, values[:_MAX_VALUES])
            spelt = _respelt_codes(model, rows, name, values, known)
            if retries := list(dict.fromkeys(spelt.values()))[:_MAX_VALUES]:
                known += recognised(model, rows, name, retries)
        except ModelError:  # it refuses what it does not know, so a wrong spelling cannot pass in silence
            continue
        if not known:  # it ignores the column, or was trained on other values. A note says so.
            yield Column(name, "category", ()), False
            continue
        # Stray spaces and letter case are conventions of a whole column, so they carry over to the untested values.
        conventions = [spell for spell in _SPELLINGS if all(spell(text) == text for text in map(str, known))]
        from_background = {
            fold_category(value): spelt.get(value) or (conventions or [str])[0](str(value))
            for value in (others if len(others) else asked).unique()
        }
        for value in known:
            from_background.pop(fold_category(value), None)
        counts = others.value_counts().loc[lambda n: n > 0]
        sure = len(counts) > 0 and (counts.min() >= _FREQUENT or len(from_background) <= 1)
        absent_from_background = asked[~asked.isin([*counts.index, *known])].value_counts()
        # One that recurs, yet is so rare that the background could well lack it, is real data and no slip.
        rare = (absent_from_background > 1) & (absent_from_background * len(others) < _FREQUENT * len(asked))
        complete = sure and not rare.any()
        yield Column(name, "category", (*known, *from_background.values())), complete


def fill_empty_text(model: Model, table: pd.DataFrame, names: list[Hashable]) -> dict[Hashable, str]:
    """Fill a file's empty cells, in place, if the model refuses NaN and knows a text for it. Return each column's."""
    if not (names := [name for name in names if model.from_file and table[name].hasnans]):
        return {}
    filled = table.astype(dict.fromkeys(names, object)).fillna(dict.fromkeys(names, ""))
    rows = sample_rows(filled)
    if try_outputs(model, rows) is None:
        return {}
    known = {}
    for name in names:
        refuses_nan = try_cells(model, rows, name, pd.Series(np.nan, rows.index, object)) is None
        if refuses_nan and (texts := recognised(model, rows, name, _EMPTY_TEXTS)):
            table[name], known[name] = table[name].astype(object).fillna(texts[0]), texts[0]
    return known


_SPELLINGS = [
    lambda value: value.strip(),
    lambda value: " " + value.strip(),
    lambda value: value.strip() + " ",
    lambda value: value.strip().lower(),
    lambda value: value.strip().upper(),
    lambda value: value.strip().capitalize(),
    lambda value: value.strip().title(),
    lambda value: shortest_code(value.strip()),
]
#: How an integer code may have been written in training: as it is, as a float, or padded with zeros.
_CODE_FORMATS = ["{:d}", "{:.1f}", *(f"{{:0{width}d}}" for width in range(2, 11))]


def _known(model: Model, rows: pd.DataFrame, name: Hashable, values: list[Any]) -> list[Any]:
    known = recognised(model, rows, name, values)
    retries = {spell(str(value)) for value in values if value not in known for spell in _SPELLINGS} - set(values)
    return known + recognised(model, rows, name, sorted(retries)) if retries else known


def _boolean_spelling(model: Model, rows: pd.DataFrame, name: Hashable) -> tuple[Any, ...]:
    """Whether the model learnt true and false as booleans or as words, which a file does not tell apart."""
    pairs = (True, False), ("True", "False"), ("true", "false"), ("TRUE", "FALSE")
    return next((pair for pair in pairs if recognised(model, rows, name, pair)), ())


def _respelt_codes(
    model: Model, rows: pd.DataFrame, name: Hashable, values: list[Any], known: list[Any]
) -> dict[Any, str]:
    """For the whole numbers among other values that are not `known` in any spelling: each in the model's format."""
    found = set(map(fold_category, known))
    codes = {value: code for value in values if _CODE.fullmatch(code := fold_category(value))}
    if found.issuperset(codes.values()):
        return {}
    spelt = _spelt_codes(model, rows, name, list(map(int, codes.values()))) or ()
    return {value: new for value, new in zip(codes, spelt, strict=False) if codes[value] not in found}


def _spelt_codes(model: Model, rows: pd.DataFrame, name: Hashable, codes: list[Any]) -> tuple[str, ...] | None:
    """The codes in the format that the model knows. None if they can stay integers; empty if it knows no code."""
    tried = {form: {form.format(code) for code in sorted(set(codes))[:_MAX_CODES]} for form in _CODE_FORMATS}
    if not (known := set(recognised(model, rows, name, sorted(set().union(*tried.values()))))):
        return () if len(codes) <= _MAX_CODES else None
    form = next((form for form, spellings in tried.items() if known <= spellings), _CODE_FORMATS[0])
    return None if form == _CODE_FORMATS[0] else tuple(map(form.format, codes))


def recover_garbled_categories(column: Column, values: pd.Series, background_rows: int) -> Column:
    """Find in the data the categories of which the model kept only pieces.

    Older XGBoost joins the names in UTF-8 and cuts them apart by their lengths in characters, so that the last are
    lost. Their order must then come from a categorical dtype, unless their lengths tell it.
    """
    typed = isinstance(values.dtype, pd.CategoricalDtype)
    lengths = list(map(len, column.garbled))
    candidates = [list(values.cat.categories[: len(lengths)])] if typed else []
    candidates += [sorted(sample.dropna().unique(), key=str) for sample in (values, values.iloc[:background_rows])]
    for attempt, names in enumerate(candidates):
        whole = [str(name).encode() for name in names]
        text, ends = b"".join(whole), accumulate((len(str(name)) for name in names), initial=0)
        if column.garbled not in (tuple(whole), tuple(text[start:end] for start, end in pairwise(ends))):
            continue
        lost = [size for size, end in zip(lengths, accumulate(map(len, whole)), strict=True) if end > sum(lengths)]
        if (typed and attempt == 0) or len(set(lost)) == len(lost):
            return replace(column, kind="category", categories=tuple(names))
    raise InputError(
        f"The model's categories in column {listing([column.name])} have accents or other letters than A to Z, which "
        "older versions of XGBoost do not store whole. Pass a background whose column has the categorical dtype that "
        "was used in training (a Parquet file keeps it), or train with XGBoost 3.5 or later."
    )
