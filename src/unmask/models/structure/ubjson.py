"""Pick arrays of numbers out of a Universal Binary JSON document, without parsing the rest of it."""

import re

import numpy as np

_CODES = {"i": "i1", "U": "u1", "I": "i2", "u": "u2", "l": "i4", "m": "u4", "L": "i8", "M": "u8", "d": "f4", "D": "f8"}
_TYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _CODES.items()}


def arrays(document: bytes, key: str) -> list[np.ndarray]:
    """Every array of numbers that is stored under `key`, in order."""
    found = []
    for match in re.finditer(key.encode() + rb"\[(?:\$(.))?#([iUIlL])", document):
        start = match.end() + _TYPES[match[2][0]].itemsize
        count = int.from_bytes(document[match.end() : start], "big")
        typed = match[1] is not None
        found.append(
            np.frombuffer(document, _TYPES[match[1][0]], count, start) if typed else _mixed(document, count, start)
        )
    return found


def _mixed(document: bytes, count: int, start: int) -> np.ndarray:
    """An array in which each number has its own type."""
    numbers = []
    for _ in range(count):
        dtype = _TYPES[document[start]]
        numbers.append(np.frombuffer(document, dtype, 1, start + 1).item())
        start += 1 + dtype.itemsize
    return np.array(numbers)
