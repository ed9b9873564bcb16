"""Add up the values of each word over many inputs, and tell which words stand out from noise."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from unmask.workflows.explain.result import Explanation

#: A word is slight if its mean size where it occurs is under this share of an input's strongest word, on average.
_SLIGHT = 0.2
#: A word has a direction if its net effect is at least this share of its whole effect.
_ONE_SIDED = 0.6


class Vocabulary:
    """Spellings that differ only in letter case are one word, and so are a word's uses within an input.

    In source code letter case matters, so there they stay apart.
    """

    def __init__(self, items: Sequence[Explanation]) -> None:
        self.names: list[str] = []
        positions: dict[str, int] = {}
        words, values, variances = [], [], []  # for each input, one of each a distinct word
        for e in items:
            kinds = e.graph.kinds if e.graph and e.text is None else None  # a graph's parts are counted by kind
            verbatim, codes = kinds or e.language, []
            for part in kinds or e.parts:
                word = part if kinds else part.strip() or part
                codes.append(positions.setdefault(word if verbatim else word.casefold(), len(positions)))
                if len(positions) > len(self.names):
                    self.names.append(word if verbatim else word.lower())
            distinct, uses = np.unique(codes, return_inverse=True)
            words.append(distinct)
            values.append(np.bincount(uses, e.values))
            variances.append(np.zeros(len(distinct)) if e.errors is None else np.bincount(uses, e.errors**2))
        self._strongest = np.mean([np.abs(row).max() for row in values])
        word_of, value_of = np.concatenate(words), np.concatenate(values)
        #: For each word: the inputs that hold it, and the sum over those of its value and of its absolute value.
        self.inputs = np.bincount(word_of)
        self.totals, self.sizes = np.bincount(word_of, value_of), np.bincount(word_of, np.abs(value_of))
        self._variances = np.bincount(word_of, np.concatenate(variances))
        # How a word's value varies from input to input, pooled over the words, since most are seen only a few times.
        deviations = value_of - (self.totals / self.inputs)[word_of]
        self._scatter = deviations @ deviations / max(len(word_of) - len(self.names), 1)
        self._z = -ndtri(0.005 / len(self.names))  # the largest of many noisy totals always looks real

    def sizeable(self) -> np.ndarray:
        """Marks the words whose effect, in either direction, is neither slight nor the estimates' noise."""
        noise = np.sqrt(self._variances) * (0.8 * (np.sqrt(self.inputs) - 1) + self._z)
        return np.asarray((self.sizes > noise) & (self.sizes >= _SLIGHT * self._strongest * self.inputs))

    def directions(self) -> np.ndarray:
        """For each word, 1 or -1 if it is sizeable and pushes that way beyond chance, and otherwise 0."""
        noise = self._z * np.sqrt(np.maximum(self._variances, self.inputs * self._scatter))
        steady = np.abs(self.totals) > np.maximum(noise, _ONE_SIDED * self.sizes)
        return np.asarray(np.sign(self.totals) * (steady & self.sizeable()))
