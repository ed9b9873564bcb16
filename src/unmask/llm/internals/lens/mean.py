"""The logit lens, averaged over prompts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.result import data_frame
from unmask.llm.internals.lens.result import Lens
from unmask.llm.internals.prompt_set import INTERVALS, Mean, PromptSet
from unmask.numerics.intervals import wilson_interval
from unmask.report.blocks import Line, Page, Plot, Prose
from unmask.report.tokens import visible
from unmask.report.words import label, percent

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MeanLens(PromptSet):
    """Means at each prompt's last position. Row 0 reads the embeddings, and row i + 1 the output of layer i."""

    items: tuple[Lens, ...]

    answer_probabilities = Mean(limits=(0, 1))
    differences = Mean()
    ranks = Mean(limits=(1, np.inf))
    #: The share of prompts whose answer is the likeliest token.
    leading = Mean(lambda item: item.ranks == 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(len({len(item.ranks) for item in self.items}) == 1, "its items must be of one model")

    def interval(self, name: str) -> np.ndarray:
        if name != "leading":
            return super().interval(name)
        return np.array([wilson_interval(hits, len(self._repeats))[1:] for hits in self.samples(name).sum(0)]).T

    def page(self) -> Page:
        leading, total = self.leading, len(self._repeats)
        if leading[-1] > 0.5:
            behind = np.flatnonzero(leading <= 0.5)
            title = f"Most answers lead from {f'layer {behind[-1]}' if len(behind) else 'the embeddings'} on"
        else:
            title = f"The answer ends in first place in {round(leading[-1] * total):,} of {total:,} prompts"
        low, high = map(percent, self.interval("answer_probabilities")[:, -1])
        mean = percent(self.answer_probabilities[-1])
        subtitle = f"Over {total:,} prompts, the answer's mean final probability is {mean} ({low} to {high})."
        subtitle += self._answers_begun
        layers, across = np.arange(-1, len(leading) - 1), "layer (−1: the embeddings)"

        def plot(name: str, unit: str, title: str, caption: str = "", half: bool = True) -> Plot:
            line = Line("", getattr(self, name), band=self.interval(name))
            return Plot(layers, (line,), across, unit, title=title, caption=caption, half=half)

        hint = "Early layers were never trained to be read this way, so their values are only a hint."
        blocks = (
            plot("answer_probabilities", "probability", "How the answer forms", INTERVALS),
            plot("differences", "logit difference", "Its lead", f"Of {self._versus}."),
            plot("leading", "share of prompts", "How often it is the likeliest token", half=False),
            self._prompt_table(("answer", "probability", "place", "likeliest"), _row),
            Prose(self._notes(hint), title="Good to know"),
        )
        return Page(title, blocks, label(self.items[0].model, 100), subtitle)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each layer, with each mean and its interval. Layer -1 is the embeddings."""
        columns = {"layer": np.arange(-1, len(self.ranks) - 1)}
        names = {"answer_probability": "answer_probabilities", "rank": "ranks", "difference": "differences"}
        for column, name in (names | {"leading": "leading"}).items():
            low, high = self.interval(name)
            columns |= {column: getattr(self, name), f"{column}_low": low, f"{column}_high": high}
        return data_frame(columns)


def _row(item: Lens) -> tuple[str, ...]:
    final = percent(item.answer_probabilities[-1]), f"{item.ranks[-1]:,}", visible(item.tokens[-1][-1])
    return item.prompt, visible(item.aim.token), *final
