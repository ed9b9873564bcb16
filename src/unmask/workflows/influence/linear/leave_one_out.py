"""Leave one example out of a linear model by one Newton step on the objective without it.

The step counts the example's own share of the Hessian, so it is exact for a squared loss.
"""

from typing import Any

import numpy as np
from scipy import sparse

from unmask.core import progress
from unmask.core.errors import InputError
from unmask.workflows.influence.linear.hessian import choose_solver, dense, is_sparse
from unmask.workflows.influence.linear.losses import SOFTMAX, SQUARED
from unmask.workflows.influence.linear.objective import objective_of, scores_of

_FIXED_PENALTY = 1e12
_MOST_CELLS = 3e8


class LinearFit:
    """`truth` holds positions among the model's classes, or a regressor's (examples, outputs) targets."""

    def __init__(self, last: Any, features: Any, truth: np.ndarray, weights: np.ndarray | None) -> None:
        self.last, self.objective = last, objective_of(last)
        objective, self.family = self.objective, self.objective.family
        self.scores = scores_of(last, features)
        size, outputs = self.scores.shape
        if size * outputs**2 > _MOST_CELLS:
            raise InputError(f"{size:,} examples with {outputs:,} outputs are too many. Use fewer classes.")
        self.targets = self.targets_of(truth)
        given = np.ones(size) if weights is None else weights
        groups, weighted, self._reweighting = self._example_weights(truth, given)

        coefficients = dense(last.coef_).reshape(outputs, -1)
        self._kept: Any = coefficients.any(axis=0) if objective.fixes_zeros else np.ones(coefficients.shape[1], bool)
        free = last.fit_intercept and objective.constant is None and not is_sparse(features)
        self._centre = np.asarray(features, float).mean(axis=0)[self._kept] if free else None
        design = self.design(features)
        theta = np.c_[
            coefficients[:, self._kept], np.broadcast_to(last.intercept_, outputs) / (objective.constant or 1)
        ]
        penalised = np.ones(theta.shape, bool)
        penalised[:, -1] = objective.constant is not None and last.fit_intercept
        scale = weighted.sum() if objective.per_example else 1.0
        penalty = scale * np.reshape(objective.ridge, (-1, 1)) * penalised
        fixed = objective.fixes_zeros & penalised & (theta == 0)

        self._loss_gradients = weighted[:, None] * self.family.gradient(self.scores, self.targets)
        roots = np.sqrt(weighted)[:, None, None] * self.family.hessian_root(self.scores, self.targets)
        self.hessian = choose_solver(design, roots, np.where(fixed, _FIXED_PENALTY, penalty))
        group_gradients = np.stack(
            [(design.T @ (self._loss_gradients * (groups == g)[:, None])).T for g in range(groups.max() + 1)]
        )
        self._shifts = self.hessian.solve(group_gradients)  # how the weights move when one group counts for less
        gradient = ~fixed * (
            group_gradients.sum(axis=0) + penalty * theta + scale * objective.lasso * penalised * np.sign(theta)
        )
        self._decrement = float((gradient * self.hessian.solve(gradient[None])[0]).sum())
        self._steps = self._loss_gradients

    def _example_weights(self, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each example's group and weight, and (examples, groups): the relative change in a group's weight without it.

        Balanced class weights, and a mean loss, are worked out anew from the examples that remain.
        """
        class_weight, groups = getattr(self.last, "class_weight", None), np.zeros(len(weights), int)
        if class_weight is None:
            return groups, weights, (weights / weights.sum() * self.objective.per_example)[:, None]
        classes = self.last.classes_.tolist()
        if class_weight != "balanced":
            return (
                groups,
                weights * np.array([class_weight.get(label, 1.0) for label in classes])[truth],
                0 * weights[:, None],
            )
        counted = np.ones_like(weights) if self.family is SQUARED else weights  # RidgeClassifier counts rows
        totals = np.bincount(truth, counted)
        within_class = np.eye(len(totals))[truth] * (counted / np.maximum(totals[truth] - counted, 1))[:, None]
        balance = counted.sum() / (len(classes) * np.maximum(totals[truth], 1e-300))
        return truth, weights * balance, within_class - (counted / counted.sum())[:, None]

    def targets_of(self, truth: np.ndarray) -> np.ndarray:
        outputs = self.scores.shape[1]
        if truth.ndim == 2:
            return truth
        marks = truth[:, None].astype(float) if outputs == 1 else np.eye(outputs)[truth]
        return marks if self.family is SOFTMAX else 2 * marks - 1

    def design(self, features: Any) -> Any:
        """The columns that count, and one for the intercept."""
        ones = np.full((features.shape[0], 1), (self.objective.constant or 1.0) * self.last.fit_intercept)
        if is_sparse(features) and self._centre is None:
            return sparse.hstack([sparse.csr_array(features)[:, self._kept], sparse.csr_array(ones)], "csr", float)
        rows = (features.toarray() if is_sparse(features) else np.asarray(features, float))[:, self._kept]
        return np.hstack([rows if self._centre is None else rows - self._centre, ones])

    def leave_one_out(self, leverage: np.ndarray) -> tuple[np.ndarray, float]:
        """Each example's scores had it been left out, and how far the model is from its objective's minimum.

        That distance is about 1 or more for a model that was fitted on another sample.
        """
        rest = (1 + 1e-9) * np.eye(leverage.shape[1]) - self.hessian.curvatures @ leverage
        self._steps = np.linalg.solve(rest, self._loss_gradients[..., None])[..., 0]
        sampling = np.einsum("na,nab,nb->", self._loss_gradients, leverage, self._loss_gradients)
        floor = 1e-10 * (self.targets**2).sum()  # a perfect fit has no sampling error to compare with
        return self.scores + (leverage @ self._steps[..., None])[..., 0], self._decrement / (sampling + floor + 1e-300)

    def effects(self, features: Any, truth: np.ndarray) -> np.ndarray:
        """(queries, examples): the change in each query's loss."""
        scores, targets, design = scores_of(self.last, features), self.targets_of(truth), self.design(features)
        (size, outputs), effects = self.scores.shape, np.empty((len(scores), len(self.scores)))
        step = int(np.clip(2**22 // (outputs**2 * max(size, design.shape[1])), 1, 256))
        for start in range(0, len(scores), step):
            progress.report("Scoring the training examples", start, len(scores))
            batch = slice(start, start + step)
            rows = dense(design[batch])
            right = np.einsum("ab,qf->qabf", np.eye(outputs), rows).reshape(-1, outputs, rows.shape[1])
            moves = np.einsum("nbr,nb->nr", self.hessian.forward(self.hessian.solve(right)), self._steps)
            moves -= self._reweighting @ np.einsum("gaf,qf->gqa", self._shifts, rows).reshape(len(self._shifts), -1)
            after = self.family.loss(scores[batch] + moves.reshape(size, -1, outputs), targets[batch])
            effects[batch] = (after - self.family.loss(scores[batch], targets[batch])).T
        return effects
