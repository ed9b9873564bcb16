"""The small edits that can be made to one input: each part is kept, removed, or replaced with an alternative."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.parts import Parts

MAX_PARTS = 10_000
#: A part's state. State REPLACED + i stands for its i-th replacement.
KEPT, REMOVED, REPLACED = 0, 1, 2


class Edits:
    """Removals alone. `states` is always (inputs, parts)."""

    #: How a result stores and shows an edited input: "text", "image" or "array".
    form = "array"

    def __init__(self, parts: Parts, swaps: Any = None) -> None:
        if len(parts.labels) > MAX_PARTS:
            advice = "Choose larger parts."
            if parts.unit == "element":
                advice += " If it is a picture, pass it as a PIL image, and the model as (model, preprocess)."
            raise InputError(f"The input has {len(parts.labels):,} {parts.unit}s; the limit is {MAX_PARTS:,}. {advice}")
        if swaps:
            raise InputError("Swaps replace the words of a text. Drop them for this input.")
        self.parts = parts
        #: The distance that changing each part adds, and what may replace each part.
        self.costs = np.ones(len(parts.labels))
        self.replacements: list[list[str]] = [[] for _ in parts.labels]
        self.notes = parts.notes
        if parts.references > 1:
            self.notes += (f"Of the {parts.references:,} examples, only the first fills a removed {parts.unit}.",)

    def original(self) -> Any:
        """The untouched input, as a batch of one."""
        return self.parts.original()

    def build(self, states: np.ndarray) -> Any:
        """A batch of edited inputs for the search."""
        return self.parts.build(states == KEPT, np.zeros(len(states), int))

    def build_final(self, states: np.ndarray) -> Any:
        """The same inputs exactly as the user will get them."""
        return self.build(states)

    def edited_fields(self, state: np.ndarray) -> dict[str, Any]:
        """The field, named after `form`, that holds one edited input. By default it has a 1 for each kept part."""
        return {"array": (state == KEPT).astype(int)}

    def original_fields(self) -> dict[str, Any]:
        """The fields that let a result show the untouched input."""
        return {}
