"""Find the rows that a model cannot answer, without asking it about each."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from unmask.batch.retry import Retrier
from unmask.batch.source import Inputs, RowErrors
from unmask.core.errors import InputError, ModelError, UnknownCategoryError, UnmaskError
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.core.schema import unknown_category
from unmask.core.structure import StructureError
from unmask.inputs.kinds import make_parts
from unmask.inputs.table.matching import match_table
from unmask.inputs.table.missing_values import check_missing_values

T = TypeVar("T")
_SUGGESTIONS = 8  # unknown values in a chunk's column for which the nearest category is looked up


def make_retrier(model: Model, known: Inputs, background: pd.DataFrame | None) -> Retrier:
    """A Retrier that probes the model with the first of the `known` inputs, which it has answered before."""
    return Retrier(model.name, lambda: predict(model, known.iloc[:1], background))


def bisect_rows(
    work: Callable[[Inputs], T], inputs: Inputs, row_errors: RowErrors, retry: Retrier
) -> Iterator[tuple[pd.Index, T]]:
    """Do the work on as many rows at once as it succeeds with. A row that fails alone goes into `row_errors`."""
    if not len(inputs):
        return
    try:
        done = work(inputs) if len(inputs) > 1 else retry(lambda: work(inputs))
    except (UnmaskError, StructureError) as error:
        cause = str(error) if isinstance(error, UnmaskError) else f"The row has no exact values, as {error}."
    else:
        yield inputs.index, done
        return
    if len(inputs) == 1:
        row_errors[int(inputs.index[0])] = cause
        return
    yield from bisect_rows(work, inputs.iloc[: len(inputs) // 2], row_errors, retry)
    yield from bisect_rows(work, inputs.iloc[len(inputs) // 2 :], row_errors, retry)


def predict(model: Model, inputs: Inputs, background: pd.DataFrame | None) -> np.ndarray:
    """The model's outputs, a row for each input."""
    if isinstance(inputs, pd.Series):
        batches = [make_parts(model, text, None, None).original() for text in inputs]
    else:
        batches = [_matched(model, inputs, background).copy()]
    predictor = Predictor(model, stage="Trying the model")
    outputs = np.concatenate([predictor.outputs(batch, len(batch)) for batch in batches])
    if not np.isfinite(outputs).all():
        raise ModelError(f"{model.name} returned NaN or infinity for this input, so there is no answer to explain.")
    return outputs


def predictable_rows(
    model: Model, inputs: Inputs, background: pd.DataFrame | None, row_errors: RowErrors, retry: Retrier
) -> Inputs:
    """The inputs that the model answers. The others go into `row_errors`."""
    if isinstance(inputs, pd.DataFrame):
        _screen_table(model, inputs, background, row_errors)
    for _ in bisect_rows(
        lambda subset: predict(model, subset, background), _without(inputs, row_errors), row_errors, retry
    ):
        pass
    return _without(inputs, row_errors)


def _without(inputs: Inputs, row_errors: RowErrors) -> Inputs:
    return inputs[~inputs.index.isin(row_errors)]


def _matched(model: Model, rows: pd.DataFrame, background: pd.DataFrame | None) -> pd.DataFrame:
    table, references, _ = match_table(model, rows, background)
    return table.iloc[references:]


def _screen_table(model: Model, rows: pd.DataFrame, background: pd.DataFrame | None, row_errors: RowErrors) -> None:
    """Find the rows with unknown categories or unusable missing values, many at a time. Bisection finds any others."""
    while len(rows := _without(rows, row_errors)):
        try:
            matched = _matched(model, rows, background)
        except UnknownCategoryError as error:
            cells = rows.get(error.column.name)
            if cells is None or not len(cells := cells[cells.isin(error.values)]):
                return
            causes = {
                value: str(unknown_category(error.column, value, "The row", rank < _SUGGESTIONS, rejected=True))
                for rank, value in enumerate(cells.unique())
            }
            row_errors |= {row: causes[value] for row, value in zip(cells.index.tolist(), cells, strict=True)}
        except UnmaskError:
            return
        else:
            row_errors |= _missing_value_errors(model, matched.set_axis(rows.index))
            return


def _missing_value_errors(model: Model, rows: pd.DataFrame) -> RowErrors:
    """Try one row for each pattern of missing values, and give its error to all the rows with that pattern."""
    missing = np.hstack([rows.isna().to_numpy(), np.isinf(rows.select_dtypes("number").to_numpy(float))])
    patterns: dict[bytes, list[Any]] = {}
    for position in np.flatnonzero(missing.any(axis=1)):
        patterns.setdefault(missing[position].tobytes(), []).append(position)
    row_errors: RowErrors = {}
    for positions in patterns.values():
        try:
            check_missing_values(model, rows.iloc[positions[:1]], 0)
        except InputError as error:
            row_errors |= dict.fromkeys(rows.index[positions].tolist(), str(error))
    return row_errors
