"""Find, for each input, a copy or near copy of it among others. Each function gives its position there, or -1."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import cKDTree

_CLOSE = 0.05  # standard deviations within which two numbers count as the same
_TREE_COLUMNS, _COMMON_PHRASE, _BLOCK = 24, 50, 2**23


def near_duplicate_rows(queries: np.ndarray, others: np.ndarray, numeric: np.ndarray) -> np.ndarray:
    """Rows that agree closely in every column, or exactly in all but one, and on too much for that to be chance.

    The surprise of a match is the sum over its columns of -log2(share of `others` that match as well). Columns depend
    on one another, so it must reach twice the bits that it takes to name one of the others, or three times if a
    column differs. Categories are whole numbers.
    """
    both = pd.DataFrame(np.vstack([queries, others])).replace([np.inf, -np.inf], np.nan)
    steps = np.where(numeric, _CLOSE * both.std().fillna(0).to_numpy(), 0)
    cells = (both - both.min()).div(np.where(steps > 0, steps, 0.1)).fillna(-10).to_numpy()
    queries, others = cells[: len(queries)], cells[len(queries) :]
    ordered, needed = np.sort(others, axis=0), max(np.log2(len(others)), 10)

    def surprise(radius: float) -> np.ndarray:
        near = [
            np.searchsorted(column, values + radius, "right") - np.searchsorted(column, values - radius, "left")
            for column, values in zip(ordered.T, queries.T, strict=True)
        ]
        return np.log2(len(others) / np.maximum(np.transpose(near), 1))

    exact, loose = surprise(0), surprise(1)
    informative = np.argsort(-loose.mean(axis=0))[:_TREE_COLUMNS]
    distinct, positions = np.unique(others[:, informative], axis=0, return_index=True)
    distance, nearest = cKDTree(distinct).query(queries[:, informative], p=np.inf, distance_upper_bound=1)
    nearest = positions[np.where(np.isfinite(distance), nearest, 0)]
    gaps = np.abs(queries - others[nearest])
    close = (gaps <= 1).all(axis=1) & (np.where(gaps == 0, exact, loose).sum(axis=1) >= 2 * needed)
    matches = np.where(close, nearest, -1)

    hashes = np.column_stack([pd.util.hash_array(pd.util.hash_array(c) + np.uint64(i)) for i, c in enumerate(cells.T)])
    whole, total = hashes.sum(axis=1), exact.sum(axis=1)
    for column in range(queries.shape[1]):
        if len(rows := np.flatnonzero((matches < 0) & (total - exact[:, column] >= 3 * needed))):
            rest = whole - hashes[:, column]
            matches[rows] = _look_up(rest[rows], rest[len(queries) :])
    return matches


def _look_up(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    distinct, positions = np.unique(among, return_index=True)
    spots = np.searchsorted(distinct, keys).clip(max=len(distinct) - 1)
    return np.where(distinct[spots] == keys, positions[spots], -1)


def near_duplicate_texts(queries: list[list[str]], others: list[list[str]]) -> np.ndarray:
    """Lists of words that are equal, or that share 80% of their words and half their pairs of words.

    One or two words are equal by chance too often to count.
    """
    from sklearn.feature_extraction import FeatureHasher

    def pairs(words: list[str]) -> set[str]:
        return {f"{first} {second}" for first, second in pairwise(words)}

    def overlap(first: set[str], second: set[str]) -> float:
        return len(first & second) / max(len(first), len(second))

    positions = {tuple(words): position for position, words in enumerate(others)}
    matches = np.array([positions.get(tuple(words), -1) if len(words) > 2 else -1 for words in queries])
    hasher = FeatureHasher(2**22, input_type="string", alternate_sign=False, dtype=np.float32)
    query_vectors, other_vectors = (hasher.transform(map(pairs, texts)) for texts in (queries, others))
    rare = (
        np.bincount(other_vectors.indices, minlength=other_vectors.shape[1]) <= _COMMON_PHRASE
    )  # keeps the product sparse
    other_vectors.data *= rare[other_vectors.indices]
    other_vectors.eliminate_zeros()
    index = sparse.csr_matrix(other_vectors.T)
    for start in range(0, len(queries), 256):
        best = np.ravel((query_vectors[start : start + 256] @ index).argmax(axis=1))
        for row, position in enumerate(best.tolist(), start):
            first, second = queries[row], others[position]
            alike = matches[row] < 0 and len(first) >= 5 and overlap(set(first), set(second)) >= 0.8
            if alike and overlap(pairs(first), pairs(second)) >= 0.5:
                matches[row] = position
    return matches


def near_duplicate_images(queries: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Thumbnails that correlate above 0.97, mirrored or not, and lie far closer than the fifth nearest does.

    The second rule spares plain pictures, such as a handwritten 1, that all look alike.
    """

    def unit(pictures: np.ndarray) -> np.ndarray:
        flat = pictures.reshape(len(pictures), -1).astype(np.float32)
        flat -= flat.mean(axis=1, keepdims=True)
        return flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-6)

    matches, other_vectors = np.full(len(queries), -1), unit(others)
    rank, step = min(5, len(others)), max(1, _BLOCK // len(others))
    for query_vectors in (unit(queries[..., ::-1]), unit(queries)):
        for start in range(0, len(queries), step):
            distances = 1 - query_vectors[start : start + step] @ other_vectors.T
            nearest, usual = distances.min(axis=1), np.partition(distances, rank - 1, axis=1)[:, rank - 1]
            close = (nearest < 1e-5) | (nearest < np.minimum(0.03, 0.08 * usual))
            matches[start : start + step][close] = distances.argmin(axis=1)[close]
    return matches
