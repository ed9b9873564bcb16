"""A dict or tuple of arrays or tensors. Its parts are those of each input in turn."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import outputs_of
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.several import Several
from unmask.inputs.array.conversion import as_array
from unmask.inputs.array.kind import tensor_parts
from unmask.inputs.array.parts import TensorParts
from unmask.inputs.base import InputKind, Perturbed
from unmask.inputs.dataset import Dataset
from unmask.inputs.edits import Edits

_MOST_ELEMENTS, _PATCHES = 1024, 7  # of an input that is cut into elements; along each side of a picture


def are_several(x: Any) -> bool:
    """A dict of columns that each hold one number is a row of a table."""
    items = Several.of(x).batches if isinstance(x, Mapping | tuple) else ()
    if not all(hasattr(item, "shape") and not isinstance(item, pd.Series | pd.DataFrame) for item in items):
        return False
    return any(hasattr(item, "new_tensor") or np.size(item) > 1 for item in items)


class SeveralKind(InputKind):
    name, precedence = "several inputs", 45

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return model.schema is None and model.input_kind is None and are_several(x)

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        inputs = Several.of(x)
        backgrounds = _for_each(inputs, background, "background", whole=True)
        units = (
            [unit] * len(inputs.batches) if unit is None or isinstance(unit, str) else _for_each(inputs, unit, "parts")
        )
        if any(np.shape(item)[:1] != (1,) for item in inputs.batches):
            return SeveralParts(inputs, backgrounds, units)
        pairs = [(np.shape(item), np.shape(rows)) for item, rows in zip(inputs.batches, backgrounds, strict=True)]
        if any(rows[1:] == shape for shape, rows in pairs):
            return SeveralParts(inputs, backgrounds, units)
        parts = SeveralParts(inputs[0], backgrounds, units)  # without the batch axis that they all seem to have
        try:
            outputs_of(model, model.predict, parts.build(np.ones((2, len(parts.labels)), bool), np.zeros(2, int)), 2)
        except ModelError:
            if background is not None:
                raise
            return SeveralParts(inputs, backgrounds, units)
        parts.calls = 2
        return parts

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        raise InputError("This call takes a model of one input. Pass the inputs alone, without their labels.")

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        raise InputError("Counterfactuals take one input. Wrap the model in a function that holds the others fixed.")

    def perturb(self, model: Model, x: Any, parts: Parts, *_: Any) -> Perturbed | None:
        return None


KIND = SeveralKind()


def _for_each(inputs: Several, given: Any, what: str, whole: bool = False) -> list[Any]:
    """A value for each input. Unless it must be `whole`, a dict may leave some out."""
    count = len(inputs.batches)
    if given is None:
        return [None] * count
    if inputs.names is None and isinstance(given, tuple | list) and len(given) == count:
        return list(given)
    keys = set(given) if isinstance(given, Mapping) else None
    if inputs.names and keys is not None and keys <= set(inputs.names) and (len(keys) == count or not whole):
        return [given.get(name) for name in inputs.names]
    form = f"a tuple of {count}" if inputs.names is None else f"a dict with the keys {listing(inputs.names)}"
    raise InputError(f"For these inputs, {what} is {form}, with an entry for each input.")


def _default_unit(shape: tuple[int, ...]) -> Any:
    """Elements if they are few. Otherwise patches over the two longest axes of a picture, or steps of a series."""
    if np.prod(shape) <= _MOST_ELEMENTS or len(shape) == 1:
        return None
    down, across = sorted(np.argsort(shape, kind="stable")[-2:])
    if len(shape) == 2 and shape[0] != shape[1]:
        return 0
    places = np.indices(shape, sparse=True)
    return places[down] * _PATCHES // shape[down] * _PATCHES + places[across] * _PATCHES // shape[across]


class SeveralParts(Parts):
    """A reference is the same row of each input's background."""

    unit = "part"

    def __init__(self, inputs: Several, backgrounds: list[Any], units: list[Any]) -> None:
        self._names, self._scalars = inputs.names, [not np.ndim(item) for item in inputs.batches]
        self._titles = list(map(str, inputs.names or [f"input {i}" for i in range(len(inputs.batches))]))
        self._parts: list[TensorParts] = []
        labels: list[str] = []
        for title, item, rows, unit in zip(self._titles, inputs.batches, backgrounds, units, strict=True):
            array, whole = as_array(item, f"The input {title!r}"), isinstance(unit, str) and unit == "input"
            rows = None if rows is None else as_array(rows, f"The background of {title!r}")
            rows = rows if rows is None or np.ndim(item) else rows.reshape(-1, 1)
            unit = np.zeros(1, int) if whole else _default_unit(array.shape) if unit is None else unit
            self._parts.append(own := tensor_parts(item, array, rows, unit))
            named = (title + name[1:] if name.startswith("x[") else f"{title}, {name}" for name in own.labels)
            labels += named if len(own.labels) > 1 else [title]
        self.labels, self.references = tuple(labels), max(own.references for own in self._parts)
        if any(own.references not in (1, self.references) for own in self._parts):
            counts = [own.references for own in self._parts]
            raise InputError(f"Each input's background needs the same number of rows, not {listing(counts)}.")
        self._starts = np.cumsum([len(own.labels) for own in self._parts])[:-1]
        self.removal = ", or ".join(dict.fromkeys(own.removal for own in self._parts))
        self.cost, self.elements = sum(own.cost for own in self._parts), sum(own.elements for own in self._parts)
        self.always_sampled = len(labels)

    def original(self) -> Several:
        return self.build(np.ones((1, len(self.labels)), dtype=bool), np.zeros(1, int))

    def build(self, masks: np.ndarray, references: np.ndarray) -> Several:
        each = zip(self._parts, np.split(masks, self._starts, axis=1), self._scalars, strict=True)
        built = ((own.build(kept, references % own.references), scalar) for own, kept, scalar in each)
        return Several(tuple(batch[:, 0] if scalar else batch for batch, scalar in built), self._names)

    def against(self, references: np.ndarray) -> "SeveralParts":
        parts = copy(self)
        parts._parts = [own.against(references % own.references) for own in self._parts]
        parts.references = len(references)
        return parts

    def differs(self, references: np.ndarray) -> np.ndarray:
        return np.hstack([own.differs(references % own.references) for own in self._parts])

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        scores = scores if spans is None else np.add.reduceat(scores, spans[:, 0], axis=1, dtype=float)
        each = np.hsplit(scores, np.cumsum([own.elements for own in self._parts])[:-1])
        return np.hstack([own.pool(columns, None) for own, columns in zip(self._parts, each, strict=True)])

    def describe(self) -> dict[str, Any]:
        cells = [own.describe()["data"] for own in self._parts]
        sizes = tuple((title, len(own.labels)) for title, own in zip(self._titles, self._parts, strict=True))
        return {"inputs": sizes, "data": sum(cells, ()) if all(cells) else None}
