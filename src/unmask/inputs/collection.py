"""Many inputs of any one kind, as the user gave them and in parts."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.several import Several
from unmask.inputs.base import Perturbed
from unmask.inputs.graph.parts import is_graph
from unmask.inputs.kinds import kind_of, kind_of_many, make_parts
from unmask.inputs.several.kind import are_several
from unmask.inputs.table.parts import TableRows

DEFAULT_BACKGROUND_ROWS = 1000


def unbatch(inputs: Any) -> Any:
    """A PyG Batch, data set or loader, or an iterator such as Path.glob, as a list. Anything else stays as it is."""
    if hasattr(inputs, "collate_fn") and type(inputs).__module__.startswith("torch_geometric"):
        inputs = inputs.dataset
    if hasattr(type(inputs), "to_data_list"):
        return inputs.to_data_list()
    if is_graph(inputs):
        raise InputError("Pass a list of graphs or of Nodes. For a single one, use unmask.explain.")
    return list(inputs) if isinstance(inputs, Iterator) or hasattr(type(inputs), "num_node_features") else inputs


def _one_by_one(model: Model, inputs: Any, background: Any) -> Any:
    """A batch of each of a model's several inputs, as a list. Not a dict of columns, or a tuple of like inputs."""
    if model.schema or model.input_kind or not are_several(inputs):
        return inputs
    batch = Several.of(inputs)
    if batch.names is None:
        several = isinstance(background, tuple) or len({(item.shape, item.dtype) for item in batch.batches}) > 1
    else:
        several = any(hasattr(item, "new_tensor") or item.ndim > 1 for item in batch.batches)
    if not several or len({item.shape[:1] for item in batch.batches}) > 1:
        return list(inputs) if batch.names is None else inputs
    return [batch[row].as_given() for row in range(len(batch))]


class InputCollection:
    """Make this inside the model's session. Given `rng`, a table without a background is compared with its own rows."""

    def __init__(
        self, model: Model, inputs: Any, background: Any, parts: Any, rng: np.random.Generator | None = None
    ) -> None:
        self._model, self._unit, self.background = model, parts, background
        self.notes: tuple[str, ...] = ()
        inputs = _one_by_one(model, unbatch(inputs), background)
        self.kind, self._items = kind_of_many(model, inputs, background, parts)
        #: The inputs matched to the model all at once, if they are the rows of one table.
        self.rows = TableRows(model, inputs, background, parts) if self._items is None else None
        if not len(self):
            raise InputError("There are no rows to explain.")
        if self.rows is not None:
            self._model = copy(model)
            self._model.piecewise = True
        if self.rows is not None and background is None and rng is not None:
            self._sample_background(self.rows, rng)
        if self.kind.reveals_gradients:
            self.parts(0)

    def _sample_background(self, rows: TableRows, rng: np.random.Generator) -> None:
        if len(rows) < 2:
            raise InputError("One row cannot be its own background. Pass more rows, or a background.")
        chosen = np.sort(rng.choice(len(rows), min(len(rows), DEFAULT_BACKGROUND_ROWS), replace=False))
        self.rows, self.background = rows.against_themselves(chosen), rows.frame.iloc[chosen]
        self.notes = (f"No background was given, so {len(chosen):,} of the inputs served as one.",)

    def __len__(self) -> int:
        return len(self._items if self.rows is None else self.rows)

    def __getitem__(self, index: int) -> Any:
        return self._items[index] if self.rows is None else self.rows.frame.iloc[[index]]

    def prepare_all(self) -> None:
        """Validate the inputs and share their background, before every one of them is explained."""
        self.background = self.kind.prepare_many(self._model, self._items, self.background)

    @property
    def groups(self) -> dict[str, list[Any]] | None:
        """A table's parts as groups of column names, so that one row alone is split like them all."""
        if self.rows is None:
            return None
        return {label: list(self.rows.frame.columns[columns]) for label, columns in self.rows.members.items()}

    def parts(self, index: int) -> Parts:
        return self.make_parts(self[index]) if self.rows is None else self.rows[index]

    def make_parts(self, x: Any, background: Any = None, parts: Any = None) -> Parts:
        """The parts of another input, by default with this collection's background and unit."""
        background = self.background if background is None else background
        return make_parts(self._model, x, background, self._unit if parts is None else parts)

    def perturb(self, index: int, parts: Parts, rng: np.random.Generator) -> Perturbed | None:
        """One input slightly changed, with parts that correspond to its `parts`; None if there is no such change."""
        x, unit = self[index], self._unit if self.rows is None else self.groups
        return kind_of(self._model, x, self.background, unit).perturb(self._model, x, parts, self.background, unit, rng)
