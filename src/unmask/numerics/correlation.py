"""Find the pairs of columns, of numbers or of categories, that go closely together in a sample of rows.

Each column becomes a block of centred vectors: its ranks, or an indicator for each category. The squared products of
two blocks add up to Spearman's rho², the correlation ratio or chi² / rows, and times the rows are chi² by chance.
"""

import numpy as np
from scipy.special import chdtrc

STRONG = 0.8
_FALSE_ALARMS = 0.001  # the chance of any pair in a table of independent columns
_FEWEST = 5  # rows in which a column departs from its usual value; fewer can coincide by luck
_LEVELS = 32
_BLOCK = 64  # columns at a time


def correlated_pairs(ranks: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(pairs, 2) positions, which count the columns of `ranks` and then those of `codes`.

    Both are (rows, columns). A rank may be NaN; codes count from 0.
    """
    blocks = [_indicators(column) for column in codes.T]
    vectors = np.hstack([_standardise(ranks), *blocks], dtype=np.float32)
    widths = np.array([1] * ranks.shape[1] + [block.shape[1] for block in blocks])
    edges, freedom, size = np.r_[0, widths.cumsum()], np.maximum(widths - 1, 1), len(widths)
    present = np.hstack([~np.isnan(ranks), np.ones(codes.shape)])
    counts = present.sum(axis=0)
    pairs = []
    for start in range(0, size, _BLOCK):
        stop = min(start + _BLOCK, size)
        squares = (vectors[:, edges[start] : edges[stop]].T @ vectors) ** 2
        squares = np.add.reduceat(np.add.reduceat(squares, edges[start:stop] - edges[start]), edges[:-1], axis=1)
        shared = np.maximum(present[:, start:stop].T @ present, 2)
        most, degrees = np.minimum.outer(freedom[start:stop], freedom), np.outer(freedom[start:stop], freedom)
        squares = np.minimum(squares * np.outer(counts[start:stop], counts) / shared**2, most)
        chance = degrees / (shared - 1)
        i, j = np.nonzero(np.triu(squares - chance >= STRONG**2 * (most - chance), start + 1))
        tails = chdtrc(degrees[i, j], (shared[i, j] - 1) * squares[i, j])
        pairs.append(np.column_stack([start + i, j])[tails * size * (size - 1) / 2 < _FALSE_ALARMS])
    return np.vstack(pairs)


def _standardise(ranks: np.ndarray) -> np.ndarray:
    """Columns of length one, or of zeros if they hardly vary."""
    present = ~np.isnan(ranks)
    counts = present.sum(axis=0)
    medians = np.sort(ranks, axis=0)[counts // 2, np.arange(ranks.shape[1])]
    varies = (present & (ranks != medians)).sum(axis=0) >= _FEWEST
    centred = np.where(present & varies, ranks - (counts + 1) / 2, 0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)


def _indicators(codes: np.ndarray) -> np.ndarray:
    """(rows, categories). Categories with one row, and all but the commonest of very many, count as one."""
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:_LEVELS]
    hot = codes[:, None] == common[counts[common] > 1]
    hot = np.column_stack([hot, ~hot.any(axis=1)])
    counts = hot.sum(axis=0)
    if len(codes) - counts.max() < _FEWEST:
        return np.zeros((len(codes), 1))
    hot, counts = hot[:, counts > 0], counts[counts > 0]
    return (hot - counts / len(codes)) / np.sqrt(counts)
