"""The prediction, layer by layer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.result import Result, data_frame
from unmask.llm.internals.target_token import TargetToken
from unmask.report.blocks import Page, Piece, Plot, Table
from unmask.report.tokens import token, visible
from unmask.report.words import label, percent

if TYPE_CHECKING:
    import pandas as pd

_MOST_COLUMNS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Lens(Result):
    """Row 0 of each array reads the embeddings, and row i + 1 the output of layer i."""

    prompt: str
    #: The tokens at the positions that were read, and the first of those positions.
    inputs: tuple[str, ...]
    start: int
    #: (layers + 1, positions): the likeliest next token.
    tokens: tuple[tuple[str, ...], ...]
    probabilities: np.ndarray
    aim: TargetToken
    #: (layers + 1,): the followed token at the last position.
    answer_probabilities: np.ndarray
    ranks: np.ndarray
    differences: np.ndarray
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.tokens), len(self.inputs)), "probabilities")
        self._require_shape((len(self.tokens),), "answer_probabilities", "ranks", "differences")
        self._require({*map(len, self.tokens)} == {len(self.inputs)}, "tokens must have one entry a position")

    def page(self) -> Page:
        target, behind = token(self.aim.token), np.flatnonzero(self.ranks > 1)
        if self.ranks[-1] > 1:
            title = f"{target} ends in place {self.ranks[-1]:,}, behind {token(self.tokens[-1][-1])}"
        else:
            title = f"{target} leads from {f'layer {behind[-1]}' if len(behind) else 'the embeddings'} on"
        rows: tuple[tuple[str | Piece, ...], ...] = tuple(
            (
                f"layer {row - 1}" if row else "embeddings",
                *tuple(
                    Piece(visible(text, 16), f"{min(p, 0.99):.0%}" if p >= 0.005 else "<1%", p, text == final)
                    for text, p, final in zip(tokens, self.probabilities[row], self.tokens[-1], strict=True)
                )[-_MOST_COLUMNS:],
            )
            for row, tokens in enumerate(self.tokens)
        )
        header = ("after", *(visible(text, 16) for text in self.inputs[-_MOST_COLUMNS:]))
        caption = "The likeliest token to follow each of the last ones, had the model stopped at that layer. "
        caption += "Bold ones match its final choice. The last row was checked against its own output."
        layers = np.arange(-1, len(self.tokens) - 1)
        chances, gaps = ((target, self.answer_probabilities),), ((self.aim.versus, self.differences),)
        across = "layer (−1: the embeddings)"
        blocks = (
            Table(rows, header, drawn=True, title="The prediction, layer by layer", caption=caption),
            Plot(layers, chances, across, "probability", title="How the answer forms", half=True),
            Plot(layers, gaps, across, "logit difference", title="Its lead", half=True),
            *self.aim.notes("Early layers were never trained to be read this way, so their rows are only a hint."),
        )
        subtitle = f"{self.aim.after(self.prompt)} its final probability is {percent(self.answer_probabilities[-1])}."
        return Page(title, blocks, label(self.model, 100), subtitle)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each layer, at the last position. Layer -1 is the embeddings."""
        best = {"token": [row[-1] for row in self.tokens], "probability": self.probabilities[:, -1]}
        answer = {"answer_probability": self.answer_probabilities, "rank": self.ranks, "difference": self.differences}
        return data_frame({"layer": np.arange(-1, len(self.tokens) - 1), **best, **answer})
