"""The registry of input kinds, and the only place that decides which kind an input is."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules
from typing import Any

import numpy as np

import unmask.inputs
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.base import InputKind
from unmask.inputs.dataset import Dataset
from unmask.inputs.sequences import as_sequence
from unmask.inputs.table import kind as table


@cache
def all_kinds() -> tuple[InputKind, ...]:
    """The `KIND` of each `inputs/*/kind.py`, in order of precedence."""
    folders = [module.name for module in iter_modules(unmask.inputs.__path__, "unmask.inputs.") if module.ispkg]
    kinds = [import_module(f"{folder}.kind").KIND for folder in folders if find_spec(f"{folder}.kind")]
    return tuple(sorted(kinds, key=lambda kind: kind.precedence))


def kind_of(model: Model, x: Any, background: Any = None, unit: Any = None) -> InputKind:
    """The kind of one input. What no other kind recognises is an array."""
    return next(kind for kind in all_kinds() if kind.recognizes(model, x, background, unit))


def kind_of_many(model: Model, inputs: Any, background: Any = None, unit: Any = None) -> tuple[InputKind, Any]:
    """The kind of many inputs, and those inputs as a sequence; None for that if they are the rows of one table."""
    if not _lists_other_kind(model, inputs) and table.holds_rows(model, inputs, background, unit):
        return table.KIND, None
    items = as_sequence(model, inputs)
    return kind_of(model, items[0], background, unit), items


def _lists_other_kind(model: Model, inputs: Any) -> bool:
    """Whether a list's first item is claimed before tables are asked. A string may be the first cell of a row."""
    if not isinstance(inputs, list | tuple) or not inputs or isinstance(inputs[0], str):
        return False
    return kind_of(model, inputs[0]).precedence < table.KIND.precedence


def make_parts(model: Model, x: Any, background: Any, unit: Any) -> Parts:
    return kind_of(model, x, background, unit).make_parts(model, x, background, unit)


def make_dataset(model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
    """The inputs, followed by any training inputs, as one data set."""
    return kind_of_many(model, inputs)[0].make_dataset(model, inputs, train, rng)
