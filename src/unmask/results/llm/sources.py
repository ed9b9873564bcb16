"""The result of tracing an answer to the sources in its context."""

from dataclasses import dataclass, replace

import numpy as np

from unmask.report.blocks import Block, Fold, Folds, Page, Prose
from unmask.report.words import label, percent
from unmask.results.explanation import Explanation
from unmask.results.explanation_page import reason_blocks
from unmask.results.reading import Reading, quote


@dataclass(frozen=True, eq=False)
class Piece:
    """A clause of the answer, by its character range there, and its own value for each source."""

    start: int
    end: int
    values: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Sources(Explanation):
    """An Explanation whose `text` is the context."""

    question: str = ""
    answer: str = ""
    #: For an answer of several clauses. The check covers the whole answer, not these.
    pieces: tuple[Piece, ...] = ()
    #: Pairs of sources of which either is enough.
    redundant: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        pieces = tuple(replace(own, values=np.array(own.values, dtype=float)) for own in self.pieces)
        for own in pieces:
            own.values.flags.writeable = False
        object.__setattr__(self, "pieces", pieces)
        fits = all(own.values.shape == self.values.shape and 0 <= own.start < own.end for own in pieces)
        self._require(fits, "each piece must lie in the answer and hold one number a part")
        self._require(
            all(0 <= i < j < len(self.parts) for i, j in self.redundant), "redundant must hold pairs of parts"
        )

    @property
    def grounded(self) -> bool:
        """Whether the answer rests on the context: without it, its probability falls by half or more."""
        return halves(self.output, self.base)

    def page(self) -> Page:
        page = super().page()
        lead = next(i for i, block in enumerate(page.blocks) if isinstance(block, Prose))
        text = max(i for i, block in enumerate(page.blocks) if block.title == "In the text")
        blocks = [*page.blocks[: text + 1], *self._by_piece(), *page.blocks[text + 1 :]]
        if findings := self._findings():
            blocks.insert(lead, Prose(findings, title="What stands out", lead=True))
        title = f"The sources of {quote(label(self.target, 120))}"
        chance = f"The model gives this answer a probability of {percent(_chance(self.output))}."
        own = "" if self.prediction == self.target else " Left to itself, it would word its answer otherwise."
        subtitle = f"The question was {quote(label(self.question, 300))} {chance}{own}"
        return replace(
            page, title=title, subtitle=subtitle, blocks=tuple(b for b in blocks if b.title != "Likeliest answers")
        )

    def _findings(self) -> tuple[str, ...]:
        unit = self.unit.capitalize()
        found = [
            f"{unit}s {i + 1} and {j + 1} are redundant: they say the same thing, and either is enough for the answer."
            for i, j in self.redundant
        ]
        if not self.grounded:
            found.append(
                "The answer does not rest on the context. With all of that removed, its probability is "
                f"{percent(_chance(self.base))}, against {percent(_chance(self.output))} with it. "
                f"So the {self.unit}s below are at most slight influences, not sources."
            )
        return tuple(found)

    def _by_piece(self) -> list[Block]:
        folds = []
        for piece in self.pieces:
            said = self.answer[piece.start : piece.end].strip()
            alone = replace(self, values=piece.values, errors=None, additive=False, check=None, target=said, pieces=())
            reading = Reading(replace(alone, prediction=said))
            top = int(piece.values.argmax())
            detail = f"mostly from {self.unit} {top + 1}" if piece.values[top] > 0 else "no source speaks for it"
            folds.append(Fold(label(said, 200), detail, tuple(reason_blocks(reading, brief=True))))
        caption = "Open a part of the answer to see its own sources."
        return [Folds(tuple(folds), title="Each part of the answer", caption=caption)] if folds else []


def halves(output: float, base: float) -> bool:
    """Both are log-odds."""
    return bool(np.logaddexp(0, -base) - np.logaddexp(0, -output) >= np.log(2))


def _chance(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))
