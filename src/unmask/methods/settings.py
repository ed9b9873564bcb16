"""Validation of a method's settings."""

from unmask.core.errors import InputError


def at_least(method: object, **floors: float) -> None:
    for name, floor in floors.items():
        value = getattr(method, name)
        if value is not None and not value >= floor:
            raise InputError(f"{type(method).__name__} needs {name} of {floor} or more, not {value!r}.")
