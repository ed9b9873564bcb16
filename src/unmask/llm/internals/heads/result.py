"""Direct logit attribution to each head and MLP."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.result import Result, data_frame
from unmask.llm.internals.target_token import TargetToken
from unmask.report.blocks import Bar, Bars, Page
from unmask.report.tokens import layer_heat_map, token
from unmask.report.words import aligned, label, number, percent

if TYPE_CHECKING:
    import pandas as pd

SIDES = "against the answer", "for the answer"


@dataclass(frozen=True, eq=False, repr=False)
class Heads(Result):
    """In logits. `values`, `mlps`, `embeddings` and `biases` add up to `difference`."""

    prompt: str
    aim: TargetToken
    values: np.ndarray  # (layers, heads)
    mlps: np.ndarray  # (layers,)
    embeddings: float
    #: Those of the heads' projections, the norms and the unembedding. An MLP's value includes its own.
    biases: float
    difference: float
    probability: float
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.mlps), self.values.shape[-1]), "values")
        self._require_shape((len(self.mlps),), "mlps")

    def page(self) -> Page:
        layer, head = np.unravel_index(self.values.argmax(), self.values.shape)
        title = (
            f"Head {layer}.{head} has the largest positive direct effect for"
            if self.values.max() > 0
            else "No head directly favours"
        )
        subtitle = (
            f"{self.aim.after(self.prompt)} the model gives {token(self.aim.token)} {percent(self.probability)}. "
            f"The logit difference is {number(self.difference, signed=True)}."
        )
        parts = [(f"head {layer}.{head}", value) for (layer, head), value in np.ndenumerate(self.values)]
        parts += [(f"MLP {layer}", value) for layer, value in enumerate(self.mlps)]
        sums = [("all heads", self.values.sum()), ("all MLPs", self.mlps.sum())]
        sums += [("embeddings", self.embeddings), ("biases", self.biases)]
        total = f"Together {number(sum(value for _, value in sums), signed=True)}; "
        total += f"the model's own output gives {number(self.difference, signed=True)}."
        largest = _bars(sorted(parts, key=lambda part: -abs(part[1]))[:10])
        blocks = (
            Bars(largest, SIDES, "logits", title="The largest parts", caption="Layer.head, from 0.", half=True),
            Bars(_bars(sums), SIDES, "logits", rest=total, title="How it adds up", half=True),
            layer_heat_map(self.values, "head", SIDES, "logits", title="Every head"),
            *self.aim.notes("These are direct effects. A head that works through later layers shows only in patch."),
        )
        return Page(f"{title} {self.aim.versus}", blocks, label(self.model, 100), subtitle)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each part, so that the values add up to the difference."""
        rows: list[tuple[object, ...]] = [("head", *place, value) for place, value in np.ndenumerate(self.values)]
        rows += [("mlp", layer, None, value) for layer, value in enumerate(self.mlps)]
        rows += [("embeddings", None, None, self.embeddings), ("biases", None, None, self.biases)]
        columns = dict(zip(("part", "layer", "head", "value"), zip(*rows, strict=True), strict=True))
        return data_frame(columns).astype({"layer": "Int64", "head": "Int64"})


def _bars(parts: list[tuple[str, float]]) -> tuple[Bar, ...]:
    peak = max(abs(value) for _, value in parts)
    return tuple(Bar(name, value, aligned(value, peak)) for name, value in parts)
