"""A Question's gradients: points in, scores and slopes out."""

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import ModelError
from unmask.core.model import Slope, Watch, call
from unmask.core.question import Question

_BATCH_WORK = 3e10  # a backward pass keeps every activation, so its batches are small
_BATCH_CELLS = 2**22


class Slopes:
    """The explained score as a function of the input's numbers, or of its embeddings."""

    def __init__(self, question: Question) -> None:
        self._question = question
        self._surface = call(question.model, question.model.surface, question.parts.original())
        self.point: np.ndarray = self._surface.point
        self.embedded: bool = self._surface.embedded
        #: The most points to pass to `at` in one go.
        self.batch = int(max(1, min(_BATCH_WORK / question.cost, _BATCH_CELLS / self.point.size)))
        #: What a path starts from, in words, where that is not the parts' own way of removal.
        self.baseline_name: str | None = self._surface.blank[1] if self._surface.blank else None

    def at(
        self, points: np.ndarray, slope: Slope | None = None, watch: Watch | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score and its gradient at each point. `slope` and `watch` let a method change the backward pass."""
        question = self._question
        question.charge(len(points))
        slope = slope or question.answer.readout.slope
        outputs, gradients = call(question.model, self._surface.pull, points, slope, watch)
        if not np.isfinite(gradients).all():
            raise ModelError(
                f"The gradient of {question.model.name} is NaN or infinite here. Run the model in float32, "
                'or use a method that needs no gradients, such as "shapley".'
            )
        return question.read(outputs), gradients

    def baselines(self, references: np.ndarray) -> np.ndarray:
        """The point with every part removed, for each reference."""
        if self._surface.blank:
            return self._surface.blank[0][None]
        question = self._question
        nothing = np.zeros((len(references), question.size), dtype=bool)
        return call(question.model, self._surface.locate, question.parts.build(nothing, references))

    def pool(self, scores: np.ndarray) -> np.ndarray:
        """Sum (count, *point.shape) scores into (count, parts)."""
        elements = scores.sum(axis=-1, dtype=float) if self.embedded else scores
        return self._question.parts.pool(elements.reshape(len(scores), -1), self._surface.spans)

    def attribution(self, scores: np.ndarray) -> Attribution:
        """From (1, *point.shape) scores."""
        return Attribution(self.pool(scores)[0], elements=None if self.embedded else scores[0])
