"""Two-dimensional layouts that preserve distances, by stress majorisation (SMACOF)."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist, squareform

_ITERATIONS = 200


def project_to_plane(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """(points, 2) positions whose distances match the vectors', and the share of squared distance that they miss."""
    from sklearn.manifold import smacof

    centred = vectors.astype(float) - vectors.mean(0)
    distances = pdist(centred)
    if not distances.any():
        return np.zeros((len(vectors), 2)), 0.0
    left, singular, _ = np.linalg.svd(centred, full_matrices=False)
    start = (left * singular)[:, :2]
    positions = smacof(squareform(distances), init=start, n_init=1, max_iter=_ITERATIONS, eps=0, random_state=0)[0]
    return positions, float(np.sum((distances - pdist(positions)) ** 2) / np.sum(distances**2))


def graph_layout(size: int, links: np.ndarray) -> np.ndarray:
    """(nodes, 2) positions in which an edge is about one unit long, widest from left to right.

    Each pair is weighted by its inverse squared distance. scikit-learn's SMACOF takes no weights, and without them
    rings collapse and leaves overlap.
    """
    if size == 1:
        return np.zeros((1, 2))
    adjacency = coo_array((np.ones(len(links)), tuple(links.astype(np.int32).T)), (size, size))
    distances = shortest_path(adjacency.tocsr(), directed=False)
    apart = np.isinf(distances)
    distances[apart] = max(1.5, 0.7 * distances[~apart].max() + 1, 0.4 * size**0.5)

    # Start from classical scaling, with noise to part nodes that have the same neighbours.
    squares = distances**2 - (distances**2).mean(0)
    variances, axes = np.linalg.eigh((squares.mean(1, keepdims=True) - squares) / 2)
    positions = axes[:, -2:] * np.sqrt(np.abs(variances[-2:])) + np.random.default_rng(0).normal(0, 0.1, (size, 2))

    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    inverse_laplacian = np.linalg.pinv(np.diag(weights.sum(1)) - weights)
    for _ in range(_ITERATIONS):
        ratios = weights * distances / np.maximum(cdist(positions, positions), 1e-9)
        positions = inverse_laplacian @ (ratios.sum(1, keepdims=True) * positions - ratios @ positions)
    return positions @ np.linalg.svd(positions, full_matrices=False)[2].T
