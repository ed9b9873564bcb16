"""Predict on a data set in batches, and match the user's labels to the model's classes."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unmask.core.cutoff import Cutoff
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label, Model, Output
from unmask.core.outputs import in_unit_interval, infer_output
from unmask.core.predictor import Predictor
from unmask.inputs.dataset import Dataset
from unmask.inputs.labels import class_positions
from unmask.models.wrap import wrap

_SAMPLE = 16


class Answers(NamedTuple):
    #: (inputs, classes) probabilities; for a regressor, (inputs, 1) predictions.
    scores: np.ndarray
    #: The position of the chosen class; for a regressor, the prediction.
    choices: np.ndarray


class Scorer:
    """The audited model's scores and chosen classes, as a classifier's or a regressor's."""

    def __init__(self, model: Model, data: Dataset, labels: pd.Series) -> None:
        self.data = data
        self.predictor = Predictor(model, stage="Asking the model")
        self.predictor.charge(data.calls)
        if model.output is None and model.decide is None:
            model = wrap(model, output=self._infer_output_kind(model, labels))
        elif model.output == "multi-label" and len(model.labels or ()) == 1:  # one sigmoid separates two classes
            model = wrap(model, labels=(), output="logits")
        self.model = self.predictor.model = model
        self.regression = model.output == "raw"
        first = next(data.batches(data.take(np.zeros(1, int))))[1]
        self._answer = self.predictor.answer(first, None, "raw" if self.regression else "probability")
        if self._answer.multi_label or (self.regression and self._answer.outputs.shape[1] > 1):
            raise ModelError(
                f"{model.name} gives several separate answers for an input, and an audit takes one. Pass a function "
                "that picks the output to audit."
            )
        self.classes: tuple[Label, ...] = () if self.regression else self._answer.labels
        self.notes = tuple(dict.fromkeys(self._answer.notes))
        #: Whether labels that are numbers were taken for positions among classes with names.
        self.numbered = False

    @property
    def cutoff(self) -> Cutoff | None:
        """The model's cut-off, with the names that its classes have in the audit."""
        return self._answer.cutoff and replace(self._answer.cutoff, labels=self.classes)

    def _infer_output_kind(self, model: Model, labels: pd.Series) -> Output:
        """What undeclared outputs mean. The labels help: one output for two labels is a classifier's."""
        rows = np.unique(np.linspace(0, self.data.size - 1, _SAMPLE).astype(int))
        batches = list(self.data.batches(self.data.take(rows)))
        outputs = np.vstack([self.predictor.outputs(batch, len(indices)) for indices, batch in batches])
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

    def require_batch_independent(self, rows: np.ndarray) -> None:
        """Refuse a model whose answers for these rows depend on the rest of their batch."""

        def predict(positions: np.ndarray) -> np.ndarray:
            outputs = np.empty((len(positions), self._answer.outputs.shape[1]))
            for indices, batch in self.data.batches(self.data.take(rows[positions])):
                outputs[indices] = self.predictor.outputs(deepcopy(batch), len(indices), self._answer)
            return outputs

        self.predictor.require_batch_independent(self._answer, predict, len(rows))

    def predict(self, make: Callable[..., Any], *rows: np.ndarray) -> Answers:
        """The answers for the items `make(*rows)`, which are made a batch at a time."""
        count, size = len(rows[0]), self.data.batch_size
        scores = np.empty((count, len(self.classes) or 1))
        choices = np.empty(count, float if self.regression else int)
        for start in range(0, count, size):
            for indices, batch in self.data.batches(make(*(argument[start : start + size] for argument in rows))):
                outputs, chosen, probabilities = self.predictor.predictions(self._answer, batch)
                if self.regression:
                    probabilities, chosen = outputs, outputs[:, 0]
                scores[start + indices] = np.eye(len(self.classes))[chosen] if probabilities is None else probabilities
                choices[start + indices] = chosen
        return Answers(scores, choices)

    def encode(self, labels: pd.Series) -> tuple[np.ndarray, bool]:
        """Each label's position among the classes, and whether that rests on their sorted order alone."""
        if self.regression:
            numbers = pd.to_numeric(labels, errors="coerce").to_numpy(float)
            if not (finite := np.isfinite(numbers)).all():
                raise InputError(
                    f"{self.model.name} predicts a number, but a label is {listing([labels.iloc[finite.argmin()]])}. "
                    'If it is a classifier, say what it returns: unmask.wrap(model, output="probability").'
                )
            return numbers, False
        distinct, classes = labels.unique().tolist(), self.classes
        indices, numbered = class_positions(distinct, classes, self.model)
        unnamed = classes == tuple(range(len(classes))) or all(str(label).startswith("LABEL_") for label in classes)
        self.numbered = numbered and not unnamed
        guessed = len(indices) < len(distinct) == len(classes) and unnamed
        if guessed:
            self.classes = tuple(sorted(distinct, key=lambda label: (isinstance(label, str), label)))
            indices = {label: index for index, label in enumerate(self.classes)}
        if unknown := [label for label in distinct if label not in indices]:
            raise unmatched_labels_error(unknown, classes)
        return labels.map(indices).to_numpy(int), guessed


def unmatched_labels_error(labels: Any, classes: Any) -> InputError:
    return InputError(
        f"The labels {listing(labels)} cannot be matched to the model's classes, {listing(classes)}. Name the "
        "classes in the model's order, with unmask.wrap(model, labels=[...]) or --labels A,B."
    )
