"""What an estimator of influence is asked for, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unmask.core.errors import InputError

MOST_SCORES = 5e8


@dataclass(frozen=True)
class Request:
    method: str = "auto"
    self_influence: bool = True
    checkpoints: Any = None
    factors: Any = None
    weights: Any = None
    damping: float | None = None
    layers: Any = None
    batch_size: int | None = None
    seed: int = 0

    def weights_for(self, size: int | None) -> np.ndarray | None:
        if self.weights is None:
            return None
        weights = np.asarray(self.weights)
        valid = weights.dtype.kind in "biuf" and weights.shape == (size,) and np.isfinite(weights).all()
        if not (valid and weights.min() >= 0 and weights.any()):
            raise InputError("sample_weight is one number for each training example, 0 or more, as in training.")
        return weights.astype(float)


@dataclass
class Estimate:
    method: str
    loss: str
    scores: np.ndarray  # (test, train)
    test_losses: np.ndarray
    train_losses: np.ndarray
    self_influence: np.ndarray | None
    #: For each example, its label and the model's answer as positions among `classes`, or as numbers.
    test_answers: tuple[np.ndarray, np.ndarray] | None
    train_answers: tuple[np.ndarray, np.ndarray] | None
    classes: tuple[Any, ...]
    #: The test losses of another model, such as a retrained one.
    losses_of: Callable[[Any], np.ndarray]
    #: The test losses after fitting again on these training rows, if the estimator can do that itself.
    refit: Callable[[np.ndarray], np.ndarray] | None = None
    #: Whether refits are so slow that the check tries only one test example.
    slow_refits: bool = False
    exact: bool = False
    #: Whether a loss is minus the log of one probability.
    is_log_probability: bool = False
    #: Whether a loss is the sum of the log losses of a sigmoid for each output.
    is_sigmoid_loss: bool = False
    #: Why the scores may be off, if there is a reason to think so.
    doubt: str = ""
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)


def check_score_count(test: int | None, train: int | None) -> None:
    if (test or 0) * (train or 0) > MOST_SCORES:
        raise InputError(
            f"{test:,} test by {train:,} training examples make over {MOST_SCORES:,.0f} scores. Pass the test "
            "examples a part at a time, with factors= to keep the shared work."
        )
