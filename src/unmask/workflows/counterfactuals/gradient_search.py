"""Wachter's gradient method, with DiCE's term that pushes several candidates apart."""

import numpy as np

from unmask.core.calls import call
from unmask.core.errors import ModelError
from unmask.core.protocols import NeuralNetwork, capability
from unmask.workflows.counterfactuals.oracle import Oracle
from unmask.workflows.counterfactuals.table import Table

_STEPS, _RATE, _DIVERSITY = 200, 0.08, 0.5
_CLEAR = 0.05  # of the first gap: how far past the line a candidate aims, so that rounding does not undo it


def gradient_search(table: Table, oracle: Oracle, count: int, rng: np.random.Generator) -> bool:
    """Offer the oracle the best point on each of several paths. False if the network has no gradient to follow.

    Each path minimises weight * hinge(margin) + distance - diversity * det(K), with K = 1 / (1 + distance between
    paths). Its weight rises while it is short of the goal and falls once there. Categories stay as they are.
    """
    space, goal, paths = table.space, oracle.goal, min(2 * count, 16)
    free = [i for i in range(len(table.choices)) if space.ordered[i] and space.sizes[i] > 1]
    free = [i for i in free if not np.isnan(table.choices[i].positions).any()]
    steps = min(_STEPS, oracle.left // (5 * paths))
    if not free or steps < 10:
        return False
    columns, scales = (
        [table.data.members[table.data.names[i]][0] for i in free],
        np.array([table.data.columns[i].scale for i in free]),
    )
    domains = [table.choices[i].positions / scale for i, scale in zip(free, scales, strict=True)]
    unit_costs = np.array([table.data.limits[i].cost for i in free])
    start_values = np.array([values[space.origin[i]] for i, values in zip(free, domains, strict=True)])
    low, high = (np.array([values[end] for values in domains]) - start_values for end in (0, -1))
    try:
        original = space.build(space.origin[None])
        network = call(goal.model, capability(goal.model, NeuralNetwork).differentiable, original)
        if network.embedded:
            return False
        points = np.tile(network.point.astype(float), (paths, 1))
        shifts = np.clip(0.1 * rng.normal(size=(paths, len(free))), low, high)  # in MADs
        best, best_costs, weights = shifts.copy(), np.full(paths, np.inf), None
        mean, square = np.zeros_like(shifts), np.zeros((paths, 1))
        for step in range(1, steps + 1):
            points[:, columns] = (start_values + shifts) * scales
            oracle.predictor.charge(paths)
            outputs, gradients = call(goal.model, network.backward, points, goal.gradient)
            margins, gradients = goal.margin(outputs), np.nan_to_num(gradients[:, columns] * scales)
            costs = np.abs(shifts) @ unit_costs
            better = (margins > 0) & (costs < best_costs)
            best[better], best_costs[better] = shifts[better], costs[better]
            if weights is None:
                weights = 1 / np.maximum(np.abs(gradients / unit_costs).max(axis=1), 1e-12)
            short = margins < _CLEAR * abs(goal.gap)
            weights *= np.where(short, 1.06, 0.97)
            gradient = -(weights * short)[:, None] * gradients - _DIVERSITY * _diversity_gradient(shifts, unit_costs)
            mean = 0.7 * mean + 0.3 * gradient
            square = 0.9 * square + 0.1 * np.maximum(np.abs(gradient).max(axis=1, keepdims=True), unit_costs.min()) ** 2
            rate = _RATE * (1 + np.abs(shifts).max(axis=1, keepdims=True)) / np.sqrt(square / (1 - 0.9**step))
            shifts = shifts - rate * mean
            shifts = np.clip(np.sign(shifts) * np.maximum(np.abs(shifts) - rate * unit_costs, 0), low, high)
    except ModelError:
        return False
    best = np.where(np.isfinite(best_costs)[:, None], best, shifts)
    rows = np.tile(space.origin, (3 * paths, 1))
    stretched = np.vstack([best, 1.1 * best, 1.5 * best]).T
    for part, values, start, shift in zip(free, domains, start_values, stretched, strict=True):
        outwards = np.searchsorted(values, start + shift) - (shift < 0)
        rows[:, part] = np.where(shift == 0, space.origin[part], outwards.clip(0, len(values) - 1))
    oracle(rows)
    return True


def _diversity_gradient(shifts: np.ndarray, unit_costs: np.ndarray) -> np.ndarray:
    """The gradient of det(K) in each path."""
    differences = shifts[:, None] - shifts  # (paths, paths, columns)
    kernel = 1 / (1 + np.abs(differences) @ unit_costs)
    regularised = kernel + 1e-4 * np.eye(len(shifts))
    by_distance = -2 * np.linalg.det(regularised) * np.linalg.inv(regularised) * kernel**2
    return np.einsum("ij,ijk->ik", by_distance, np.sign(differences)) * unit_costs
