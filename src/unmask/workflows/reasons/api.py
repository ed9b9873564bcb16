"""`reasons`: the principal reasons for each adverse decision."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from unmask.core.errors import InputError, UnmaskError, listing
from unmask.core.index import RowIndex
from unmask.core.model import Label
from unmask.core.schema import match_names
from unmask.inputs.array.conversion import without_torch
from unmask.inputs.table.matching import as_frame
from unmask.models.wrap import wrap, wrap_for
from unmask.readers.table import has_column
from unmask.workflows.counterfactuals.column_limits import listed
from unmask.workflows.explain_many.job import CHECKED
from unmask.workflows.reasons.policy import Options, make_policy
from unmask.workflows.reasons.reasoner import Reasoner
from unmask.workflows.reasons.result import Reasons
from unmask.workflows.reasons.wording import read_wording


def reasons(
    model: Any,
    inputs: Any,
    background: Any,
    adverse: Label | None = None,
    count: int = 4,
    wording: Any = None,
    barred: Iterable[Any] = (),
    seed: int = 0,
    *,
    id: Hashable | None = None,
    advice: bool | Mapping[str, Any] = False,
    parts: Any = None,
    scale: str = "auto",
    budget: int | None = None,
    check: bool = True,
) -> Reasons:
    """Up to `count` principal reasons for each row of a table that the model gives the decision `adverse`.

    A reason is a column, or a group of them, whose Shapley value pushes toward that decision, against the rows of
    `background` that got another. A row's reasons depend neither on the other rows nor on the seed.

    Args:
        wording: A dict from a column to its wording, or to {"reason": ..., "code": ...}; or the path of a table, JSON
            or TOML file. Columns with the same wording are explained as one group.
        barred: Columns that are never given as a reason or advised on. The result counts where they would have been.
        seed: Picks the rows that are checked.
        id: The column that names each row. It is copied to the result.
        advice: Also find what would change each adverse decision. A dict holds limits, as `counterfactuals` takes them.
        budget: The most model calls for the values of one row.
    """
    handle, (entries, notes) = wrap(model), read_wording(wording)
    if handle.input_kind is not None:
        raise InputError(f"reasons is for models of tables. For {handle.name}, use unmask.explain_many.")
    if background is None:
        raise InputError("reasons needs a background: real rows, some of which got the other decision.")
    inputs, background = without_torch(inputs), without_torch(background)
    frame, others = as_frame(inputs, "The inputs")[0], as_frame(background, "The background")[0]
    if frame.empty:
        raise InputError("There are no rows to explain.")
    index, ids = None if isinstance(inputs, pd.Series) and inputs.name is None else RowIndex.of(frame), None
    if id is not None and (id in frame or id not in frame.index.names):
        if not has_column(frame.columns, str(id)):
            raise InputError(f"The inputs have no id column {listing([id])}. They have {listing(frame.columns, 20)}.")
        cells = frame.iloc[:, match_names([id], list(frame.columns), "The inputs")[0]]
        ids = RowIndex(pd.Index(cells, dtype=cells.dtype, tupleize_cols=False))
        if not (handle.schema and handle.schema.named):  # such a model would be given every column
            inputs, background = _without(inputs, frame, cells.name), _without(background, others, cells.name)

    options = Options(adverse, count, entries, listed(barred), parts, scale, advice, budget, seed)
    handle = wrap_for(handle, inputs)

    def labelled(result: Reasons) -> Reasons:
        first = [None if rows is None else RowIndex(rows.to_pandas()[: len(result)]) for rows in (index, ids)]
        return replace(result, index=first[0], ids=first[1], notes=(*result.notes, *notes))

    with handle.session():
        reasoner = Reasoner(handle, make_policy(handle, inputs, background, [*frame.columns, *others.columns], options))
        try:
            return labelled(reasoner(inputs, lambda rows: rows[reasoner.job.sample(len(rows), CHECKED * bool(check))]))
        except (UnmaskError, KeyboardInterrupt) as error:
            if finished := getattr(error, "partial", None):
                error.partial = labelled(finished)  # type: ignore[union-attr]
            raise


def _without(rows: Any, frame: pd.DataFrame, column: Hashable) -> Any:
    """`rows` without the column. `frame` holds the same rows; polars and Arrow stay in their own container."""
    if column not in frame:
        return rows
    return rows.drop([column]) if hasattr(rows, "to_pandas") else frame.drop(columns=[column])
