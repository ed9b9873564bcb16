"""Decide from evidence what a model's outputs mean. Without evidence they are plain numbers."""

from typing import Any

import numpy as np

from unmask.core.model import Model, Output

#: How far half-precision or rounded probabilities may stray from 0 to 1, or their sum from 1.
ROUNDING = 4e-3
_FULL_PRECISION = 1e-5


def infer_output(model: Model, batch: Any, outputs: np.ndarray, classes: bool) -> Output:
    """The kind of `outputs`, which the model gave for `batch`.

    `classes` says that the user's call makes sense only for a classifier. Otherwise the evidence is the model's
    configuration, a label output, or a final softmax.
    """
    if model.output == "multi-label" and in_unit_interval(outputs) and model.ends_in_sigmoid(batch):
        return "probability"
    if model.output:
        return model.output
    if is_softmax(model, batch, outputs):
        return "probability"
    if model.decide and model.threshold is None:
        return "margin"
    if model.is_network and are_log_probabilities(outputs):
        return "logits"
    if not classes:
        return "raw"
    if outputs.max() <= 0 and outputs.min() < 0 and model.ends_in_sigmoid(batch):  # as from a log-sigmoid
        return "raw"
    # Logits can lie between 0 and 1 by luck.
    return "probability" if in_unit_interval(outputs) and model.ends_in_sigmoid(batch) is not False else "logits"


def is_softmax(model: Model, batch: Any, outputs: np.ndarray) -> bool:
    """Whether each row is one distribution over classes. Saturated sigmoids sum to 1 as well."""
    if outputs.shape[1] < 2 or not (in_unit_interval(outputs) and sums_to_one(outputs, not model.is_network)):
        return False
    return not (outputs.max() > 1 - ROUNDING and model.ends_in_sigmoid(batch))


def are_log_probabilities(outputs: np.ndarray) -> bool:
    return bool(outputs.shape[1] > 1 and outputs.max() <= 0 and sums_to_one(np.exp(outputs), False))


def sums_to_one(outputs: np.ndarray, may_be_rounded: bool = True) -> bool:
    """Whether each row does, within the precision that its numbers show."""
    error = np.abs(outputs.sum(axis=1) - 1).max()
    if error >= ROUNDING:
        return False
    mantissas = np.frexp(outputs)[0]
    half_precision = np.array_equal(mantissas.astype(np.float16), mantissas)
    rounded = may_be_rounded and np.allclose(outputs.round(4), outputs, rtol=1e-7, atol=0)
    return bool(error < _FULL_PRECISION or half_precision or rounded)


def in_unit_interval(outputs: np.ndarray, slack: float = 0) -> bool:
    return bool(((outputs >= -slack) & (outputs <= 1 + slack)).all())
