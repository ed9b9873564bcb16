"""How far a distribution moved between two samples."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

_EMPTY_BIN = 1e-4  # the share that stands in for none, whose logarithm is infinite


class Shift(NamedTuple):
    #: The population stability index.
    psi: float
    #: Of Pearson's test that both samples have one distribution over the bins.
    p_value: float


def decile_edges(before: np.ndarray) -> np.ndarray:
    """Each bin includes its upper edge. A smallest or largest value that fills a decile gets a bin of its own.

    Where one value fills all the deciles, as 0 does in a column of arrears, the others are cut at their quartiles.
    """
    known = before[~np.isnan(before)]
    if not len(known):
        return np.zeros(0)
    edges = np.quantile(known, np.arange(1, 10) / 10)
    ends = edges[(edges == known.min()) | (edges == known.max())]
    if edges[0] == edges[-1] and len(others := known[known != edges[0]]):
        edges, ends = np.r_[edges, np.quantile(others, [0.25, 0.5, 0.75], method="lower")], edges
    return np.unique(np.r_[edges, np.nextafter(ends, -np.inf)])


def bins_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Missing values go in the last of `len(edges) + 2` bins."""
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))


def shift(counts: np.ndarray) -> Shift:
    """From the (2, bins) counts of the two samples."""
    counts = counts[:, counts.any(axis=0)]
    sizes = counts.sum(axis=1, keepdims=True)
    before, after = np.where(counts > 0, counts / sizes, np.minimum(_EMPTY_BIN, 0.5 / sizes.max()))
    expected = sizes * counts.sum(axis=0) / sizes.sum()
    surprise = np.sum(np.maximum(np.abs(counts - expected) - 0.5, 0) ** 2 / expected)  # Yates's, for thin bins
    psi = np.sum((after - before) * np.log(after / before))
    return Shift(float(psi), float(chdtrc(max(counts.shape[1] - 1, 1), surprise)))
