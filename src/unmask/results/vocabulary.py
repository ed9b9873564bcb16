"""Add up the values of each word over many inputs."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from unmask.results.explanation import Explanation


class Vocabulary:
    """Spellings that differ only in letter case are one word, and so are a word's uses within an input.

    In source code letter case matters, so there they stay apart.
    """

    def __init__(self, items: Sequence[Explanation]) -> None:
        names: dict[str, str] = {}
        uses: dict[str, list[float]] = defaultdict(list)
        for e in items:
            own: dict[str, float] = defaultdict(float)
            kinds = e.graph.kinds if e.graph and e.text is None else None  # a graph's parts are counted by kind
            verbatim = kinds or e.language
            for part, value in zip(kinds or e.parts, e.values.tolist(), strict=True):
                word = part if kinds else part.strip() or part
                names.setdefault(key := word if verbatim else word.casefold(), word if verbatim else word.lower())
                own[key] += value
            for key, value in own.items():
                uses[key].append(value)
        self.names = [names[key] for key in uses]
        #: For each word: the inputs that hold it, and the sum over those of its value and of its absolute value.
        self.inputs = np.array([len(values) for values in uses.values()])
        self.totals = np.array([sum(values) for values in uses.values()])
        self.sizes = np.array([sum(map(abs, values)) for values in uses.values()])
