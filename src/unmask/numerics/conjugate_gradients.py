"""Preconditioned conjugate gradients for many right-hand sides at once, on numpy arrays or torch tensors."""

from collections.abc import Callable
from typing import Any

_TINY = 1e-30


def conjugate_gradients(
    matvec: Callable[[Any], Any], precondition: Callable[[Any], Any], rhs: Any, tolerance: float, max_iterations: int
) -> tuple[Any, float]:
    """Solve matvec(x) = rhs for each row. Also gives the worst relative residual, in the preconditioner's norm."""

    def dot(first: Any, second: Any) -> Any:
        return (first * second).sum(1)[:, None]

    scale = abs(rhs).sum(1)[:, None] + _TINY  # a confident answer's gradient would underflow once squared
    residual = rhs / scale
    solution, direction = 0 * residual, precondition(residual)
    start = size = dot(residual, direction)
    relative_residual = 1.0
    for _ in range(max_iterations):
        product = matvec(direction)
        step = size / (dot(direction, product) + _TINY)
        solution, residual = solution + step * direction, residual - step * product
        preconditioned = precondition(residual)
        size, before = dot(residual, preconditioned), size
        relative_residual = float(abs(size / (start + _TINY)).max()) ** 0.5
        if relative_residual <= tolerance:
            break
        direction = preconditioned + size / (before + _TINY) * direction
    return solution * scale, relative_residual
