"""Methods that read the gradient at, or around, the input."""

from dataclasses import dataclass, replace

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.gradients import Gradients
from unmask.core.question import Question
from unmask.methods.settings import at_least
from unmask.methods.softplus import GradientMethod

_UNSIGNED = "The values show how sensitive the model is to each part, not which way the part pushes."


@dataclass(frozen=True)
class Gradient(GradientMethod):
    """How fast the output changes as each element grows. That is a sensitivity, not a contribution."""

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        gradients = self.gradients(question)
        gradient = gradients.at(gradients.point[None])[1]
        gradients.refuse_unreachable()
        if gradients.embedded:
            return Attribution(_sensitivities(gradients, gradient)[0], notes=(_UNSIGNED, *self.notes(gradients)))
        return replace(gradients.attribution(gradient), notes=self.notes(gradients))


@dataclass(frozen=True)
class GradientXInput(GradientMethod):
    """The gradient times the input: exact for a linear model against zeros, and noisy for deep ones."""

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        gradients = self.gradients(question)
        gradient = gradients.at(gradients.point[None])[1]
        gradients.refuse_unreachable()
        return replace(gradients.attribution(gradient * gradients.point), notes=self.notes(gradients))


@dataclass(frozen=True)
class SmoothGrad(GradientMethod):
    """The gradient, averaged over noisy copies of the input (Smilkov et al. 2017)."""

    #: Noisy copies; by default 50, or what a stated budget allows.
    samples: int | None = None
    #: The noise's standard deviation, as a share of the input's range: of each column's, given a background.
    noise: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, samples=2, noise=0)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        question.budget.need((self.samples or 2) + 1)  # one call is left for the base
        samples = self.samples or (question.budget.left - 1 if question.budget.stated else 50)
        question.predictor.expect(samples)
        gradients = self.gradients(question)
        scale = input_range(question, gradients, rng)
        total, squares = np.zeros((2, question.size))
        mean = np.zeros_like(gradients.point)
        for done in range(0, samples, gradients.batch):
            shape = (min(gradients.batch, samples - done), *gradients.point.shape)
            noisy = gradients.point + self.noise * scale * rng.standard_normal(shape, dtype=np.float32)
            batch = gradients.at(noisy)[1]
            values = _sensitivities(gradients, batch)
            mean += batch.sum(axis=0) / samples
            total += values.sum(axis=0)
            squares += np.sum(values**2, axis=0)
        gradients.refuse_unreachable()
        errors = np.sqrt(np.maximum(squares - total**2 / samples, 0) / (samples * (samples - 1)))
        notes = (_UNSIGNED, *self.notes(gradients)) if gradients.embedded else self.notes(gradients)
        elements = None if gradients.embedded else mean
        return Attribution(total / samples, errors, settings={"samples": samples}, notes=notes, elements=elements)


def input_range(question: Question, gradients: Gradients, rng: np.random.Generator) -> np.ndarray | float:
    """What SmoothGrad's noise is a share of."""
    if question.references > 1 and not gradients.embedded:
        others = gradients.baselines(question.draw_references(max(gradients.batch, 2), rng))
        return np.ptp(np.concatenate([others, gradients.point[None]]), axis=0)
    return np.ptp(gradients.point) or np.abs(gradients.point).max() or 1.0


def _sensitivities(gradients: Gradients, batch: np.ndarray) -> np.ndarray:
    # An embedding's axes have no direction of their own, and after a layer norm their gradients sum to zero.
    return np.sqrt(gradients.pool(batch**2)) if gradients.embedded else gradients.pool(batch)
