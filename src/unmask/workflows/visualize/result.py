"""The input that a class or a unit responds to most."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import Raster
from unmask.core.result import Result, data_frame
from unmask.report.words import label, number
from unmask.workflows.explain.result import Label

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Visualization(Result):
    """An input that was made to raise one score of a model."""

    #: The array as the model takes it, without a batch axis, and the same as (height, width, 3) bytes if it is one.
    input: np.ndarray
    picture: Raster | None
    #: The class or output; or else the layer, and the unit in it.
    target: Label | None
    layer: str | None
    unit: int | None
    #: The model's own score for `input`, and for the blank that the search started from.
    score: float
    start: float
    #: "logit", "log-probability", "log-odds", "output" or "activation".
    scale: str
    #: The score at each step, on the warped copy that the step was taken on.
    curve: np.ndarray
    seed: int
    model: str
    #: For a classifier, what it answers for `input`, and the probabilities of the target and the likeliest classes.
    prediction: Label | None = None
    probabilities: tuple[tuple[Label, float], ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.input.size and np.isfinite(self.input).all(), "input must hold finite numbers")
        self._require(self.curve.ndim == 1 and len(self.curve), "curve must hold one number a step")
        self._require(np.isfinite(self.curve).all(), "curve must be finite")
        if self.picture is not None:
            self._require((self.picture.shape[2:], self.picture.dtype) == ((3,), np.uint8), "picture must be in RGB")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each step of the search."""
        return data_frame({"step": np.arange(len(self.curve)), "score": self.curve})

    def __repr__(self) -> str:
        subject = repr(self.target) if self.layer is None else f"unit {self.unit} of {self.layer!r}"
        return f"<Visualization of {label(subject)}: {label(self.scale)} {number(self.start)} to {number(self.score)}>"
