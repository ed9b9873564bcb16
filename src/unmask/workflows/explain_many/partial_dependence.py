"""What the model does when one part alone is changed. Every sentence on a part's direction rests on this."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from unmask.core.fields import Record

#: A trend is neither measured nor put into words on fewer inputs.
FEWEST_INPUTS = 20
#: A column with no more distinct numbers is treated as categories, of which the strongest few are shown.
FEW_NUMBERS, MOST_CATEGORIES = 5, 8
_CONTRARY = 0.2  # the share of the inputs that may go against a trend
_LEVEL = 0.15  # means that are this close, as a share of their range, count as level


@dataclass(frozen=True, eq=False)
class PartialDependence(Record):
    part: int
    #: The position in `labels` of the class or output; None without labels.
    target: int | None
    #: The values that the part was given, coded as in `data`, rising.
    grid: np.ndarray
    #: (sampled inputs, grid): the model's output for each input with each of those values.
    outputs: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.outputs.mean(axis=0)

    def is_clear(self, smallest: float) -> bool:
        """Whether the highest mean is above the lowest by over `smallest`, beyond noise, and for most inputs."""
        rises = self.outputs[:, self.means.argmax()] - self.outputs[:, self.means.argmin()]
        pairs = len(self.grid) * (len(self.grid) - 1)  # the widest of all gaps was chosen
        noise = -stdtrit(len(rises) - 1, 0.01 / pairs) * rises.std(ddof=1) / np.sqrt(len(rises))
        return bool(rises.mean() > max(noise, smallest) and np.mean(rises < -0.01 * rises.mean()) <= _CONTRARY)

    def direction(self) -> int:
        """1 if the mean rises along the grid, -1 if it falls, and 0 if it turns."""
        for sign in (1, -1):
            means = sign * self.means
            if (np.maximum.accumulate(means) - means).max() < _LEVEL * np.ptp(means):
                return sign
        return 0

    def extremes(self, sign: int) -> np.ndarray:
        """Marks the grid's highest mean (1) or its lowest (-1), and all that cannot be told from it."""
        gaps = sign * (self.outputs[:, [(sign * self.means).argmax()]] - self.outputs)
        noise = 2 * gaps.std(axis=0, ddof=1) / np.sqrt(len(gaps))
        return np.asarray(gaps.mean(axis=0) <= np.maximum(noise, _LEVEL * np.ptp(self.means)))


def main_categories(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The codes whose inputs have the most effect in total, strongest first."""
    return np.argsort(-np.bincount(codes, np.abs(values)), kind="stable")[:MOST_CATEGORIES]
