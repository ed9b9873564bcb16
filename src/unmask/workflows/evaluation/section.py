"""What a result gives to a review, of which it is a section."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from unmask.core.errors import InputError, listing
from unmask.core.result import Result
from unmask.report.blocks import Block, Prose, Verdict

Task = Literal["binary", "multiclass", "multi-label", "regression"]
Level = Literal["high", "medium", "low"]
LEVELS: tuple[Level, ...] = ("high", "medium", "low")


class Concern(NamedTuple):
    """A tested finding that a validator must weigh, in one sentence."""

    level: Level
    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Section(Result):
    @property
    @abstractmethod
    def headline(self) -> str:
        """The main result in one short sentence, for a review's summary."""

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return ()


def levels_from(level: Level) -> tuple[Level, ...]:
    """This level and the worse ones."""
    if level not in LEVELS:
        raise InputError(f"The level is one of {listing(LEVELS)}, not {level!r}.")
    return LEVELS[: LEVELS.index(level) + 1]


def concern_blocks(concerns: Sequence[Concern]) -> Iterator[Block]:
    for level, text in concerns:
        if level != "low":
            yield Verdict("bad" if level == "high" else "caution", f"{level.capitalize()} concern", text)
    if low := tuple(text for level, text in concerns if level == "low"):
        yield Prose(low)
