"""The containers in which users pass many inputs, as plain sequences."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.protocols import takes_text_pairs
from unmask.core.tokens import PAIR_KEYS


def as_sequence(model: Model, inputs: Any) -> Any:
    """Inputs that are not a table's rows, as something with a length and an index."""
    if hasattr(inputs, "collate_fn"):
        raise InputError("A DataLoader gives batches. Pass the inputs themselves, as one tensor or a list.")
    if takes_text_pairs(model) and _holds_pairs(inputs):
        inputs = inputs.to_dict("records") if isinstance(inputs, pd.DataFrame) else inputs.tolist()
    if isinstance(inputs, pd.DataFrame):
        inputs = only_column(model, inputs)
    if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
        raise InputError(f"Pass a list of inputs, not a {type(inputs).__name__}. For a single one, use unmask.explain.")
    items: Any = inputs if isinstance(inputs, np.ndarray) or hasattr(inputs, "detach") else list(inputs)
    if not len(items):
        raise InputError("There are no inputs to explain.")
    return items


def join_with_training(model: Model, inputs: Any, train: Any) -> tuple[list[Any], int]:
    """The inputs followed by any training inputs, and the number of the former."""
    items = as_sequence(model, inputs)
    return [*items, *([] if train is None else as_sequence(model, train))], len(items)


def _holds_pairs(table: Any) -> bool:
    if isinstance(table, pd.DataFrame):
        return set(table.columns) in map(set, PAIR_KEYS)
    return isinstance(table, np.ndarray) and table.shape[1:] == (2,) and table.dtype.kind in "OU"


def only_column(model: Model, frame: pd.DataFrame) -> pd.Series:
    if frame.shape[1] == 1:
        return frame.iloc[:, 0]
    if model.input_kind == "image":
        raise InputError(f"{model.name} reads images. Pass the one column of their paths, not a whole table.")
    advice = " A pair is a tuple of two texts." if takes_text_pairs(model) else ""
    raise InputError(f"{model.name} reads text. Pass the one column that holds it, not a whole table.{advice}")
