"""A list of links to other pages in the same folder, as a block."""

from dataclasses import dataclass

from unmask.report.blocks import Block


@dataclass(frozen=True)
class Entry:
    #: The name of a file beside this page.
    file: str
    heading: str
    #: Shown in the expert view.
    detail: str


@dataclass(frozen=True, eq=False)
class Contents(Block):
    entries: tuple[Entry, ...]

    def sentences(self) -> list[str]:
        return [f"{own.file}: {own.heading}" for own in self.entries]
