"""The result of explaining many inputs that each have parts of their own, such as texts."""

from collections.abc import Iterator
from dataclasses import dataclass

from unmask.report.blocks import Page
from unmask.results.base import Result
from unmask.results.check import Check
from unmask.results.explanation import Explanation


@dataclass(frozen=True, eq=False, repr=False)
class Corpus(Result):
    """An Explanation for each input. Those that were checked carry their own check."""

    items: tuple[Explanation, ...]
    #: A typical one of those checks, with the verdict on all of them.
    check: Check | None = None

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Explanation]:
        return iter(self.items)

    def __getitem__(self, index: int) -> Explanation:
        return self.items[index]

    def page(self) -> Page:
        return Page(f"{len(self):,} inputs", ())
