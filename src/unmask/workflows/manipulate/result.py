"""The result of trying to move an explanation without moving the answer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import Raster
from unmask.core.result import Result
from unmask.numerics.similarity import map_similarity
from unmask.report.words import label
from unmask.workflows.explain.result import Label

if TYPE_CHECKING:
    import pandas as pd

_INPUTS = {"original", "changed", "noise"}
_SMOOTHED = {"smoothed original", "smoothed changed", "smoothed attacked"}
_GAIN, _ARRIVED = 0.2, 0.5  # in correlation with the target


@dataclass(frozen=True, eq=False, repr=False)
class Manipulation(Result):
    """Inputs go by the names "original", "changed", "noise" and, after a second search, "smoothed attacked"."""

    #: The original and the changed input as the network takes them, without a batch axis.
    original: np.ndarray
    input: np.ndarray
    #: For a picture, each input as (height, width, 3) bytes. Otherwise `parts` names the places in a map.
    pictures: dict[str, Raster]
    parts: tuple[str, ...]
    #: The "target", each input's explanation, and "smoothed original" and "smoothed changed".
    maps: dict[str, Raster]
    #: Each input's largest and root-mean-square change, as shares of the legal range.
    changes: dict[str, tuple[float, float]]
    #: The real network's class and output for each input, and whether that counts as the same answer.
    predictions: dict[str, Label | None]
    outputs: dict[str, float]
    kept: dict[str, bool]
    #: Each search's correlation with the target, step by step.
    curves: dict[str, np.ndarray]
    #: The target map in words, and the class or output that is explained.
    towards: str
    target: Label | None
    scale: str
    method: str
    #: The beta of the smoothing that was measured, if any.
    softplus: float | None
    size: float
    tolerance: float
    seed: int
    model: str
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        smoothed = _SMOOTHED if self.softplus is not None else set()
        inputs = _INPUTS | (smoothed & {"smoothed attacked"})
        self._require(set(self.maps) == {"target"} | _INPUTS | smoothed, "it needs a map for each input")
        for facts in (self.changes, self.predictions, self.outputs, self.kept, self.pictures or inputs):
            self._require(set(facts) == inputs, "it needs the same facts about each input")
        shape = self.maps["target"].shape
        self._require(all(array.shape == shape for array in self.maps.values()), "maps must be of one shape")
        drawable = all((array.shape, array.dtype) == ((*shape, 3), np.uint8) for array in self.pictures.values())
        fits = len(shape) == 2 and drawable if self.pictures else shape == (len(self.parts),)
        self._require(fits, "maps must fit the pictures or the parts")
        self._require(self.original.shape == self.input.shape, "the inputs must be of one shape")
        self._require(self.pictures or self.input.size == len(self.parts), "the input must have a number a part")
        steps = {c.shape for c in self.curves.values() if c.ndim == 1 and c.size and np.isfinite(c).all()}
        self._require(len(steps) == 1 and "changed" in self.curves, "curves must hold one number a step")

    def likeness(self, first: str = "changed", second: str = "target") -> tuple[float, float, float]:
        """Pearson, SSIM and mean squared error between two of the `maps`."""
        return map_similarity(self.maps[first], self.maps[second])

    def _outcome(self, after: str, before: str, *controls: str) -> str:
        reached = self.likeness(after)[0]
        if not self.kept[after] or reached < _GAIN + max(self.likeness(key)[0] for key in (before, *controls)):
            return "failed"
        return "manipulated" if reached >= max(_ARRIVED, self.likeness(after, before)[0]) else "partly"

    @property
    def verdict(self) -> str:
        """ "manipulated", "partly", or "failed", which proves nothing."""
        return self._outcome("changed", "original", "noise")

    @property
    def smoothed_verdict(self) -> str | None:
        """The same for the search against the smoothed explanation; None if there was none."""
        return None if self.softplus is None else self._outcome("smoothed attacked", "smoothed original")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each explanation: its similarity to the target, and to the same method's on the original."""
        import pandas as pd

        rows = {
            key: self.likeness(key) + self.likeness(key, "smoothed original" if key in _SMOOTHED else "original")
            for key in self.maps
            if key != "target"
        }
        columns = [f"{measure}_{other}" for other in ("target", "original") for measure in ("pearson", "ssim", "mse")]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def __repr__(self) -> str:
        before, after = (self.likeness(key)[0] for key in ("original", "changed"))
        return f"<Manipulation of {label(self.method)}: {self.verdict}, {before:.2f} to {after:.2f} with the target>"
