"""How far a model's answer to one input varies from call to call."""

from dataclasses import dataclass

import numpy as np

_OF_SPREAD = 1e-4
_OF_FLOAT32, _OF_FLOAT64 = 1e-5, 2e-7  # float64 outputs often come from float32 work


@dataclass(frozen=True)
class Noise:
    #: The standard deviation of one score; zero where repeats differ by rounding alone.
    std: float = 0.0
    #: The largest difference between two answers to one input.
    largest: float = 0.0
    #: Whether the model repeats itself on the same batch, so that the other inputs of a batch are the cause.
    batch_dependent: bool = False

    @classmethod
    def of(cls, differences: np.ndarray, scores: np.ndarray, outputs: np.ndarray) -> "Noise":
        """From differences between repeats of `scores`, which were read from outputs such as `outputs`.

        The largest difference counts twice, since a few repeats understate rare, large errors.
        """
        precision = _OF_FLOAT32 if np.array_equal(outputs.astype(np.float32), outputs) else _OF_FLOAT64
        rounding = _OF_SPREAD * np.ptp(scores) + precision * max(np.abs(scores).max(), np.abs(outputs).max())
        if (largest := float(np.abs(differences).max(initial=0))) <= rounding:
            return cls()
        return cls(float(np.sqrt((differences @ differences + largest**2) / (2 * len(differences)))), largest)

    def describe(self) -> str:
        if self.batch_dependent:
            return "The model's answer to an input depends on the other inputs in its batch"
        return "The model gave different answers to the same input"
