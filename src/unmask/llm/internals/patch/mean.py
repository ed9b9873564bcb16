"""Activation patching, averaged over pairs of prompts."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.result import data_frame
from unmask.llm.internals.patch.result import AXIS, SIDES, Patching, estimates_verdict
from unmask.llm.internals.prompt_set import INTERVALS, Mean, MeanFromEnd, PromptSet, mean_bars, top_head_verdict
from unmask.report.blocks import Bars, Block, Line, Page, Plot, Prose, Verdict
from unmask.report.tokens import layer_heat_map, visible
from unmask.report.words import count, label, number

if TYPE_CHECKING:
    import pandas as pd

_PLACES = {"first_changed": "first changed token", "last_changed": "last changed token", "last": "last token"}
_SMALL_GAP = 0.1  # of the mean gap


@dataclass(frozen=True, eq=False, repr=False)
class MeanPatching(PromptSet):
    """The means of the fields of `Patching`."""

    items: tuple[Patching, ...]
    #: The places, among the pairs given, of those whose two runs do not differ, so that they have no shares.
    skipped: tuple[int, ...] = ()

    heads = Mean()
    mlps = Mean()
    #: (layers, positions), with the prompts aligned at their ends.
    residual = MeanFromEnd()
    #: (layers,): the residual stream at tokens that every pair has, wherever they stand.
    first_changed = Mean(lambda item: item.residual[:, item.changed[0]])
    last_changed = Mean(lambda item: item.residual[:, item.changed[-1]])
    last = Mean(lambda item: item.residual[:, -1])
    clean_difference = Mean()
    corrupted_difference = Mean()

    def __post_init__(self) -> None:
        super().__post_init__()
        alike = len({(item.heads.shape, item.exact) for item in self.items}) == 1
        self._require(alike and all(item.changed for item in self.items), "its items must be of one model and method")

    def _prompt_of(self, item: Patching) -> Hashable:
        return item.clean, item.corrupted

    def page(self) -> Page:
        heads = self.heads
        layer, head = np.unravel_index(heads.argmax(), heads.shape)
        title = f"Of the heads, {layer}.{head} restores most on average: {heads.max():.0%}"
        title = title if heads.max() > 0 else "On average, no single head restores the answer"
        subtitle = (
            f"Over {len(self._repeats):,} pairs of prompts, the change moves the mean logit difference of "
            f"{self._versus} from {number(self.clean_difference, signed=True)} "
            f"to {number(self.corrupted_difference, signed=True)}."
        )
        title += "" if self.items[0].exact else ", by estimate"
        return Page(title, tuple(self._blocks()), label(self.items[0].model, 100), subtitle + self._answers_begun)

    def _blocks(self) -> Iterator[Block]:
        heads, residual = self.samples("heads"), self.residual
        if not self.items[0].exact:
            yield estimates_verdict([test for item in self.items for test in item.tests()])
        if self.heads.max() > 0:
            yield top_head_verdict(heads)
        gaps = np.abs(self.samples("clean_difference") - self.samples("corrupted_difference"))
        if small := int((gaps < _SMALL_GAP * gaps.mean()).sum()):
            reason = f"In {count(small, 'pair')}, the change moves the answer under a tenth as far as on average."
            yield Verdict("caution", "Some shares are of very little", f"{reason} Such shares can swamp a mean.")
        names = [f"head {layer}.{head}" for layer, head in np.ndindex(heads.shape[1:])]
        names += [f"MLP {layer}" for layer in range(len(residual))]
        bars = mean_bars(names, np.hstack([heads.reshape(len(heads), -1), self.samples("mlps")]), "{:+.0%}".format)
        largest = tuple(sorted(bars, key=lambda bar: -abs(bar.value))[:8])
        caption = f"{INTERVALS} A hollow bar's interval holds zero. Layer.head, from 0."
        yield Bars(largest, SIDES, AXIS, title="Heads and MLPs", caption=caption, half=True)
        places = dict(_PLACES)
        if all(len(item.changed) == 1 for item in self.items):
            places = {"first_changed": "changed token", "last": places["last"]}
        lines = tuple(Line(text, getattr(self, name), band=self.interval(name)) for name, text in places.items())
        yield Plot(np.arange(len(residual)), lines, "layer", AXIS, title="Where the answer travels", half=True)
        yield layer_heat_map(self.heads, "head", SIDES, AXIS, title="Every head's mean", half=True)
        shown = residual[:, -128:]
        caption = "The prompts are aligned at their ends: −1 is the last token."
        labels = tuple(f"−{back}" for back in range(shown.shape[1], 0, -1))
        options = {"title": "The residual stream", "caption": caption, "column_labels": labels, "half": True}
        yield layer_heat_map(shown, "position", SIDES, AXIS, **options)
        yield self._prompt_table(("answer", "clean", "corrupted"), _row)
        notes = ["Each activation is copied alone. Parts work together, so shares need not sum to one."]
        if self.skipped:
            notes.append(f"Left out: {count(len(self.skipped), 'pair')} whose change does not move the answer.")
        yield Prose(self._notes(*notes), title="Good to know")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each activation. `index` is the head or, in the residual stream, the position: -1 is the last."""
        kinds = {"residual": "residual", "heads": "head", "mlps": "mlp"} | {name: name for name in _PLACES}
        rows = []
        for name, kind in kinds.items():
            means = getattr(self, name).reshape(len(self.items[0].mlps), -1)
            low, high = self.interval(name).reshape(2, *means.shape)
            first = -means.shape[1] if kind == "residual" else 0
            rows += [
                (kind, layer, first + i, mean, low[layer, i], high[layer, i])
                for (layer, i), mean in np.ndenumerate(means)
            ]
        return data_frame(rows, columns=["kind", "layer", "index", "effect", "low", "high"])


def _row(item: Patching) -> tuple[str, ...]:
    differences = (number(value, signed=True) for value in (item.clean_difference, item.corrupted_difference))
    return "".join(item.clean), visible(item.aim.token), *differences
