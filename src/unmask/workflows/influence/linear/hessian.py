"""Three ways to invert a linear model's Hessian: over its weights, over its examples, or by iteration.

H = sum over examples of (S S') ⊗ (x x') + diag(penalty). `solve` takes (count, outputs, features) and returns the
same shape. `leverage` gives (examples, outputs, outputs): x' H⁻¹ x for each pair of outputs.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from unmask.core import progress
from unmask.core.errors import ModelError
from unmask.numerics.conjugate_gradients import conjugate_gradients

_LARGEST = 5000  # rows of a matrix that is factorised
_JITTER = 1e-11  # collinear columns leave H singular
_FREE = 1e5  # the prior variance of an intercept without a penalty, against that of the other terms
_PROBES = 128


def is_sparse(matrix: Any) -> bool:
    """As scipy's, which narrows the type to a base class that has no methods."""
    return sparse.issparse(matrix)


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if is_sparse(matrix) else np.asarray(matrix)


def _scaled(design: Any, factors: np.ndarray) -> Any:
    return sparse.csr_array(design.multiply(factors)) if is_sparse(design) else design * factors


class Hessian:
    """Solves by conjugate gradients, and estimates leverage from random probes."""

    exact = False

    def __init__(self, design: Any, roots: np.ndarray, penalty: np.ndarray) -> None:
        self.design, self.roots, self.penalty = design, roots, penalty
        self.curvatures = roots @ roots.transpose(0, 2, 1)
        self.outputs, self.features = penalty.shape

    def forward(self, weights: np.ndarray) -> np.ndarray:
        """(count, outputs, features) to (examples, outputs, count)."""
        flat = weights.transpose(2, 1, 0).reshape(self.features, -1)
        return (self.design @ flat).reshape(-1, self.outputs, len(weights))

    def backward(self, scores: np.ndarray) -> np.ndarray:
        flat = self.design.T @ scores.reshape(len(scores), -1)
        return flat.reshape(self.features, self.outputs, -1).transpose(2, 1, 0)

    def solve(self, right: np.ndarray, tolerance: float = 1e-7) -> np.ndarray:
        diagonal = ((self.design**2).T @ np.einsum("nkk->nk", self.curvatures)).T + self.penalty
        diagonal[diagonal == 0] = 1

        def times(flat: np.ndarray) -> np.ndarray:
            weights = flat.reshape(right.shape)
            product = self.backward(self.curvatures @ self.forward(weights))
            return (product + (self.penalty + _JITTER * diagonal) * weights).reshape(flat.shape)

        solution, residual = conjugate_gradients(
            times, lambda flat: flat / diagonal.ravel(), right.reshape(len(right), -1), tolerance, 2000
        )
        if not residual < 1e-2:
            raise ModelError("The model has too many weights for so weak a penalty: refit it with a stronger one.")
        return solution.reshape(right.shape)

    def leverage(self, rng: np.random.Generator) -> np.ndarray:
        """H⁻¹ applied to noise of covariance H has covariance H⁻¹."""
        size, outputs = self.roots.shape[:2]
        spread, rest = np.zeros((2, size, outputs, outputs))
        for done in range(0, _PROBES, 16):
            progress.report("Estimating leverage", done, _PROBES)
            noise, prior = rng.normal(size=(size, outputs, 16)), rng.normal(size=(16, *self.penalty.shape))
            moved = self.forward(self.solve(self.backward(self.roots @ noise) + np.sqrt(self.penalty) * prior, 1e-3))
            residual = noise - self.roots.transpose(0, 2, 1) @ moved
            spread += moved @ moved.transpose(0, 2, 1)
            rest += residual @ residual.transpose(0, 2, 1)
        # The two add up to the identity in expectation. Dividing by their sum keeps every leverage below 1.
        projected = self.roots.transpose(0, 2, 1) @ spread @ self.roots
        least = np.linalg.eigvalsh(projected)[:, -1] + np.linalg.eigvalsh(rest)[:, 0]
        sizes = np.maximum(np.einsum("nkk->n", projected + rest) / outputs, least)
        return spread / sizes[:, None, None]


class PrimalHessian(Hessian):
    """Solves by a Cholesky factor of H."""

    exact = True

    def __init__(self, design: Any, roots: np.ndarray, penalty: np.ndarray) -> None:
        super().__init__(design, roots, penalty)
        hessian = np.zeros((*penalty.shape, *penalty.shape))
        for a, b in zip(*np.triu_indices(self.outputs), strict=True):
            if (weights := self.curvatures[:, a, b, None]).any():
                hessian[a, :, b] = hessian[b, :, a] = dense(design.T @ _scaled(design, weights))
        hessian = hessian.reshape(penalty.size, -1)
        diagonal = hessian.diagonal() + penalty.ravel()
        self._scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        hessian *= np.outer(self._scale, self._scale)
        np.fill_diagonal(hessian, 1 + _JITTER)
        self._lower = linalg.cholesky(hessian, lower=True, overwrite_a=True)

    def solve(self, right: np.ndarray, tolerance: float = 0) -> np.ndarray:
        solved = linalg.cho_solve((self._lower, True), (right.reshape(len(right), -1) * self._scale).T)
        return (solved.T * self._scale).reshape(right.shape)

    def leverage(self, rng: np.random.Generator) -> np.ndarray:
        # Through the root of H⁻¹: H⁻¹ itself is huge along collinear columns, and its rounding would swamp the rest.
        root = linalg.lapack.dtrtri(self._lower, lower=1)[0] * self._scale
        flat = root.reshape(-1, *self.penalty.shape).transpose(2, 1, 0).reshape(self.features, -1)
        step, leverages = max(1, 2**22 // flat.shape[1]), []
        for start in range(0, len(self.roots), step):
            rows = (self.design[start : start + step] @ flat).reshape(-1, self.outputs, len(root))
            leverages.append(rows @ rows.transpose(0, 2, 1))
        return np.concatenate(leverages)


class DualHessian(Hessian):
    """Solves by Woodbury's identity, for fewer examples than features. Every output has the same penalty."""

    exact = True

    def __init__(self, design: Any, roots: np.ndarray, penalty: np.ndarray) -> None:
        super().__init__(design, roots, penalty)
        self._prior = 1 / np.where(penalty[0] > 0, penalty[0], np.inf)
        self._prior[penalty[0] == 0] = _FREE * max(((design**2) @ self._prior).mean(), 1)
        self._kernel = dense(design @ _scaled(design, self._prior[None]).T)
        size = len(roots)
        flat = roots.transpose(0, 2, 1).reshape(size * self.outputs, -1)
        inner = (flat @ flat.T).reshape(size, self.outputs, size, -1)
        inner *= self._kernel[:, None, :, None]
        inner = inner.reshape(len(flat), -1)
        inner[np.diag_indices(len(flat))] += 1
        self._lower = linalg.cholesky(inner, lower=True, overwrite_a=True)

    def solve(self, right: np.ndarray, tolerance: float = 0) -> np.ndarray:
        projected = self.roots.transpose(0, 2, 1) @ self.forward(right * self._prior)
        solved = linalg.cho_solve((self._lower, True), projected.reshape(-1, len(right))).reshape(projected.shape)
        return (right - self.backward(self.roots @ solved)) * self._prior

    def leverage(self, rng: np.random.Generator) -> np.ndarray:
        projected = np.einsum("nak,nm->nkma", self.roots, self._kernel).reshape(len(self._lower), -1)
        whitened = linalg.solve_triangular(self._lower, projected, lower=True, overwrite_b=True, check_finite=False)
        each = whitened.T.reshape(len(self.roots), self.outputs, -1)
        return self._kernel.diagonal()[:, None, None] * np.eye(self.outputs) - each @ each.transpose(0, 2, 1)


def choose_solver(design: Any, roots: np.ndarray, penalty: np.ndarray) -> Hessian:
    examples = len(roots) * len(penalty)
    alike = (penalty[:, :-1] > 0).all() and (penalty == penalty[0]).all()
    if alike and examples <= _LARGEST and penalty.size > min(2 * examples, _LARGEST):
        return DualHessian(design, roots, penalty)
    return (PrimalHessian if penalty.size <= _LARGEST else Hessian)(design, roots, penalty)
