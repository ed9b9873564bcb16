"""Least squares with a bound on the total variation of the coefficients."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_RIDGE = 1e-6  # of the total weight: determines coefficients that the samples leave open
_STEPS = 400


def fused_lasso(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, bound: float
) -> tuple[np.ndarray, float]:
    """Minimise sum w (y - c - X b)² subject to sum |b[j] - b[j-1]| <= bound. Returns b and c.

    In terms of the steps between neighbouring coefficients the constraint is a ball of the 1-norm, and the
    problem is solved by ADMM with an exact projection on that ball.
    """
    weights = weights / weights.sum()
    feature_means, target_mean = weights @ features, weights @ targets
    root = np.sqrt(weights)
    design, centred = (features - feature_means) * root[:, None], (targets - target_mean) * root
    gram, moment = design.T @ design + _RIDGE * np.eye(len(feature_means)), design.T @ centred
    coefficients = cho_solve(cho_factor(gram), moment)
    if np.abs(np.diff(coefficients)).sum() > bound:
        differences = np.diff(np.eye(len(feature_means)), axis=0)
        rho = np.trace(gram) / len(feature_means)
        inverse = np.linalg.inv(gram + rho * differences.T @ differences)
        start, response = np.diff(inverse @ moment), rho * differences @ inverse @ differences.T
        projected, dual = project_on_ball(np.diff(coefficients), bound), np.zeros(len(differences))
        for _ in range(_STEPS):
            primal = start + response @ (projected - dual)
            previous, projected = projected, project_on_ball(primal + dual, bound)
            dual += primal - projected
            if (
                np.abs(primal - projected).max() + np.abs(projected - previous).max()
                < 1e-6 * np.abs(coefficients).max()
            ):
                break
        offsets = np.r_[0, np.cumsum(projected)]
        coefficients = offsets + (moment - gram @ offsets).sum() / gram.sum()
    return coefficients, float(target_mean - feature_means @ coefficients)


def project_on_ball(point: np.ndarray, radius: float) -> np.ndarray:
    """The nearest point whose absolute values sum to at most `radius`."""
    sizes = np.abs(point)
    shrink = np.max((np.cumsum(np.sort(sizes)[::-1]) - radius) / np.arange(1, len(point) + 1), initial=0)
    return np.sign(point) * np.maximum(sizes - shrink, 0)
