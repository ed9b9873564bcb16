"""A text with a value on each character, in a size that does not grow with the text."""

from itertools import pairwise

import numpy as np

from unmask.report.blocks import Run
from unmask.report.words import count

_LONGEST = 3000


def character_runs(text: str, values: np.ndarray, focus: int) -> tuple[Run, ...]:
    """All of a short text; of a long one, the stretch around the character `focus`."""
    start = max(0, min(focus - _LONGEST // 4, len(text) - _LONGEST))
    end = min(len(text), start + _LONGEST)
    edges = [start, *(start + 1 + np.flatnonzero(np.diff(values[start:end]))).tolist(), end]
    runs = [Run(text[a:b], float(values[a]) or None) for a, b in pairwise(edges) if a < b]
    if start:
        runs.insert(0, gap(start, "character"))
    if end < len(text):
        runs.append(gap(len(text) - end, "character"))
    return tuple(runs)


def gap(size: int, unit: str) -> Run:
    """A remark in place of `size` characters or lines that are left out."""
    return Run(count(size, f"more {unit}"), role="gap")
