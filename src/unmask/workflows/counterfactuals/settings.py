"""What a call asks of the search, whatever the input."""

from dataclasses import dataclass
from typing import Any

from unmask.core.arguments import whole_number

MAX_COUNT, MAX_BUDGET = 100, 10_000_000


@dataclass(frozen=True)
class Settings:
    target: Any
    count: int
    max_changes: int | None
    confidence: float | None
    margin: float | None
    robust: bool
    plausible: bool
    prove: bool | None
    budget: int | None
    seed: int

    def __post_init__(self) -> None:
        whole_number("count", self.count, 1, MAX_COUNT)
        if self.max_changes is not None:
            whole_number("max_changes", self.max_changes)
        if self.budget is not None:
            whole_number("budget", self.budget, 20 + 4 * self.count, MAX_BUDGET)
