"""How alike two maps are."""

import numpy as np
from scipy.ndimage import uniform_filter

_WINDOW = 7


def map_similarity(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Pearson, SSIM and mean squared error, with each map scaled so that its strongest value has size 1."""
    first, second = (values.astype(float) / (np.abs(values).max() or 1) for values in (first, second))
    data_range = 2 if min(first.min(), second.min()) < 0 else 1
    return pearson(first, second)[0], ssim(first, second, data_range), float(np.mean((first - second) ** 2))


def pearson(values: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """The correlation, and its gradient in `values`. Both are zero if either map is flat."""
    if not (np.ptp(values) and np.ptp(target)):
        return 0.0, np.zeros_like(values)
    centred, direction = values - values.mean(dtype=float), target - target.mean(dtype=float)
    length, direction = np.linalg.norm(centred), direction / np.linalg.norm(direction)
    correlation = float(np.clip(np.vdot(centred, direction) / length, -1, 1))
    return correlation, (direction - correlation * centred / length) / length


def ssim(first: np.ndarray, second: np.ndarray, data_range: float) -> float:
    """Structural similarity (Wang et al. 2004) over windows of 7 by 7, or over all of an array that is no image."""
    windowed = first.ndim == 2 and min(first.shape) >= _WINDOW
    cells, edge = _WINDOW**2 if windowed else first.size, _WINDOW // 2

    def mean(values: np.ndarray) -> np.ndarray:
        return uniform_filter(values, _WINDOW)[edge:-edge, edge:-edge] if windowed else values.mean()

    a, b, unbiased = mean(first), mean(second), cells / max(cells - 1, 1)
    covariance = unbiased * (mean(first * second) - a * b)
    variances = unbiased * (mean(first**2 + second**2) - a**2 - b**2)
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    return float(np.mean((2 * a * b + c1) / (a**2 + b**2 + c1) * (2 * covariance + c2) / (variances + c2)))
