"""The result of explaining one answer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unmask.results.check import Check

Label = str | int | float | bool


@dataclass(frozen=True, eq=False)
class Explanation:
    """How much each part of one input moved a model's answer. It has one shape for every model."""

    parts: tuple[str, ...]
    values: np.ndarray
    #: Standard errors: zero when exact, None for a method that has none.
    errors: np.ndarray | None
    #: The output with every part removed, and with none. Both are on `scale`.
    base: float
    output: float
    #: The class or output that is explained; None for a model with a single, unnamed output.
    target: Label | None
    #: "log-odds", "margin", "probability" or "raw".
    scale: str
    method: str
    exact: bool
    #: Inputs passed to the model, the check's not counted.
    calls: int
    seed: int
    #: Whether base + sum(values) is meant to equal output.
    additive: bool
    #: What one part is, in the singular: "column", "word", "token", "sentence", "line", "element", "slice", ...
    unit: str
    #: What removing a part means, to follow "A removed word is ...": "deleted from the text".
    removal: str
    #: A short name of the model, such as "Pipeline(RandomForestClassifier)".
    model: str
    #: For a classifier, the class that it chose; otherwise None.
    prediction: Label | None = None
    #: For a model that gives probabilities: the likeliest classes (at most ten), and the target, likeliest first.
    probabilities: tuple[tuple[Label, float], ...] = ()
    #: The method's settings and measurements, such as "budget" and "fit", as JSON values.
    settings: dict[str, Any] = field(default_factory=dict)
    #: Each method that `auto` ran, in order: "method", "calls", and where checked "verdict" and "score".
    tried: tuple[dict[str, Any], ...] = ()
    #: What a reader must know to read the values rightly, in sentences.
    notes: tuple[str, ...] = ()
    #: For tables and tensors, what the input holds in each part: a str, int, float or bool; None where missing.
    data: tuple[Label | None, ...] | None = None
    #: For text: the original, and each part's character range in it.
    text: str | None = None
    spans: tuple[tuple[int, int], ...] | None = None
    #: The character range past the model's window, which the model never saw.
    unseen: tuple[int, int] | None = None
    #: For a tensor, the shape in which the parts lie: values.reshape(shape). None for a free segmentation.
    shape: tuple[int, ...] | None = None
    check: Check | None = None
