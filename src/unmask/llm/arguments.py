"""Checks on the numbers that the functions take."""

from numbers import Integral
from typing import Any

import numpy as np

from unmask.core.errors import InputError


def whole_number(name: str, value: Any, least: int = 1, most: float = np.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        reach = f"from {least} to {most:,}" if most < np.inf else f"of {least} or more"
        raise InputError(f"{name} must be a whole number {reach}, not {str(value)[:60]}.")
    return int(value)
