"""A Predictor makes a job's calls of the model. It owns batching, duplicates, the budget, progress and failures."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.answer import Answer, read_answer, read_many
from unmask.core.budget import Budget
from unmask.core.calls import outputs_of
from unmask.core.errors import ModelError
from unmask.core.model import Label, Model

_UNLIMITED = 2**62


class Predictor:
    """Every input that goes to the model is charged to `budget`. Without one, inputs are only counted."""

    def __init__(self, model: Model, budget: Budget | None = None, stage: str = "Predicting") -> None:
        self.model, self.budget = model, budget or Budget.of(_UNLIMITED, 1)
        self._stage, self._start, self._expected = stage, 0, 0

    @property
    def calls(self) -> int:
        return self.budget.spent

    def expect(self, calls: int, stage: str | None = None) -> None:
        """Announce work, so that progress has a total."""
        self._stage, self._start, self._expected = stage or self._stage, self.calls, calls

    def charge(self, calls: int) -> None:
        """Count inputs and report progress, or raise a BudgetError."""
        self.budget.need(calls)
        done = self.calls - self._start
        progress.report(self._stage, done, max(self._expected, done + calls) if self._expected else None)
        self.budget.spent += calls

    @contextmanager
    def off_budget(self) -> Iterator[Budget]:
        """Count the calls inside the block apart from the others, and without a limit."""
        budget = self.budget
        self.budget = replace(budget, limit=_UNLIMITED, spent=0)
        try:
            yield self.budget
        finally:
            self.budget = budget

    def answer(self, batch: Any, target: Label | None = None, scale: str = "auto", **options: Any) -> Answer:
        """The answer for a batch of one. See `read_answer`."""
        self.charge(1)
        return read_answer(self.model, batch, target, scale, **options)

    def predictions(self, answer: Answer, batch: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For inputs like the one that was answered: the outputs, each one's chosen class, and any probabilities."""
        self.charge(len(batch))
        return read_many(self.model, answer, batch)

    def outputs(
        self, batch: Any, count: int, like: Answer | None = None, predict: Callable[[Any], Any] | None = None
    ) -> np.ndarray:
        """(count, outputs) for one batch: from `predict`, else as `like` was read, else from the model's own."""
        self.charge(count)
        outputs = outputs_of(self.model, predict or (like or self.model).predict, batch, count)
        if like and outputs.shape[1] != like.outputs.shape[1]:
            raise ModelError(f"{self.model.name} returns a number of outputs that changes with its input.")
        return outputs

    def in_batches(self, order: np.ndarray, size: int, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`score` of all the positions in `order`, `size` at a time, sorted by position. All must be affordable."""
        self.budget.need(len(order))
        batches = [score(order[start : start + size]) for start in range(0, len(order), size)]
        return np.concatenate(batches)[np.argsort(order)] if batches else np.zeros(0)


def uncached(keys: Sequence[Hashable], cache: dict[Any, Any], among: Sequence[int]) -> dict[Any, int]:
    """One position for each distinct key at the positions `among` that the cache lacks."""
    return {keys[position]: position for position in among if keys[position] not in cache}
