"""Tell what kind of input this is, and cut it up."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import outputs_of
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import Generative, Tokenizing, takes_text_pairs
from unmask.inputs.array.parts import TensorParts, as_array
from unmask.inputs.code import Code, code_parts
from unmask.inputs.code.dataset import CodeDataset
from unmask.inputs.dataset import Dataset
from unmask.inputs.graph.parts import GraphParts, is_graph
from unmask.inputs.image.dataset import image_dataset, tensor_dataset
from unmask.inputs.image.loading import is_image
from unmask.inputs.image.parts import ImageParts
from unmask.inputs.table.dataset import TableDataset
from unmask.inputs.table.matching import has_names
from unmask.inputs.table.parts import TableRows, table_parts
from unmask.inputs.text.dataset import TextDataset
from unmask.inputs.text.parts import text_parts
from unmask.inputs.text.prompt_parts import PromptParts
from unmask.inputs.text.token_parts import EncodedTextParts


def make_parts(model: Model, x: Any, background: Any, parts: Any) -> Parts:
    pieces = _cut(model, x, background, parts)
    pieces.given = x
    return pieces


def _cut(model: Model, x: Any, background: Any, parts: Any) -> Parts:
    if isinstance(x, Code):
        return code_parts(model, x, background, parts)
    if is_graph(x):
        return GraphParts(model, x, background, parts)
    if model.input_kind == "graph":
        raise InputError(f"{model.name} reads graphs. Pass a PyG Data or an unmask.Node, not a {type(x).__name__}.")
    if isinstance(model, Generative):
        return PromptParts(model.prompt(x), background, parts)
    if isinstance(x, str) and model.input_kind == "image":
        x = Path(x)
    if is_image(x):
        if model.input_kind == "text" or model.schema:
            kind = "text" if model.input_kind == "text" else "rows of a table"
            raise InputError(f"{model.name} reads {kind}, not an image or a file. Read the input, and pass that.")
        return ImageParts(model, x, background, parts)
    if model.input_kind == "image":
        raise InputError(f"{model.name} reads images. Pass one PIL image or its Path, not a {type(x).__name__}.")
    if isinstance(x, list | tuple | np.ndarray | pd.Series) and model.input_kind == "text" and np.shape(x) == (1,):
        x = next(iter(x))
    if isinstance(model, Tokenizing) and (passage := model.encode_input(x)):
        return EncodedTextParts(model, passage, background, parts)
    if isinstance(x, str):
        if model.schema and model.input_kind != "text":
            raise InputError(f"{model.name} reads rows of a table, not a text. Pass a row.")
        return text_parts(model, str(x), background, parts)
    if model.input_kind == "text":
        forms = "one string" + " or a pair of them" * takes_text_pairs(model)
        raise InputError(f"{model.name} reads text. Pass {forms}, not a {type(x).__name__}.")
    if isinstance(x, Mapping) and not model.schema and any(getattr(own, "ndim", 0) > 1 for own in x.values()):
        raise InputError(
            f"{model.name} is called with one array, not a dict of several. For a text, pass (model, tokenizer) and "
            "the text. Otherwise wrap the model in a module that takes the array to explain and holds the others."
        )
    if _as_table(model, x, background, parts):
        return table_parts(model, _untorch(x), _untorch(background), parts)
    return _tensor_parts(model, x, background, parts)


def as_table_rows(model: Model, inputs: Any, background: Any, parts: Any) -> TableRows | None:
    """Many inputs as the rows of one table; None if they are of another kind."""
    if model.input_kind == "graph":
        return None
    texts = model.input_kind in ("text", "image") or (isinstance(inputs, pd.Series) and not model.schema)
    records = isinstance(inputs, list | tuple) and len(inputs) > 0 and isinstance(inputs[0], Mapping)
    strings = isinstance(inputs, np.ndarray) and inputs.ndim == 1
    if texts or (strings and not model.schema) or not (records or _as_table(model, inputs, background, parts)):
        return None
    return TableRows(model, _untorch(inputs), _untorch(background), parts)


def _as_table(model: Model, x: Any, background: Any, parts: Any) -> bool:
    return bool(model.schema) or _is_table(x) or _is_table(background) or isinstance(parts, Mapping)


def _is_table(data: Any) -> bool:
    mixed = isinstance(data, np.ndarray) and data.dtype == object
    return mixed or isinstance(data, pd.DataFrame | pd.Series | Mapping) or hasattr(data, "to_pandas")


def _untorch(data: Any) -> Any:
    return as_array(data, "The input") if hasattr(data, "detach") else data


def _like(tensor: Any, batch: np.ndarray) -> Any:
    """A tensor of whole numbers gives way to floats where the background has fractions."""
    fractional = batch.dtype.kind == "f" and not tensor.is_floating_point()
    return (tensor.float() if fractional else tensor).new_tensor(batch)


def _tensor_parts(model: Model, x: Any, background: Any, parts: Any) -> Parts:
    array = as_array(x, "The input")
    rows = None if background is None else as_array(background, "The background")
    # A function that was handed a tensor is called with tensors, of the same type and on the same device.
    convert = partial(_like, x) if hasattr(x, "new_tensor") else None
    if (
        rows is not None
        and array.dtype.kind in "iu"
        and (convert or model.is_network)
        and (rows == np.round(rows)).all()
    ):
        rows = rows.astype(np.int64)  # token ids stay whole beside a background such as np.zeros(length)
    if array.ndim == 1 or len(array) > 1 or (rows is not None and rows.shape[1:] == array.shape):
        return TensorParts(array, rows, parts, convert)
    # A leading axis of length one is a batch axis, unless the model turns out to need it as a channel.
    if np.ndim(parts) == array.ndim and len(parts) == 1:
        parts = parts[0]
    if rows is not None and rows.shape[1:] == array.shape[1:] and len(rows) > 1:
        return TensorParts(array[0], rows, parts, convert)
    twice = TensorParts(array[0], None, np.array([0]), convert).build(np.ones((2, 1), bool), np.zeros(2, int))
    try:  # a layer may take a batch of one for the channel that it misses
        outputs_of(model, model.predict, twice, 2)
    except ModelError:
        return TensorParts(array, rows, parts, convert)
    unbatched = TensorParts(array[0], rows, parts, convert)
    unbatched.calls = 2
    return unbatched


def make_dataset(model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
    """The inputs, followed by any training inputs, as one set."""
    from unmask.inputs.collection import as_sequence, refuse_pair

    if _holds_rows(model, inputs):
        return TableDataset(model, inputs, train)
    items, others = as_sequence(model, inputs), [] if train is None else as_sequence(model, train)
    if model.input_kind == "text":
        refuse_pair(items[0], "an audit")
    if isinstance(items[0], Code):
        return CodeDataset(model, [*items, *others], len(items))
    if model.input_kind == "graph":
        raise InputError(f"{model.name} reads graphs, and an audit takes those only as unmask.Code.")
    if is_image(items[0]) or (model.input_kind == "image" and isinstance(items[0], str)):
        if model.input_kind == "text":
            raise InputError(f"{model.name} reads text, not images or files. Read the texts, and pass those.")
        return image_dataset(model, [*items, *others], len(items), rng)
    if model.input_kind == "image":
        raise InputError(f"{model.name} reads images. Pass PIL images or their paths.")
    if model.input_kind == "text" or isinstance(items[0], str):
        return TextDataset([*items, *others], len(items))
    return (
        tensor_dataset(items, others) if as_array(items[0], "An input").ndim > 1 else TableDataset(model, inputs, train)
    )


def _holds_rows(model: Model, inputs: Any) -> bool:
    if model.input_kind is not None:
        return False
    records = isinstance(inputs, list | tuple) and any(map(has_names, inputs[:1]))
    return bool(model.schema) or records or isinstance(inputs, dict) or len(getattr(inputs, "shape", ())) == 2
