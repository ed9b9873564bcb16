"""Compare a derivative with an integrand at random points."""

import random
from typing import Any

import sympy
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

_MIN_POINTS, _DIGITS = 4, 150  # terms that cancel use up digits
#: For each test point, the most powers of ten by which a letter may differ from 1.
_LOG_RANGES = (1.3,) * 32 + (4,) * 16


def compare(derivative: Any, integrand: Any) -> tuple[bool, str]:
    """Whether two formulas agree at points of both signs, wherever the integrand is real, and that in words."""
    rng, letters = random.Random(0), sorted(derivative.free_symbols | integrand.free_symbols, key=str)
    points = [
        {letter: sympy.Float(rng.choice((-1, 1)) * 10 ** rng.uniform(-decades, decades), _DIGITS) for letter in letters}
        for decades in _LOG_RANGES
    ]
    for limit in (50, 1e6):  # points with modest exponents, if there are enough of them
        if len(usable := [point for point in points if not _has_huge_exponent(integrand, point, limit)]) >= _MIN_POINTS:
            break
    values = [(point, _at(integrand, point)) for point in usable]
    finite = [(point, value) for point, value in values if value.is_number and value.is_finite]
    real = [(point, value) for point, value in finite if value.is_real]
    used = real if len(real) >= _MIN_POINTS else finite
    for point, value in used:
        gap = abs(_at(derivative, point) - value)
        if not (gap.is_comparable and gap <= 1e-15 * abs(value) + 1e-80):
            where = ", ".join(f"{letter} = {float(number):.4g}" for letter, number in point.items())
            return False, f"Its derivative is not the integrand at {where}, so it is not given as the answer."
    if len(used) < _MIN_POINTS:
        return False, "The integrand could be evaluated at too few points to check the result."
    return True, f"At {len(used)} test points, the result's derivative equals the integrand to 15 digits."


def _at(formula: Any, point: dict[Any, Any]) -> Any:
    return formula.xreplace(point).evalf(_DIGITS)


def _has_huge_exponent(formula: Any, point: dict[Any, Any], limit: float) -> bool:
    """Whether an exponent is so large here that digits would run out, or time, as in exp(exp(exp(x)))."""
    for node in sympy.postorder_traversal(formula):
        if isinstance(node, sympy.exp | HyperbolicFunction) or (node.is_Pow and not node.exp.is_number):
            size = abs(_at(node.args[-1], point))
            if size.is_comparable and size > limit:
                return True
    return False
