"""Lay a small graph out on a plane, so that distances there follow those along its edges."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

_ROUNDS = 200


def graph_layout(size: int, links: np.ndarray) -> np.ndarray:
    """(nodes, 2) places in which an edge is about one long, widest from left to right. It minimises stress."""
    if size == 1:
        return np.zeros((1, 2))
    ends = links.astype(np.int32).T
    wanted = shortest_path(coo_array((np.ones(len(links)), tuple(ends)), (size, size)).tocsr(), directed=False)
    apart = np.isinf(wanted)
    wanted[apart] = max(1.5, 0.7 * wanted[~apart].max() + 1, 0.4 * size**0.5)
    weights = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    squares = wanted**2 - (wanted**2).mean(0)
    sizes, axes = np.linalg.eigh((squares.mean(1, keepdims=True) - squares) / 2)
    places = axes[:, -2:] * np.sqrt(np.abs(sizes[-2:])) + np.random.default_rng(0).normal(0, 0.1, (size, 2))
    solve = np.linalg.pinv(np.diag(weights.sum(1)) - weights)
    for _ in range(_ROUNDS):
        pulls = weights * wanted / np.maximum(np.linalg.norm(places[:, None] - places, axis=2), 1e-9)
        places = solve @ (pulls.sum(1, keepdims=True) * places - pulls @ places)
    return places @ np.linalg.svd(places, full_matrices=False)[2].T
