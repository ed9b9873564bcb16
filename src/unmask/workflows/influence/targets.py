"""From the labels of examples to the targets of a loss."""

from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.protocols import takes_text_pairs
from unmask.inputs.array.conversion import as_numpy
from unmask.inputs.labels import class_positions


def class_targets(labels: Any, classes: tuple[Any, ...], model: Model) -> np.ndarray:
    """Each label's place among the classes. Whole numbers are places where the classes have names."""
    given = as_numpy(labels)
    if given.ndim == 2 and given.shape[1] == len(classes) > 1 and np.isin(given, (0, 1)).all():
        return given.argmax(axis=1)
    if given.size != len(given):
        raise InputError(f"A label is one class for each example, not an array of shape {given.shape[1:]}.")
    codes, distinct = pd.factorize(given.ravel(), use_na_sentinel=False)
    places = class_positions(distinct.tolist(), classes, model)[0]
    if unknown := [label for label in distinct.tolist() if label not in places]:
        message = (
            f"The label {listing(unknown[:1])} is none of the model's classes, {listing(classes)}. Correct it, or name "
            "the classes in the model's order with unmask.wrap(model, labels=[...]) or --labels A,B."
        )
        if takes_text_pairs(model) and isinstance(unknown[0], str):
            message += " If it is the second text of a pair: influence takes single texts."
        raise InputError(message)
    return np.array([places[label] for label in distinct.tolist()])[codes]


def numeric_targets(labels: Any, outputs: int) -> np.ndarray:
    try:
        targets = as_numpy(labels).astype(float).reshape(len(labels), outputs)
    except (TypeError, ValueError):
        wanted = "1 number" if outputs == 1 else f"{outputs} numbers"
        raise InputError(f"Each label must be {wanted}, as the model's output is.") from None
    if not np.isfinite(targets).all():
        raise InputError("A label is missing or infinite. Leave that example out.")
    return targets
