"""Preconditioned conjugate gradients for many right-hand sides at once, on numpy arrays or torch tensors."""

from collections.abc import Callable
from typing import Any

_TINY = 1e-30


def conjugate_gradients(
    times: Callable[[Any], Any], precondition: Callable[[Any], Any], right: Any, tolerance: float, most: int
) -> tuple[Any, float]:
    """Solve times(x) = right for each row. Also gives the worst relative residual, in the preconditioner's norm."""

    def dot(first: Any, second: Any) -> Any:
        return (first * second).sum(1)[:, None]

    scale = abs(right).sum(1)[:, None] + _TINY  # a confident answer's gradient would underflow once squared
    residual = right / scale
    solution, direction = 0 * residual, precondition(residual)
    start = size = dot(residual, direction)
    left = 1.0
    for _ in range(most):
        product = times(direction)
        step = size / (dot(direction, product) + _TINY)
        solution, residual = solution + step * direction, residual - step * product
        eased = precondition(residual)
        size, before = dot(residual, eased), size
        if (left := float(abs(size / (start + _TINY)).max()) ** 0.5) <= tolerance:
            break
        direction = eased + size / (before + _TINY) * direction
    return solution * scale, left
