"""The result of tracing an answer to the sources in its context."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unmask.core.errors import InputError
from unmask.core.fields import freeze
from unmask.core.result import data_frame
from unmask.llm.trust.sources.claims import Citation, Claim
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

    def __post_init__(self) -> None:
        super().__post_init__()
        fits = all(piece.values.shape == self.values.shape and 0 <= piece.start < piece.end for piece in self.pieces)
        self._require(fits, "each piece must lie in the answer and hold one number a part")
        self._require(
            all(0 <= i < j < len(self.parts) for i, j in self.redundant), "redundant must hold pairs of parts"
        )
        cited = [*(self.citations or ()), *(citation for piece in self.pieces for citation in piece.citations or ())]
        self._require(all(0 <= citation.source < len(self.parts) for citation in cited), "a citation must name a part")
        for claim in self.claims:
            self._require(self.answer[claim.start : claim.end] == claim.text, "each claim must lie in the answer")
            fits = claim.values is None or claim.values.shape == self.values.shape
            self._require(fits, "each claim must hold one number a part")
            named = {*claim.sources, *claim.supporting, *claim.contradicting}
            self._require(named <= set(range(len(self.parts))), "a claim must name parts by position")
            self._require(len(claim.words) == len(claim.sources), "a claim must hold words for each source")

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
            names = ["text", "status", "sources", "supporting", "contradicting", "start", "end"]
            return data_frame([[getattr(claim, name) for name in names] for claim in self.claims], columns=names)
        frame = super().to_frame()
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
