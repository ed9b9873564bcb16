"""The input that a class or a unit responds to most."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import Raster
from unmask.core.result import Result
from unmask.report.blocks import Bar, Bars, Block, HeatMap, Page, Picture, Plot, Prose
from unmask.report.scales import shrink
from unmask.report.words import label, name, number, percent
from unmask.workflows.explain.narration import class_name
from unmask.workflows.explain.page import settings_table
from unmask.workflows.explain.result import Label

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Visualization(Result):
    """An input that was made to raise one score of a model."""

    #: The array as the model takes it, without a batch axis, and the same as (height, width, 3) bytes if it is one.
    input: np.ndarray
    picture: Raster | None
    #: The class or output; or else the layer, and the unit in it.
    target: Label | None
    layer: str | None
    unit: int | None
    #: The model's own score for `input`, and for the blank that the search started from.
    score: float
    start: float
    #: "logit", "log-odds", "output" or "activation".
    scale: str
    #: The score at each step, on the warped copy that the step was taken on.
    curve: np.ndarray
    seed: int
    model: str
    #: For a classifier, what it answers for `input`, and the probabilities of the target and the likeliest classes.
    prediction: Label | None = None
    probabilities: tuple[tuple[Label, float], ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.input.size and np.isfinite(self.input).all(), "input must hold finite numbers")
        self._require(self.curve.ndim == 1 and len(self.curve), "curve must hold one number a step")
        self._require(np.isfinite(self.curve).all(), "curve must be finite")
        if self.picture is not None:
            self._require((self.picture.shape[2:], self.picture.dtype) == ((3,), np.uint8), "picture must be in RGB")

    @property
    def _subject(self) -> str:
        if self.layer is not None:
            return f"unit {self.unit} of {name(self.layer or 'the model')}"
        if self.target is None:
            return "the output"
        return class_name(self.target) if self.prediction is not None else f"output {name(self.target)}"

    def page(self) -> Page:
        title = f"An input made to raise {self._subject}"
        if self.prediction is not None:
            title = f"What the model looks for in {self._subject}"
        subtitle = f"The {label(self.scale)} went from {number(self.start)} to {number(self.score)}."
        if self.target in (chances := dict(self.probabilities)):
            subtitle = f"The model gives it a probability of {percent(chances[self.target])} for the input below."
        if self.prediction is not None and self.prediction != self.target:
            subtitle += f" The search fell short: the model answers {class_name(self.prediction)}."
        elif self.score <= self.start:
            subtitle += " The search fell short: the score did not rise."
        return Page(title, tuple(self._blocks()), label(self.model, 100), subtitle)

    def _blocks(self) -> Iterator[Block]:
        caption = "It was made by following the model's gradient from a blank. The scores are for exactly this input."
        if self.picture is not None:
            yield Picture(self.picture, "The picture that the search made", caption=caption)
        else:
            grid = self.input.reshape(-1, self.input.shape[-1])
            axes = ("row", len(grid)), ("position", grid.shape[1])
            yield HeatMap(
                shrink(grid, (56, 112)), *axes, np.abs(grid).max(), ("negative", "positive"), "value", caption=caption
            )
        shown = [pair for rank, pair in enumerate(self.probabilities) if rank < 4 or pair[0] == self.target]
        if shown:
            bars = tuple(Bar(label(own, 40), p, percent(p), muted=own != self.target) for own, p in shown)
            yield Bars(bars, reach=(1.0,), title="Likeliest answers", half=True)
        steps, scale = np.arange(len(self.curve)), label(self.scale)
        yield Plot(steps, (("during the search", self.curve),), "step", scale, title="The search", half=bool(shown))
        facts = {
            "scale": self.scale,
            "score": self.score,
            "start": self.start,
            "steps": len(steps),
            "seed": str(self.seed),
        }
        yield settings_table(list(facts.items()))
        caveat = "This is one of many inputs that score highly, and no real example. Another seed gives another."
        yield Prose((caveat, *self.notes), title="Good to know")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each step of the search."""
        import pandas as pd

        return pd.DataFrame({"step": np.arange(len(self.curve)), "score": self.curve})

    def __repr__(self) -> str:
        subject = repr(self.target) if self.layer is None else f"unit {self.unit} of {self.layer!r}"
        return f"<Visualization of {label(subject)}: {label(self.scale)} {number(self.start)} to {number(self.score)}>"
