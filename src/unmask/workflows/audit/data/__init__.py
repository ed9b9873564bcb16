"""The audited inputs. Only these files know whether they are rows, texts, code or images."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.inputs.array.parts import as_array
from unmask.inputs.code import Code
from unmask.inputs.collection import listed, refuse_pair
from unmask.inputs.image.loading import is_image
from unmask.inputs.table.matching import has_names
from unmask.workflows.audit.data.base import Data
from unmask.workflows.audit.data.pictures import photos, tensors
from unmask.workflows.audit.data.programs import Programs
from unmask.workflows.audit.data.tables import Table
from unmask.workflows.audit.data.texts import Texts


def gather(model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Data:
    """The inputs, followed by any training inputs, as one set."""
    if _is_table(model, inputs):
        return Table(model, inputs, train)
    items, others = listed(model, inputs), [] if train is None else listed(model, train)
    if model.reads_text:
        refuse_pair(items[0], "an audit")
    if isinstance(items[0], Code):
        return Programs(model, [*items, *others], len(items))
    if model.reads_graphs:
        raise InputError(f"{model.name} reads graphs, and an audit takes those only as unmask.Code.")
    if is_image(items[0]) or (model.reads_images and isinstance(items[0], str)):
        if model.reads_text:
            raise InputError(f"{model.name} reads text, not images or files. Read the texts, and pass those.")
        return photos(model, [*items, *others], len(items), rng)
    if model.reads_images:
        raise InputError(f"{model.name} reads images. Pass PIL images or their paths.")
    if model.reads_text or isinstance(items[0], str):
        return Texts([*items, *others], len(items))
    return tensors(items, others) if as_array(items[0], "An input").ndim > 1 else Table(model, inputs, train)


def _is_table(model: Model, inputs: Any) -> bool:
    if model.reads_text or model.reads_images or model.reads_graphs:
        return False
    records = isinstance(inputs, list | tuple) and any(map(has_names, inputs[:1]))
    return bool(model.schema) or records or isinstance(inputs, dict) or len(getattr(inputs, "shape", ())) == 2
