"""Compare a decision with the background rows that got the other one."""

from typing import Any

import numpy as np

from unmask.core.answer import Answer
from unmask.core.model import Label
from unmask.core.predictor import Predictor


def other_decision_rows(predictor: Predictor, answer: Answer, background: Any, decision: Label | None) -> np.ndarray:
    """The positions of the rows of a matched background that the model does not give `decision`. May be empty."""
    return np.flatnonzero(predictor.predictions(answer, background)[1] != answer.labels.index(decision))
