"""Predict on a data set in batches."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unmask.core.cutoff import Cutoff
from unmask.core.decisions import given_labels
from unmask.core.errors import ModelError
from unmask.core.model import Label, Model, Output
from unmask.core.outputs import are_log_probabilities, in_unit_interval, infer_output
from unmask.core.predictor import Predictor
from unmask.core.readout import class_probabilities, per_class
from unmask.inputs.dataset import Dataset
from unmask.models.wrap import wrap

_SAMPLE = 16


class Answers(NamedTuple):
    #: (inputs, classes) probabilities; for a regressor, (inputs, 1) predictions.
    scores: np.ndarray
    #: The position of the chosen class; (inputs, labels) booleans for several labels; for a regressor, the prediction.
    choices: np.ndarray
    #: `scores`, or the margins of a classifier without probabilities. These order the inputs, as for the AUC.
    ranking: np.ndarray


def _require_logits(model: Model, outputs: np.ndarray, kind: Output) -> None:
    """Only a network's scores, or log-probabilities, pass for logits. Others are as likely points or percentages."""
    several = outputs.shape[1] > 1
    if not (model.is_network or (kind == "logits" and are_log_probabilities(outputs))):
        raise ModelError(
            f"{model.name} gives a score outside 0 to 1, and nothing says how it decides between classes. If it gives "
            f'{"logits" if several else "the log-odds"}, say so: unmask.wrap(model, output="{kind}") (--output-kind). '
            "For points or a percentage, pass a function that converts them to the probability of "
            f"{'each' if several else 'the second'} class."
        )


class Scorer:
    """A model's scores and chosen classes, as a classifier's or a regressor's."""

    def __init__(self, model: Model, data: Dataset, labels: pd.Series | pd.DataFrame | None) -> None:
        self.data = data
        self.predictor = Predictor(model, stage="Asking the model")
        self.predictor.charge(data.calls)
        self._first = 0  # the row whose answer shows how to read the others
        if model.output is None and model.decide is None:
            model = wrap(model, output=self._infer_output_kind(model, labels))
        elif model.output == "multi-label" and len(model.labels or ()) == 1:  # one sigmoid separates two classes
            model = wrap(model, labels=(), output="logits")
        self.model = self.predictor.model = model
        self.regression = model.output == "raw"
        first = next(data.batches(data.take(np.array([self._first]))))[1]
        self.answer = self.predictor.answer(first, None, "raw" if self.regression else "probability")
        self.multi_label = self.answer.multi_label
        if self.regression and self.answer.outputs.shape[1] > 1:
            raise ModelError(
                f"{model.name} gives several separate answers for an input, and this call takes one. Pass a function "
                "that picks one output."
            )
        self.classes: tuple[Label, ...] = () if self.regression else self.answer.labels
        self.notes = tuple(dict.fromkeys(self.answer.notes))

    @property
    def cutoff(self) -> Cutoff | None:
        """The model's cut-off, with the names that its classes have among the labels."""
        return self.answer.cutoff and replace(self.answer.cutoff, labels=self.classes)

    def _infer_output_kind(self, model: Model, labels: pd.Series | pd.DataFrame | None) -> Output:
        """What undeclared outputs mean. The labels help: one output for two labels is a classifier's."""
        rows = np.unique(np.linspace(0, self.data.size - 1, _SAMPLE).astype(int))
        batches = list(self.data.batches(self.data.take(rows)))
        outputs = np.vstack([self.predictor.outputs(batch, len(indices)) for indices, batch in batches])
        if not (finite := np.isfinite(outputs).all(axis=1)).all():
            row = rows[np.concatenate([indices for indices, _ in batches])[finite.argmin()]]
            raise ModelError(
                f"{model.name} returned NaN or infinity for input {row} (counting from 0). Look for missing or "
                "out-of-range values that the model cannot handle."
            )
        if labels is None:
            return infer_output(model, batches[0][1], outputs, classes=False)
        if isinstance(labels, pd.DataFrame):
            self._first = rows[np.abs(outputs.sum(axis=1) - 1).argmax()]  # separate labels can add up to 1 by chance
            if in_unit_interval(outputs):
                return "probability"
            _require_logits(model, outputs, "multi-label")
            return "multi-label"
        one_output = outputs.shape[1] == 1
        like_labels = labels.nunique() <= 20 and np.isin(outputs, labels.unique()).all() and np.ptp(outputs) > 0
        if one_output and like_labels and not in_unit_interval(outputs):
            raise ModelError(
                f"{model.name} seems to return class numbers. Pass something that returns a score for each class, "
                'such as predict_proba. If it is a regressor, say so: unmask.wrap(model, output="raw").'
            )
        if one_output and labels.nunique() == 2 and in_unit_interval(outputs):
            return "probability"
        kind = infer_output(model, batches[0][1], outputs, classes=not one_output or labels.nunique() <= 2)
        excess = np.abs(outputs.sum(axis=1) - 1).max()  # rounded probabilities miss 1 by a little
        if kind == "logits":
            _require_logits(model, outputs, kind)
        elif kind == "probability" and not model.is_network and not one_output and excess > 0.05:
            raise ModelError(
                f"{model.name} gives {outputs.shape[1]} numbers that do not add up to 1, but each input has one label. "
                "Pass a function that returns the probabilities of its classes. For a multi-label model, give a set "
                "of labels for each input."
            )
        return kind

    def require_batch_independent(self, rows: np.ndarray, answers: Answers | None = None) -> None:
        """Refuse a model whose `answers` for these rows depend on the rest of their batch, or on its order."""

        def predict(positions: np.ndarray) -> np.ndarray:
            outputs, size = np.empty((len(positions), self.answer.outputs.shape[1])), self.data.batch_size
            for start in range(0, len(positions), size):
                for indices, batch in self.data.batches(self.data.take(rows[positions[start : start + size]])):
                    outputs[start + indices] = self.predictor.outputs(deepcopy(batch), len(indices), self.answer)
            return outputs

        known = answers and answers.ranking
        if known is not None and self.answer.readout.kind == "margin":  # two classes may share one margin
            known = known[:, -self.answer.outputs.shape[1] :]
        self.predictor.require_batch_independent(self.answer, predict, len(rows), known)

    def blank(self, count: int) -> Answers:
        scores = np.zeros((count, len(self.classes) or 1))
        choices = (
            np.zeros(scores.shape, bool) if self.multi_label else np.zeros(count, float if self.regression else int)
        )
        return Answers(scores, choices, scores.copy())

    def predict(self, make: Callable[..., Any], *rows: np.ndarray, own_rule: bool = True) -> Answers:
        """The answers for the items `make(*rows)`, which are made a batch at a time.

        A caller that reads no `choices` turns `own_rule` off, which saves a second pass through the model.
        """
        answers, size = self.blank(len(rows[0])), self.data.batch_size
        for start in range(0, len(rows[0]), size):
            for indices, batch in self.data.batches(make(*(argument[start : start + size] for argument in rows))):
                for whole, part in zip(answers, self._ask(batch, own_rule), strict=True):
                    whole[start + indices] = part
        return answers

    def read(self, outputs: np.ndarray) -> Answers:
        """From outputs alone, as of a compiled model. A model with a rule of its own may choose other classes."""
        readout = self.answer.readout
        if self.regression:
            return Answers(outputs, outputs[:, 0], outputs)
        scores = class_probabilities(outputs, readout.kind)
        ranking = per_class(outputs, "margin") if readout.kind == "margin" else scores
        return Answers(scores, scores > 0.5 if self.multi_label else readout.choices(outputs), ranking)

    def _ask(self, batch: Any, own_rule: bool) -> Answers:
        outputs, chosen, probabilities = self.predictor.predictions(self.answer, batch, own_rule)
        if self.regression:
            return Answers(outputs, outputs[:, 0], outputs)
        if probabilities is None:
            return Answers(np.eye(len(self.classes))[chosen], chosen, per_class(outputs, self.answer.readout.kind))
        if self.multi_label:
            chosen = given_labels(self.model, batch) if own_rule and self.model.decide else probabilities > 0.5
        return Answers(probabilities, chosen, probabilities)
