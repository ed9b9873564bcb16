"""The values of a column that mean "missing". Nobody can make a fact unknown, so they are not proposed by default."""

import re
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.schema import fold

# Matched against a value's words. "None" and "other" are left out: they are usually facts, as in "guarantor: none".
_WORDS = re.compile(
    r"n ?a|n ?d|n ?k|k a|xna|nan|nat|null|unk|missing( value| data)?|(is|value|data) missing|blank|empty|refused"
    r"|un(defined|specified|reported|disclosed|determined|available|answered|recorded)|withheld"
    r"|not (applicable|available|answered|asked|collected|disclosed|given|known|provided|recorded|reported|set"
    r"|specified|stated|sure)|no (answer|data|info|information|response)|(don ?t|do not) know"
    r"|(prefers? not|declined?|refused) to \w+|(.* )?unknown( .*)?|-1|-9+"
    r"|unbekannt|keine angabe|inconnue?|non renseignée?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]|onbekend"
    r"|неизвестно|未知|不明"
)
_INDICATOR = re.compile(r"missingindicator .*|(is|has) (missing|unknown) .*|.* (is ?)?(missing|unknown|null|nan|na)")
_NINES = re.compile(r"-?9+[789]")
_MANY_VALUES = 12


def _words(value: Any) -> str:
    return " ".join(re.findall(r"-\d+|[^\W_]+", fold(value)))


def missing_markers(column: pd.Series, declared: Any) -> list[Any]:
    """The model's `declared` marker, and the column's numbers that stand for a missing value."""
    markers = [] if declared is None else [declared]
    if column.dtype.kind not in "fiub":
        return markers
    numbers = column.to_numpy(float, na_value=np.nan)
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if np.array_equal(distinct, [0, 1]) and _INDICATOR.fullmatch(_words(column.name)):
        return [*markers, 1]
    return markers + _sentinels(distinct)


def names_missing(text: Any) -> bool:
    """Whether a category is a way to write "missing". Of those without a letter or digit, "$$" or "+" are not."""
    if not isinstance(text, str):
        return False
    words = _words(text)
    return bool(_WORDS.fullmatch(words)) if words else not text.strip(" ?-–—._")


def _sentinels(distinct: np.ndarray) -> list[float]:
    """Codes such as -999 or 9999 far from the other numbers, and a -1, or -7 to -9, that alone are negative."""
    nines = np.zeros(len(distinct), bool)
    for end in (slice(3), slice(-3, None)):
        nines[end] = [bool(_NINES.fullmatch(f"{value:.15g}")) for value in distinct[end]]
    if len(others := distinct[~nines]) < 2:
        return []
    far = nines & (np.maximum(others[0] - distinct, distinct - others[-1]) > np.ptp(others))
    negative = distinct[distinct < 0]
    if len(distinct) > _MANY_VALUES and len(negative) == 1:
        far[0] = nines[0] or distinct[0] in (-1, -9)
    elif len(distinct) > _MANY_VALUES and np.isin(negative, (-9, -8, -7)).all():  # as credit bureaus write them
        far[: len(negative)] = True
    return distinct[far].tolist()
