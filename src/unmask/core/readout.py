"""From a model's outputs to the one number that is explained: a target, on a scale."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from unmask.core.errors import ModelError
from unmask.core.model import Output
from unmask.core.outputs import ROUNDING, in_unit_interval

_TINIEST = 1e-12  # stands in for a probability of zero, whose log-odds are infinite


@dataclass(frozen=True)
class Readout:
    """Reads column `index` of outputs that mean `kind`, on `scale`. With a `foil`, reads its lead over that column."""

    kind: Output
    scale: str
    index: int
    #: Whether probabilities each come from a sigmoid of their own, so that they do not compete.
    independent: bool = False
    #: The cut-off on the probability of `positive`, where the outputs tell that. Margins are then logits.
    threshold: float | None = None
    foil: int | None = None
    positive: int = 1

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        if self.kind == "probability" and self.scale != "raw" and not in_unit_interval(outputs, ROUNDING):
            raise ModelError(
                "The model's outputs were taken for probabilities, but some lie outside 0 to 1. "
                'Say what they are with unmask.wrap(model, output="logits") or "raw".'
            )
        if self.foil is not None:
            return self._lead(outputs)
        columns = per_class(outputs, self.kind)
        score = columns[:, self.index]
        if self.scale == "probability":
            return class_probabilities(outputs, self.kind)[:, self.index]
        if self.scale != "log-odds" or self.kind == "multi-label":
            return score
        if self.kind == "logits":
            return score - np.logaddexp.reduce(np.delete(columns, self.index, axis=1), axis=1)
        return np.log(np.maximum(score, _TINIEST) / np.maximum(self._complement(columns), _TINIEST))

    @property
    def _log_ratio(self) -> bool:
        """Whether the lead is the logarithm of a ratio of probabilities. Any other is a difference."""
        return (self.kind, self.scale) == ("probability", "log-odds") and not self.independent

    def _sides(self) -> list["Readout"]:
        """The readouts of the target and of the foil. Logits of one softmax already differ by their log-odds."""
        scale = "margin" if (self.kind, self.scale) == ("logits", "log-odds") else self.scale
        scale = "probability" if self._log_ratio else scale
        return [replace(self, scale=scale, index=index, foil=None) for index in (self.index, self.foil or 0)]

    def _lead(self, outputs: np.ndarray) -> np.ndarray:
        target, foil = (side(outputs) for side in self._sides())
        return np.log(np.maximum(target, _TINIEST) / np.maximum(foil, _TINIEST)) if self._log_ratio else target - foil

    def _lead_gradient(self, outputs: np.ndarray) -> np.ndarray:
        target, foil = (
            side.gradient(outputs) / (np.maximum(side(outputs), _TINIEST)[:, None] if self._log_ratio else 1)
            for side in self._sides()
        )
        return target - foil

    def _complement(self, probabilities: np.ndarray) -> np.ndarray:
        """1 - p of the target. The other classes' sum keeps the digits that subtraction loses, where it is the same."""
        complement = 1 - probabilities[:, self.index]
        if self.independent:
            return complement
        others = np.delete(probabilities, self.index, axis=1).sum(axis=1)
        return np.where(np.abs(others - complement) < ROUNDING, others, complement)

    def choices(self, outputs: np.ndarray) -> np.ndarray:
        """The position of the class that each row of outputs chooses: by the cut-off, or else the likeliest."""
        if self.threshold is None:
            return per_class(outputs, self.kind).argmax(axis=1)
        probabilities = class_probabilities(outputs, "logits" if self.kind == "margin" else self.kind)
        return passes_cutoff(probabilities, self.threshold, self.positive).astype(int)

    def wins(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each row of outputs chooses the target."""
        if self.kind == "multi-label" or (self.kind == "probability" and self.independent):
            return class_probabilities(outputs, self.kind)[:, self.index] > 0.5
        return self.choices(outputs) == self.index

    def is_linear(self, outputs: np.ndarray) -> bool:
        """Whether the score is a fixed weighted sum of the outputs."""
        if self.foil is not None and (self.kind, self.scale) == ("logits", "log-odds"):
            return True
        if self.scale == "log-odds":
            return self.kind == "multi-label" or (self.kind == "logits" and outputs.shape[1] <= 2)
        return self.scale != "probability" or self.kind == "probability"

    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        """The derivative of the score in each output."""
        if self.foil is not None:
            return self._lead_gradient(outputs)
        columns = per_class(outputs, self.kind)
        target = np.zeros_like(columns)
        target[:, self.index] = 1
        if self.kind == "logits" and self.scale in ("log-odds", "probability"):
            gradient = target - softmax(np.where(target, -np.inf, columns), axis=1)
        elif self.kind == "probability" and self.scale == "log-odds":
            against = -target if self.independent else 1 - target
            complement = np.maximum(self._complement(columns), _TINIEST)[:, None]
            gradient = target / np.maximum(columns, _TINIEST) - against / complement
        else:
            gradient = target
        if self.scale == "probability" and self.kind != "probability":
            probability = self(outputs)[:, None]
            gradient = gradient * probability * (1 - probability)
        if columns.shape == outputs.shape:
            return gradient
        return gradient[:, 1:] if self.kind == "logits" else gradient[:, 1:] - gradient[:, :1]


def passes_cutoff(probabilities: np.ndarray, threshold: float, positive: int) -> np.ndarray:
    """Whether each row gets the second class. It gets `positive` where that class is at or over the cut-off."""
    return (probabilities[:, positive] >= threshold) == bool(positive)


def per_class(outputs: np.ndarray, kind: Output) -> np.ndarray:
    """Give a binary classifier's single output a column for each class."""
    if outputs.shape[1] > 1 or kind in ("raw", "multi-label"):
        return outputs
    other = {"probability": 1 - outputs, "logits": np.zeros_like(outputs), "margin": -outputs}[kind]
    return np.hstack([other, outputs])


def class_probabilities(outputs: np.ndarray, kind: Output) -> np.ndarray:
    columns = per_class(outputs, kind)
    if kind == "logits":
        return softmax(columns, axis=1)
    if kind == "margin":  # no probabilities to give: all of it goes to the chosen class
        return np.eye(columns.shape[1])[columns.argmax(axis=1)]
    return expit(columns) if kind == "multi-label" else columns
