"""The result of tracing an answer to the sources in its context."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import regex

from unmask.core.fields import freeze
from unmask.llm.trust.sources.claims import Citation, Claim
from unmask.report.blocks import Block, Fold, Folds, Page, Prose, Verdict
from unmask.report.words import label, percent, quote, series
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.page import reason_blocks
from unmask.workflows.explain.result import Explanation

if TYPE_CHECKING:
    import pandas as pd

_QUOTED = 6  # runs of words, for one source
_NAME_OR_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*|(?<=[\p{L}\d,] )\p{Lu}\p{L}+")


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
            self._require(claim.values.shape == self.values.shape, "each claim must hold one number a part")

    @property
    def grounded(self) -> bool:
        """Whether any of the answer has a confirmed source or, untested, half its probability needs the context."""
        return context_doubles_probability(self.output, self.base) if self.citations is None else bool(self.citations)

    def to_frame(self) -> "pd.DataFrame":
        """As for an Explanation, with whether a part is `cited` for the answer, and `cited_1`, ... for each piece."""
        frame = super().to_frame()
        columns = {f"cited_{number}": piece.citations for number, piece in enumerate(self.pieces, 1)}
        for column, citations in ({"cited": self.citations} | columns).items():
            if citations is not None:
                frame[column] = frame.index.isin([citation.source for citation in citations])
        return frame

    def page(self) -> Page:
        page = super().page()
        verdict = next(i for i, block in enumerate(page.blocks) if isinstance(block, Verdict))
        lead = next(i for i, block in enumerate(page.blocks) if i > verdict and isinstance(block, Prose))
        text = max(i for i, block in enumerate(page.blocks) if block.title == "In the text")
        blocks = [*page.blocks[: text + 1], *self._by_piece(), *page.blocks[text + 1 :]]
        if self.citations is not None:  # the confirmed sources take the place of the largest values
            del blocks[lead]
        if findings := self._findings():
            blocks.insert(lead, Prose(findings, title="What stands out", lead=True))
        title = f"The sources of {quote(label(self.target, 120))}"
        chance = f"The model gives this answer a probability of {percent(_probability(self.output))}."
        caveat = "" if self.prediction == self.target else " Left to itself, it would word its answer otherwise."
        subtitle = f"The question was {quote(label(self.question, 300))} {chance}{caveat}"
        return replace(
            page, title=title, subtitle=subtitle, blocks=tuple(b for b in blocks if b.title != "Likeliest answers")
        )

    def _findings(self) -> tuple[str, ...]:
        unit = self.unit.capitalize()
        findings = [
            f"{unit}s {i + 1} and {j + 1} are redundant: either is enough for the answer." for i, j in self.redundant
        ]
        if not self.grounded:
            return (*findings, self._ungrounded())
        unsourced = [self._text(piece).rstrip(".") for piece in self.pieces if piece.citations == ()]
        findings += [f"No source was found for {quote(label(text, 200))}." for text in unsourced]
        findings += [
            f"Removal confirms that {self._cited(citation)}. It reads {quote(label(self.parts[citation.source], 200))}"
            for citation in self.citations or ()
        ]
        sourced = "\n".join(self._text(piece) for piece in self.pieces if piece.citations) or str(self.target)
        if absent := self._absent(sourced):
            findings.append(f"The context does not hold {series([quote(label(word)) for word in absent[:_QUOTED]])}.")
        return tuple(findings)

    def _ungrounded(self) -> str:
        if context_doubles_probability(self.output, self.base):
            return (
                f"No source was found. The answer is likelier with the context than without, but no {self.unit} that "
                "was removed made enough of a difference to rule out chance."
            )
        return (
            "No source was found: the answer does not rest on the context. With all of that removed, it keeps over "
            f"half of its probability. So the {self.unit}s below are at most slight influences."
        )

    def _absent(self, text: str) -> list[str]:
        """The names and numbers in `text` that are in neither the context nor the question."""
        given = f"{self.text}\n{self.question}"
        known = {*_NAME_OR_NUMBER.findall(given), *regex.findall(r"\p{L}+", given.casefold())}
        return [word for word in dict.fromkeys(_NAME_OR_NUMBER.findall(text)) if word.casefold() not in known]

    def _text(self, piece: Piece) -> str:
        return self.answer[piece.start : piece.end].strip()

    def _cited(self, citation: Citation) -> str:
        words = series([quote(label(run, 60)) for run in citation.words[:_QUOTED]])
        return f"{self.unit} {citation.source + 1} led to {words}"

    def _by_piece(self) -> list[Block]:
        folds = tuple(map(self._fold, self.pieces))
        caption = (
            "The quoted words are far less likely without their source. That does not show that it supports the "
            "rest of the sentence."
        )
        return [Folds(folds, title="Each part of the answer", caption=caption)] if folds else []

    def _fold(self, piece: Piece) -> Fold:
        clause = self._text(piece)
        if piece.citations == ():
            why = f"The {self.unit}s that were removed did not make this much less likely."
            return Fold(label(clause, 200), "no source was found", (Prose((why,)),))
        alone = replace(self, values=piece.values, errors=None, additive=False, check=None, target=clause, pieces=())
        alone = replace(alone, confirmed=None, confirmed_pairs=None)  # those are of the whole answer
        _, *blocks = reason_blocks(
            Narrator(replace(alone, prediction=clause)), brief=True
        )  # without the untested prose
        return Fold(
            label(clause, 200), "; ".join(map(self._cited, piece.citations or ())) or "not tested", tuple(blocks)
        )


def context_doubles_probability(output: float, base: float) -> bool:
    """Whether the answer is at least twice as likely with the context as without. Both are log-odds."""
    return bool(np.logaddexp(0, -base) - np.logaddexp(0, -output) >= np.log(2))


def _probability(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))
