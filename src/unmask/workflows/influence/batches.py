"""A batch of inputs with their labels, and how a Dataset's items are put together into one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.inputs.array.conversion import as_numpy
from unmask.inputs.image.loading import is_image, is_photo_array
from unmask.inputs.text.validation import refuse_pair

LABEL_KEYS = ("labels", "label", "target", "y")
_INPUT_KEYS = ("text", "sentence", "image", "img", "x")
IGNORED = -100  # Hugging Face's mark on a token that has no loss


class Batch(NamedTuple):
    inputs: Any
    labels: Any


def is_image_source(model: Model, item: Any) -> bool:
    """Whether an input is a PIL image, a photo's array or the name of an image file."""
    return is_image(item) or (model.input_kind == "image" and (isinstance(item, str) or is_photo_array(item)))


def count(inputs: Any) -> int:
    if isinstance(inputs, Mapping):
        return len(next(iter(inputs.values())))
    return inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)


def rows_of(data: Any, rows: Any) -> Any:
    if isinstance(data, Mapping):
        return {name: rows_of(value, rows) for name, value in data.items()}
    if isinstance(data, list):
        return [data[row] for row in rows]
    if data is None:
        return None
    return data.iloc[rows] if hasattr(data, "iloc") else data[np.asarray(rows)]


def split_item(item: Any) -> Batch:
    """The input and the label of a Dataset's item, or of a collated batch."""
    if isinstance(item, Mapping):
        if "input_ids" not in item:
            refuse_pair(item, "influence")
        key = next((key for key in LABEL_KEYS if key in item), None)
        rest = {name: value for name, value in item.items() if name != key}
        named = [name for name in _INPUT_KEYS if name in rest and not {"input_ids", "pixel_values"} & set(rest)]
        return Batch(rest[named[0]] if named else rest, item[key] if key else None)
    if isinstance(item, tuple | list) and len(item) in (1, 2, 3) and not isinstance(item[0], int | float):
        return Batch(item[0], item[1] if len(item) > 1 else None)
    return Batch(item, None)


def stack(items: list[Any], filler: int | None = None) -> Any:
    """Items as one batch. Sequences of unequal length are padded with `filler`, or with 0 inside a mapping."""
    if isinstance(items[0], str) or is_image(items[0]):
        return items
    if isinstance(items[0], Mapping):
        if "input_ids" in items[0]:
            items = [{"attention_mask": np.ones(len(item["input_ids"]), int), **item} for item in items]
        return {name: stack([item[name] for item in items], 0) for name in items[0]}
    arrays = [as_numpy(item) for item in items]
    if len({array.shape for array in arrays}) > 1:
        if filler is None or arrays[0].ndim != 1:
            raise InputError("The inputs differ in shape. Pass a DataLoader whose collate_fn pads them.")
        width = max(map(len, arrays))
        arrays = [np.pad(array, (0, width - len(array)), constant_values=filler) for array in arrays]
    return np.stack(arrays)
