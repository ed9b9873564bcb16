"""What a model says about one input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.model import Label
from unmask.core.quantity import Quantity
from unmask.core.readout import Readout, class_probabilities


@dataclass(frozen=True)
class Answer:
    """What a model says about one input, and how to read the same from its other outputs."""

    predict: Callable[[Any], Any]
    readout: Readout
    outputs: np.ndarray  # (1, outputs), from `predict`
    target: Label | None
    #: The chosen class. Of several labels: the target if it is given, else the likeliest that is, else None.
    prediction: Label | None
    #: The classes or outputs; empty for a single output without a name.
    labels: tuple[Label, ...]
    probabilities: tuple[tuple[Label, float], ...]
    notes: tuple[str, ...]
    multi_label: bool = False
    #: The model calls that it took to read this.
    calls: int = 1
    cutoff: Cutoff | None = None
    quantity: Quantity | None = None
    foil: Label | None = None
    #: On a regressor's inner scale, the way from a score to the model's prediction.
    outward: Callable[[np.ndarray], np.ndarray] | None = None

    def raw_outputs(self, scores: Any) -> np.ndarray | None:
        """What the model predicts where it has these scores; None unless they are on a regressor's inner scale."""
        return None if self.outward is None else self.outward(np.reshape(scores, (-1, 1)))[:, 0]

    @property
    def raw_output(self) -> float | None:
        predicted = self.raw_outputs(self.readout(self.outputs))
        return None if predicted is None else float(predicted[0])

    @property
    def threshold(self) -> float | None:
        """The model's cut-off on the second class's probability."""
        return self.cutoff.threshold if self.cutoff else None

    def agrees_with(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each row of outputs gives the same answer, for a model without a rule of its own for that."""
        both = np.vstack([self.outputs, outputs])
        if self.multi_label:
            choices = class_probabilities(both, self.readout.kind)[:, self.readout.index] > 0.5
        else:
            choices = self.readout.choices(both)
        return choices[1:] == choices[0]

    def as_numbers(self) -> "Answer":
        """The same answer without its classes, once the outputs have turned out to be no distribution."""
        readout = Readout("raw", "raw", self.readout.index, foil=self.readout.foil)
        return replace(self, readout=readout, prediction=None, probabilities=())
