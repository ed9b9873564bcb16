"""A review: its sections, and what identifies the model and the data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from unmask.core.result import Result, data_frame
from unmask.report.words import flat
from unmask.workflows.audit.result import Audit
from unmask.workflows.challenger.result import Challenge
from unmask.workflows.drift.result import Drift
from unmask.workflows.effects.result import Effects
from unmask.workflows.evaluation.section import LEVELS, Concern, Level, Section, levels_from
from unmask.workflows.fairness.result import Fairness
from unmask.workflows.importance.result import Importance
from unmask.workflows.performance.result import Performance
from unmask.workflows.slices.result import Slices

if TYPE_CHECKING:
    import pandas as pd

#: Each section's field and heading, in the document's order.
SECTIONS = {
    "performance": "Performance",
    "slices": "Weak slices",
    "importance": "Importance",
    "effects": "Effects",
    "drift": "Drift",
    "fairness": "Fairness",
    "challenger": "Challenger",
    "audit": "Audit",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Review(Result):
    title: str
    author: str
    #: As 2027-01-31.
    date: str
    model: str
    unit: str
    size: int
    #: SHA-256 digests, by what they are of.
    fingerprints: dict[str, str]
    seed: int
    #: A section is None where `skipped` says why.
    performance: Performance | None = None
    slices: Slices | None = None
    importance: Importance | None = None
    effects: Effects | None = None
    drift: Drift | None = None
    fairness: Fairness | None = None
    challenger: Challenge | None = None
    audit: Audit | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    #: Those of the skipped sections in which the model raised an error.
    failed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        missing = {name for name in SECTIONS if getattr(self, name) is None}
        self._require(missing == set(self.skipped) >= set(self.failed), "each missing section needs its reason")

    def sections(self) -> Iterator[tuple[str, Section]]:
        """Those that ran, each with its field's name."""
        return ((name, getattr(self, name)) for name in SECTIONS if name not in self.skipped)

    def _concerns(self) -> list[tuple[str, Concern]]:
        found = [(name, concern) for name, section in self.sections() for concern in section.concerns]
        found += [
            (name, Concern("medium", f"The model failed in the section {SECTIONS[name]}.")) for name in self.failed
        ]
        return sorted(found, key=lambda pair: LEVELS.index(pair[1].level))

    @property
    def concerns(self) -> tuple[Concern, ...]:
        """Those of all sections, worst first."""
        return tuple(concern for _, concern in self._concerns())

    def at_least(self, level: Level) -> tuple[Concern, ...]:
        """The concerns of this level or worse. `assert not review.at_least("high")` makes a test of it."""
        levels = levels_from(level)
        return tuple(concern for concern in self.concerns if concern.level in levels)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each concern. Each section has a frame of its own."""
        rows = [(concern.level, name, flat(concern.text)) for name, concern in self._concerns()]
        return data_frame(rows, columns=["level", "section", "concern"])
