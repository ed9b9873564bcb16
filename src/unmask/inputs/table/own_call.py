"""Compare matched rows with the user's own call on the untouched ones, and learn whether the model reads the index."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import same_outputs, try_outputs
from unmask.core.errors import ModelError, listing
from unmask.core.model import Model
from unmask.inputs.table.probing import sample_rows, try_untouched

_FAR_LABEL = 100_003  # beyond the positions in any batch


@dataclass(frozen=True)
class IndexUse:
    """The rows' own index, for a model whose answer depends on it."""

    index: pd.Index | None = None
    #: Whether the model takes a batch in which all rows have one label.
    allows_repeats: bool = True
    #: The calls that it took to find out. Each row is charged them, so that its budget is the same in any table.
    calls: int = 0


def require_own_answers(model: Model, rows: Any, matched: pd.DataFrame, adjusted: bool) -> int:
    """Refuse `matched` if its dtypes make the model answer otherwise than for `rows`. Return the calls that it took.

    Rows from a file are not compared if they were `adjusted` on purpose.
    """
    rows = _with_own_texts(rows, matched)
    comparable = isinstance(rows, pd.DataFrame) and len(rows) and _is_own_call(model, rows, matched)
    if not comparable or (adjusted and model.from_file):
        return 0
    if not (retyped := [name for name in matched if not _same_dtype(rows[name], matched[name])]):
        return 0
    differ, calls = _answers_differ(model, rows, matched)
    if differ:
        raise ModelError(
            f"{model.name} answers otherwise once the column {listing(retyped)} has the type that holds the "
            f"other rows' values too ({matched[retyped[0]].dtype}, not {rows[retyped[0]].dtype}). Give the "
            "rows and the background the types that the model was trained on."
        )
    return calls


def _with_own_texts(rows: Any, matched: pd.DataFrame) -> Any:
    """Dicts and Series have no dtypes, but their texts may have become numbers. If so, `matched` with those back."""
    records = rows if isinstance(rows, list | tuple) else [rows]
    if len(records) != len(matched) or not all(isinstance(row, Mapping | pd.Series) for row in records):
        return rows
    numeric = [name for name, dtype in matched.dtypes.items() if dtype.kind in "iuf"]
    if not (parsed := [name for name in numeric if any(isinstance(row.get(name), str) for row in records)]):
        return rows
    restored = matched.copy()
    for name in parsed:
        restored[name] = [row.get(name) for row in records]
    return restored


def misread_order(model: Model, rows: Any, matched: pd.DataFrame) -> tuple[str, ...]:
    """A note if `rows` were put in the model's column order, and the model would have read them in the wrong one."""
    if isinstance(rows, pd.Series) and {*rows.index} == {*matched}:
        rows = matched[list(rows.index)]
    reordered = isinstance(rows, pd.DataFrame) and len(rows) and list(rows) != list(matched) and {*rows} == {*matched}
    if not (reordered and _answers_differ(model, rows, matched)[0]):
        return ()
    return (
        f"The columns were put in the order that {model.name} was trained on. Called on them in your order, it mixes "
        "them up and gives other answers.",
    )


def _answers_differ(model: Model, rows: pd.DataFrame, matched: pd.DataFrame) -> tuple[bool, int]:
    """Whether the model answers both, differently and not by noise, and the calls that it took to find out."""
    untouched = sample_rows(rows)
    if (own := try_untouched(model, untouched)) is None:
        return False, 1
    found = try_outputs(model, sample_rows(matched).set_axis(untouched.index).copy())
    if found is None or same_outputs(found, own):
        return False, 2
    return same_outputs(try_untouched(model, untouched), own), 3


def compare_with_own_call(model: Model, rows: Any, background: Any, matched: pd.DataFrame, adjusted: bool) -> IndexUse:
    """`require_own_answers`, and then how the model uses the index."""
    calls = require_own_answers(model, rows, matched, adjusted)
    if not model.runs_user_code or (index := _index_of(rows, background)) is None:
        return IndexUse(calls=calls)
    matched_sample = sample_rows(matched.set_axis(index))

    def ask(frame: pd.DataFrame) -> np.ndarray | None:
        nonlocal calls
        calls += 1
        return try_outputs(model, frame.copy())

    expected = ask(matched_sample)
    positions = (pd.RangeIndex(start, start + len(matched_sample)) for start in (_FAR_LABEL, 0))
    others = (matched_sample.set_axis(other) for other in positions)
    if expected is None or all(same_outputs(ask(other), expected) for other in others):
        return IndexUse(calls=calls)
    if not same_outputs(ask(matched_sample), expected):  # noise, and no sign of the index
        return IndexUse(calls=calls)
    repeats = same_outputs(ask(matched_sample.iloc[[0, 0]]), expected[[0, 0]])
    return IndexUse(index, repeats, calls)


def _same_dtype(first: pd.Series, second: pd.Series) -> bool:
    """pandas calls two unordered categorical dtypes equal even if their codes differ."""
    if first.dtype != second.dtype:
        return False
    return not isinstance(first.dtype, pd.CategoricalDtype) or first.cat.categories.equals(second.cat.categories)


def _index_of(rows: Any, background: Any) -> pd.Index | None:
    """A Series' name is its label in the frame that it was taken from."""
    if isinstance(rows, pd.DataFrame):
        return rows.index if len(rows) else None
    if not isinstance(rows, pd.Series) or rows.name is None:
        return None
    index = pd.Index([rows.name])
    alike = isinstance(background, pd.DataFrame) and background.index.nlevels == index.nlevels
    return index.set_names(background.index.names) if alike else index


def _is_own_call(model: Model, rows: pd.DataFrame, matched: pd.DataFrame) -> bool:
    """Whether the model could be called on `rows` as they are. Columns out of order or category codes mislead it."""
    coded = model.schema is not None and any(column.categorical for column in model.schema.columns)
    return not coded and rows.columns.is_unique and [name for name in rows if name in matched] == list(matched)
