"""Direct logit attribution, averaged over prompts."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unmask.llm.internals.heads.result import SIDES, Heads
from unmask.llm.internals.prompt_set import INTERVALS, Mean, PromptSet, mean_bars, top_head_verdict
from unmask.numerics.intervals import student_interval
from unmask.report.blocks import Bars, Page, Prose
from unmask.report.tokens import layer_heat_map, visible
from unmask.report.words import aligned, label, number, percent

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MeanHeads(PromptSet):
    """The means of the fields of `Heads`. They add up as those do."""

    items: tuple[Heads, ...]

    values = Mean()
    mlps = Mean()
    embeddings = Mean()
    biases = Mean()
    difference = Mean()
    probability = Mean(limits=(0, 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(len({item.values.shape for item in self.items}) == 1, "its items must be of one model")

    def _parts(self) -> np.ndarray:
        """(prompts, parts), in the order of `to_frame`."""
        parts = [[*item.values.flat, *item.mlps, item.embeddings, item.biases] for item in self.items]
        return self._per_prompt(np.array(parts))

    def page(self) -> Page:
        values, heads = self.values, self.samples("values")
        layer, head = np.unravel_index(values.argmax(), values.shape)
        title = f"Head {layer}.{head} has the largest mean direct effect for"
        title = title if values.max() > 0 else "On average, no head directly favours"
        low, high = (number(end, signed=True) for end in self.interval("difference"))
        subtitle = (
            f"Over {len(heads):,} prompts the mean logit difference is {number(self.difference, signed=True)} "
            f"({low} to {high}), and the answer's mean probability is {percent(self.probability)}."
        )
        names = [f"head {layer}.{head}" for layer, head in np.ndindex(values.shape)]
        names += [f"MLP {layer}" for layer in range(len(values))]
        parts = self._parts()
        sums = np.column_stack([heads.sum((1, 2)), self.samples("mlps").sum(1), parts[:, -2:]])
        text = partial(aligned, peak=np.abs(parts.mean(0)).max())
        largest = sorted(mean_bars(names, parts[:, :-2], text), key=lambda bar: -abs(bar.value))[:10]
        totals = mean_bars(("all heads", "all MLPs", "embeddings", "biases"), sums, text)
        caption = f"{INTERVALS} A hollow bar's interval holds zero. Layer.head, from 0."
        direct = "These are direct effects. A head that works through later layers shows only in patch."
        blocks = (
            *([top_head_verdict(heads)] if values.max() > 0 else []),
            Bars(tuple(largest), SIDES, "logits", title="The largest parts", caption=caption, half=True),
            Bars(tuple(totals), SIDES, "logits", title="How it adds up", half=True),
            layer_heat_map(values, "head", SIDES, "logits", title="Every head's mean"),
            self._prompt_table(("answer", "probability", "logit difference"), _row),
            Prose(self._notes(direct), title="Good to know"),
        )
        return Page(f"{title} {self._versus}", blocks, label(self.items[0].model, 100), subtitle + self._answers_begun)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each part, with its mean and interval."""
        parts = self._parts()
        low, high = student_interval(parts)
        return self.items[0].to_frame().assign(value=parts.mean(0), low=low, high=high)


def _row(item: Heads) -> tuple[str, ...]:
    return item.prompt, visible(item.aim.token), percent(item.probability), number(item.difference, signed=True)
