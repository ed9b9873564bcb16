"""Fit loss = E + A / N^alpha + B / D^beta many times at once, by the Huber loss on logarithms (Hoffmann et al. 2022).

A fit is (E, a, b, alpha, beta), for E + exp(a - alpha x) + exp(b - beta y), where x and y are the centred logarithms
of N and D, and the losses are near 1. In these terms the units of N, D and the loss make no difference.
"""

from dataclasses import dataclass

import numpy as np

DELTA = 1e-3
LOWER_BOUNDS, UPPER_BOUNDS = np.array([0, -30, -30, 0.01, 0.01]), np.array([np.inf, 10, 10, 3, 3])
_ROUNDS, _CELLS = 300, 100_000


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
            found = np.linalg.lstsq(terms[:, len(known) :] / loss[:, None], 1 - sum(known) / loss)[0]
            level, *sizes = known + found.tolist()
            fits.append([level, *np.log(np.maximum(sizes, 0.01 / terms[:, 1:].max(0))), alpha[row], beta[row]])
        return np.clip(fits, LOWER_BOUNDS, UPPER_BOUNDS)

    def descend(
        self, starts: np.ndarray, weights: np.ndarray | None = None, fixed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nearest optimum to each start, and its cost. `weights` is (fits, runs), and `fixed` (fits, 5)."""
        weights = np.broadcast_to(1.0, (len(starts), len(self.x))) if weights is None else weights
        fixed = np.zeros(starts.shape, dtype=bool) if fixed is None else fixed
        size = max(1, _CELLS // len(self.x))
        cuts = (slice(first, first + size) for first in range(0, len(starts), size))
        fits, costs = zip(*(self._descend(starts[own].copy(), weights[own], fixed[own]) for own in cuts), strict=True)
        return np.vstack(fits), np.hstack(costs)

    def _terms(self, fits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        level, a, b, alpha, beta = fits.T[:, :, None]
        first, second = np.exp(a - alpha * self.x), np.exp(b - beta * self.y)
        return first, second, level + first + second

    def _costs(self, fits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        misses = np.abs(np.log(self._terms(fits)[2]) - self.log_loss)
        near = np.minimum(misses, DELTA)
        return (weights * near * (misses - near / 2)).sum(1)

    def _descend(self, fits: np.ndarray, weights: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Levenberg-Marquardt within bounds. Damping moves from Newton's steps to those of reweighted least squares."""
        costs, damping, live = self._costs(fits, weights), np.ones(len(fits)), np.arange(len(fits))
        for _ in range(_ROUNDS):
            now, own, held = fits[live], weights[live], damping[live, None]
            first, second, total = self._terms(now)
            misses = np.log(total) - self.log_loss
            slopes = np.stack([np.ones_like(total), first, second, -self.x * first, -self.y * second], 1)
            slopes /= total[:, None]  # (fits, 5, runs)
            gradient = (slopes @ (own * misses.clip(-DELTA, DELTA))[:, :, None])[:, :, 0]
            free = ~(fixed[live] | ((now <= LOWER_BOUNDS) & (gradient > 0)) | ((now >= UPPER_BOUNDS) & (gradient < 0)))
            sizes = np.maximum(np.abs(misses), DELTA)
            bends = own * np.where(sizes > DELTA, held.clip(max=1) * DELTA / sizes, 1)
            curvature = (slopes * bends[:, None]) @ slopes.transpose(0, 2, 1)
            ridge = 1e-6 * held * curvature.diagonal(0, 1, 2).max(1, keepdims=True) + 1e-30
            system = curvature * free[:, None] * free[:, :, None] + np.eye(5) * ridge[:, None]
            tried = (now - np.linalg.solve(system, (gradient * free)[:, :, None])[:, :, 0]).clip(
                LOWER_BOUNDS, UPPER_BOUNDS
            )
            gains = costs[live] - self._costs(tried, own)
            better = gains > 0
            fits[live[better]] = tried[better]
            costs[live[better]] -= gains[better]
            damping[live] = np.where(better, damping[live] / 3, damping[live] * 6).clip(min=1e-6)
            settled = np.abs(gains) <= 1e-8 * costs[live] + 1e-22
            if not len(live := live[~settled & (damping[live] < 1e9)]):
                break
        return fits, costs
