"""A model, a data set and its labels. No input is put to the model twice."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, ModelError
from unmask.core.index import RowIndex
from unmask.core.model import Model
from unmask.core.protocols import Generative
from unmask.inputs.dataset import quoted
from unmask.inputs.kinds import make_dataset
from unmask.models.wrap import wrap_for
from unmask.report.words import number
from unmask.workflows.evaluation.scorer import Answers, Scorer
from unmask.workflows.evaluation.section import Task
from unmask.workflows.evaluation.truth import Truth, read_labels

_WORK, _FEWEST_CALLS = 3e11, 1500  # multiply-adds: a few seconds on a laptop


class NotRun(InputError):
    """A test or a section does not apply. The message says why."""


@contextmanager
def open_evaluation(
    model: Any, inputs: Any, labels: Any, rng: np.random.Generator, train: tuple[Any, Any] | None = None
) -> Iterator["Evaluation"]:
    """Use the evaluation inside this block, which is the model's session. `labels` may be None."""
    is_pair = isinstance(train, tuple | list) and len(train) == 2
    if train is not None and (not is_pair or (labels is not None and train[1] is None)):
        raise InputError(
            "Pass the training data as a pair: train=(inputs, labels). To compare with training inputs that have no "
            "labels, use unmask.drift(model, before, after)."
        )
    inputs, others = (list(items) if isinstance(items, Iterator) else items for items in (inputs, train and train[0]))
    if isinstance(handle := wrap_for(model, inputs), Generative):
        raise ModelError(f"{handle.name} writes text. This call takes a classifier or a regressor.")
    with handle.session():
        yield Evaluation(handle, inputs, labels, rng, train and (others, train[1]))


class Evaluation:
    """Rows are positions in `data`: the inputs, then any training inputs."""

    def __init__(
        self, model: Model, inputs: Any, labels: Any, rng: np.random.Generator, train: tuple[Any, Any] | None
    ) -> None:
        #: As the user gave them, for calls such as `explain_many`.
        self.inputs, self.train_inputs = inputs, train and train[0]
        self.index = RowIndex.of(inputs)
        self.data = data = make_dataset(model, inputs, self.train_inputs, rng)
        self.size, self.unit = data.size, data.unit
        self.labels = labels = list(labels) if isinstance(labels, Iterator) else labels
        known = None
        if labels is not None:
            known = read_labels(labels, inputs, data.size, "labels")
            if train:
                known = _joined(known, read_labels(train[1], train[0], len(data) - data.size, "training labels"))
        self.scorer = scorer = Scorer(model, data, known)
        self.model, self.predictor = scorer.model, scorer.predictor
        self._truth = None if known is None else Truth(scorer, known)
        self.labelled = known is not None
        self.classes, self.cutoff = scorer.classes, scorer.cutoff
        #: Of two classes, the position of the one whose rates and probability are stated.
        self.positive = self.cutoff.positive if self.cutoff else 1
        self.notes = [*data.notes, *scorer.notes]
        #: For each row, whether the model has answered it.
        self.known = np.zeros(len(data), dtype=bool)
        self._answers = scorer.blank(len(data))
        #: The most rows that were asked for at once.
        self._verified = 0
        #: Work that sections share.
        self.cache: dict[Hashable, Any] = {}

    @property
    def task(self) -> Task:
        if self.scorer.regression or self.scorer.multi_label:
            return "regression" if self.scorer.regression else "multi-label"
        return "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def truth(self) -> np.ndarray:
        """For each row, training rows included, in the form of `Answers.choices`."""
        if self._truth is None:
            raise NotRun("It needs the right answer for each input, and no labels were given.")
        return self._truth.values

    @cached_property
    def answers(self) -> Answers:
        """For all the inputs."""
        return self.answers_for(np.arange(self.size))

    def answers_for(self, rows: np.ndarray) -> Answers:
        """For rows as they are. The first also test the model, and each larger set the labels' match."""
        if not self._verified:
            self.predictor.expect(len(rows))
        new = pd.unique(rows[~self.known[rows]])
        answers = self.scorer.predict(self.data.take, new)
        if not self._verified:
            self.scorer.require_batch_independent(new, answers)
        for known, found in zip(self._answers, answers, strict=True):
            known[new] = found
        self.known[new] = True
        answers = Answers(*(known[rows] for known in self._answers))
        if len(rows) > self._verified and self._truth:
            self.notes += [note for note in self._truth.verify(rows, answers) if note not in self.notes]
        self._verified = max(self._verified, len(rows))
        return answers

    @property
    def has_probabilities(self) -> bool:
        """False for a regressor, and for a classifier whose answers so far only name a class."""
        return not self.scorer.regression and not np.isin(self._answers.scores[self.known], (0, 1)).all()

    @cached_property
    def errors(self) -> np.ndarray:
        """For each input: 1 if it is wrong, the share of its labels that are, or a regressor's absolute error."""
        truth, choices = self.truth[: self.size], self.answers.choices
        wrong = np.abs(choices - truth) if self.scorer.regression else choices != truth
        return wrong.reshape(self.size, -1).mean(axis=1)

    @cached_property
    def affordable_calls(self) -> int:
        """The model calls that one step of a section may make."""
        return int(np.clip(_WORK / max(self.data.cost(self.model), 1), _FEWEST_CALLS, self.data.max_calls))

    def describe(self, choice: Any) -> str:
        """A class by its position, a row of booleans for labels, or a regressor's number, in words."""
        if self.scorer.regression:
            return number(choice)
        if np.ndim(choice):
            return ", ".join(map(self.describe, np.flatnonzero(choice))) or "no label"
        label = self.classes[int(choice)]
        return quoted(label) if isinstance(label, str) else f"class {label}"


def _joined(first: Any, second: Any) -> pd.Series | pd.DataFrame:
    if first.ndim != second.ndim:
        raise InputError("The labels and the training labels must be in the same form.")
    both = pd.concat([first, second], ignore_index=True)
    return both if both.ndim == 1 else both.eq(True)
