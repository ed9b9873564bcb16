"""Arrays and tensors of any rank: whatever no other kind recognises."""

from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from unmask.core.calls import outputs_of, same_outputs, try_outputs
from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import NeuralNetwork
from unmask.inputs.array.conversion import as_array
from unmask.inputs.array.parts import TensorParts
from unmask.inputs.base import NOISE_SCALE, InputKind, Perturbed, keep_most
from unmask.inputs.dataset import Dataset
from unmask.inputs.edits import Edits
from unmask.inputs.sequences import as_sequence
from unmask.inputs.table import kind as table
from unmask.inputs.table.matching import has_names


class ArrayEdits(Edits):
    def edited_fields(self, state: np.ndarray) -> dict[str, Any]:
        return {"array": np.array(self.build(state[None])[0].tolist()) + 0}  # booleans become numbers


class ArrayKind(InputKind):
    name, precedence = "array", 100
    feature_unit = "column"

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return True

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        array = as_array(x, "The input")
        rows = None if background is None else as_array(background, "The background")
        if array.ndim == 1 or len(array) > 1 or (rows is not None and rows.shape[1:] == array.shape):
            parts = tensor_parts(x, array, rows, unit, model.is_network)
        else:
            parts = _split_with_leading_axis(model, x, array, rows, unit)
        if model.runs_user_code and rows is not None and array.dtype.kind != "f":
            _compare_with_own_call(model, x, array, parts)
        return _readable_when_empty(model, parts) if rows is None and array.dtype.kind in "iu" else parts

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        """Vectors are audited as the rows of a table, and arrays of a higher rank as images."""
        from unmask.inputs.image.dataset import tensor_dataset  # only an audit pays for its imports

        items = as_sequence(model, inputs)
        if len(getattr(inputs, "shape", ())) == 2 or has_names(items[0]) or as_array(items[0], "An input").ndim == 1:
            return table.KIND.make_dataset(model, inputs, train, rng)
        return tensor_dataset(items, [] if train is None else as_sequence(model, train))

    def is_row(self, x: Any, data: Any, has_column_constraints: bool) -> bool:
        shape = tuple(x.shape if hasattr(x, "shape") else np.array(x, dtype=object).shape)
        if data is None:
            return len(shape) == 1 and has_column_constraints
        return len(shape) == 1 or (len(shape) == 2 and shape[0] == 1 and np.ndim(data[:1]) == 2)

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        return ArrayEdits(self.make_parts(model, x, data if fill is None else fill, unit), swaps)

    def perturb(
        self, model: Model, x: Any, parts: Parts, background: Any, unit: Any, rng: np.random.Generator
    ) -> Perturbed | None:
        """Add noise to floats. Whole numbers, which may be ids, have a few parts removed instead."""
        kept = keep_most(len(parts.labels), rng)
        if as_array(x, "The input").dtype.kind == "f":
            moved = _add_noise(x, background, rng)
        else:
            moved = parts.build(kept[None], rng.integers(parts.references, size=1))[0]
        other = self.make_parts(model, moved, background, unit)
        return Perturbed(moved, other, np.arange(len(kept))) if other.labels == parts.labels else None


KIND = ArrayKind()


def tensor_parts(
    x: Any, array: np.ndarray, rows: np.ndarray | None, unit: Any, for_network: bool = True
) -> TensorParts:
    """A function that was handed a tensor `x` is called with tensors, of the same type and on the same device."""
    convert = partial(_as_tensor_like, x) if hasattr(x, "new_tensor") else None
    may_be_token_ids = array.dtype.kind in "iu" and (convert or for_network)
    if rows is not None and may_be_token_ids and (rows == np.round(rows)).all():
        rows = rows.astype(np.int64)  # they stay whole beside a background such as np.zeros(length)
    return TensorParts(array, rows, unit, convert)


def _compare_with_own_call(model: Model, x: Any, array: np.ndarray, parts: TensorParts) -> None:
    """Refuse a background that widens the input's type, if the model then answers otherwise."""
    widened = parts.original()
    own = (x if hasattr(x, "new_tensor") else array).reshape(widened.shape)
    if own.dtype == widened.dtype:
        return
    parts.calls += 3
    answer, untouched, again = (try_outputs(model, deepcopy(batch)) for batch in (widened, own, own))
    if untouched is not None and same_outputs(again, untouched) and not same_outputs(answer, untouched):
        raise ModelError(
            f"{model.name} answers otherwise once the input has the type that holds the background's values too "
            f"({widened.dtype}, not {own.dtype}). Give the background the input's type."
        )


def _readable_when_empty(model: Model, parts: TensorParts) -> TensorParts:
    """A recurrent network that fails on nothing but padding packs its sequences by their lengths."""
    if isinstance(model, NeuralNetwork) and model.recurrent and parts.ordered:
        parts.calls += 1
        if try_outputs(model, parts.build(np.zeros((1, len(parts.labels)), bool), np.zeros(1, int))) is None:
            parts.pack()
    return parts


def _as_tensor_like(tensor: Any, batch: np.ndarray) -> Any:
    """A tensor of whole numbers gives way to floats where the background has fractions."""
    fractional = batch.dtype.kind == "f" and not tensor.is_floating_point()
    return (tensor.float() if fractional else tensor).new_tensor(batch)


def _split_with_leading_axis(model: Model, x: Any, array: np.ndarray, rows: Any, unit: Any) -> TensorParts:
    """A leading axis of length one is a batch axis, unless the model turns out to need it as a channel."""
    split = partial(tensor_parts, x, for_network=model.is_network)
    if np.ndim(unit) == array.ndim and len(unit) == 1:
        unit = unit[0]
    if rows is not None and rows.shape[1:] == array.shape[1:] and len(rows) > 1:
        return split(array[0], rows, unit)
    stacked = model.predict_stacked if isinstance(model, NeuralNetwork) else model.predict
    # A layer may take a batch of one for the channel that it misses, so two are tried.
    for item, predict in [(array[0], stacked), (array, stacked), (array[0], model.predict)]:
        twice = split(item, None, np.array([0])).build(np.ones((2, 1), bool), np.zeros(2, int))
        with suppress(ModelError):
            outputs_of(model, predict, twice, 2)
            break
    else:
        item = array
    parts = split(item, rows, unit)
    parts.calls = 2
    return parts


def _add_noise(x: Any, background: Any, rng: np.random.Generator) -> Any:
    array = as_array(x, "The input")
    others = None if background is None else as_array(background, "The background")
    if others is not None and others.shape[1:] == array.shape and len(others) > 1:
        spread = others.std(axis=0)
    else:
        spread = array.std() or np.abs(array).max()
    moved = (array + NOISE_SCALE * spread * rng.standard_normal(array.shape)).astype(array.dtype)
    return x.new_tensor(moved) if hasattr(x, "new_tensor") else moved
