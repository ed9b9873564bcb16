"""Find the rows that a model cannot answer, without asking it about each."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from unmask.batch.retrying import Retrier
from unmask.batch.source import Faults, Inputs
from unmask.core.calls import outputs_of
from unmask.core.errors import InputError, ModelError, UnmaskError, listing
from unmask.core.model import Model
from unmask.core.structure import StructureError
from unmask.inputs.kinds import make_parts
from unmask.inputs.table.matching import match_table
from unmask.inputs.table.missing_values import check_missing_values

T = TypeVar("T")


def retrier(model: Model, known: Inputs, background: pd.DataFrame | None) -> Retrier:
    """A Retrier that probes the model with the first of the `known` inputs, which it has answered before."""
    return Retrier(model.name, lambda: answers(model, known.iloc[:1], background))


def by_halves(
    work: Callable[[Inputs], T], inputs: Inputs, faults: Faults, retry: Retrier
) -> Iterator[tuple[pd.Index, T]]:
    """Do the work on as many rows at once as it succeeds with. A row that fails alone goes into `faults`."""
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
        faults[int(inputs.index[0])] = cause
        return
    yield from by_halves(work, inputs.iloc[: len(inputs) // 2], faults, retry)
    yield from by_halves(work, inputs.iloc[len(inputs) // 2 :], faults, retry)


def answers(model: Model, inputs: Inputs, background: pd.DataFrame | None) -> np.ndarray:
    """(inputs, outputs), straight from the model."""
    if isinstance(inputs, pd.Series):
        batches = [make_parts(model, text, None, None).original() for text in inputs]
    else:
        batches = [_matched(model, inputs, background).copy()]
    outputs = np.concatenate([outputs_of(model, model.predict, batch, len(batch)) for batch in batches])
    if not np.isfinite(outputs).all():
        raise ModelError(f"{model.name} returned NaN or infinity for this input, so there is no answer to explain.")
    return outputs


def answerable(model: Model, inputs: Inputs, background: pd.DataFrame | None, faults: Faults, retry: Retrier) -> Inputs:
    """The inputs that the model answers. The others go into `faults`."""
    if isinstance(inputs, pd.DataFrame):
        while len(inputs := _without(inputs, faults)):
            try:
                matched = _matched(model, inputs, background)
            except UnmaskError as error:
                if not len(rows := _holding(inputs, error)):
                    break  # halving finds those rows
                faults |= dict.fromkeys(rows.tolist(), str(error))
            else:
                faults |= _holes(model, matched.set_axis(inputs.index))
                break
    for _ in by_halves(lambda some: answers(model, some, background), _without(inputs, faults), faults, retry):
        pass
    return _without(inputs, faults)


def _without(inputs: Inputs, faults: Faults) -> Inputs:
    return inputs[~inputs.index.isin(faults)]


def _matched(model: Model, rows: pd.DataFrame, background: pd.DataFrame | None) -> pd.DataFrame:
    table, references, _ = match_table(model, rows, background)
    return table.iloc[references:]


def _holding(rows: pd.DataFrame, error: UnmaskError) -> pd.Index:
    """The rows that hold the one value that an error refuses, such as a category that only the model can judge."""
    for name, cells in rows.items():
        if (place := f" in column {listing([name])}") in str(error):
            named = [value for value in cells.dropna().unique() if f"row has {listing([value])}{place}" in str(error)]
            if len(named) == 1:
                return rows.index[cells.isin(named)]
    return rows.index[:0]


def _holes(model: Model, rows: pd.DataFrame) -> Faults:
    """Missing values can be in any share of the rows, so one row answers for all that have the same holes."""
    holes = np.hstack([rows.isna().to_numpy(), np.isinf(rows.select_dtypes("number").to_numpy(float))])
    alike: dict[bytes, list[Any]] = {}
    for place in np.flatnonzero(holes.any(axis=1)):
        alike.setdefault(holes[place].tobytes(), []).append(place)
    faults: Faults = {}
    for places in alike.values():
        try:
            check_missing_values(model, rows.iloc[places[:1]], 0)
        except InputError as error:
            faults |= dict.fromkeys(rows.index[places].tolist(), str(error))
    return faults
