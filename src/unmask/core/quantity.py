"""What a regressor's number is, where the model says so, as results keep it and pages word it."""

from dataclasses import dataclass
from typing import Literal

from unmask.core.errors import InputError
from unmask.core.fields import Record

Kind = Literal[
    "quantile",
    "count",
    "log count",
    "hazard ratio",
    "risk score",
    "time",
    "log time",
    "anomaly",
    "box",
    "mask",
    "similarity",
    "lead",
]

_COUNT = "The model was fitted to counts, so it predicts their mean, or a mean rate if its labels were rates."
_RISK = "A higher one means that the event is expected sooner. It is not a probability or a time."
#: Each kind's name, and how to read it.
_TERMS = {
    "count": ("expected count", _COUNT),
    "log count": ("log of the expected count", _COUNT),
    "hazard ratio": ("hazard ratio", _RISK),
    "risk score": ("risk score", _RISK),
    "time": ("survival time", "A longer one means that the event is expected later."),
    "log time": ("log of the survival time", "A higher one means that the event is expected later."),
    "anomaly": ("normality score", "A lower score is more unusual, and a score under 0 marks an anomaly."),
    "box": (
        "score of the box",
        "That is the probability of its class. In a changed picture, it is multiplied by how much the box that the "
        "model then finds overlaps this one.",
    ),
    "mask": ("score of the mask", "That is the mean probability of its class over the mask."),
    "similarity": (
        "similarity",
        "A higher one means that the model finds the two more alike. It is not a probability.",
    ),
    "lead": ("lead over the foil", "That is the second input's score less the foil's. Under 0, the foil ranks higher."),
}


@dataclass(frozen=True)
class Quantity(Record):
    kind: Kind
    #: Of a quantile, the share of outcomes that should fall below it.
    level: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.kind == "quantile") == (self.level is None):
            raise InputError("A quantile has a level, and no other quantity does.")

    @property
    def name(self) -> str:
        """To follow "the"."""
        if self.level is None:
            return _TERMS[self.kind][0]
        return "predicted median" if self.level == 0.5 else f"predicted {100 * self.level:g}% quantile"

    @property
    def meaning(self) -> str:
        """A sentence or two on how to read it."""
        if self.level is None:
            return _TERMS[self.kind][1]
        return f"The model was fitted so that {100 * self.level:g}% of outcomes fall below it. It is not their mean."
