"""Gradients of a network with softplus for ReLU, which are harder to manipulate (Dombrowski et al. 2019)."""

import math
from dataclasses import dataclass, field

import numpy as np

from unmask.core.errors import InputError
from unmask.core.gradients import Gradients
from unmask.core.protocols import ForwardContext, OutputGradient, has_layers
from unmask.core.question import Question

_ANOTHER_ANSWER = (
    "The smoothed network gives another answer than the model, so its gradients may say little about the model. "
    "A larger softplus stays closer."
)


@dataclass(frozen=True)
class GradientMethod:
    """A method that reads gradients."""

    #: Put softplus with this beta in the place of every ReLU. The smaller, the smoother; None changes nothing.
    softplus: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        beta = self.softplus
        is_number = isinstance(beta, int | float) and not isinstance(beta, bool)
        if beta is not None and not (is_number and 0 < beta < math.inf):
            raise InputError(f"softplus is a number above 0, such as 0.8, or None. It is not {beta!r}.")

    def gradients(self, question: Question) -> Gradients:
        return Gradients(question) if self.softplus is None else _SoftplusGradients(question, self.softplus)

    def notes(self, gradients: Gradients) -> tuple[str, ...]:
        if not isinstance(gradients, _SoftplusGradients):
            return ()
        note = f"The gradients are those of a smoothed network, with softplus (beta {self.softplus:g}) for ReLU."
        return (note,) if gradients.keeps_answer() else (note, _ANOTHER_ANSWER)


class _SoftplusGradients(Gradients):
    def __init__(self, question: Question, beta: float) -> None:
        if not has_layers(question.model):
            raise InputError(f"softplus needs the layers of a torch module, and {question.model.name} is none.")
        from unmask.methods.rectifiers import SoftplusRelu

        super().__init__(question)
        self._softplus = SoftplusRelu(beta)

    def at(
        self, points: np.ndarray, output_gradient: OutputGradient | None = None, context: ForwardContext | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        result = super().at(points, output_gradient, self._softplus)
        if not self._softplus.met:
            raise NoReluError(
                f"softplus takes the place of ReLU, and {self._question.model.name} runs none that can be reached "
                '(TorchScript hides them). Leave softplus out; "smoothgrad" smooths any network.'
            )
        return result

    def keeps_answer(self) -> bool:
        """Whether the smoothed network predicts the same class as the model."""
        answer, recorded = self._question.answer, []

        def output_gradient(outputs: np.ndarray) -> np.ndarray:
            recorded.append(outputs)
            return answer.readout.gradient(outputs)

        if answer.prediction is None:
            return True
        with self._question.predictor.off_budget():
            self.at(self.point[None], output_gradient)
        return bool(answer.readout.wins(recorded[0])[0] == answer.readout.wins(answer.outputs)[0])


class NoReluError(InputError):
    """There is nothing for softplus to replace."""
