"""One prompt's way through a model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from unmask.core.result import Result
from unmask.llm.internals.attention.result import Attention
from unmask.llm.internals.generate.next_tokens import NextTokens
from unmask.llm.internals.generate.result import Generation
from unmask.llm.internals.lens.result import Lens
from unmask.llm.internals.tokens.result import Neighbours, Tokenization
from unmask.report.blocks import Block, Page, Prose

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    tokens: Tokenization
    neighbours: Neighbours | None
    attention: Attention | None
    lens: Lens | None
    next_tokens: NextTokens
    generation: Generation | None
    #: Why a view is missing.
    notes: tuple[str, ...]

    def page(self) -> Page:
        final = self.next_tokens.page()
        blocks: list[Block] = [Prose(self.notes, title="Left out")] if self.notes else []
        views = (self.tokens, self.neighbours, self.attention, self.lens, self.next_tokens, self.generation)
        for step, view in enumerate(filter(None, views), 1):
            page = final if view is self.next_tokens else view.page()
            lead = f"{page.title}." if page is final else f"{page.title}. {page.subtitle}".strip()
            blocks += [Prose((f"{step}. {lead}",), lead=True), *page.blocks]
        return Page(final.title, tuple(blocks), final.subject, final.subtitle)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each token of the prompt. Each view has a frame of its own."""
        return self.tokens.to_frame()
