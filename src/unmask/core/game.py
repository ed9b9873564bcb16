"""A Game is all that an estimator of Shapley values needs: masks in, scores out. A Question is one."""

from typing import Protocol

import numpy as np


class Game(Protocol):
    size: int
    references: int
    #: The score with every part kept.
    output: float

    def differs(self, references: np.ndarray) -> np.ndarray:
        """(references, parts): False where removing a part cannot change the score."""

    def paired_scores(self, masks: np.ndarray, references: np.ndarray, low_precision: bool = False) -> np.ndarray:
        """The score of masks[i] against references[i]."""

    def table(self, masks: np.ndarray, references: np.ndarray, low_precision: bool = False) -> np.ndarray:
        """(masks, references): the score of each mask against each reference."""
