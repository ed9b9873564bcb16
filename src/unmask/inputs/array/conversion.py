"""Arrays from tensors, bytes and nested lists."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError


def as_numpy(data: Any) -> np.ndarray:
    """Any array-like, or a torch tensor on any device. Half precision becomes float32, as numpy has no bfloat16."""
    if not hasattr(data, "new_tensor"):
        return np.asarray(data)
    data = data.detach().cpu()
    return (data.float() if data.is_floating_point() and data.element_size() < 4 else data).numpy()


def as_array(data: Any, what: str) -> np.ndarray:
    try:
        array = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else as_numpy(data)
    except ValueError as error:
        raise InputError(f"{what} is not an array: its rows differ in length.") from error
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise InputError(
            f"{what} must be a row of a table, a text, or an array with numbers in it, "
            f"not {type(data).__name__} {str(data)[:60]!r}."
        )
    return np.atleast_1d(array)


def without_torch(data: Any) -> Any:
    """A tensor as an array. Anything else stays as it is."""
    return as_array(data, "The input") if hasattr(data, "detach") else data
