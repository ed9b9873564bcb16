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
        slopes = self.gradients(question)
        gradient = slopes.at(slopes.point[None])[1]
        slopes.refuse_unreachable()
        if slopes.embedded:
            return Attribution(_sensitivities(slopes, gradient)[0], notes=(_UNSIGNED, *self.notes(slopes)))
        return replace(slopes.attribution(gradient), notes=self.notes(slopes))


@dataclass(frozen=True)
class GradientXInput(GradientMethod):
    """The gradient times the input: exact for a linear model against zeros, and noisy for deep ones."""

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        slopes = self.gradients(question)
        gradient = slopes.at(slopes.point[None])[1]
        slopes.refuse_unreachable()
        return replace(slopes.attribution(gradient * slopes.point), notes=self.notes(slopes))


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
        slopes = self.gradients(question)
        reach = input_range(question, slopes, rng)
        (total, squares), mean = np.zeros((2, question.size)), np.zeros_like(slopes.point)
        for done in range(0, samples, slopes.batch):
            shape = (min(slopes.batch, samples - done), *slopes.point.shape)
            noisy = slopes.point + self.noise * reach * rng.standard_normal(shape, dtype=np.float32)
            values = _sensitivities(slopes, gradients := slopes.at(noisy)[1])
            mean += gradients.sum(axis=0) / samples
            total, squares = total + values.sum(axis=0), squares + np.sum(values**2, axis=0)
        slopes.refuse_unreachable()
        errors = np.sqrt(np.maximum(squares - total**2 / samples, 0) / (samples * (samples - 1)))
        notes = (_UNSIGNED,) * slopes.embedded + self.notes(slopes)
        elements = None if slopes.embedded else mean
        return Attribution(total / samples, errors, settings={"samples": samples}, notes=notes, elements=elements)


def input_range(question: Question, slopes: Gradients, rng: np.random.Generator) -> np.ndarray | float:
    """What SmoothGrad's noise is a share of."""
    if question.references > 1 and not slopes.embedded:
        others = slopes.baselines(question.draw_references(max(slopes.batch, 2), rng))
        return np.ptp(np.concatenate([others, slopes.point[None]]), axis=0)
    return np.ptp(slopes.point) or np.abs(slopes.point).max() or 1.0


def _sensitivities(slopes: Gradients, gradients: np.ndarray) -> np.ndarray:
    # An embedding's axes have no direction of their own, and after a layer norm their gradients sum to zero.
    return np.sqrt(slopes.pool(gradients**2)) if slopes.embedded else slopes.pool(gradients)
