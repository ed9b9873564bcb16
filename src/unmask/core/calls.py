"""Run the user's code, name its failures, and validate what it returns."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from unmask.core.errors import ModelError, UnmaskError
from unmask.core.model import Model

_ROUNDING = 1e-5  # of the largest output
_NATIVE = re.compile(r"\[\d\d:\d\d:\d\d\] \S+:\d+: |Stack trace:.*", re.S)  # what XGBoost puts around its errors


def call(model: Model, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run the user's code, and name the model when that fails."""
    try:
        return function(*arguments)
    except UnmaskError:
        raise
    except Exception as error:
        message = _NATIVE.sub("", str(error)).strip()[:600]
        if isinstance(error, OSError | MemoryError):  # its network, files or memory: no fault of the input's form
            raise ModelError(f"{model.name} failed ({type(error).__name__}: {message}).") from error
        raise ModelError(
            f"{model.name} failed on its input ({type(error).__name__}: {message}). "
            "Check that it takes a batch of inputs like this one, with the columns and types that it was "
            "trained on."
        ) from error


def outputs_of(model: Model, function: Callable[[Any], Any], batch: Any, count: int) -> np.ndarray:
    """Call one of a model's prediction functions, and insist on a row of finite numbers an input."""
    return as_outputs(model, call(model, function, batch), count)


def as_outputs(model: Model, result: Any, count: int) -> np.ndarray:
    """What a model returned, as a row of numbers an input."""
    if result is None:
        raise ModelError(f"{model.name} returned None. It must return a number, or a row of numbers, for each input.")
    try:
        outputs = np.asarray(result, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{model.name} returned {str(result)[:80]!r}, which is not an array of numbers. "
            "Pass something that returns scores or probabilities, such as predict_proba."
        ) from error
    if outputs.shape[:1] != (count,) and (count, outputs.ndim) != (1, 0):
        raise ModelError(
            f"{model.name} returned shape {outputs.shape} for a batch of {count}. "
            "It must return one number, or one row of numbers, for each input."
        )
    if outputs.size == 0 or sum(length > 1 for length in outputs.shape[1:]) > 1:
        raise ModelError(
            f"{model.name} returned an array of shape {outputs.shape[1:]} for each input. "
            "Pass a function that picks the number, or the row of class scores, to explain."
        )
    return outputs.reshape(count, -1)


def try_outputs(model: Model, batch: Any) -> np.ndarray | None:
    """The outputs for a table or an array, or None if the model fails on it."""
    try:
        return outputs_of(model, model.predict, batch, batch.shape[0])
    except ModelError:
        return None


def same_outputs(actual: np.ndarray | None, expected: np.ndarray) -> bool:
    """Whether two answers differ by rounding at most."""
    if actual is None or actual.shape != expected.shape:
        return False
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(actual, expected, rtol=0, atol=_ROUNDING * size, equal_nan=True))
