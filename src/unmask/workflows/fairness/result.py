"""Every group's rates and errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from unmask.core.cutoff import Cutoff
from unmask.core.fields import Record
from unmask.core.model import Label
from unmask.core.result import data_frame
from unmask.report.words import class_name, count, number, quote, series
from unmask.workflows.evaluation.groups import SMALLEST_GROUP
from unmask.workflows.evaluation.metrics import Measured
from unmask.workflows.evaluation.section import Concern, Section

if TYPE_CHECKING:
    import pandas as pd

FOUR_FIFTHS = 0.8
_NAMED = 5  # other groups in one concern


@dataclass(frozen=True)
class Group(Record):
    column: str
    name: str
    size: int
    #: Those that its inputs leave undefined are left out.
    metrics: dict[str, Measured]

    def fails(self, ratio: str) -> bool:
        """Whether the whole interval of the named ratio is under four fifths."""
        return ratio in self.metrics and self.metrics[ratio].high < FOUR_FIFTHS


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fairness(Section):
    model: str
    unit: str
    size: int
    #: By sensitive column, in the order of its numbers, dates or intervals, or else the largest group first.
    groups: tuple[Group, ...]
    #: The class whose rates are given: the favourable one if that was named, else a binary classifier's positive one.
    outcome: Label | None = None
    #: The other class, where the favourable one was not named.
    other_outcome: Label | None = None
    cutoff: Cutoff | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.groups, "it must have groups")

    def by_column(self) -> Iterator[tuple[str, list[Group]]]:
        return ((column, list(groups)) for column, groups in groupby(self.groups, lambda group: group.column))

    def ratios(self) -> dict[str, Label]:
        """The names of the adverse-impact ratios, each with its outcome."""
        named = {"adverse_impact_ratio": self.outcome, "other_outcome_ratio": self.other_outcome}
        return {name: outcome for name, outcome in named.items() if outcome is not None}

    @property
    def headline(self) -> str:
        compared = f"{count(len(self.groups), 'group')} by {series([quote(column) for column, _ in self.by_column()])}."
        sizeable = [group for group in self.groups if group.size >= SMALLEST_GROUP]
        sizeable *= len(sizeable) > len({group.column for group in sizeable})  # else each is only compared with itself
        among = f" among groups of {SMALLEST_GROUP} or more" if 0 < len(sizeable) < len(self.groups) else ""
        lowest = [
            f"{number(min(values), digits=2, beside=[FOUR_FIFTHS])} for {class_name(outcome)}"
            for name, outcome in self.ratios().items()
            if (values := [group.metrics[name].value for group in sizeable or self.groups if name in group.metrics])
        ]
        return f"{compared} The lowest adverse-impact ratio{among} is {series(lowest)}." if lowest else compared

    @property
    def concerns(self) -> tuple[Concern, ...]:
        """For each column, the worst ratio under four fifths: one that fails, or else the lowest. It names the rest."""
        found = []
        for _, groups in self.by_column():
            for name, outcome in self.ratios().items():
                if under := [g for g in groups if name in g.metrics and g.metrics[name].value < FOUR_FIFTHS]:
                    worst, *others = sorted(under, key=partial(_rank, name))
                    concern = self._concern(worst, name, outcome)
                    found.append(concern._replace(text=concern.text + _also_under(others, name)))
        return tuple(found)

    def _concern(self, group: Group, name: str, outcome: Label) -> Concern:
        ratio, is_named = group.metrics[name], self.other_outcome is None
        value, low, high = (number(x, digits=2, beside=[FOUR_FIFTHS]) for x in (ratio.value, ratio.low, ratio.high))
        text = (
            f"Group {quote(group.name)} of {quote(group.column)} gets {class_name(outcome)} at {value} times the best "
            "group's rate"
        )
        text += ", which" if is_named else ". If that outcome is the favourable one, it"
        if group.fails(name):
            return Concern("high" if is_named else "low", f"{text} fails the four-fifths rule.")
        return Concern(
            "medium" if is_named and group.size >= SMALLEST_GROUP else "low",
            f"{text} is below four fifths. With {count(group.size, self.unit)} in the group, the sample cannot settle "
            f"whether it fails the rule (interval: {low} to {high}).",
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each group, with its `column`, `group`, `size` and metrics."""
        return data_frame(
            [
                {"column": g.column, "group": g.name, "size": g.size} | {name: m.value for name, m in g.metrics.items()}
                for g in self.groups
            ]
        )


def _also_under(groups: list[Group], ratio: str) -> str:
    named = [
        f"{quote(group.name)} ({number(group.metrics[ratio].value, digits=2, beside=[FOUR_FIFTHS])})"
        for group in groups[:_NAMED]
    ]
    named += [count(len(groups) - _NAMED, "other group")] if groups[_NAMED:] else []
    return f" The measured ratio is also below four fifths for {series(named)}." if groups else ""


def _rank(ratio: str, group: Group) -> tuple[int, float]:
    found = group.metrics[ratio]
    return (0, found.high) if group.fails(ratio) else (1 if group.size >= SMALLEST_GROUP else 2, found.value)
