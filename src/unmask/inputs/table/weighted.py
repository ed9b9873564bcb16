"""A background whose rows have weights, such as `shap.kmeans` gives, as rows that repeat."""

from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError

MOST_ROWS = 20_000


def is_weighted(data: Any) -> bool:
    return all(
        hasattr(type(data), name) or name in getattr(data, "__dict__", ()) for name in ("weights", "group_names")
    )


def repeated_rows(summary: Any) -> pd.DataFrame:
    """The fewest rows that keep the weights exactly, as weights that were counts allow; or else `MOST_ROWS`."""
    rows, weights = np.asarray(summary.data), np.asarray(summary.weights, dtype=float)
    if weights.shape != rows.shape[:1] or not (np.isfinite(weights).all() and weights.min() >= 0 < weights.sum()):
        raise InputError("The background needs a weight of zero or more for each of its rows.")
    totals = np.arange(1, MOST_ROWS + 1)
    for share in (shares := weights / weights.sum()):
        totals = totals[np.abs(totals * share - np.rint(totals * share)) < 1e-7]
    counts = np.diff(np.rint(np.r_[0, shares.cumsum()] * totals.min(initial=MOST_ROWS))).astype(int)
    names = list(summary.group_names)
    numbered = names == list(map(str, range(rows.shape[1]))) or len(names) != rows.shape[1]
    return pd.DataFrame(rows.repeat(counts, axis=0), columns=None if numbered else names)
