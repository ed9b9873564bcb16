"""Checks on arguments that many functions take, so that each is held to one rule and refused in one wording."""

import math
from numbers import Integral, Real
from typing import Any

from unmask.core.errors import InputError


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"from {least:,} to {most:,}" if most < math.inf else f"of {least:,} or more"
        raise InputError(f"{name} must be a whole number {bounds}, not {_shown(value)}.")
    return int(value)


def seed_of(value: Any) -> int:
    return whole_number("seed", value, 0)


def temperature_of(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"temperature must be a number of 0 or more, not {_shown(value)}. The model's own is 1.")
    return float(value)


def _shown(value: Any) -> str:
    return repr(value[:60]) if isinstance(value, str) else str(value)[:60]
