"""A mixture of fused-lasso regressions, fitted by expectation maximisation."""

from dataclasses import dataclass

import numpy as np

from unmask.numerics.fused_lasso import fused_lasso

_ITERATIONS = 40
_VARIANCE_FLOOR = 1e-6  # of the targets' variance


@dataclass(frozen=True)
class Mixture:
    coefficients: np.ndarray  # (components, features)
    intercepts: np.ndarray  # (components,)
    membership: np.ndarray  # (samples, components)
    likelihoods: list[float]  # the log-likelihood after each iteration


def fit_mixture(features: np.ndarray, targets: np.ndarray, membership: np.ndarray, bound: float) -> Mixture:
    """Start from `membership`. A component with too few samples to determine its coefficients is dropped."""
    floor = _VARIANCE_FLOOR * (targets.var() or 1)
    likelihoods: list[float] = []
    for _ in range(_ITERATIONS):
        mass = membership.sum(axis=0)
        membership = membership[:, (mass >= features.shape[1] + 2) | (mass == mass.max())]
        fits = [fused_lasso(features, targets, weights, bound) for weights in membership.T]
        coefficients, intercepts = np.array([fit[0] for fit in fits]), np.array([fit[1] for fit in fits])
        squares = (targets[:, None] - features @ coefficients.T - intercepts) ** 2
        mass = membership.sum(axis=0)
        variances = np.maximum(np.sum(membership * squares, axis=0) / mass, floor)
        joint = np.log(mass / mass.sum()) - (np.log(2 * np.pi * variances) + squares / variances) / 2
        evidence = np.logaddexp.reduce(joint, axis=1, keepdims=True)
        membership = np.exp(joint - evidence)
        likelihoods.append(float(evidence.sum()))
        if len(fits) == 1 == len(likelihoods) or (len(likelihoods) > 3 and np.ptp(likelihoods[-4:]) < 0.01):
            break
    return Mixture(coefficients, intercepts, membership, likelihoods)
