"""How far a model's answer to one input varies from call to call."""

from dataclasses import dataclass

import numpy as np

_ROUNDING = 1e-4  # of the largest score or output


@dataclass(frozen=True)
class Noise:
    #: The standard deviation of one score; zero where repeats differ by rounding alone.
    std: float = 0.0
    #: The largest difference between two answers to one input.
    largest: float = 0.0
    #: Whether the model repeats itself on the same batch, so that the other inputs of a batch are the cause.
    batch_dependent: bool = False

    @classmethod
    def of(cls, differences: np.ndarray, magnitude: float) -> "Noise":
        """The largest difference counts twice, since a few repeats understate rare, large errors."""
        if (largest := float(np.abs(differences).max(initial=0))) <= _ROUNDING * magnitude:
            return cls()
        return cls(float(np.sqrt((differences @ differences + largest**2) / (2 * len(differences)))), largest)

    def describe(self) -> str:
        if self.batch_dependent:
            return "The model's answer to an input depends on the other inputs in its batch"
        return "The model gave different answers to the same input"
