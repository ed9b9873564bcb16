"""Checks on what `NGrams` is given."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from unmask.core.errors import InputError


def documents_of(given: Any) -> tuple[list[str], list[str] | None]:
    if isinstance(given, bytes | bytearray) or hasattr(given, "columns") or not isinstance(given, Iterable):
        raise InputError(
            f"The corpus is a string, or a list or dict of strings, not a {type(given).__name__}. "
            "For a file, pass Path(name).read_text(); for a table, one column."
        )
    if hasattr(given, "read"):  # its lines would become documents, and no n-gram would cross them
        return documents_of(given.read())
    named = isinstance(given, Mapping)
    documents = [given] if isinstance(given, str) else list(given.values() if isinstance(given, Mapping) else given)
    for number, text in enumerate(documents):
        if not isinstance(text, str):
            raise InputError(f"Document {number} (counting from 0) is a {type(text).__name__}, not a string. Drop it.")
    if named:
        return documents, [str(name) for name in given]
    return documents, [f"document {number}" for number in range(len(documents))] if len(documents) > 1 else None


def amount(name: str, value: Any, least: int = 1, most: int = 10**9) -> int:
    if type(value) is bool or not isinstance(value, int | np.integer) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {str(value)[:60]}.")
    return int(value)


def temperature_of(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"temperature must be a number of 0 or more, not {str(value)[:60]}.")
    return float(value)
