"""Sort, filter, search and page the cases. The model answers only the rows that a request needs."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.core.errors import InputError, listing
from unmask.core.index import RowIndex
from unmask.inputs.table.parts import json_cell
from unmask.report.words import cell_text, percent
from unmask.workflows.evaluation.evaluation import Evaluation

PAGE = 50
_WIDEST = 60  # columns that are listed
#: Keys of the columns that do not come from the inputs. Those have their position as their key.
ANSWER, SCORE, LABEL, ERROR = "answer", "score", "label", "error"


@dataclass(frozen=True)
class Query:
    search: str = ""
    #: Pairs of a column's key and a value, or a range as "low..high".
    filters: tuple[tuple[str, str], ...] = ()
    #: A key of `Browser.subsets`.
    subset: str = ""
    sort: str = ""
    descending: bool = False


class Browser:
    """`evaluation` is None for a language model."""

    def __init__(self, listed: pd.DataFrame, index: RowIndex | None, evaluation: Evaluation | None) -> None:
        self._listed, self._evaluation, self._size = listed, evaluation, len(listed)
        self._names = None if index is None else index.to_pandas()
        self._lock = threading.Lock()
        #: Named sets of rows, such as a review's slices.
        self.subsets: dict[str, np.ndarray] = {}
        self.columns = dict(self._outcomes()) | {str(i): str(name) for i, name in enumerate(listed.columns)}
        self._coded, self._rows = lru_cache(None)(self._code), lru_cache(8)(self._select)

    def _outcomes(self) -> list[tuple[str, str]]:
        if (evaluation := self._evaluation) is None:
            return []
        columns = [(ANSWER, "Answer")]
        if evaluation.has_probabilities and evaluation.task != "multi-label":
            of = evaluation.describe(evaluation.positive) if evaluation.task == "binary" else "the answer"
            columns.append((SCORE, f"Probability of {of}"))
        return [*columns, (LABEL, "Label"), (ERROR, "Error")] if evaluation.labelled else columns

    def name(self, case: int) -> str:
        if self._names is None:
            return str(case)
        return str(self._names[case]) + ("" if self._names.is_unique else f" #{case}")

    def position(self, name: str) -> int:
        """The case that `name` is shown for."""
        last = name.rpartition("#")[2]
        guess = [int(last)] if last.isdecimal() and len(last) < 19 and int(last) < self._size else []
        for case in chain(guess, () if self._names is None else range(self._size)):
            if self.name(case) == name:
                return case
        raise InputError(f"No case is named {listing([name])}. Type its name as the list of cases shows it.")

    def page(self, query: Query, offset: int) -> dict[str, Any]:
        rows = self._rows(query)
        shown, keys = rows[offset : offset + PAGE], list(self.columns)[:_WIDEST]
        columns = [[self._text(key, cell) for cell in self._values(key, shown).tolist()] for key in keys]
        return {
            "total": len(rows),
            "keys": keys,
            "rows": [
                {"case": case, "name": self.name(case), "cells": cells}
                for case, *cells in zip(shown.tolist(), *columns, strict=True)
            ],
        }

    def _text(self, key: str, cell: Any) -> str:
        return percent(cell) if key == SCORE else cell_text(json_cell(cell), 160, column=self.columns[key])

    def _values(self, key: str, rows: np.ndarray) -> pd.Series:
        if key not in self.columns:
            raise InputError(f"There is no column {listing([key])}.")
        if key.isdecimal():
            return self._listed.iloc[rows, int(key)]
        evaluation = self._evaluation
        assert evaluation
        if key == LABEL:
            return self._in_words(evaluation.truth[rows])
        self.ask(rows)
        answers = evaluation.answers_for(rows)
        if key == ANSWER:
            return self._in_words(answers.choices)
        if key == SCORE:
            return pd.Series(
                answers.scores[
                    np.arange(len(rows)), evaluation.positive if evaluation.task == "binary" else answers.choices
                ]
            )
        if evaluation.task == "regression":
            return pd.Series(np.abs(answers.choices - evaluation.truth[rows]))
        wrong = (answers.choices != evaluation.truth[rows]).reshape(len(rows), -1 if len(rows) else 1).any(axis=1)
        return pd.Series(pd.Categorical.from_codes(wrong.astype(int), pd.Index(["right", "wrong"])))

    def _in_words(self, choices: np.ndarray) -> pd.Series:
        assert self._evaluation
        if self._evaluation.task == "regression":
            return pd.Series(choices)
        distinct, codes = np.unique(choices, axis=0, return_inverse=True)
        names = self._evaluation.classes
        words = [
            ", ".join(str(names[i]) for i in np.flatnonzero(c)) or "none" if np.ndim(c) else str(names[c])
            for c in distinct
        ]
        return pd.Series(np.array(words, dtype=object)[codes])

    def ask(self, rows: np.ndarray) -> None:
        """A batch at a time, so that other requests get their turn, and a cancelled one keeps what it has done."""
        evaluation = self._evaluation
        assert evaluation
        new, step = rows[~evaluation.known[rows]], evaluation.data.batch_size
        for start in range(0, len(new), step):
            progress.report("Asking the model", start, len(new))
            with self._lock, evaluation.model.session(), progress.listening(None):
                evaluation.answers_for(new[start : start + step])

    def _code(self, key: str) -> tuple[np.ndarray, pd.Index]:
        """Each row's position among the column's sorted values, or -1 where it is missing."""
        values = self._values(key, np.arange(self._size))
        codes, distinct = pd.factorize(
            values.map(str, na_action="ignore") if values.dtype == object else values, sort=True
        )
        return codes.astype(np.int32), distinct

    def _select(self, query: Query) -> np.ndarray:
        kept = np.ones(self._size, dtype=bool)
        if query.subset:
            if query.subset not in self.subsets:
                raise InputError("That set of cases comes from the overview. Open the overview first.")
            kept = np.isin(np.arange(self._size), self.subsets[query.subset])
        for key, wanted in query.filters:
            kept &= self._where(
                key, partial(_equal_or_within, wanted.strip(), self.columns.get(key, key)), wanted.strip() == "missing"
            )
        for word in query.search.split():
            found = [self._where(key, partial(_holding, word)) for key in self.columns if key.isdecimal()]
            names = pd.RangeIndex(self._size) if self._names is None else self._names.to_flat_index()
            kept &= np.any([*found, _holding(word, names)], axis=0)
        rows = np.flatnonzero(kept)
        if not query.sort:
            return rows[::-1] if query.descending else rows
        codes = self._coded(query.sort)[0][rows]
        return rows[np.argsort(np.where(codes < 0, self._size, -codes if query.descending else codes), kind="stable")]

    def _where(self, key: str, test: Any, missing: bool = False) -> np.ndarray:
        if key.isdecimal() and key in self.columns and (values := self._listed.iloc[:, int(key)]).dtype.kind in "fiu":
            return values.isna().to_numpy() if missing else test(pd.Index(values))
        codes, distinct = self._coded(key)
        return np.r_[
            np.zeros(len(distinct), bool) if missing and distinct.dtype.kind != "O" else test(distinct), missing
        ][codes]


def _holding(word: str, values: pd.Index) -> np.ndarray:
    """Texts that hold the word, or numbers that equal it."""
    if values.dtype.kind not in "fiu":
        return np.asarray(values.astype(str).str.contains(word, case=False, regex=False), dtype=bool)
    with suppress(ValueError):
        return np.isclose(values.to_numpy(float, na_value=np.nan), _number(word), rtol=1e-7, atol=0)
    return np.zeros(len(values), dtype=bool)


def _equal_or_within(wanted: str, name: str, values: pd.Index) -> np.ndarray:
    if values.dtype.kind not in "fiuM":
        return np.asarray(values.astype(str).str.strip().str.casefold() == wanted.casefold(), dtype=bool)
    low, dots, high = wanted.partition("..")
    read: Any = pd.Timestamp if values.dtype.kind == "M" else _number
    try:
        if not dots and read is _number:
            return _holding(str(_number(wanted)), values)
        above: Any = values >= read(low) if low.strip() else values.notna()
        below: Any = values <= read(high if dots else low) if high.strip() or not dots else values.notna()
    except (ValueError, TypeError):
        raise InputError(f"Filter {listing([name])} by a value, or a range such as 30..40 or ..40.") from None
    return pd.Series(above & below).fillna(False).to_numpy(bool)


def _number(text: str) -> float:
    text = text.strip().replace(",", "")
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
