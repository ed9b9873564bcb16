"""The score of a Question, and its gradient, at points of the input space."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.errors import ModelError, listing
from unmask.core.protocols import ForwardContext, NeuralNetwork, OutputGradient, capability
from unmask.core.question import Question

_BATCH_WORK = 3e10  # a backward pass keeps every activation, so its batches are small
_BATCH_CELLS = 2**22
_PATHS, _PATH_POINTS, _MAX_NAMED = 4, 17, 64


class Gradients:
    """The explained score as a function of the input's numbers, or of its embeddings."""

    def __init__(self, question: Question) -> None:
        self._question = question
        self._function = call(
            question.model, capability(question.model, NeuralNetwork).differentiable, question.parts.original()
        )
        self.point: np.ndarray = self._function.point
        self.embedded: bool = self._function.embedded
        #: The most points to pass to `at` in one go.
        self.batch = int(max(1, min(_BATCH_WORK / question.cost, _BATCH_CELLS / self.point.size)))
        #: What a path starts from, in words, where that is not the parts' own way of removal.
        self.baseline_name: str | None = self._function.baseline[1] if self._function.baseline else None
        #: The elements whose gradient has been zero at every point so far.
        self._always_zero = np.ones(self.point.shape, dtype=bool)

    def at(
        self, points: np.ndarray, output_gradient: OutputGradient | None = None, context: ForwardContext | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score and its gradient at each point. The optional arguments let a method modify the backward pass."""
        question = self._question
        question.predictor.charge(len(points))
        output_gradient = output_gradient or question.answer.readout.gradient
        outputs, gradients = call(question.model, self._function.backward, points, output_gradient, context)
        if not np.isfinite(gradients).all():
            raise ModelError(
                f"The gradient of {question.model.name} is NaN or infinite here. Run the model in float32, "
                'or use a method that needs no gradients, such as "shapley".'
            )
        self._always_zero &= ~gradients.any(axis=0)
        return question.read(outputs), gradients

    def refuse_unreachable(self) -> None:
        if message := self.unreachable():
            raise ModelError(f'{message} Use a method that needs no gradients, such as "shapley".')

    def unreachable(self) -> str | None:
        """A sentence on the parts that the score depends on but that have no gradient, such as an embedded category.

        A zero gradient may only be that of an inactive ReLU. So those elements alone are moved to their baselines, and
        they are unreachable if the score changes with no gradient all the way.
        """
        if not self._always_zero.any():
            return None
        count = self._question.references
        references = np.linspace(0, count - 1, min(count, self.batch, 256)).astype(int)
        moves = (self.baselines(references) - self.point) * self._always_zero
        distinct = {move.tobytes(): move for move in moves if move.any()}
        with self._question.predictor.off_budget():
            for move in list(distinct.values())[:_PATHS]:
                while self._changes_score(move := move * self._always_zero):
                    self._scores(self.point + step * move for step in np.linspace(0, 1, _PATH_POINTS).tolist())
                    if self._always_zero[move != 0].all():
                        return self._describe(move)
        return None

    def _scores(self, points: Iterable[np.ndarray]) -> np.ndarray:
        """The scores of the unmodified network, whatever a subclass overrides."""
        points, scores = iter(points), []
        while batch := list(islice(points, self.batch)):
            scores.append(Gradients.at(self, np.array(batch, dtype=self.point.dtype))[0])
        return np.concatenate(scores)

    def _changes_score(self, move: np.ndarray) -> bool:
        if not move.any():
            return False
        before, after = self._scores([self.point, self.point + move])
        return not np.isclose(before, after, rtol=1e-5, atol=1e-6)

    def _describe(self, move: np.ndarray) -> str:
        places, responsible = np.flatnonzero(move), move != 0
        if len(places) <= _MAX_NAMED:
            singles = [np.arange(move.size).reshape(move.shape) == place for place in places]
            responsible = np.any(
                [single for single in singles if self._changes_score(move * single)] or [responsible], axis=0
            )
        parts = self._question.parts
        names = [parts.labels[part] for part in np.flatnonzero(self.pool(responsible[None].astype(float))[0])]
        return f"The answer of {self._question.model.name} depends on {listing(names)}, which no gradient reaches."

    def baselines(self, references: np.ndarray) -> np.ndarray:
        """The point with every part removed, for each reference."""
        if self._function.baseline:
            return self._function.baseline[0][None]
        return self.masked(np.zeros((len(references), self._question.size), dtype=bool), references)

    def masked(self, masks: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The points that keep masks[i], and take the rest from references[i]."""
        question = self._question
        return call(question.model, self._function.to_points, question.parts.build(masks, references))

    def pool(self, scores: np.ndarray) -> np.ndarray:
        """Sum (count, *point.shape) scores into (count, parts)."""
        elements = scores.sum(axis=-1, dtype=float) if self.embedded else scores
        return self._question.parts.pool(elements.reshape(len(scores), -1), self._function.spans)

    def attribution(self, scores: np.ndarray) -> Attribution:
        """From (1, *point.shape) scores."""
        return Attribution(self.pool(scores)[0], elements=None if self.embedded else scores[0])
