"""Many inputs of any one kind, as the user gave them and in parts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import takes_text_pairs
from unmask.core.tokens import PAIR_KEYS
from unmask.inputs.graph.parts import is_graph
from unmask.inputs.image.loading import is_image
from unmask.inputs.kinds import as_table_rows, make_parts

DEFAULT_BACKGROUND_ROWS = 1000
#: What the two texts of a pair are called: by Hugging Face's pipelines, and then in common data sets.
PAIRS = (
    *PAIR_KEYS,
    ("question", "sentence"),
    ("question", "text"),
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
)


def unbatch(inputs: Any) -> Any:
    """A PyG Batch, data set or loader, or an iterator such as Path.glob, as a list. Anything else stays as it is."""
    if hasattr(inputs, "collate_fn") and type(inputs).__module__.startswith("torch_geometric"):
        inputs = inputs.dataset
    if hasattr(type(inputs), "to_data_list"):
        return inputs.to_data_list()
    if is_graph(inputs):
        raise InputError("Pass a list of graphs or of Nodes. For a single one, use unmask.explain.")
    return list(inputs) if isinstance(inputs, Iterator) or hasattr(type(inputs), "num_node_features") else inputs


def as_sequence(model: Model, inputs: Any) -> Any:
    """Inputs that are not a table's rows, as something with a length and an index."""
    if hasattr(inputs, "collate_fn"):
        raise InputError("A DataLoader gives batches. Pass the inputs themselves, as one tensor or a list.")
    if takes_text_pairs(model) and _holds_pairs(inputs):
        inputs = inputs.to_dict("records") if isinstance(inputs, pd.DataFrame) else inputs.tolist()
    if isinstance(inputs, pd.DataFrame):
        if inputs.shape[1] != 1:
            kind = "images. Pass the one column of their paths"
            kind = kind if model.input_kind == "image" else "text. Pass the one column that holds it"
            pairs = " A pair is a tuple of two texts." * takes_text_pairs(model)
            raise InputError(f"{model.name} reads {kind}, not a whole table.{pairs}")
        inputs = inputs.iloc[:, 0]
    if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
        raise InputError(f"Pass a list of inputs, not a {type(inputs).__name__}. For a single one, use unmask.explain.")
    items: Any = inputs if isinstance(inputs, np.ndarray) or hasattr(inputs, "detach") else list(inputs)
    if not len(items):
        raise InputError("There are no inputs to explain.")
    return items


def _holds_pairs(table: Any) -> bool:
    if isinstance(table, pd.DataFrame):
        return set(table.columns) in map(set, PAIR_KEYS)
    return isinstance(table, np.ndarray) and table.shape[1:] == (2,) and table.dtype.kind in "OU"


def refuse_pair(item: Any, job: str) -> None:
    """For the jobs that take single texts, and would misread a pair or lose half of it."""
    if isinstance(item, Mapping):
        paired = any(isinstance(item.get(first), str) and isinstance(item.get(second), str) for first, second in PAIRS)
    else:
        row = isinstance(item, tuple | list) or (isinstance(item, np.ndarray) and item.ndim == 1)
        paired = row and len(item) in (2, 3) and isinstance(item[0], str) and isinstance(item[1], str)
    if paired:
        raise InputError(
            f"The inputs are pairs of texts, and {job} takes single texts. Pairs work in explain, explain_many, check "
            "and compare."
        )


def refuse_blanks(items: Any, what: str = "Input", empty: bool = True) -> None:
    """An empty cell is read as NaN. Say so before any work, and not once the work has got that far."""
    for row, item in enumerate(items):
        if (not item.strip() and empty) if isinstance(item, str) else pd.isna(item) is True:
            raise InputError(f"{what} {row:,} (counting from 0) is an empty or missing text. Leave it out.")


class InputCollection:
    """Make this inside the model's session. A table without a background is compared with its own rows."""

    def __init__(self, model: Model, inputs: Any, background: Any, parts: Any, rng: np.random.Generator) -> None:
        self._model, self._unit, self.background = model, parts, background
        inputs = unbatch(inputs)
        self.notes: tuple[str, ...] = ()
        self.rows = as_table_rows(model, inputs, background, parts)
        self._items = as_sequence(model, inputs) if self.rows is None else self.rows.frame
        if not len(self._items):
            raise InputError("There are no inputs to explain.")
        if self.rows is not None and background is None:
            if len(self.rows) < 2:
                raise InputError("One row cannot be its own background. Pass more rows, or a background.")
            chosen = np.sort(rng.choice(len(self.rows), min(len(self.rows), DEFAULT_BACKGROUND_ROWS), replace=False))
            self.rows, self.background = self.rows.against_themselves(chosen), self._items.iloc[chosen]
            self.notes = (f"No background was given, so {len(chosen):,} of the inputs served as one.",)
        if self.rows is None and is_image(self._items[0]):
            self.parts(0)  # only an image shows that a pair's gradients are within reach

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        return self._items[index] if self.rows is None else self._items.iloc[[index]]

    @property
    def groups(self) -> dict[str, list[Any]] | None:
        """A table's parts, so that one row alone is cut like them all."""
        rows = self.rows
        return None if rows is None else {name: list(rows.frame.columns[own]) for name, own in rows.members.items()}

    def parts(self, index: int) -> Parts:
        return self.make_parts(self[index]) if self.rows is None else self.rows[index]

    def make_parts(self, x: Any, background: Any = None, parts: Any = None) -> Parts:
        """Another input, cut like these."""
        own = self.background if background is None else background
        return make_parts(self._model, x, own, self._unit if parts is None else parts)
