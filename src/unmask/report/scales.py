"""The colours and axes that every renderer shares."""

import math
from dataclasses import dataclass

import numpy as np

# Blue and orange stay apart under every common kind of colour blindness.
POSITIVE = "#2a72d4"
NEGATIVE = "#dd6b10"
NEUTRAL = "#66717f"
#: From low to high amounts. They darken steadily, show on light and dark paper, and take neither side's colour.
SHADES = ("#e6bb0a", "#8dbd45", "#27a391", "#6672c4", "#8a34b8")
UNSHADED = "#8f98a6"
LEVELS = {"good": "#0b7a63", "caution": "#946200", "bad": "#c0262d", "unknown": "#566070"}

#: Below this share of the peak, a colour is too faint to see and so needs no mark of its sign.
FAINT = 0.04
#: From this share of the peak, a value gets a sign where there may be no colour.
MARKED = 0.15
_LARGE = ((1e9, "B"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: np.ndarray, margin: float = 0.05) -> "Axis":
        low, high = float(np.min(values)), float(np.max(values))
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-290):
            pad = max(abs(low) / 10, 1.0)
            return cls(low - pad, high + pad)
        return cls(low - margin * (high - low), high + margin * (high - low))

    def place(self, value: float) -> float:
        """Where a value lies, from 0 to 100."""
        return round(100 * ((float(value) - self.low) / (self.high - self.low)), 2)

    def places(self, values: np.ndarray) -> np.ndarray:
        """As `place`, for an array and without rounding."""
        return 100 * ((values - self.low) / (self.high - self.low))

    def ticks(self, most: int = 5, whole: bool = False) -> list[tuple[float, str]]:
        """Round values along the axis: the place and the label of each."""
        rough = max((self.high - self.low) / most, 1.0 if whole else 1e-300)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        size, suffix = next((unit for unit in _LARGE if unit[0] <= step < 1e12), (1, ""))
        return [(self.place(i * step), f"{i * step / size:,.11g}{suffix if i else ''}") for i in steps]


def sign_colour(value: float) -> str:
    return NEGATIVE if value < 0 else POSITIVE


def strongest(values: np.ndarray, axis: int) -> np.ndarray:
    """Drop an axis, keeping the value farthest from zero. Unlike a sum, this stays on the values' scale."""
    return np.take_along_axis(values, np.abs(values).argmax(axis, keepdims=True), axis).squeeze(axis)


def shrink(cells: np.ndarray, most: tuple[int, int]) -> np.ndarray:
    """Pool a grid down to at most `most` rows and columns, keeping the strongest value of each block."""
    for axis, size in enumerate(most):
        if (length := cells.shape[axis]) > size:
            blocks = np.split(cells, np.arange(1, size) * length // size, axis)
            cells = np.stack([strongest(block, axis) for block in blocks], axis)
    return cells
