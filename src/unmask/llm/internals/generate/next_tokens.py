"""The distribution of the next token."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import Raster
from unmask.core.result import Result, data_frame
from unmask.llm.internals.target_token import TRAILING_SPACE_NOTE, ends_in_space
from unmask.numerics.softmax import log_softmax
from unmask.report.blocks import Bar, Bars, Page
from unmask.report.interactive import Temperature
from unmask.report.tokens import prompt_ending, token, visible
from unmask.report.words import count, label, percent

if TYPE_CHECKING:
    import pandas as pd

_MOST_BARS = 40


def _entropy_bits(logs: np.ndarray) -> float:
    return abs(float((np.exp(logs) * logs).sum() / np.log(2)))


@dataclass(frozen=True, eq=False, repr=False)
class NextTokens(Result):
    prompt: str
    #: The likeliest tokens, in order.
    tokens: tuple[str, ...]
    ids: np.ndarray
    #: Those of the whole vocabulary, largest first.
    logits: Raster
    temperature: float
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.tokens),), "ids")
        self._require(self.logits.ndim == 1 and len(self.logits) >= len(self.tokens), "each token needs a logit")
        self._require((np.diff(self.logits) <= 0).all(), "logits must be in order")

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(log_softmax(self.logits, self.temperature)[: len(self.tokens)])

    @property
    def entropy(self) -> float:
        """Of the whole distribution, in bits."""
        return _entropy_bits(log_softmax(self.logits, self.temperature))

    def page(self) -> Page:
        subtitle = (
            f"After {prompt_ending(self.prompt)} it has a probability of {percent(self.probabilities[0])} "
            f"at temperature {self.temperature:g}. The entropy is {self.entropy:.2f} bits"
            + (f", as in an even choice among {round(2**self.entropy):,} tokens." if self.entropy >= 1 else ".")
        )
        if ends_in_space(self.prompt):
            subtitle += f" {TRAILING_SPACE_NOTE}"
        title = f"The likeliest next token is {token(self.tokens[0])}"
        return Page(title, (self._dial(),), label(self.model, 100), subtitle)

    def _dial(self) -> Temperature:
        chances = self.probabilities[:_MOST_BARS]
        bars = tuple(Bar(visible(text), p, percent(p)) for text, p in zip(self.tokens, chances, strict=False))
        others = len(self.logits) - len(bars)
        rest = f"{count(others, 'other token')}: {percent(max(0, 1 - chances.sum()))}" if others else ""
        ranks = np.union1d(np.arange(len(bars)) + 1, np.geomspace(1, len(self.logits), 120).round().astype(int))
        temperatures = sorted({self.temperature, *(step / 20 for step in range(1, 41))})
        logs = (log_softmax(self.logits, temperature) for temperature in temperatures)
        stops = tuple(
            (temperature, float(log[0]), _entropy_bits(log))
            for temperature, log in zip(temperatures, logs, strict=True)
        )
        return Temperature(
            Bars(bars, reach=(1.0,), rest=rest),
            ranks,
            self.logits[ranks - 1].astype(float) - self.logits[0],
            stops,
            temperatures.index(self.temperature),
            title="The next token",
            caption="A low temperature favours the likeliest token; a high one spreads the choice. ␣ is a space.",
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of the likeliest tokens."""
        logits = self.logits[: len(self.tokens)]
        return data_frame({"token": self.tokens, "id": self.ids, "probability": self.probabilities, "logit": logits})
