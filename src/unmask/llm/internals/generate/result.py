"""A greedy and a sampled continuation of one prompt."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unmask.core.fields import freeze
from unmask.core.result import Result, data_frame
from unmask.report.blocks import Page, Piece, Table
from unmask.report.interactive import Tokens
from unmask.report.tokens import prompt_ending, token, visible
from unmask.report.words import count, label, percent

if TYPE_CHECKING:
    import pandas as pd

_STOPS = {"end": "The model ended it", "length": "It was cut off", "window": "It filled the window"}


@dataclass(frozen=True, eq=False)
class Sequel:
    text: str
    #: With the end token, if the model wrote one.
    tokens: tuple[str, ...]
    ids: np.ndarray
    #: The model's own, at temperature 1: for each token, and for the likeliest ones in its place.
    probabilities: np.ndarray
    alternatives: tuple[tuple[tuple[str, float], ...], ...]
    stop: Literal["end", "length", "window"]

    def __post_init__(self) -> None:
        freeze(self)

    @property
    def looping(self) -> np.ndarray:
        """Which tokens repeat what came just before them, for one whole round and four tokens at least."""
        marked = np.zeros(len(self.ids), bool)
        for period in range(1, len(self.ids) // 2 + 1):
            same = np.r_[False, self.ids[period:] == self.ids[:-period], False]
            runs = np.flatnonzero(np.diff(same)).reshape(-1, 2)
            for start, end in runs[runs[:, 1] - runs[:, 0] >= max(period, 4)]:
                marked[start + period : end + period] = True
        return marked


@dataclass(frozen=True, eq=False, repr=False)
class Generation(Result):
    prompt: str
    greedy: Sequel
    sampled: Sequel
    temperature: float
    seed: int
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        for sequel in (self.greedy, self.sampled):
            shapes = {sequel.ids.shape, sequel.probabilities.shape, (len(sequel.tokens),), (len(sequel.alternatives),)}
            self._require(len(shapes) == 1 and sequel.tokens, "a sequel needs one entry a token in each field")

    def page(self) -> Page:
        sequels = {"Greedy": self.greedy, "Sampled": self.sampled}
        titles = "Greedy: always the likeliest token", f"Sampled at temperature {self.temperature:g}, seed {self.seed}"
        subtitle = " ".join(
            f"The {kind.lower()} one " + ("repeats itself." if sequel.text else "is empty: it ended at once.")
            for kind, sequel in sequels.items()
            if sequel.looping.any() or not sequel.text
        )
        doubts = tuple(
            (
                f"{kind}, token {i}",
                f"{token(sequel.tokens[i])} {percent(sequel.probabilities[i])}",
                _likeliest(sequel, i),
            )
            for kind, sequel in sequels.items()
            for i in np.argsort(sequel.probabilities)[:3]
        )
        table = Table(doubts, ("where", "written", "likeliest"), title="The least likely choices", audience="expert")
        blocks = (*map(_pieces, sequels.values(), titles), table)
        return Page(f"Two sequels of {prompt_ending(self.prompt)}", blocks, label(self.model, 100), subtitle)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each token of both sequels."""
        rows = [
            (kind, step, *values)
            for kind, sequel in (("greedy", self.greedy), ("sampled", self.sampled))
            for step, values in enumerate(
                zip(sequel.tokens, sequel.ids, sequel.probabilities, sequel.looping, sequel.alternatives, strict=True)
            )
        ]
        names = "sequel", "step", "token", "id", "probability", "looping", "alternatives"
        return data_frame(dict(zip(names, zip(*rows, strict=True), strict=True)))


def _likeliest(sequel: Sequel, step: int) -> str:
    return ", ".join(f"“{visible(text)}” {percent(chance)}" for text, chance in sequel.alternatives[step])


def _pieces(sequel: Sequel, title: str) -> Tokens:
    looping = sequel.looping
    pieces = tuple(
        Piece(
            text, f"“{visible(text)}” {percent(p)}. Likeliest here: {_likeliest(sequel, i)}", 0.7 * p, bool(looping[i])
        )
        for i, (text, p) in enumerate(zip(sequel.tokens, sequel.probabilities, strict=True))
    )
    caption = f"{_STOPS[sequel.stop]} after {count(len(pieces), 'token')}."
    if looping.any():
        caption += f" It first repeats itself at token {looping.argmax()}."
    key = "Stronger colour is a likelier token." + (" A wavy line marks repetition." if looping.any() else "")
    if sequel.text not in "".join(sequel.tokens):  # characters that take several tokens are hard to read in pieces
        caption += f" It reads “{label(sequel.text, 1000)}”."
    return Tokens(pieces, sequel.text or "(nothing)", key, title=title, caption=caption, half=True)
