"""Ask the model about many inputs, and match the user's labels to its classes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.core.answer import read_answer, read_many
from unmask.core.calls import outputs_of
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label, Model, Output
from unmask.core.outputs import in_unit_interval, infer_output
from unmask.inputs.dataset import Dataset
from unmask.inputs.labels import class_positions
from unmask.models.wrap import wrap

_TRIED = 16


class Answers(NamedTuple):
    #: (inputs, classes) probabilities; for a regressor, (inputs, 1) predictions.
    scores: np.ndarray
    #: The position of the chosen class; for a regressor, the prediction.
    choices: np.ndarray


class Asker:
    def __init__(self, model: Model, data: Dataset, labels: pd.Series) -> None:
        self.data, self.calls, self.stage, self.total = data, 0, "Asking the model", 0
        if model.output is None and model.decide is None:
            model = wrap(model, output=self._kind(model, labels))
        elif model.output == "multi-label" and len(model.labels or ()) == 1:  # one sigmoid separates two classes
            model = wrap(model, labels=(), output="logits")
        self.model, self.regression = model, model.output == "raw"
        first = next(data.batches(data.take(np.zeros(1, int))))[1]
        self._answer = read_answer(model, first, None, "raw" if self.regression else "probability")
        self.calls += 1
        if self._answer.multi_label or (self.regression and self._answer.outputs.shape[1] > 1):
            raise ModelError(
                f"{model.name} gives several separate answers for an input, and an audit takes one. Pass a function "
                "that picks the output to audit."
            )
        self.classes: tuple[Label, ...] = () if self.regression else self._answer.labels
        self.notes = tuple(dict.fromkeys(self._answer.notes))
        #: Whether labels that are numbers were taken for positions among classes with names.
        self.numbered = False

    def _kind(self, model: Model, labels: pd.Series) -> Output:
        """What undeclared outputs mean. The labels help: one output for two labels is a classifier's."""
        rows = np.unique(np.linspace(0, self.data.size - 1, _TRIED).astype(int))
        self.calls += len(rows)
        batches = list(self.data.batches(self.data.take(rows)))
        outputs = np.vstack([outputs_of(model, model.predict, batch, len(places)) for places, batch in batches])
        one_output = outputs.shape[1] == 1
        like_labels = labels.nunique() <= 20 and np.isin(outputs, labels.unique()).all() and np.ptp(outputs) > 0
        if one_output and like_labels and not in_unit_interval(outputs):
            raise ModelError(
                f"{model.name} seems to return class numbers. Pass something that returns a score for each class, "
                'such as predict_proba. If it is a regressor, say so: unmask.wrap(model, output="raw").'
            )
        if one_output and labels.nunique() == 2 and in_unit_interval(outputs):
            return "probability"
        return infer_output(model, batches[0][1], outputs, classes=not one_output or labels.nunique() <= 2)

    def ask(self, make: Callable[..., Any], *rows: np.ndarray) -> Answers:
        """The answers for the items `make(*rows)`, which are made a batch at a time."""
        count, model = len(rows[0]), self.model
        scores, choices = np.empty((count, len(self.classes) or 1)), np.empty(count, float if self.regression else int)
        for start in range(0, count, self.data.batch_size):
            progress.report(self.stage, self.calls, max(self.total, self.calls) or None)
            for places, batch in self.data.batches(make(*(own[start : start + self.data.batch_size] for own in rows))):
                self.calls += len(places)
                outputs, chosen, shares = read_many(model, self._answer, batch)
                if self.regression:
                    shares, chosen = outputs, outputs[:, 0]
                scores[start + places] = np.eye(len(self.classes))[chosen] if shares is None else shares
                choices[start + places] = chosen
        return Answers(scores, choices)

    def encode(self, labels: pd.Series) -> tuple[np.ndarray, bool]:
        """Each label's position among the classes, and whether that rests on their sorted order alone."""
        if self.regression:
            numbers = pd.to_numeric(labels, errors="coerce").to_numpy(float)
            if not (fine := np.isfinite(numbers)).all():
                raise InputError(
                    f"{self.model.name} predicts a number, but a label is {listing([labels.iloc[fine.argmin()]])}. "
                    'If it is a classifier, say what it returns: unmask.wrap(model, output="probability").'
                )
            return numbers, False
        distinct, classes = labels.unique().tolist(), self.classes
        places, numbered = class_positions(distinct, classes, self.model)
        unnamed = classes == tuple(range(len(classes))) or all(str(own).startswith("LABEL_") for own in classes)
        guessed, self.numbered = False, numbered and not unnamed
        if len(places) < len(distinct) == len(classes) and unnamed:
            self.classes, guessed = tuple(sorted(distinct, key=lambda own: (isinstance(own, str), own))), True
            places = {own: place for place, own in enumerate(self.classes)}
        if unknown := [own for own in distinct if own not in places]:
            raise unmatched(unknown, classes)
        return labels.map(places).to_numpy(int), guessed


def unmatched(labels: Any, classes: Any) -> InputError:
    return InputError(
        f"The labels {listing(labels)} cannot be matched to the model's classes, {listing(classes)}. Name the "
        "classes in the model's order, with unmask.wrap(model, labels=[...]) or --labels A,B."
    )
