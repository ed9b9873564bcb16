"""Weighted ridge regression with an intercept, and its leave-one-out statistics."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RidgeFit:
    coefficients: np.ndarray  # (features, targets)
    #: For the mean of the targets: jackknife standard errors, and R² on left-out samples.
    errors: np.ndarray
    r2: float


def ridge(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float) -> RidgeFit:
    root = np.sqrt(weights)[:, None]
    design = (features - np.average(features, axis=0, weights=weights)) * root
    centred = (targets - np.average(targets, axis=0, weights=weights)) * root
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    gains = singular / (singular**2 + penalty)
    solver = (right.T * gains) @ left.T  # (features, samples)
    mean = centred.mean(axis=1)
    leverage = left**2 @ (singular * gains) + weights / weights.sum()
    left_out = (mean - design @ (solver @ mean)) / np.maximum(1 - leverage, 1e-12)
    r2 = 1 - (left_out @ left_out) / (mean @ mean) if np.ptp(targets.mean(axis=1)) > 0 else 1.0
    return RidgeFit(solver @ centred, np.sqrt(solver**2 @ left_out**2), float(r2))
