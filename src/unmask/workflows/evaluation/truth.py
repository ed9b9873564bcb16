"""Match the user's labels to a model's classes, and test that match against its answers."""

from collections.abc import Iterator
from shlex import quote
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.inputs.labels import are_unnamed, better_order, class_positions, one_per_input, refuse_reordered_index
from unmask.workflows.evaluation.scorer import Answers, Scorer

_SPELT_OUT = 10  # classes, in a message


def read_labels(labels: Any, inputs: Any, size: int, what: str) -> pd.Series | pd.DataFrame:
    """A label for each input; or, where an input may have several, a frame with a column of booleans for each label."""
    labels = list(labels) if isinstance(labels, Iterator) else labels
    labels = labels.detach().cpu().numpy() if hasattr(labels, "detach") else labels
    labels = labels.toarray() if hasattr(labels, "toarray") else labels
    items = list(labels) if isinstance(labels, list | tuple | pd.Series) else []
    if items and all(isinstance(item, set | frozenset | list | tuple) for item in items):
        marks = len(set(map(len, items))) == 1 and all(mark in (0, 1) for item in items for mark in item)
        if not (marks or all(len(item) == 1 for item in items)) or isinstance(items[0], set | frozenset):
            refuse_reordered_index(labels, inputs, what)
            labels = pd.DataFrame([dict.fromkeys(item, True) for item in items], range(len(items))).notna()
            labels.attrs["sets"] = True
        else:
            labels = np.array(items)
    if not isinstance(labels, pd.DataFrame | np.ndarray) or labels.ndim != 2:
        return one_per_input(labels, inputs, size, what)
    if labels.shape[1] == 1 and not getattr(labels, "attrs", {}).get("sets"):
        return one_per_input(labels, inputs, size, what)
    refuse_reordered_index(labels, inputs, what)
    frame = pd.DataFrame(labels).reset_index(drop=True)
    if len(frame) != size or not frame.isin([0, 1]).all(axis=None):
        raise InputError(
            f"The {what} must be one value for each of the {size:,} inputs, not something of shape {frame.shape}. "
            "For a multi-label model, pass a column of 0 and 1 for each label, or a set of labels for each input."
        )
    frame = frame.astype(bool)
    frame.attrs = getattr(labels, "attrs", {})
    return frame


class Truth:
    """`values` holds each row's class as a position, its number, or (rows, labels) booleans."""

    def __init__(self, scorer: Scorer, labels: pd.Series | pd.DataFrame) -> None:
        self._scorer = scorer
        #: Whether the match rests on the labels' order alone, or on taking numbers for positions among named classes.
        self._guessed = self._numbered = False
        self._spell = bool if isinstance(labels, pd.Series) and labels.dtype == bool else int
        if scorer.multi_label:
            self.values = self._label_sets(labels)
        elif isinstance(labels, pd.DataFrame):
            raise InputError(
                f"{scorer.model.name} gives one answer for an input, but the labels have several. Pass one label for "
                'each input. If it is a multi-label model, say so: unmask.wrap(model, output="multi-label").'
            )
        else:
            self.values = self._numbers(labels) if scorer.regression else self._positions(labels)

    def _numbers(self, labels: pd.Series) -> np.ndarray:
        numbers = pd.to_numeric(labels, errors="coerce").to_numpy(float)
        if not (finite := np.isfinite(numbers)).all():
            raise InputError(
                f"{self._scorer.model.name} predicts a number, but a label is {listing([labels.iloc[finite.argmin()]])}"
                '. If it is a classifier, say what it returns: unmask.wrap(model, output="probability").'
            )
        return numbers

    def _positions(self, labels: pd.Series) -> np.ndarray:
        distinct, classes = labels.unique().tolist(), self._scorer.classes
        indices, numbered = class_positions(distinct, classes, self._scorer.model)
        self._numbered = numbered and not are_unnamed(classes)
        self._guessed = len(indices) < len(distinct) == len(classes) and are_unnamed(classes)
        if self._guessed:
            self._scorer.classes = tuple(sorted(distinct, key=lambda label: (isinstance(label, str), label)))
            indices = {label: index for index, label in enumerate(self._scorer.classes)}
        if unknown := [label for label in distinct if label not in indices]:
            raise _unmatched(unknown, classes)
        return labels.map(indices).to_numpy(int)

    def _label_sets(self, labels: pd.Series | pd.DataFrame) -> np.ndarray:
        """A table's columns are matched by name, or by position for a model whose labels have none."""
        classes, are_sets = self._scorer.classes, isinstance(labels, pd.Series) or labels.attrs.get("sets")
        frame = pd.get_dummies(labels) if isinstance(labels, pd.Series) else labels
        names = frame.columns.tolist()
        places, numbered = class_positions(names, classes, self._scorer.model)
        self._numbered = numbered and not are_unnamed(classes)
        if not are_sets and not places and len(names) == len(classes) and are_unnamed(classes):
            self._scorer.classes, places = tuple(names), {name: place for place, name in enumerate(names)}
            self._guessed = True
        if len(places) < len(names) or not (are_sets or len(names) == len(classes)):
            raise _unmatched(names, classes)
        values = np.zeros((len(frame), len(classes)), dtype=bool)
        for name, column in frame.items():
            values[:, places[name]] |= column.to_numpy(bool)
        return values

    def verify(self, rows: np.ndarray, answers: Answers) -> tuple[str, ...]:
        """Refuse a match by position if another fits these answers better. Otherwise return a note on it."""
        if not (self._guessed or self._numbered):
            return ()
        classes = self._scorer.classes
        if self._guessed:
            taken = f"The model does not name its classes. They were taken to be {listing(classes)}."
        else:
            taken = f"The labels are numbers, which were taken to count from 0 through {listing(classes)}."
        # Of many classes, some other order often fits a few rows better by chance.
        sure = (self._numbered and len(classes) > 2) or self._scorer.multi_label
        if (order := better_order(self.values[rows], answers.ranking, sure)) is None:
            return (taken,)
        names = [classes[i] if self._guessed else self._spell(i) for i in order if len(order) <= _SPELT_OUT]
        fix = "Name the classes" if self._guessed else "Give the labels as class names, or give each class its number"
        raise InputError(
            f"{taken} But the model's answers fit another order better. {fix}, in the model's order: "
            f"unmask.wrap(model, labels={names or '[...]'}) or --labels {quote(','.join(map(str, names or 'AB')))}."
        )


def _unmatched(labels: Any, classes: Any) -> InputError:
    return InputError(
        f"The labels {listing(labels)} cannot be matched to the model's classes, {listing(classes)}. Name the "
        "classes in the model's order, with unmask.wrap(model, labels=[...]) or --labels A,B."
    )
