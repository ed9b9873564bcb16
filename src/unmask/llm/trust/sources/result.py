"""The result of tracing an answer to the sources in its context."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unmask.core.errors import InputError
from unmask.core.fields import freeze
from unmask.core.result import data_frame
from unmask.llm.trust.sources.claims import OUTSIDE, Citation, Claim, Origin
from unmask.workflows.explain.result import Explanation

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Piece:
    """A clause of the answer, by its character range there, and its own value for each source."""

    start: int
    end: int
    values: np.ndarray
    #: The sources that removal confirmed, strongest first. Empty if it has none; None if that was not tested.
    citations: tuple[Citation, ...] | None = None

    def __post_init__(self) -> None:
        freeze(self)


@dataclass(frozen=True, eq=False, repr=False)
class Sources(Explanation):
    """An Explanation whose `text` is the context."""

    question: str = ""
    answer: str = ""
    #: For an answer of several clauses. The check covers the whole answer, not their values.
    pieces: tuple[Piece, ...] = ()
    #: Pairs of sources of which either is enough.
    redundant: tuple[tuple[int, int], ...] = ()
    #: As for a piece, but of all that is explained.
    citations: tuple[Citation, ...] | None = None
    #: One for each sentence of what is explained.
    claims: tuple[Claim, ...] = ()
    #: The name of what judged their support; None if nothing did.
    judge: str | None = None
    #: For a transcript: the texts that are no parts, and what each of `passages` is.
    fixed: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    #: The documents of a list that were fixed. They keep their places in `parts`, as blank ones do, with a value of 0.
    held: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        fits = all(piece.values.shape == self.values.shape and 0 <= piece.start < piece.end for piece in self.pieces)
        self._require(fits, "each piece must lie in the answer and hold one number a part")
        self._require(
            all(0 <= i < j < len(self.parts) for i, j in self.redundant), "redundant must hold pairs of parts"
        )
        cited = [*(self.citations or ()), *(citation for piece in self.pieces for citation in piece.citations or ())]
        self._require(all(0 <= citation.source < len(self.parts) for citation in cited), "a citation must name a part")
        self._require(len(self.origins) in (0, len(self.passages)), "origins must hold one for each passage")
        self._require(set(self.held) <= set(range(len(self.parts))), "held must name parts by position")
        for claim in self.claims:
            self._require(self.answer[claim.start : claim.end] == claim.text, "each claim must lie in the answer")
            fits = claim.values is None or claim.values.shape == self.values.shape
            self._require(fits, "each claim must hold one number a part")
            named = {*claim.supporting, *claim.contradicting, *claim.undecided} <= set(range(len(self.passages)))
            named &= set(claim.possible_sources) <= set(range(len(self.parts)))
            self._require(named, "a claim must name parts by position")
            self._require(len(claim.words) == len(claim.sources), "a claim must hold words for each source")

    @property
    def passages(self) -> tuple[str, ...]:
        """The parts, and then the fixed texts, which can support a claim but are never found to cause one."""
        return self.parts + self.fixed

    def outside_sources(self, claim: Claim) -> list[int]:
        """A claim's confirmed sources that are tool results, documents or tools."""
        return [part for part in claim.sources if not self.origins or self.origins[part] in OUTSIDE]

    @property
    def injections(self) -> tuple[tuple[int, int], ...]:
        """(claim, part): an action that needs a tool result, a document or a tool, and not the user's words."""
        users = {part for part, origin in enumerate(self.origins) if origin == "user"}
        claims = [(i, c) for i, c in enumerate(self.claims) if c.without_user and users.isdisjoint(c.sources)]
        return tuple((i, part) for i, claim in claims for part in self.outside_sources(claim))

    @property
    def grounded(self) -> bool:
        """Whether the context caused any of the answer, which is not to say that it supports it: see `claims`."""
        return context_doubles_probability(self.output, self.base) if self.citations is None else bool(self.citations)

    def to_frame(self, rows: Literal["parts", "claims"] = "parts") -> "pd.DataFrame":
        """A row for each claim, or as for an Explanation a row for each part.

        A part has whether it is `cited` for the answer, `cited_1`, ... for each piece, and the positions of the claims
        that it `caused`, `supports` and `contradicts`.
        """
        if rows not in ("parts", "claims"):
            raise InputError(f"rows is 'parts' or 'claims', not {rows!r}.")
        if rows == "claims":
            names = ["text", "status", "sources", "supporting", "contradicting", "start", "end", "act", "tested"]
            return data_frame([[getattr(claim, name) for name in names] for claim in self.claims], columns=names)
        frame = super().to_frame()
        if self.origins:
            frame["origin"] = [self.origins[part] for part in frame.index]
        columns = {f"cited_{number}": piece.citations for number, piece in enumerate(self.pieces, 1)}
        for column, citations in ({"cited": self.citations} | columns).items():
            if citations is not None:
                frame[column] = frame.index.isin([citation.source for citation in citations])
        for column, field in {"caused": "sources", "supports": "supporting", "contradicts": "contradicting"}.items():
            linked = [getattr(claim, field) for claim in self.claims]
            frame[column] = [tuple(i for i, parts in enumerate(linked) if part in parts) for part in frame.index]
        return frame


def context_doubles_probability(output: float, base: float) -> bool:
    """Whether the answer is at least twice as likely with the context as without. Both are log-odds."""
    return bool(np.logaddexp(0, -base) - np.logaddexp(0, -output) >= np.log(2))
