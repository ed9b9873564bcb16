"""A Predictor makes a job's calls of the model. It owns batching, duplicates, the budget, progress and failures."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.answer import Answer
from unmask.core.budget import Budget
from unmask.core.calls import call, outputs_of
from unmask.core.decisions import decided_classes, given_labels
from unmask.core.errors import ModelError
from unmask.core.model import Label, Model
from unmask.core.protocols import Decoding
from unmask.core.read_answer import read_answer, read_many
from unmask.core.readout import class_probabilities

_UNLIMITED = 2**62
_BATCH_EFFECT = 0.03  # in probability, or of the outputs' range: rounding and padding can move an answer this far
BATCH_TEST = 8  # inputs that are predicted both together and alone
_REPEATS = 2  # that must confirm a difference, so that a model's noise is not blamed on the batch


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

    @contextmanager
    def checking(self) -> Iterator[Budget]:
        """Count the calls inside the block as a check's. They may take all that is left of a stated budget."""
        budget = self.budget
        limit = budget.limit - budget.spent - budget.checked - budget.held if budget.stated else _UNLIMITED
        self.budget = replace(budget, limit=limit, spent=0, checked=0, reserved=0, held=0)
        try:
            yield self.budget
        finally:
            budget.checked += self.budget.spent
            self.budget = budget

    def answer(self, batch: Any, target: Label | None = None, scale: str = "auto", **options: Any) -> Answer:
        """The answer for a batch of one, by default on no inner scale. See `read_answer`."""
        self.charge(1)
        return read_answer(self.model, batch, target, scale, inner=False, **options)

    def predictions(
        self, answer: Answer, batch: Any, own_rule: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For inputs like the one that was answered: the outputs, each one's chosen class, and any probabilities."""
        self.charge(len(batch))
        return read_many(self.model, answer, batch, own_rule)

    def keeps_answer(self, answer: Answer, batch: Any, count: int) -> np.ndarray:
        """Whether the model gives this answer for each input, by its own rule."""
        model = self.model
        if not (isinstance(model, Decoding) or model.decide):
            return answer.agrees_with(self.outputs(batch, count, answer))
        self.charge(count)
        if isinstance(model, Decoding):
            return np.asarray(call(model, model.gives_answer, batch))
        if answer.multi_label:
            return given_labels(model, batch)[:, answer.readout.index] == (answer.prediction == answer.target)
        return decided_classes(model, batch, answer.labels) == answer.labels.index(answer.prediction)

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

    def require_batch_independent(
        self, answer: Answer, predict: Callable[[np.ndarray], Any], count: int, known: np.ndarray | None = None
    ) -> None:
        """Raise a ModelError if the answer for an input depends on the other inputs in its batch, or on their order.

        `predict(positions)` gives `self.outputs` for those of `count` different inputs. `known` holds the probabilities
        of all, or else their outputs, if these are at hand. Each input is then asked about alone. Of many, only a few
        are, from the lowest score to the highest, and those also together in reverse order. It takes three times the
        calls if the answers differ. A noisy model passes.
        """
        if not (self.model.runs_user_code or self.model.is_network) or count < 2:
            return
        kind, positions = answer.readout.kind, np.arange(count)
        has_probabilities = kind not in ("raw", "margin")

        def scores(batches: np.ndarray) -> np.ndarray:
            outputs = np.vstack([predict(batch) for batch in batches])
            return class_probabilities(outputs, kind) if has_probabilities else outputs

        whole = scores(positions[None]) if known is None else known
        picked, tolerance = positions, _BATCH_EFFECT
        ways = [lambda: scores(picked[:, None]), lambda: scores(positions[None])[picked]]
        if count > BATCH_TEST:
            ranked = whole[:, whole.std(axis=0).argmax()].argsort()
            picked = np.sort(ranked[np.linspace(0, count - 1, BATCH_TEST).astype(int)])[::-1]
            ways.insert(1, lambda: scores(picked[None]))
            if not self.model.is_network:  # all the probabilities of a rare class may lie within the tolerance
                tolerance = np.fmin(tolerance, np.ptp(whole, axis=0).max() / 4 + 1e-3)
        found = np.array([*(way() for way in ways[:-1]), whole[picked]])
        if not has_probabilities:
            rounding = 1e-2 if self.model.is_network else 1e-6
            finite = found[np.isfinite(found)]
            tolerance = _BATCH_EFFECT * np.ptp(finite) + rounding * np.abs(finite).max() if finite.size else 0
        if np.allclose(found[1:], found[0], rtol=0, atol=tolerance, equal_nan=True):
            return
        repeats = ((way(), first) for way, first in zip(ways, found, strict=True) for _ in range(_REPEATS))
        if all(np.allclose(repeat, first, rtol=0, atol=tolerance / 4, equal_nan=True) for repeat, first in repeats):
            raise ModelError(
                f"The answer of {self.model.name} for an input depends on the other inputs in its batch, or on their "
                "order, so no single input has an answer to test. If it sorts, groups or merges rows, return the "
                "answers in the rows' order, or as a Series with their index. Otherwise look for a mean, a scale, a "
                "rank or a fill value that is computed from the batch, and fix it from the training data."
            )

    def require_rows_independent(self, answer: Answer, rows: Any, known: np.ndarray | None = None) -> None:
        """`require_batch_independent` for the rows of a DataFrame."""
        self.require_batch_independent(
            answer, lambda chosen: self.outputs(rows.take(chosen), len(chosen), answer), len(rows), known
        )


def uncached(keys: Sequence[Hashable], cache: dict[Any, Any], among: Sequence[int]) -> dict[Any, int]:
    """One position for each distinct key at the positions `among` that the cache lacks."""
    return {keys[position]: position for position in among if keys[position] not in cache}
