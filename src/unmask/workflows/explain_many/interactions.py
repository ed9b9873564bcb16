"""The strongest interactions over a data set."""

from typing import Any

import numpy as np

_MOST = 20


def strongest_pairs(interactions: np.ndarray) -> dict[str, Any]:
    """From (inputs, parts, parts) to the fields of an Explanations. What is rounding noise is no interaction."""
    sizes = sum(np.abs(chunk).sum(axis=0) for chunk in np.array_split(interactions, 1 + interactions.size // 2**22))
    whole = 2 * np.triu(sizes, 1) / len(interactions)
    top = np.argsort(-whole, axis=None, kind="stable")[:_MOST]
    floor = 1e-6 * np.max(sizes) / len(interactions)
    pairs = [
        (i, j, whole[i, j]) for i, j in zip(*np.unravel_index(top, whole.shape), strict=True) if whole[i, j] > floor
    ]
    return {"pairs": tuple(pairs), "pair_rows": len(interactions)}
