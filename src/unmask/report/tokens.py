"""Show a language model's tokens, prompts and layers."""

from typing import Any

import numpy as np

from unmask.report.blocks import HeatMap
from unmask.report.scales import shrink
from unmask.report.words import label, name, printable, quote

_PROMPT_ENDING = 70  # characters


def visible(token: str, most: int = 24) -> str:
    """A token on one line, with its whitespace spelled out."""
    marked = printable(token.translate({32: "␣", 10: "↵", 9: "⇥"}))
    return label("".join(ascii(char)[1:-1] if char.isspace() else char for char in marked), most)


def token(text: str) -> str:
    """A token, marked as users' text for use in a sentence."""
    return name(visible(text))


def prompt_ending(prompt: str) -> str:
    """The end of a prompt, quoted. Trailing whitespace is spelled out, since it decides what follows."""
    ending = prompt[-_PROMPT_ENDING:]
    words = ending.rstrip(" \t")
    trailing = ending[len(words) :].translate({32: "␣", 9: "⇥"})
    ellipsis = "…" if len(prompt) > _PROMPT_ENDING else ""
    return quote(ellipsis + words.replace("\n", "↵") + trailing)


def layer_heat_map(cells: np.ndarray, across: str, sides: tuple[str, str], axis: str, **options: Any) -> HeatMap:
    """A heat map with a row for each layer. `across` names its columns."""
    axes = ("layer", len(cells)), (across, cells.shape[1])
    return HeatMap(shrink(cells, (128, 128)), *axes, float(np.abs(cells).max()), sides, axis, **options)
