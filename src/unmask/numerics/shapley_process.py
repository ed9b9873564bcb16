"""Shapley values from paired samples, through a Gaussian process over subsets.

Write a subset as z in {-1, 1}^d. Shapley values depend only on the odd half of a game, (v(z) - v(-z)) / 2.
That half is modelled as a linear term, plus interactions, plus a term that is independent for each subset.
Interactions have the kernel exp(sum_i a_i (z_i z'_i - 1)), where a_i says how much part i interacts. The a_i
are learnt from both halves of the game. Every term's Shapley values have a closed form, so the estimate is the
Shapley value of the posterior mean. It is exact for games without interactions beyond pairs, and becomes exact
for any game as the sample fills the space.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.special import comb

from unmask.numerics.subsets import PairSample

_STEPS = 25  # of marginal-likelihood ascent
_FEWEST_ROWS, _MOST_ROWS = 256, 384  # in that ascent, where each step is cubic in them
_FREE_TERMS = 128  # linear terms that it fits too; each uses up one row
_JITTER = 1e-7
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass(frozen=True)
class _Kernel:
    linear: np.ndarray  # (parts,) prior variance of each linear term
    rates: np.ndarray  # (parts,) the a_i
    height: float  # variance of the interactions
    noise: float  # variance of the independent term


def estimate_shapley(
    sample: PairSample, kept: np.ndarray, dropped: np.ndarray, full: float, empty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Values and standard errors, from the payoffs of each sampled mask and of its complement."""
    odd = np.r_[full - empty, kept - dropped] / 2
    even = np.r_[full + empty, kept + dropped] / 2
    signs = np.vstack([np.ones(sample.masks.shape[1]), np.where(sample.masks, 1.0, -1.0)])
    first = _leverage_regression(sample, odd)
    unit = float(np.sqrt(np.mean(odd**2)))
    misfit = np.abs(signs @ first / 2 - odd).max()
    if misfit <= 1e-9 * unit:
        return first, np.full(len(first), misfit)
    kernel = _fit_kernel(signs, odd / unit, (even - even.mean()) / unit, first / (2 * unit))
    values, errors = _posterior(signs, odd / unit, sample.undrawn, kernel)
    values = values * unit
    return values + (full - empty - values.sum()) / len(values), errors * unit


def _leverage_regression(sample: PairSample, odd: np.ndarray) -> np.ndarray:
    """Leverage SHAP's own estimate: weighted least squares, constrained to the right total."""
    total, size = 2 * odd[0], sample.masks.shape[1]
    share = sample.masks.mean(axis=1)
    root = np.sqrt(sample.weights)
    design = (sample.masks - share[:, None]) * root[:, None]
    return np.linalg.lstsq(design, (odd[1:] + (0.5 - share) * total) * root, rcond=1e-10)[0] + total / size


def _gram(signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = signs * np.sqrt(weights)
    return scaled @ scaled.T


def _odd_and_even_kernels(signs: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The interaction kernel's odd and even parts."""
    near = _gram(signs, rates)
    far = np.reciprocal(np.exp(near, out=near))  # the bounds on the rates keep this from overflowing
    scale = np.exp(-rates.sum()) / 2
    near *= scale
    far *= scale
    return near - far, np.add(near, far, out=near)


def _invert(matrix: np.ndarray, diagonal: float) -> tuple[np.ndarray, float]:
    """The lower triangle of the inverse of matrix + diagonal * I, and half its log-determinant. Overwrites `matrix`."""
    matrix.flat[:: len(matrix) + 1] += diagonal
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
    half_log_det = float(np.log(factor.diagonal()).sum())
    return lapack.dpotri(factor, lower=True, overwrite_c=True)[0], half_log_det


def _fit_kernel(signs: np.ndarray, odd: np.ndarray, even: np.ndarray, slopes: np.ndarray) -> _Kernel:
    """Fit the kernel, starting from the guess that parts with large `slopes` are the ones that interact.

    It takes a bounded number of rows, so the smaller linear terms of a long input are held at their `slopes`.
    """
    count, parts = signs.shape
    sizes = np.abs(slopes) + 0.1 * np.abs(slopes).mean() + 1e-3 / parts
    linear = 10 * (sizes**2 + np.mean(sizes**2))  # wide enough to leave the linear terms to the data
    guess = 1.5 * np.sqrt(sizes) / np.sqrt(sizes).sum()
    free = np.argsort(np.argsort(-sizes)) < _FREE_TERMS
    if not free.all():  # the residuals are scaled up by what the held terms have absorbed
        residuals = (odd - signs @ slopes) * np.sqrt((count - _FREE_TERMS) / max(count - parts, 1))
        odd = signs @ (slopes * free) + residuals
    rows = np.linspace(0, count - 1, min(count, np.clip(parts + _FREE_TERMS, _FEWEST_ROWS, _MOST_ROWS))).astype(int)
    signs, odd, even = signs[rows], odd[rows], even[rows]
    trends = _gram(signs, linear * free), 10.0

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        # logs: each rate against its guess, a factor common to all rates, then (height, noise) for each half.
        # The rates have standard normal priors.
        rates = guess * np.exp(logs[:parts] + logs[parts])
        halves = _odd_and_even_kernels(signs, rates)
        value, gradient = logs[: parts + 1] @ logs[: parts + 1] / 2, np.r_[logs[: parts + 1], np.zeros(4)]
        by_agreement = np.zeros_like(halves[0])
        for half, payoffs in enumerate((odd, even)):
            at = parts + 1 + 2 * half
            height, noise = np.exp(logs[at : at + 2])
            inverse, half_log_det = _invert(height * halves[half] + trends[half], noise + _JITTER)
            dual = blas.dsymv(1, inverse, payoffs, lower=True)
            value += payoffs @ dual / 2 + half_log_det
            # The loss's derivative in the kernel matrix, (inverse - dual dual') / 2, folded onto its upper triangle.
            by_kernel = blas.dsyr(-1, dual, lower=True, a=inverse, overwrite_a=True).T
            by_kernel.flat[:: len(dual) + 1] /= 2
            gradient[at : at + 2] = height * np.vdot(by_kernel, halves[half]), noise * np.trace(by_kernel)
            by_kernel *= height
            by_agreement += np.multiply(by_kernel, halves[1 - half], out=by_kernel)
        pulled = blas.dtrmm(1, by_agreement.T, signs.T, side=1, lower=True)  # (parts, rows)
        by_rate = rates * (np.einsum("pr,rp->p", pulled, signs) - gradient[parts + 1 :: 2].sum())
        gradient[: parts + 1] += np.r_[by_rate, by_rate.sum()]
        return value, gradient

    start = np.r_[np.zeros(parts + 1), -2, -6, -2, -6]
    bounds = [(-5, 3)] * (parts + 1) + [(-16, 5)] * 4
    options = {"maxfun": _STEPS, "maxiter": _STEPS}
    logs = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x  # type: ignore[call-overload]
    height, noise = np.exp(logs[parts + 1 : parts + 3])
    return _Kernel(linear, guess * np.exp(logs[:parts] + logs[parts]), height, noise + _JITTER)


def _posterior(
    signs: np.ndarray, odd: np.ndarray, undrawn: np.ndarray, kernel: _Kernel
) -> tuple[np.ndarray, np.ndarray]:
    matrix = kernel.height * _odd_and_even_kernels(signs, kernel.rates)[0] + _gram(signs, kernel.linear)
    inverse, _ = _invert(matrix, kernel.noise)
    covariance, variance = _shapley_moments(signs, kernel)
    influence = blas.dsymm(1, inverse, covariance, lower=True)  # (samples, parts): how each payoff moves each value
    dual = blas.dsymv(1, inverse, odd, lower=True)
    left_out = (dual / inverse.diagonal())[1:]  # each payoff minus its prediction from all the others
    jackknife = (undrawn * left_out**2) @ influence[1:] ** 2
    posterior_variance = np.maximum(variance - np.sum(influence * covariance, axis=0), 0) * (dual @ odd) / len(odd)
    # The jackknife needs no trust in the kernel but runs high; the posterior variance runs low.
    return dual @ covariance, np.sqrt(jackknife**0.75 * posterior_variance**0.25)


def _shapley_moments(signs: np.ndarray, kernel: _Kernel) -> tuple[np.ndarray, np.ndarray]:
    """Prior covariance of each sampled payoff with each Shapley value, and each value's prior variance.

    The interaction kernel is a multiple of prod_i (1 + t_i z_i z'_i) with t = tanh(a). A Shapley value is the
    mean slope along the cube's diagonal, so both moments are smooth integrals of that product.
    """
    parts = signs.shape[1]
    t = np.tanh(kernel.rates)
    log_height = np.log(kernel.height) - np.log1p(t).sum()

    def cofactors(factors: np.ndarray) -> np.ndarray:
        return np.exp(log_height + np.log(factors).sum(axis=1, keepdims=True)) / factors

    covariance = t * signs * sum(w * cofactors(1 + u * t * signs) for u, w in zip(_NODES, _WEIGHTS, strict=True))
    products = np.outer(_NODES, _NODES + 1).reshape(-1, 1) / 2
    variance = t * (np.outer(_WEIGHTS, _WEIGHTS).ravel() @ cofactors(1 + products * t))

    # One subset and its complement enter a Shapley value with weight 2 / (d * comb(d - 1, others kept)).
    rarity = np.r_[1 / comb(parts - 1, np.arange(parts)), 0]
    kept = (signs > 0).sum(axis=1, keepdims=True)
    covariance += kernel.noise * 2 / parts * np.where(signs > 0, rarity[kept - 1], -rarity[kept])
    variance += kernel.noise * 4 / parts**2 * rarity.sum()
    return covariance + 2 * signs * kernel.linear, variance + 4 * kernel.linear
