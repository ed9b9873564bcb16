"""InputKind: all that the features know about one kind of input."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.dataset import Dataset
from unmask.inputs.edits import Edits

DROPPED_SHARE = 0.05  # of the parts, in a perturbation that deletes some
NOISE_SCALE = 0.05  # of a standard deviation, in a perturbation that moves numbers


class Perturbed(NamedTuple):
    """A slightly changed input."""

    x: Any
    parts: Parts
    #: For each of its parts, the position of the same part in the original.
    positions: np.ndarray


class InputKind(ABC):
    """Recognises inputs of one kind, splits one into Parts, stacks many into a Dataset, and proposes small edits.

    To add a kind, make a folder in `inputs/` whose `kind.py` sets `KIND` to an instance of a subclass. `recognizes`
    and `split` are enough for explain, explain_many, check, compare and counterfactuals; `make_dataset` adds audit.
    Throughout, `unit` is the public calls' argument `parts`.
    """

    name: str
    #: Kinds are asked in ascending order. One that recognises only a type of its own can keep this default.
    precedence: int = 0
    #: Whether the model's handle learns if it has gradients only when a first input is split.
    reveals_gradients: bool = False
    #: The `unit` that makes each of the model's own features a part, ungrouped. None where the default does.
    feature_unit: str | None = None
    #: Whether a model of this kind may be small enough to follow step by step.
    traceable: bool = True

    @abstractmethod
    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        """Whether this kind is responsible for `x`, if only to say why the model cannot take it."""

    @abstractmethod
    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        """Match one input to the model and return its Parts, or raise InputError."""

    def make_parts(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        """`split`, with the input recorded as the user gave it."""
        parts = self.split(model, x, background, unit)
        parts.given = x
        return parts

    def prepare_many(self, model: Model, items: Any, background: Any) -> Any:
        """Validate inputs that will all be explained, and return the background that they share."""
        return background

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        """The inputs, followed by the training inputs unless those are None."""
        raise InputError(f"An audit does not take this kind of input ({self.name}).")

    def is_row(self, x: Any, data: Any, has_column_constraints: bool) -> bool:
        """Whether counterfactuals give the columns of `x` other values, where otherwise they use `make_edits`."""
        return False

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        """The edits among which to search for counterfactuals. The arguments are those of `counterfactuals`."""
        return Edits(self.make_parts(model, x, data if fill is None else fill, unit), swaps)

    def perturb(
        self, model: Model, x: Any, parts: Parts, background: Any, unit: Any, rng: np.random.Generator
    ) -> Perturbed | None:
        """A slightly changed input whose parts correspond to `parts`, or None. By default a few parts are deleted."""
        kept = keep_most(len(parts.labels), rng)
        if len(kept) < 3 or not isinstance(batch := parts.build(kept[None], np.zeros(1, int)), list):
            return None
        remaining = self.make_parts(model, batch[0], background, unit)
        if remaining.labels != tuple(np.array(parts.labels, dtype=object)[kept]):
            return None
        return Perturbed(batch[0], remaining, np.flatnonzero(kept))


def keep_most(size: int, rng: np.random.Generator) -> np.ndarray:
    """A mask that drops a few random parts, and at least one."""
    return rng.permutation(size) >= max(1, round(DROPPED_SHARE * size))
