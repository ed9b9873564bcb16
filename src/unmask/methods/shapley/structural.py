"""Exact Shapley values from a model's trees or linear terms, once those are shown to give its own predictions."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cache
from hashlib import sha256

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.errors import InputError
from unmask.core.protocols import Structured, capability, structure_of
from unmask.core.question import Question
from unmask.core.structure import Encoded, StructureError, Sum
from unmask.methods.shapley.compiled import CompiledSolver, Estimates

MAX_INTERACTIONS = 500_000_000
_CELLS = 2**24  # that are encoded at once
_VERIFIED_ROWS, _MIXTURES, _REVERIFIED = 1000, 64, 8
_PATH_DEPENDENT = (
    "No background was given, so these are path-dependent values: a removed column follows every branch of a tree, "
    "in the shares that the training rows did."
)


def black_box_note(reason: StructureError) -> str:
    return f"The values could not be worked out from the inside of the model, as {reason}; it was asked instead."


def solve(question: Question, rng: np.random.Generator, threads: int = 1) -> "Solver | CompiledSolver":
    """A solver for the question's model and background. Raises StructureError if the structure cannot be used."""
    model, answer, structure = question.model, question.answer, structure_of(question.model)
    if isinstance(structure, StructureError) or question.parts.owners is None:
        raise StructureError(str(structure or "it is not a sum"))
    if question.parts.index is not None:
        raise StructureError("a step before it reads the index")
    on_margins = model.margins is None or answer.predict is model.margins
    if not (structure and on_margins and answer.readout.is_linear(answer.outputs)):
        return CompiledSolver(question)
    return Solver(question, structure(answer.readout.gradient(answer.outputs)[0]), question.parts.owners, rng, threads)


class Solver:
    """Gives the values of any rows against a question's background, for its target and parts."""

    #: The share by which the values of `prepare` may differ from those of `values`.
    rounding = 1e-9

    def __init__(
        self, question: Question, model_sum: Sum, owners: np.ndarray, rng: np.random.Generator, threads: int
    ) -> None:
        self._model, self._sum, self._threads, self._size = question.model, model_sum, threads, question.size
        self.sums, self._owners = (model_sum,), model_sum.owners(owners)
        self._step = max(256, _CELLS // max(len(self._owners), len(owners)))
        self.terms = model_sum.terms.size()

        self._background, self._references = None, question.references
        self.settings = {"estimator": model_sum.name}
        self.notes: tuple[str, ...] = ()
        if question.references:
            nothing = np.broadcast_to(False, (question.references, question.size))
            self._background = question.parts.build(nothing, np.arange(question.references))
            whole = question.references <= self._step
            self._first = self._encode(self._background if whole else self._background.iloc[: self._step])
            self.base = model_sum.intercept + self._mean(question, rng)
        elif (trained := model_sum.terms.mean()) is not None:
            self.base, self.notes = model_sum.intercept + trained, (_PATH_DEPENDENT,)
            self.settings["estimator"] += ", path-dependent"
        else:
            raise StructureError("it does not remember the rows that it was trained on")

    def _encode(self, rows: pd.DataFrame) -> np.ndarray:
        return call(self._model, self._sum.encode, rows)

    def _backgrounds(self) -> Iterator[np.ndarray | None]:
        if self._background is None:
            yield None
            return
        yield self._first
        for start in range(self._step, self._references, self._step):
            yield self._encode(self._background.iloc[start : start + self._step])

    def _mean(self, question: Question, rng: np.random.Generator) -> float:
        """The terms' mean over the background. A handle that meets the same background again verifies fewer rows."""
        digest = sha256(self._first.tobytes())
        digest.update(repr((question.answer.readout, self._sum.intercept)).encode())
        model = capability(self._model, Structured)
        known = model.verified
        if known is None or known[0] != digest.digest() or self._references > self._step:
            self._verify(question, rng, _VERIFIED_ROWS)
            total = sum(self._sum.terms.predict(cells).sum() for cells in self._backgrounds() if cells is not None)
            model.verified = known = digest.digest(), float(total) / self._references
        else:
            self._verify(question, rng, _REVERIFIED)
        return known[1]

    def _verify(self, question: Question, rng: np.random.Generator, most: int) -> None:
        """Compare with the model on rows of the background, and on mixtures of them with the input."""
        question.budget.need(2)
        rng = rng.spawn(1)[0]  # how many rows a handle verifies must not change what is drawn afterwards
        references = question.draw_references(min(most, question.budget.left // 2), rng)
        mixtures = min(most, _MIXTURES, question.budget.left // 2)
        masks = np.vstack(
            [np.zeros((len(references), question.size), bool), rng.random((mixtures, question.size)) < 0.5]
        )
        rows = question.parts.build(masks, np.r_[references, rng.choice(references, mixtures)])
        scores = question.read(question.predictor.outputs(rows.copy(), len(rows), question.answer))
        self.require_prediction({self._sum.encode: self._encode(rows)}, scores)

    def _require_match(self, computed: np.ndarray, expected: np.ndarray, size: float) -> None:
        size = max(size, np.abs(expected).max(), abs(self._sum.intercept))
        if not (np.abs(computed - expected) <= self._sum.precision * size).all():
            raise StructureError(f"the sum of its {self._sum.name} is not its own prediction")

    def prepare(self) -> Callable[[Encoded], np.ndarray | None]:
        """From encoded rows to their values, whose total plus `base` is the sum's own value. It verifies nothing."""
        pieces = [cells for cells in self._backgrounds() if cells is not None]
        kernel = self._sum.terms.prepare(self._owners, self._size, np.hstack(pieces) if pieces else None)
        encode = self._sum.encode
        return lambda cells: kernel(cells[encode])

    def values(self, rows: pd.DataFrame, scores: Callable[[], np.ndarray]) -> np.ndarray:
        """(rows, parts). Each row's total must be the model's own score.

        This thread would only wait for the kernel's, so it asks for the `scores` meanwhile.
        """
        scores = cache(scores)
        values = self._solve(self._sum.terms.shapley, rows, (self._size,), scores)
        self._require_match(
            self.base + np.einsum("ij->i", values), scores(), max(abs(self.base), values.max(), -values.min())
        )
        return values

    def estimates(self, rows: pd.DataFrame, scores: Callable[[], np.ndarray], interactions: bool = False) -> Estimates:
        return Estimates(self.values(rows, scores), None, self.interactions(rows) if interactions else None)

    def interactions(self, rows: pd.DataFrame) -> np.ndarray:
        if (cells := len(rows) * self._size**2) > MAX_INTERACTIONS:
            raise InputError(
                f"The interactions would be {cells:,} numbers; the limit is {MAX_INTERACTIONS:,}. "
                "Pass fewer rows, or group the columns."
            )
        return self._solve(self._sum.terms.interactions, rows, (self._size, self._size), lambda: None)

    def scores(self, cells: Encoded) -> np.ndarray:
        return self._sum.intercept + self._sum.terms.predict(cells[self._sum.encode])

    def require_prediction(self, cells: Encoded, scores: np.ndarray) -> None:
        """Raise a StructureError unless the sum of these encoded rows is the model's own score."""
        self._require_match(self.scores(cells), scores, 0)

    def interactions_against(self, rows: pd.DataFrame, references: np.ndarray) -> np.ndarray:
        """Against only these rows of the background, whose size sets the time that interactions take."""
        if self._background is None or len(references) == self._references:
            return self.interactions(rows)
        restricted = copy(self)
        restricted._background, restricted._references = self._background.iloc[references], len(references)
        restricted._first = self._encode(restricted._background.iloc[: self._step])
        return restricted.interactions(rows)

    def _solve(
        self,
        kernel: Callable[..., np.ndarray],
        rows: pd.DataFrame,
        shape: tuple[int, ...],
        meanwhile: Callable[[], object],
    ) -> np.ndarray:
        if len(rows) <= self._step:
            return self._mean_over_background(kernel, rows, 0, len(rows), meanwhile)
        out = np.empty((len(rows), *shape))
        for start in range(0, len(rows), self._step):
            chosen = slice(start, start + self._step)
            out[chosen] = self._mean_over_background(kernel, rows.iloc[chosen], start, len(rows), meanwhile)
        return out

    def _mean_over_background(
        self,
        kernel: Callable[..., np.ndarray],
        rows: pd.DataFrame,
        start: int,
        total: int,
        meanwhile: Callable[[], object],
    ) -> np.ndarray:
        """The mean over the pieces of the background, for the rows from `start` on."""
        progress.report("Explaining rows", start, total)
        inputs, done, mean = self._encode(rows), 0.0, np.zeros(0)
        for background in self._backgrounds():
            weight = 1.0 if background is None else background.shape[1] / self._references

            def tick(share: float, done: float = done, weight: float = weight) -> None:
                progress.report("Explaining rows", int(start + (done + share * weight) * len(rows)), total)
                meanwhile()

            part = kernel(self._owners, self._size, inputs, background, self._threads, tick)
            if weight < 1:
                part *= weight
            mean, done = np.add(mean, part, out=mean) if done else part, done + weight
        return mean

    def attribution(self, question: Question, interactions: bool) -> Attribution:
        values, _, pairs = self.estimates(question.parts.original(), lambda: np.array([question.output]), interactions)
        found = Attribution(values[0], np.zeros(self._size), self.base, True, True, self.settings, self.notes)
        return replace(found, interactions=None if pairs is None else pairs[0], structural=True)
