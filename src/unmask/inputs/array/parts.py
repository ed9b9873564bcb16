"""An array of any rank, in elements, slices or a segmentation."""

from copy import copy
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.parts import MAX_PARTS, Parts, pool_groups
from unmask.inputs.array.conversion import as_array
from unmask.inputs.table.correlated import correlation_note
from unmask.inputs.table.parts import json_cell

MAX_ELEMENTS = 50_000_000


class TensorParts(Parts):
    """`parts` is None for single elements, an axis or axes to cut along, or an array that numbers the segments."""

    def __init__(self, x: np.ndarray, background: np.ndarray | None, parts: Any, as_torch: Any = None) -> None:
        if x.size > MAX_ELEMENTS:
            raise InputError(f"The input has {x.size:,} elements; the limit is {MAX_ELEMENTS:,}.")
        self.removal = "set to zero" if background is None else "filled in from the background"
        rows = np.zeros_like(x)[None] if background is None else _rows(background, x.shape)
        # The background takes the input's type, unless that would change its whole numbers or drop its fractions.
        if x.dtype.kind == "f" or (rows.dtype.kind != "f" and np.array_equal(rows, rows.astype(x.dtype))):
            rows = rows.astype(x.dtype, copy=False)
        self._x, self._rows = x.astype(np.result_type(x, rows)), rows
        self._convert = as_torch or (lambda batch: batch)
        self.references = len(rows)
        self.is_row = x.ndim == 1 and x.dtype.kind == "f" and background is not None
        self._owners, self.labels, self._shape, self.unit = _segment(x.shape, parts)
        self._by_element, self._packed = self.unit == "element", False
        self.ordered = self._shape is not None and len(self._shape) == 1 and (x.ndim > 1 or x.dtype.kind != "f")
        self.cost = 2e4 * min(x.size, 50) + 2e3 * x.size
        self.elements = x.size
        if self.is_row and parts is None:
            members = {label: [column] for column, label in enumerate(self.labels)}
            self.notes = correlation_note(pd.DataFrame(rows, copy=False), members)

    def original(self) -> Any:
        return self._convert(self._x[None].copy())

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        kept = (masks if self._by_element else masks[:, self._owners]).reshape(-1, *self._x.shape)
        batch = self._rows[references].astype(self._x.dtype, copy=False)
        batch = _merge(kept, self._x, batch)
        return self._convert(self._closed_up(batch) if self._packed else batch)

    def pack(self) -> None:
        """Delete removed ids, for a model that reads as many as are not padding, and needs at least one."""
        self._packed, self.removal = True, "deleted"
        self.notes += ("The model cannot read an empty sequence, so the last id stays when all are removed.",)

    def _closed_up(self, batch: np.ndarray) -> np.ndarray:
        ids, own = batch.reshape(len(batch), -1), self._x.ravel()
        real = np.flatnonzero(own)
        if len(real):
            ids[~ids.any(axis=1), real[-1]] = own[real[-1]]
            body = ids[:, real]
            ids[:, real] = np.take_along_axis(body, np.argsort(body == 0, axis=1, kind="stable"), axis=1)
        return batch

    def against(self, references: np.ndarray) -> "TensorParts":
        parts = copy(self)
        parts._rows, parts.references = self._rows[references], len(references)
        return parts

    def differs(self, references: np.ndarray) -> np.ndarray:
        rows = self._rows[references]
        elements = ((rows != self._x) & ~(np.isnan(rows) & np.isnan(self._x))).reshape(len(rows), self._x.size)
        if self._by_element:
            return elements
        differs = np.zeros((len(rows), len(self.labels)), dtype=bool)
        row, element = np.nonzero(elements)
        differs[row, self._owners[element]] = True
        return differs

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        return scores.astype(float) if self._by_element else pool_groups(scores, self._owners, len(self.labels))

    @cached_property
    def positions(self) -> np.ndarray:
        return np.argwhere(np.ones(self._shape or len(self.labels), dtype=bool))

    def describe(self) -> dict[str, Any]:
        data = tuple(map(json_cell, self._x.ravel())) if self._by_element and self._x.size <= 10_000 else None
        return {"data": data, "shape": self._shape}


def _merge(kept: np.ndarray, x: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """np.where(kept, x, batch) on the bits and in place, since its branches are slow on scattered masks."""
    if x.itemsize > 8:
        return np.where(kept, x, batch)
    bits = batch.view(f"u{x.itemsize}")
    bits ^= (bits ^ x.view(bits.dtype)) * kept
    return batch


@lru_cache(1)  # inputs of one shape come in a row
def _labels(form: str, grid: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(form.format(*index) for index in product(*map(range, grid)))


def _rows(background: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if background.shape[1:] == shape:
        return background
    if background.shape == shape or background.size == 1:
        return np.broadcast_to(background.reshape(shape if background.size > 1 else ()), shape)[None]
    raise InputError(
        f"The background has shape {background.shape}, but the input has shape {shape}. Pass one input, and a "
        "background that is a number, an array of the input's shape, or a stack of such arrays."
    )


def _segment(shape: tuple[int, ...], parts: Any) -> tuple[np.ndarray, tuple[str, ...], tuple[int, ...] | None, str]:
    """The part that owns each element, the parts' labels, the grid that they lie in, and their unit."""
    rank = len(shape)
    if parts is None or (isinstance(parts, str) and parts in ("element", "token", "column")):
        parts = tuple(range(rank))
    axes = (parts,) if isinstance(parts, int | np.integer) else parts
    if isinstance(axes, tuple) and axes and all(isinstance(a, int | np.integer) and -rank <= a < rank for a in axes):
        axes = sorted({axis % rank for axis in axes})
        grid = tuple(shape[axis] for axis in axes)
        if (count := int(np.prod(grid))) > MAX_PARTS:
            raise InputError(f"That makes {count:,} parts; the limit is {MAX_PARTS:,}. Pass an axis as parts.")
        owners = np.arange(count).reshape([length if axis in axes else 1 for axis, length in enumerate(shape)])
        form = "x[" + ", ".join("{}" if axis in axes else ":" for axis in range(rank)) + "]"
        unit = "element" if len(axes) == rank else "slice"
        return np.broadcast_to(owners, shape).ravel(), _labels(form, grid), grid, unit
    try:
        segments = np.broadcast_to(as_array(parts, "parts"), shape)
    except ValueError:
        segments = None
    if segments is None or np.ndim(parts) == 0 or segments.dtype.kind == "f":
        raise InputError(
            f"For an input of shape {shape}, parts is an axis, a tuple of axes, or an array of that shape "
            "that gives each element's segment as a whole number."
        )
    numbers, owners = np.unique(segments, return_inverse=True)
    return owners.ravel(), tuple(f"segment {number}" for number in numbers), None, "segment"
