"""Universal Binary JSON, as XGBoost writes it. Its arrays of numbers are read in place, where text takes far longer."""

from struct import Struct
from typing import Any

import numpy as np

_NUMBERS = {marker: Struct(f">{kind}") for marker, kind in zip(b"iUIlLdD", "bBhiqfd", strict=True)}
_CONSTANTS = dict(zip(b"TFZ", (True, False, None), strict=True))
_STRING, _ARRAY, _OBJECT, _END, _TYPED = b"S[{}$"


def read_ubjson(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """What starts at a place, and where it ends."""
    marker, at = data[at], at + 1
    if number := _NUMBERS.get(marker):
        return number.unpack_from(data, at)[0], at + number.size
    if marker == _STRING:
        return _string(data, at)
    if marker == _OBJECT:
        members = {}
        while data[at] != _END:
            key, at = _string(data, at)
            members[key], at = _value(data, at)
        return members, at + 1
    if marker != _ARRAY:
        return _CONSTANTS[marker], at
    if data[at] == _TYPED:  # "$", the type, "#", the length
        number, (length, at) = _NUMBERS[data[at + 1]], _value(data, at + 3)
        return np.frombuffer(data, number.format, length, at), at + length * number.size
    length, at = _value(data, at + 1)  # after "#"
    items = [None] * length
    for place in range(length):
        items[place], at = _value(data, at)
    return items, at


def _string(data: bytes, at: int) -> tuple[str, int]:
    length, at = _value(data, at)
    return data[at : at + length].decode(), at + length
