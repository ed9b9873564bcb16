"""The result of auditing a model on labelled data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from unmask.core.cutoff import Cutoff
from unmask.core.fields import Raster, Record
from unmask.core.result import data_frame
from unmask.report.words import count, series
from unmask.workflows.evaluation.section import LEVELS, Concern, Level, Section, levels_from

if TYPE_CHECKING:
    import pandas as pd

#: The kind of finding for a cue that the model leans on, and that shows no sign of being a shortcut.
PREDICTOR = "predictor"


@dataclass(frozen=True, eq=False)
class Evidence(Record):
    """One measurement, with its 95% interval."""

    name: str
    value: float
    low: float
    high: float
    #: A "share" is shown as a percentage, and "points" as a difference of percentages.
    form: Literal["share", "points", "number"] = "share"


@dataclass(frozen=True, eq=False)
class Example(Record):
    """An input that shows a finding: as it is, and changed or beside its near duplicate."""

    #: Its position in the inputs, or in the training data.
    row: int
    source: Literal["inputs", "train"]
    before: str
    after: str
    outcome: str
    #: For an image, the two side by side.
    picture: Raster | None = None
    #: Its label, if those inputs had a pandas index.
    name: str = ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Finding(Record):
    kind: str
    #: The column, token, region or other thing that it is about.
    subject: str
    level: Level
    #: Its size, the 95% interval of that, and what it measures.
    effect: float
    interval: tuple[float, float]
    measure: str
    form: Literal["share", "points", "number"] = "share"
    #: The finding in one line, then in full, and what to do about it.
    headline: str
    text: str
    advice: str
    #: For a shortcut of a suspicious kind, that kind: "an identifier", "the background", ...
    suspicion: str = ""
    evidence: tuple[Evidence, ...] = ()
    examples: tuple[Example, ...] = ()
    #: Of a multi-label model's labels, the one that it is about, if any.
    label: str = ""

    def __repr__(self) -> str:
        return f"<Finding {self.level} {self.kind} {self.subject!a}: {self.effect:.3g}>"


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Section):
    #: Worst first.
    findings: tuple[Finding, ...]
    #: What each test that ran looked at, and why each of the others could not run.
    tested: dict[str, str]
    skipped: dict[str, str]
    model: str
    #: "row", "text" or "image", and how many were given.
    unit: str
    size: int
    #: The model's accuracy, or a regressor's R².
    performance: Evidence
    calls: int
    #: None in a review, which has its own.
    seed: int | None
    notes: tuple[str, ...] = ()
    #: The cut-off at which every answer in the audit was decided.
    cutoff: Cutoff | None = None
    #: Those of `skipped` that are for another kind of input.
    inapplicable: tuple[str, ...] = ()
    #: The most confident errors, or a regressor's largest, worst first.
    errors: tuple[Example, ...] = ()
    #: How many inputs `performance` and `errors` are from, and how many of those a classifier gets wrong.
    scored: int = 0
    wrong: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ranks = [LEVELS.index(finding.level) for finding in self.findings]
        self._require(ranks == sorted(ranks), "the worst findings must come first")

    @property
    def headline(self) -> str:
        tests = count(len(self.tested), "test")
        tally = [f"{n} {level}" for level in LEVELS[:2] if (n := sum(f.level == level for f in self.findings))]
        if not tally:
            return f"No high or medium finding in {tests}."
        return f"{self.findings[0].headline}. Findings of {tests}: {series(tally)}."

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return tuple(Concern(f.level, f"{f.headline}.") for f in self.findings if f.kind != PREDICTOR)

    def at_least(self, level: Level) -> tuple[Finding, ...]:
        """The findings of this level or worse. `assert not audit.at_least("high")` makes a test of it."""
        levels = levels_from(level)
        return tuple(finding for finding in self.findings if finding.level in levels)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each finding."""
        rows = [(f.level, f.kind, f.subject, f.effect, *f.interval, f.measure, f.headline) for f in self.findings]
        return data_frame(rows, columns=["level", "kind", "subject", "effect", "low", "high", "measure", "headline"])

    def __repr__(self) -> str:
        counts = ", ".join(f"{sum(f.level == level for f in self.findings)} {level}" for level in LEVELS)
        return f"<Audit of {self.model!a} on {self.size:,} {self.unit}s: {counts}>"
