"""The result of testing an explanation against the real model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unmask.core.result import Result, data_frame

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """How far an explanation can be trusted."""

    verdict: Literal["faithful", "weak", "unfaithful", "inconclusive"]
    #: Why, in one or two sentences without jargon.
    reason: str
    #: Correlation, from -1 to 1, between what the values predict and what the model answers when random
    #: subsets of the parts are removed. None when there was nothing to measure.
    score: float | None
    #: 95% interval of the score.
    interval: tuple[float, float] | None
    #: The mean score of the same values in random order, and the score that 95% of such orders stay under.
    random: float | None
    random_high: float | None
    #: The score that the best additive explanation could expect; None where too few subsets were seen.
    ceiling: float | None
    #: Mean distance between the two removal curves, on the explanation's scale. Positive is good.
    gap: float | None
    #: "removed": the number of parts removed at each step. "most_first" and "least_first": the model's output
    #: when the most, or the least, supportive parts go first. Empty when nothing could be measured.
    curves: dict[str, np.ndarray]
    #: For each random subset, the sum of the values of its kept parts and of any pairs, and the model's output.
    predicted: np.ndarray
    observed: np.ndarray
    #: base + sum(values) - the model's own output, for values that should add up; otherwise None.
    residual: float | None
    scale: str
    #: Inputs that the check passed to the model.
    calls: int
    #: Approximations that the check made, in sentences.
    notes: tuple[str, ...] = ()
    #: The number of pairs that were scored together with the values.
    pairs: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        pairs, curves = [self.predicted, self.observed], list(self.curves.values())
        for name, arrays in (("predicted and observed", pairs), ("the curves", curves)):
            self._require(all(a.shape == (len(arrays[0]),) for a in arrays), f"{name} must be of one length")
            self._require(all(np.isfinite(a).all() for a in arrays), f"{name} must be finite")
        names = {"removed", "most_first", "least_first"}
        self._require(not curves or names <= set(self.curves), f"the curves must be {sorted(names)}")
        self._require(not self.interval or self.interval[0] <= self.interval[1], "the interval is reversed")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each random subset: what the values predicted, and what the model answered."""
        return data_frame({"predicted": self.predicted, "observed": self.observed})

    def __repr__(self) -> str:
        return f"<Check: {self.verdict}{'' if self.score is None else f', score {self.score:.2f}'}>"
