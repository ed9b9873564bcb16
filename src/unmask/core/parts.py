"""Parts cut one input into named pieces, rebuild it with some removed, and pool element scores into pieces."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from unmask.core.tokens import Prompt

MAX_PARTS = 1_000_000
BATCH_ROWS = 2**15
_CPU_ELEMENTS = 2**19  # larger batches fall out of the processor's cache, and run at half the speed
NEEDS_BACKGROUND = (
    "A row is explained by comparison with others. Pass rows of real data, such as the training set, as the background."
)


class Parts(ABC):
    """One input, in pieces. A mask is a boolean row with True for each piece that is kept.

    A removed piece is filled from a *reference*: one row of the background. Text has a single reference.
    """

    labels: tuple[str, ...]
    #: What one piece is, and what removing it means, to follow "A removed word is ...".
    unit: str
    removal: str
    references: int = 1
    #: Whether neighbouring pieces belong together, as in a text or a series.
    ordered: bool = False
    #: Whether the input is a row of a table, which means little without a background to compare it with.
    is_row: bool = False
    #: For `auto`: up to this many parts are sampled on any model, and more may get `gradient_method`.
    always_sampled: int = 16
    gradient_method: str = "integrated_gradients"
    #: Whether that method is better than sampling even where calls are plenty.
    prefers_gradients: bool = False
    #: The method that `auto` starts with, in place of its own choice.
    first_method: str | None = None
    #: Whether the check should stop as soon as it can: the caller tests its own findings, and each call is slow.
    brief_check: bool = False
    #: For a row of a table, the part that owns each column.
    owners: np.ndarray | None = None
    #: For a row of a table, its label, if the model reads that.
    index: Any = None
    #: The input as the user passed it, where that is not the one item of `original()`.
    given: Any = None
    #: For a language model's input.
    prompt: Prompt | None = None
    #: The work of building one input, in the units of Model.cost.
    cost: float
    #: The numbers in one input, where it is an array or a picture.
    elements: int = 1
    notes: tuple[str, ...] = ()
    #: Model calls that it took to make sense of the input.
    calls: int = 0
    #: Where the references are the background rows that got the other decision: how many rows were decided.
    contrasted: int | None = None

    @abstractmethod
    def original(self) -> Any:
        """The untouched input, as a batch of one."""

    @abstractmethod
    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        """A batch whose i-th input keeps masks[i] and takes the rest from references[i]."""

    @abstractmethod
    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        """Sum (count, elements) scores into (count, parts). For `spans`, see `Differentiable`."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The fields that let an Explanation show this input."""

    def place(self, values: np.ndarray, elements: np.ndarray | None) -> dict[str, Any]:
        """The fields that lay the values, or the finer scores behind them, over this input."""
        return {}

    @cached_property
    def positions(self) -> np.ndarray:
        """(parts, axes): where each part lies. This is their hierarchy: a group is halved at its widest gap."""
        return np.arange(len(self.labels))[:, None]

    def most_at_once(self, on_gpu: bool) -> int:
        """How many inputs to build for one call of the model."""
        return BATCH_ROWS if on_gpu else min(BATCH_ROWS, max(1, _CPU_ELEMENTS // self.elements))

    def against(self, references: np.ndarray) -> "Parts | None":
        """The same input with only these rows of its background; None if its references are no such rows."""
        return None

    def within(self, prompt: Prompt) -> "Parts":
        """The same input, where a model reads only these of its tokens."""
        return self

    def differs(self, references: np.ndarray) -> np.ndarray:
        """(references, parts): False where removing a part leaves the input as it is."""
        return np.ones((len(references), len(self.labels)), dtype=bool)


class GroupedParts(Parts):
    """The same input in larger parts. `groups` numbers each smaller part's group, from 0."""

    def __init__(self, parts: Parts, groups: np.ndarray) -> None:
        self._parts, self._groups = parts, groups
        self.labels = tuple(f"group {number}" for number in range(groups.max() + 1))
        self.unit, self.removal, self.references = parts.unit, parts.removal, parts.references

    def original(self) -> Any:
        return self._parts.original()

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        return self._parts.build(masks[:, self._groups], references)

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        return pool_groups(self._parts.pool(scores, spans), self._groups, len(self.labels))

    def describe(self) -> dict[str, Any]:
        return {}

    def most_at_once(self, on_gpu: bool) -> int:
        return self._parts.most_at_once(on_gpu)

    @cached_property
    def _differs(self) -> np.ndarray:
        order = np.argsort(self._groups)
        starts = np.searchsorted(self._groups[order], np.arange(len(self.labels)))
        return np.logical_or.reduceat(self._parts.differs(np.arange(self.references))[:, order], starts, axis=1)

    def differs(self, references: np.ndarray) -> np.ndarray:
        return self._differs[references]


def pool_groups(scores: np.ndarray, owners: np.ndarray, size: int) -> np.ndarray:
    """Sum each element's score into the part that owns it. An owner of -1 is no part."""
    return np.array([np.bincount(owners + 1, row, size + 1)[1:] for row in scores])
