"""What a method returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unmask.core.question import Question


@dataclass(frozen=True)
class Attribution:
    """One number a part, and what the method knows about them."""

    values: np.ndarray
    errors: np.ndarray | None = None
    #: The output with every part removed; None leaves it to be measured.
    base: float | None = None
    exact: bool = False
    #: Whether the Question now knows the score of every subset.
    enumerated: bool = field(default=False, kw_only=True)
    #: Whether the values came from the model's trees or terms, which may then answer the check too.
    structural: bool = field(default=False, kw_only=True)
    #: Whether base + sum(values) is meant to equal the output.
    additive: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    #: (parts, parts), where they were asked for.
    interactions: np.ndarray | None = None
    #: A score for each of the input's own numbers, in its shape, from a method that sees finer than the parts.
    elements: np.ndarray | None = None
    #: The standard error that each unit of noise in the model's answers adds to a value, beyond `errors`.
    noise_gain: float = 0.0
    #: The pairs that act together, from a method that finds them itself.
    pairs: tuple[tuple[int, int, float], ...] | None = field(default=None, kw_only=True)
    #: Further fields of the Explanation, such as a graph's walks.
    fields: dict[str, Any] = field(default_factory=dict)


Method = Callable[[Question, np.random.Generator], Attribution]
