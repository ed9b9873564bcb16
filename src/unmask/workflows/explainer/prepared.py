"""What an Explainer works out once: the parts, the target, the scale, and a solver for each explained class."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import same_outputs, try_outputs
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.core.predictor import Predictor
from unmask.core.question import Question
from unmask.core.structure import StructureError
from unmask.inputs.table.parts import TableRows
from unmask.methods.shapley import Shapley
from unmask.methods.shapley.compiled import CompiledSolver
from unmask.methods.shapley.structural import Solver, solve
from unmask.workflows.explain_many.job import Job

#: One call in this many is compared with the model.
CHECK_EVERY = 250
_SAMPLE_ROWS = 128


def _piecewise(model: Model) -> Model:
    """A copy that takes rows of which none has a known category, as the example or a single request may be."""
    model = copy(model)
    model.piecewise = True
    return model


class Prepared:
    """Make and use this inside the model's session. `example` is any row that the model takes."""

    def __init__(self, job: Job, example: Any, background: Any, parts: Any) -> None:
        self.model, self._job, self._background = job.model, job, background
        parts = "column" if parts is None and background is None else parts  # one row shows no dummy columns
        self.example = rows = TableRows(_piecewise(job.model), example, background, parts)
        self._groups = {label: list(rows.frame.columns[columns]) for label, columns in rows.members.items()}
        self.parts = tuple(self._groups)
        self.answer = answer = job.ask(rows[0]).answer
        self._labels = answer.labels if job.target is None and answer.labels else (answer.target,)
        self.target = answer.target if len(self._labels) == 1 else None
        #: By the position of the class among the model's outputs. Empty where the model must be asked.
        self.solvers: dict[int, Solver | CompiledSolver] = {}
        if isinstance(method := job.options[0][1], Shapley) and not method.black_box:
            with suppress(StructureError):
                self.solvers = {q.answer.readout.index: solve(q, job.streams(0)[0]) for q in self._questions()}
            job.options[0] = ("shapley", replace(method, black_box=True))
        self.has_background = background is not None
        if not (self.has_background or self.solvers):
            raise InputError(NEEDS_BACKGROUND)
        known = rows.background if self.has_background else rows.frame
        #: Some matched rows of the background, or else the example.
        self.sample = known.iloc[job.sample(len(known), _SAMPLE_ROWS)]
        outputs = try_outputs(self.model, self.sample.copy())
        #: None for a model that does not give the same answer twice.
        self._outputs = outputs if outputs is not None and self._answers(self.model, outputs) else None
        if self._outputs is not None:
            Predictor(self.model).require_rows_independent(answer, self.sample)
        self._changed, self._calls = False, count(1)

    def _answers(self, model: Model, outputs: np.ndarray) -> bool:
        return same_outputs(try_outputs(model, self.sample.copy()), outputs)

    def require_same(self, model: Model) -> None:
        """Raise a ModelError if the model no longer gives the answers that it gave."""
        self._changed = self._outputs is not None and not self._answers(model, self._outputs)
        if self._changed:
            raise ModelError(
                f"{model.name} has changed since this Explainer was made, perhaps by a refit, and gives other answers. "
                "Make a new Explainer."
            )

    def watch(self) -> None:
        """`require_same` now and then, and always once it has failed."""
        if self._changed or next(self._calls) % CHECK_EVERY == 0:
            self.require_same(self.model)

    def _questions(self) -> list[Question]:
        return [self._job.ask(self.example[0], label) for label in self._labels]

    def bases(self) -> list[float]:
        """The mean score over the background, for each explained class."""
        if self.solvers:
            return [solver.base for solver in self.solvers.values()]
        nothing = np.zeros((1, len(self.parts)), dtype=bool)
        unlimited = replace(self._job, budget=2**62)
        return [float(unlimited.ask(self.example[0], label).scores(nothing)[0]) for label in self._labels]

    def match(self, rows: Any, model: Model) -> TableRows:
        matched = TableRows(_piecewise(model), rows, self._background, self._groups)
        if not len(matched):
            raise InputError("There are no rows to explain.")
        return matched

    def solves(self, rows: TableRows) -> bool:
        """False also where the rows give a model that reads by position other columns than the background did."""
        names, prepared = list(rows.frame.columns), list(self.example.frame.columns)
        return (
            bool(self.solvers) and rows.index_use.index is None and (names == prepared or set(names) != set(prepared))
        )

    def solve(self, frame: pd.DataFrame) -> np.ndarray:
        """(rows, parts). Raises StructureError unless each row's total is the model's own score."""
        targets, by_class = self.scores(frame)
        scores = by_class[targets if len(by_class) > 1 else 0, np.arange(len(frame))]
        values = np.empty((len(frame), len(self.parts)))
        for index in np.unique(targets).tolist():
            chosen = np.flatnonzero(targets == index)
            rows = frame if len(chosen) == len(frame) else frame.iloc[chosen]
            values[chosen] = self.solvers[index].values(rows, partial(scores.take, chosen))
        return values

    def scores(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """From the model itself: each row's explained class, and (classes that may be explained, rows) scores."""
        predictor, readout = Predictor(self.model), self.answer.readout
        if len(self._labels) == 1:
            scores = readout(predictor.outputs(frame.copy(), len(frame), self.answer))
            return np.full(len(frame), readout.index), scores[None]
        outputs, targets, _ = predictor.predictions(self.answer, frame)
        return targets, np.array([replace(readout, index=index)(outputs) for index in range(len(self._labels))])

    def ask(self, rows: TableRows, model: Model) -> np.ndarray:
        """(rows, parts), from the model's predictions alone."""
        if self._background is None:
            raise InputError(NEEDS_BACKGROUND)
        job = replace(self._job, model=model)
        done = [job.explain(job.ask(rows[row]), row) for row in range(len(rows))]
        return np.array([e.values for e in done])[:, [done[0].parts.index(part) for part in self.parts]]
