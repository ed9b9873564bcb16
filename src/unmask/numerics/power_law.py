"""Fit loss = E + A / N^alpha + B / D^beta many times at once, by the Huber loss on logarithms (Hoffmann et al. 2022).

A fit is (E, a, b, alpha, beta), for E + exp(a - alpha x) + exp(b - beta y), where x and y are the centred logarithms
of N and D, and the losses are near 1. In these terms the units of N, D and the loss make no difference.
"""

from dataclasses import dataclass

import numpy as np

DELTA = 1e-3
LOWER_BOUNDS, UPPER_BOUNDS = np.array([0, -30, -30, 0.01, 0.01]), np.array([np.inf, 10, 10, 3, 3])
_ITERATIONS, _CELLS = 300, 100_000


@dataclass(frozen=True)
class Runs:
    x: np.ndarray
    y: np.ndarray
    log_loss: np.ndarray

    def starts(self, alpha: np.ndarray, beta: np.ndarray, floor: np.ndarray | None = None) -> np.ndarray:
        """A first fit for each pair of exponents, and for E if given: the law is linear in the other constants."""
        loss, fits = np.exp(self.log_loss), []
        for row in range(len(alpha)):
            terms = np.stack([np.ones_like(loss), np.exp(-alpha[row] * self.x), np.exp(-beta[row] * self.y)], 1)
            known = [] if floor is None else [floor[row]]
            solution = np.linalg.lstsq(terms[:, len(known) :] / loss[:, None], 1 - sum(known) / loss)[0]
            constant, *coefficients = known + solution.tolist()
            fits.append(
                [constant, *np.log(np.maximum(coefficients, 0.01 / terms[:, 1:].max(0))), alpha[row], beta[row]]
            )
        return np.clip(fits, LOWER_BOUNDS, UPPER_BOUNDS)

    def descend(
        self, starts: np.ndarray, weights: np.ndarray | None = None, fixed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nearest optimum to each start, and its cost. `weights` is (fits, runs), and `fixed` (fits, 5)."""
        weights = np.broadcast_to(1.0, (len(starts), len(self.x))) if weights is None else weights
        fixed = np.zeros(starts.shape, dtype=bool) if fixed is None else fixed
        size = max(1, _CELLS // len(self.x))
        chunks = (slice(first, first + size) for first in range(0, len(starts), size))
        fits, costs = zip(
            *(self._levenberg_marquardt(starts[rows].copy(), weights[rows], fixed[rows]) for rows in chunks),
            strict=True,
        )
        return np.vstack(fits), np.hstack(costs)

    def _terms(self, fits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        level, a, b, alpha, beta = fits.T[:, :, None]
        first, second = np.exp(a - alpha * self.x), np.exp(b - beta * self.y)
        return first, second, level + first + second

    def _costs(self, fits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        residuals = np.abs(np.log(self._terms(fits)[2]) - self.log_loss)
        clipped = np.minimum(residuals, DELTA)
        return (weights * clipped * (residuals - clipped / 2)).sum(1)

    def _levenberg_marquardt(
        self, fits: np.ndarray, weights: np.ndarray, fixed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Levenberg-Marquardt within bounds. Damping moves from Newton's steps to those of reweighted least squares."""
        costs, damping, active = self._costs(fits, weights), np.ones(len(fits)), np.arange(len(fits))
        for _ in range(_ITERATIONS):
            current, run_weights, damped = fits[active], weights[active], damping[active, None]
            first, second, total = self._terms(current)
            residuals = np.log(total) - self.log_loss
            jacobian = np.stack([np.ones_like(total), first, second, -self.x * first, -self.y * second], 1)
            jacobian /= total[:, None]  # (fits, 5, runs)
            gradient = (jacobian @ (run_weights * residuals.clip(-DELTA, DELTA))[:, :, None])[:, :, 0]
            free = ~(
                fixed[active]
                | ((current <= LOWER_BOUNDS) & (gradient > 0))
                | ((current >= UPPER_BOUNDS) & (gradient < 0))
            )
            sizes = np.maximum(np.abs(residuals), DELTA)
            huber_weights = run_weights * np.where(sizes > DELTA, damped.clip(max=1) * DELTA / sizes, 1)
            curvature = (jacobian * huber_weights[:, None]) @ jacobian.transpose(0, 2, 1)
            ridge = 1e-6 * damped * curvature.diagonal(0, 1, 2).max(1, keepdims=True) + 1e-30
            system = curvature * free[:, None] * free[:, :, None] + np.eye(5) * ridge[:, None]
            candidates = (current - np.linalg.solve(system, (gradient * free)[:, :, None])[:, :, 0]).clip(
                LOWER_BOUNDS, UPPER_BOUNDS
            )
            gains = costs[active] - self._costs(candidates, run_weights)
            better = gains > 0
            fits[active[better]] = candidates[better]
            costs[active[better]] -= gains[better]
            damping[active] = np.where(better, damping[active] / 3, damping[active] * 6).clip(min=1e-6)
            converged = np.abs(gains) <= 1e-8 * costs[active] + 1e-22
            active = active[~converged & (damping[active] < 1e9)]
            if not len(active):
                break
        return fits, costs
