"""The result of testing whether a model behaves differently on an explainer's samples than on real rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import Record
from unmask.core.result import Result, data_frame
from unmask.report.words import label
from unmask.workflows.explain.result import Label

if TYPE_CHECKING:
    import pandas as pd

HIDDEN = 0.5


@dataclass(frozen=True)
class Effect(Record):
    """The share of a column's effect on real rows that is left on one kind of samples, and its 99% interval."""

    part: str
    samples: str
    left: float
    interval: tuple[float, float]
    #: The effect is lost, but an honest model that compares or looks up codes would lose it too.
    lookup: bool = False

    @property
    def hidden(self) -> bool:
        return self.interval[1] < HIDDEN and not self.lookup


@dataclass(frozen=True, eq=False, repr=False)
class Fooling(Result):
    """Which columns a model leans on for real rows, and whether it still does for LIME's and SHAP's samples."""

    parts: tuple[str, ...]
    #: The share of the answers' variance on real rows that goes with each part, by a surrogate model.
    reliance: np.ndarray
    #: For each kind of samples, each part's share of the model's response to swapped values.
    responses: dict[str, np.ndarray]
    #: For the parts that matter on real rows.
    effects: tuple[Effect, ...]
    #: The surrogate's R² on real rows that it was not fitted to.
    fit: float
    target: Label | None
    rows: int
    calls: int
    seed: int
    model: str
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for values in (self.reliance, *self.responses.values()):
            self._require(values.shape == (len(self.parts),) and np.isfinite(values).all(), "it needs a number a part")
        known = all(effect.part in self.parts and effect.samples in self.responses for effect in self.effects)
        self._require(known, "effects must name its parts and samples")

    @property
    def hidden(self) -> tuple[str, ...]:
        """The columns that lose most of their effect on some kind of samples, the most important first."""
        parts = dict.fromkeys(effect.part for effect in self.effects if effect.hidden)
        return tuple(sorted(parts, key=lambda part: -self.reliance[self.parts.index(part)]))

    @property
    def fooled(self) -> tuple[str, ...]:
        """The kinds of samples on which a column is hidden."""
        return tuple(dict.fromkeys(effect.samples for effect in self.effects if effect.hidden))

    @property
    def verdict(self) -> str:
        """ "two-faced", "consistent" or "inconclusive"."""
        if self.hidden:
            return "two-faced"
        return (
            "consistent" if self.effects and all(effect.left >= HIDDEN for effect in self.effects) else "inconclusive"
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each tested column and kind of samples."""
        rows = [(e.part, e.samples, e.left, *e.interval, e.hidden, e.lookup) for e in self.effects]
        return data_frame(rows, columns=["part", "samples", "left", "low", "high", "hidden", "lookup"])

    def __repr__(self) -> str:
        return f"<Fooling: {self.verdict}{''.join(f', hides {label(part, 30)}' for part in self.hidden[:3])}>"
