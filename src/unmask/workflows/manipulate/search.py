"""Follow an explanation's own gradient to an input that has another explanation and the same answer."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from unmask.core import progress
from unmask.core.calls import call
from unmask.core.errors import ModelError
from unmask.core.gradients import Gradients
from unmask.core.predictor import Predictor
from unmask.core.protocols import NeuralNetwork, capability
from unmask.core.question import Question
from unmask.methods.gradient import Gradient, GradientXInput, SmoothGrad, input_range
from unmask.methods.integrated_gradients import IntegratedGradients
from unmask.methods.softplus import GradientMethod
from unmask.workflows.manipulate.target_map import TargetMap

_RATE = 0.2  # of the allowed change, at the first step
_SHARPNESS = (2.0, 60.0)  # of softplus, at the first step and the last
_POINTS, _STEP_WORK = 16, 5e9  # for a method that averages gradients: the most points in a step, and their work


class AnswerGuard:
    """What it means to keep the answer: the same class, and no probability or output off by more than `tolerance`."""

    def __init__(self, question: Question, tolerance: float, outputs: np.ndarray, others: np.ndarray | None) -> None:
        self._kind, self._unit = question.answer.readout.kind, 1.0
        if self._kind in ("raw", "margin"):
            spread = 0 if others is None else others.std(axis=0).max()
            self._unit = float(spread or np.abs(outputs).max() or 1)
        self._before, self.tolerance = self._scores(outputs), tolerance

    def _scores(self, outputs: np.ndarray) -> np.ndarray:
        if self._kind == "logits" and outputs.shape[1] > 1:
            return softmax(outputs, axis=1)
        return expit(outputs) if self._kind in ("logits", "multi-label") else outputs / self._unit

    def _choice(self, scores: np.ndarray) -> Any:
        if self._kind == "raw":
            return None
        return (scores > 0.5).tolist() if self._kind == "multi-label" or scores.size == 1 else scores.argmax()

    def slope(self, outputs: np.ndarray) -> np.ndarray:
        """The derivative, in the outputs, of how far they have strayed."""
        return self._scores(outputs) - self._before

    def violation(self, outputs: np.ndarray) -> float:
        """The largest drift of the outputs, in tolerances: up to 1 while the answer is kept."""
        violation = float(np.abs(self.slope(outputs)).max()) / self.tolerance
        return violation if self._choice(self._scores(outputs)) == self._choice(self._before) else max(violation, 2.0)


def search(
    question: Question,
    method: GradientMethod,
    target_map: TargetMap,
    guard: AnswerGuard,
    steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The best input that keeps the answer, and the correlation with the target at each step."""
    from unmask.methods.rectifiers import Curved, SoftplusRelu

    model, constraints = question.model, target_map.constraints
    space = constraints.space
    network = call(model, capability(model, NeuralNetwork).differentiable, question.parts.original())
    sampler = _GradientSampler(question, method, rng)
    predictor = Predictor(model)
    relu_override = Curved(_SHARPNESS[0]) if method.softplus is None else SoftplusRelu(method.softplus)
    stage = "Searching" if method.softplus is None else "Searching against the smoothed network"
    low, high = constraints.limits
    change, mean, square = np.zeros((3, *constraints.start.shape))
    best, best_score = constraints.start, -np.inf
    curve = []
    for step in range(steps):
        progress.report(stage, step, steps)
        if isinstance(relu_override, Curved):
            relu_override.sharpness = _SHARPNESS[0] * (_SHARPNESS[1] / _SHARPNESS[0]) ** (step / steps)
        unit_input = constraints.changed(change)
        batch = space.input(unit_input)
        points, speeds, factors = sampler.around(np.asarray(batch))
        outputs, gradients, hessian_times = _second_derivative(
            question, network.backward_with_hessian, points, question.answer.readout.gradient, relu_override
        )
        score, ascent = target_map.correlation((gradients * factors).mean(axis=0))
        ascent /= np.abs(ascent).max() or 1
        curvature = speeds * _second_derivative(
            question, hessian_times, np.broadcast_to(ascent * factors, points.shape).copy()
        )
        if sampler.scales_with_input:
            curvature = curvature + ascent * gradients
        objective_gradient = space.gradient(curvature.mean(axis=0))
        if not np.isfinite(objective_gradient).all():
            raise ModelError(f"The second derivative of {model.name} is NaN or infinite here. Run it in float32.")
        if not (step or objective_gradient.any() or relu_override.met):
            raise ModelError(
                f"The gradient of {model.name} shows no way to change: the model is linear, and its gradient cannot "
                "be manipulated, or TorchScript hides its ReLUs. Then pass the module as it was before scripting."
            )
        if sampler.sampled or method.softplus is not None:
            with progress.listening(None):
                outputs = predictor.outputs(batch.copy(), 1)
        curve.append(score)
        # A sampled score is too noisy to choose by, so the latest input is taken.
        if (violation := guard.violation(outputs)) <= 1 and (sampler.sampled or score > best_score):
            best, best_score = unit_input, score
        direction = _normalized(objective_gradient * (low < high))
        if violation > 0.3:
            drift = call(model, network.backward, np.asarray(batch), guard.slope)[1][0]
            direction -= min(violation**2, 4) * _normalized(space.gradient(drift) * (low < high))
        mean += 0.2 * (direction - mean)  # Adam
        square += 0.02 * (direction**2 - square)
        update = mean / (1 - 0.8 ** (step + 1)) / (np.sqrt(square / (1 - 0.98 ** (step + 1))) + 1e-12)
        change = np.clip(change + _RATE * constraints.size * (1 - step / steps) * update, low, high)
    return best, np.array(curve)


def _second_derivative(question: Question, function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except RuntimeError as error:  # the first derivative has been taken before, without fault
        raise ModelError(
            f"{question.model.name} cannot be differentiated twice ({str(error).strip()[:200]}). "
            "unmask.compare tests its explanations against random noise, which needs no second derivative."
        ) from error


def _normalized(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)


class _GradientSampler:
    """A method as the mean of gradient times factor over a few points, which are drawn anew at each step."""

    def __init__(self, question: Question, method: GradientMethod, rng: np.random.Generator) -> None:
        self._method, self._rng = method, rng
        gradients = Gradients(question)
        self.sampled = not isinstance(method, Gradient | GradientXInput)
        self.scales_with_input = isinstance(method, GradientXInput | IntegratedGradients)
        self._count = int(np.clip(min(_STEP_WORK / question.cost, gradients.batch), 2, _POINTS))
        if isinstance(method, SmoothGrad):
            self._noise = method.noise * input_range(question, gradients, rng)
        if isinstance(method, IntegratedGradients):
            self._baselines = gradients.baselines(question.draw_references(max(gradients.batch, 2), rng))

    def around(self, batch: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        """The points, how fast each follows the input, and the factors."""
        rng, count = self._rng, self._count
        if isinstance(self._method, SmoothGrad):
            return batch + self._noise * rng.standard_normal((count, *batch.shape[1:])), 1, 1
        if isinstance(self._method, IntegratedGradients):
            starts = self._baselines[rng.integers(len(self._baselines), size=count)]
            along = ((np.arange(count) + rng.random()) / count).reshape(-1, *[1] * (batch.ndim - 1))
            return starts + along * (batch - starts), along, batch - starts
        return batch, 1, batch if self.scales_with_input else 1
