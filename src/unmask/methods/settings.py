"""Validation of a method's settings."""

from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Any, get_type_hints

from unmask.core.arguments import whole_number
from unmask.core.errors import InputError

_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def at_least(method: object, **floors: float) -> None:
    """Each named field is None or reaches its floor, and one that is annotated as an int is whole."""
    hints = _hints(type(method))
    for name, floor in floors.items():
        if (value := getattr(method, name)) is None:
            continue
        if hints.get(name) in (int, int | None):
            whole_number(f"{type(method).__name__}'s {name}", value, int(floor))
        elif not isinstance(value, Real) or not float(value) >= floor:
            raise InputError(f"{type(method).__name__} needs {name} of {floor} or more, not {value!r}.")
