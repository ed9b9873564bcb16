"""What the pages about a model's inside share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from unmask.core.fields import freeze
from unmask.core.result import Result
from unmask.report.blocks import HeatMap, Prose
from unmask.report.scales import shrink
from unmask.report.words import count, label, name, printable

if TYPE_CHECKING:
    import pandas as pd


def visible(token: str, most: int = 24) -> str:
    """A token on one line, with its blank space spelled out."""
    marked = printable(token.translate({32: "␣", 10: "↵", 9: "⇥"}))
    return label("".join(ascii(own)[1:-1] if own.isspace() else own for own in marked), most)


def token(text: str) -> str:
    return name(visible(text))


def ending(prompt: str) -> str:
    """Blank space at the very end is spelled out, since it decides what follows."""
    words = prompt[-70:].rstrip(" \t")
    blank = prompt[-70:][len(words) :].translate({32: "␣", 9: "⇥"})
    return "“" + name("…" * (len(prompt) > 70) + words.replace("\n", "↵") + blank) + "”"


def frame(columns: dict[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)


def by_layer(cells: np.ndarray, across: str, sides: tuple[str, str], axis: str, **options: Any) -> HeatMap:
    axes = ("layer", len(cells)), (across, cells.shape[1])
    return HeatMap(shrink(cells, (128, 128)), *axes, float(np.abs(cells).max()), sides, axis, **options)


@dataclass(frozen=True, eq=False, repr=False)
class View(Result):
    def _shaped(self, shape: tuple[int, ...], *names: str) -> None:
        for own in names:
            value = getattr(self, own)
            sound = value.shape == shape and value.size and np.isfinite(value).all()
            self._require(sound, f"{own} must hold finite numbers in the shape {shape}")


@dataclass(frozen=True)
class Aim:
    """The token that is followed, and the one that it is compared with; None for the mean logit."""

    token: str
    foil: str | None
    #: The whole answer, the token's place in it, and its length in tokens.
    answer: str
    place: int
    length: int

    def __post_init__(self) -> None:
        freeze(self)

    @property
    def versus(self) -> str:
        return f"{token(self.token)} over {'the average token' if self.foil is None else token(self.foil)}"

    def after(self, prompt: str) -> str:
        """What the model has read when it comes to the token."""
        return f"After {ending(prompt)}" + (f" and {count(self.place, 'token')} of the answer" if self.place else "")

    def notes(self, *more: str) -> list[Prose]:
        part = f"{name(self.answer)} has {self.length} tokens. Only number {self.place + 1} is followed here."
        return [Prose((*[part] * (self.length > 1), *more), title="Good to know")]
