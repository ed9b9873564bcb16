"""The strongest interactions over a data set."""

from typing import Any

import numpy as np

_MOST = 20


def strongest_pairs(interactions: np.ndarray) -> dict[str, Any]:
    """From (inputs, parts, parts) to the fields of an Explanations. What is rounding noise is no interaction."""
    sizes = sum(np.abs(chunk).sum(axis=0) for chunk in np.array_split(interactions, 1 + interactions.size // 2**22))
    strengths = 2 * np.triu(sizes, 1) / len(interactions)
    top = np.argsort(-strengths, axis=None, kind="stable")[:_MOST]
    floor = 1e-6 * np.max(sizes) / len(interactions)
    pairs = [
        (i, j, strengths[i, j])
        for i, j in zip(*np.unravel_index(top, strengths.shape), strict=True)
        if strengths[i, j] > floor
    ]
    return {"pairs": tuple(pairs), "pair_rows": len(interactions)}
