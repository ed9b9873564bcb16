"""Least squares with a bound on the total variation of the coefficients."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_RIDGE = 1e-6  # of the total weight: settles coefficients that the samples leave open
_STEPS = 400


def fused_lasso(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, bound: float
) -> tuple[np.ndarray, float]:
    """Minimise sum w (y - c - X b)² subject to sum |b[j] - b[j-1]| <= bound. Returns b and c.

    In terms of the steps between neighbouring coefficients the constraint is a ball of the 1-norm, and the
    problem is solved by ADMM with an exact projection on that ball.
    """
    weights = weights / weights.sum()
    middle, level = weights @ features, weights @ targets
    root = np.sqrt(weights)
    design, wanted = (features - middle) * root[:, None], (targets - level) * root
    gram, moment = design.T @ design + _RIDGE * np.eye(len(middle)), design.T @ wanted
    coefficients = cho_solve(cho_factor(gram), moment)
    if np.abs(np.diff(coefficients)).sum() > bound:
        steps = np.diff(np.eye(len(middle)), axis=0)
        stiffness = np.trace(gram) / len(middle)
        inverse = np.linalg.inv(gram + stiffness * steps.T @ steps)
        start, response = np.diff(inverse @ moment), stiffness * steps @ inverse @ steps.T
        allowed, debt = project_on_ball(np.diff(coefficients), bound), np.zeros(len(steps))
        for _ in range(_STEPS):
            free = start + response @ (allowed - debt)
            previous, allowed = allowed, project_on_ball(free + debt, bound)
            debt += free - allowed
            if np.abs(free - allowed).max() + np.abs(allowed - previous).max() < 1e-6 * np.abs(coefficients).max():
                break
        shape = np.r_[0, np.cumsum(allowed)]
        coefficients = shape + (moment - gram @ shape).sum() / gram.sum()
    return coefficients, float(level - middle @ coefficients)


def project_on_ball(point: np.ndarray, radius: float) -> np.ndarray:
    """The nearest point whose absolute values sum to at most `radius`."""
    sizes = np.abs(point)
    shrink = np.max((np.cumsum(np.sort(sizes)[::-1]) - radius) / np.arange(1, len(point) + 1), initial=0)
    return np.sign(point) * np.maximum(sizes - shrink, 0)
