"""Pair the user's labels with their inputs, and with the model's classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.schema import match_categories
from unmask.core.targets import full_label

_CLEARLY = 2  # standard errors: few, as a match by position has no other evidence for it
_MOST_CELLS = 2**21


def one_per_input(values: Any, inputs: Any, size: int, what: str, gaps: bool = False) -> pd.Series:
    """One value for each input, by position."""
    refuse_reordered_index(values, inputs, what)
    values = values.detach().cpu().tolist() if hasattr(values, "detach") else values
    array = np.asarray(list(values) if isinstance(values, Iterator) else values, dtype=object)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.shape != (size,):
        got = f"{len(array):,}" if array.ndim == 1 else f"something of shape {array.shape}"
        got = f"the name {values[:40]!r}. Pass the column itself" if isinstance(values, str) else got
        raise InputError(f"The {what} must be one value for each of the {size:,} inputs, not {got}.")
    column = pd.Series(array).infer_objects()
    if not gaps and column.isna().any():
        raise InputError(f"Number {column.isna().argmax()} of the {what} (counting from 0) is missing. Leave it out.")
    return column


def refuse_reordered_index(values: Any, inputs: Any, what: str) -> None:
    """After sorting or shuffling one of the two, pandas would pair them by index and scikit-learn by position."""
    if not all(isinstance(data, pd.Series | pd.DataFrame) for data in (values, inputs)):
        return
    given, expected = values.index, inputs.index
    alike = len(given) == len(expected) and given.is_unique and expected.is_unique and given.nlevels == expected.nlevels
    if alike and not given.equals(expected) and given.isin(expected).all():
        raise InputError(
            f"The {what} have the inputs' index in another order, so it is not clear which goes with which. Pass "
            "them with .loc[inputs.index] to pair them by index, or with .to_numpy() to pair them by position."
        )


def class_positions(distinct: list[Any], classes: tuple[Any, ...], model: Model) -> tuple[dict[Any, int], bool]:
    """The position among the classes of each label that has one, and whether any was itself taken for a position.

    A label is a class's name, or what the model called it before it was renamed. Where neither is a number, a whole
    number is a position.
    """
    trained: Any = getattr(getattr(getattr(model, "inner", model), "estimator", None), "classes_", ())
    spellings = [classes, tuple(trained.tolist()) if getattr(trained, "shape", None) == (len(classes),) else ()]
    places: dict[Any, int] = {}
    for names in spellings:
        for label in distinct:
            spelt = full_label(model, label.strip().removesuffix(".")) if isinstance(label, str) else label
            if label not in places and (match := match_categories([label], names) or match_categories([spelt], names)):
                places[label] = names.index(next(iter(match.values())))
    named = all(isinstance(name, str) and not name.strip().isdecimal() for names in spellings for name in names)
    numbered = {
        label: int(label) for label in distinct if named and label not in places and label in range(len(classes))
    }
    return places | numbered, bool(numbered)


def better_order(truth: np.ndarray, scores: np.ndarray, sure: bool = True) -> np.ndarray | None:
    """For each output, the class that it fits, if that order fits better than the present one: if `sure`, clearly.

    Both are (rows, classes), or a class's position for each row. The fit is by rank, as the AUC is, so it depends on
    no cut-off. Of more than two classes, half of the rows choose the order and the others test it.
    """
    own = np.arange(scores.shape[1] if scores.ndim == 2 else max(truth.max(), scores.max()) + 1)
    rows = np.random.default_rng(0).permutation(len(truth))[: _MOST_CELLS // len(own)]
    marks, scores = (x[rows] if x.ndim == 2 else x[rows, None] == own for x in (truth, scores))
    marks, ranks = marks - marks.mean(axis=0), pd.DataFrame(scores).rank().to_numpy() - (len(rows) + 1) / 2
    choosing, testing = (np.s_[::2], np.s_[1::2]) if sure and len(own) > 2 else (np.s_[:], np.s_[:])
    order = linear_sum_assignment(ranks[choosing].T @ marks[choosing], maximize=True)[1]
    gains = (ranks * (marks[:, order] - marks))[testing].sum(axis=1)
    return order if gains.sum() > sure * _CLEARLY * np.sqrt(gains @ gains) + 1e-6 else None


def are_unnamed(classes: tuple[Any, ...]) -> bool:
    return classes == tuple(range(len(classes))) or all(str(label).startswith("LABEL_") for label in classes)
