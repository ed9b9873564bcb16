"""A text's tokens, and their neighbours among the embeddings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.result import Result, data_frame
from unmask.report.blocks import Block, Page, Piece, Plot, Prose, Table
from unmask.report.interactive import TokenMap, Tokens
from unmask.report.tokens import token, visible
from unmask.report.words import count, label

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Tokenization(Result):
    #: With the chat template applied, if there were messages.
    text: str
    tokens: tuple[str, ...]
    ids: np.ndarray
    #: (tokens, 2) character ranges in `text`. Tokens that share a character share its range.
    spans: np.ndarray
    special: tuple[bool, ...]
    window: int
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.tokens),), "ids")
        self._require_shape((len(self.tokens), 2), "spans")
        self._require(len(self.special) == len(self.tokens), "special must have one entry a token")

    def page(self) -> Page:
        pieces = tuple(
            Piece(text, f"{visible(text)} · position {i} · id {id} · characters {start} to {end}", 0.25 * (i % 2), mark)
            for i, text, id, (start, end), mark in zip(
                range(_SHOWN), self.tokens, self.ids, self.spans, self.special, strict=False
            )
        )
        caption = "␣ is a space."
        if (self.spans[1:, 0] < self.spans[:-1, 1]).any():
            caption += " [1/2] marks the first of two tokens that make one character between them."
        if len(self.tokens) > _SHOWN:
            caption += f" Only the first {_SHOWN:,} are shown."
        listed = " ".join(f"{visible(text)}({id})" for text, id in zip(self.tokens[:100], self.ids, strict=False))
        key = "A wavy line marks a special token." if any(self.special) else ""
        block = Tokens(pieces, listed + (" …" if len(self.tokens) > 100 else ""), key, title="Tokens", caption=caption)
        title = f"{count(len(self.text), 'character')} make {count(len(self.tokens), 'token')}"
        return Page(title, (block,), label(self.model, 100), f"The model's window holds {self.window:,}.")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each token."""
        starts, ends = self.spans.T
        return data_frame({"token": self.tokens, "id": self.ids, "start": starts, "end": ends, "special": self.special})


@dataclass(frozen=True, eq=False, repr=False)
class Neighbours(Result):
    tokens: tuple[str, ...]
    ids: np.ndarray
    #: (tokens, top), nearest first; similarities are cosines.
    nearest: tuple[tuple[str, ...], ...]
    nearest_ids: np.ndarray
    similarities: np.ndarray
    #: The rows that the page lists.
    featured: tuple[int, ...]
    #: For each point of the map: its token, its id, and the row that it belongs to.
    mapped: tuple[tuple[str, int, int], ...]
    points: np.ndarray
    #: The share of the squared distances that the map gets wrong.
    stress: float
    #: The last token as the first block gets it at each position: the cosine with the last of those.
    position: np.ndarray | None
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.tokens),), "ids")
        self._require_shape(np.shape(np.array(self.nearest, object)), "nearest_ids", "similarities")
        self._require_shape((len(self.mapped), 2), "points")
        rows = {*self.featured, *(row for *_, row in self.mapped)}
        self._require(self.featured and rows <= set(range(len(self.tokens))), "a row must be one of the tokens")
        self._require(len(self.nearest) == len(self.tokens), "nearest must have one row a token")

    def page(self) -> Page:
        row = max(self.featured, key=lambda i: (self.tokens[i].strip().isalpha(), i))
        title = f"The nearest token to {token(self.tokens[row])} is {token(self.nearest[row][0])}"
        return Page(title, tuple(self._blocks()), label(self.model, 100), "By their embeddings, before any context.")

    def _blocks(self) -> Iterator[Block]:
        rows = tuple((token(self.tokens[row]), self._listed(row)) for row in self.featured)
        caption = "The numbers are cosines: 1 is the same direction."
        if len(rows) < len(self.tokens):
            caption += f" These are the {len(rows)} longest of {len(self.tokens):,} tokens; to_frame() has all."
        yield Table(rows, ("token", "nearest"), title="Nearest embeddings", caption=caption)
        names = tuple(
            Piece(visible(text, 16), f"near {visible(self.tokens[row])}", marked=bool(id == self.ids[row]))
            for text, id, row in self.mapped
        )
        groups = np.unique([row for *_, row in self.mapped], return_inverse=True)[1]
        caption = f"A flat map only hints: its distances are off by about {np.sqrt(self.stress):.0%}."
        yield TokenMap(names, tuple(groups.tolist()), self.points, title="A map of some of them", caption=caption)
        if self.position is None:
            words = "What position adds could not be measured in this model."
        elif self.position.min() > 1 - 1e-9:
            words = "Nothing is added for position: a token enters the first block the same wherever it stands. "
            words += "The model learns of order inside its blocks."
        else:
            last = len(self.position) - 1
            caption = "This model adds position to the embedding, so a token enters differently at each place."
            line = ((token(self.tokens[-1]), self.position),)
            axes = "position", f"cosine with itself at position {last}"
            yield Plot(np.arange(last + 1), line, *axes, title="What position adds", caption=caption)
            return
        yield Prose((words,), title="What position adds")

    def _listed(self, row: int) -> str:
        pairs = zip(self.nearest[row], self.similarities[row], strict=True)
        return ", ".join(
            f"{token(text)}\u00a0{cosine:.2f}" for text, cosine in list(pairs)[: 3 if len(self.featured) > 4 else 20]
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each token and neighbour."""
        tokens = [text for text, near in zip(self.tokens, self.nearest, strict=True) for _ in near]
        near = {"neighbour": [text for row in self.nearest for text in row], "id": self.nearest_ids.ravel()}
        return data_frame({"token": tokens, **near, "similarity": self.similarities.ravel()})
