"""Lay points of many dimensions out on a plane."""

import numpy as np


def project_to_plane(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """(points, 2) places whose distances match the vectors' (SMACOF), and the share of squared distance they miss."""
    centred = vectors.astype(float) - vectors.mean(0)
    wanted = _distances(centred)
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    places = (left * sizes)[:, :2]
    for _step in range(200):
        pulls = wanted / np.maximum(_distances(places), 1e-12)
        places = (pulls[..., None] * (places[:, None] - places)).mean(1)
    return places, float(((wanted - _distances(places)) ** 2).sum() / max((wanted**2).sum(), 1e-24))


def _distances(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[:, None] - points, axis=-1)
