"""Can the explanation be manipulated? (Dombrowski et al. 2019)"""

from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core.arguments import whole_number
from unmask.core.attribution import Method
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.fields import Raster
from unmask.core.gradients import Gradients
from unmask.core.model import Label, Model
from unmask.core.parts import Parts
from unmask.core.protocols import Generative, has_gradients, has_layers
from unmask.core.question import Question
from unmask.inputs.image.loading import is_image
from unmask.inputs.kinds import make_parts
from unmask.methods.registry import candidates
from unmask.methods.softplus import GradientMethod, NoReluError
from unmask.models.function import Preprocessed
from unmask.models.wrap import wrap
from unmask.numerics.similarity import pearson
from unmask.workflows.manipulate.constraints import Constraints, array_constraints, image_constraints
from unmask.workflows.manipulate.result import Manipulation
from unmask.workflows.manipulate.search import AnswerGuard, search
from unmask.workflows.manipulate.target_map import TargetMap, make_target_map
from unmask.workflows.questions import random_streams

MAX_STEPS = 100_000
_METHODS = ("gradient", "gradient_x_input", "smoothgrad", "integrated_gradients")
_BETAS, _MIN_CORRELATION = (0.8, 2.0, 5.0, 10.0, 20.0, 50.0), 0.5
_BACKGROUND_CELLS = 2**24


def manipulate(
    model: Any,
    x: Any,
    towards: Any = None,
    method: str | Method = "gradient",
    background: Any = None,
    target: Label | None = None,
    size: float | None = None,
    bounds: tuple[float, float] | None = None,
    tolerance: float = 0.05,
    softplus: float | str | None = "auto",
    steps: int | None = None,
    seed: int = 0,
) -> Manipulation:
    """Look for a barely changed input that gets the same answer and a chosen explanation.

    Args:
        model: An image classifier with its preprocessing, or a torch module that takes floats.
        x: An image, a row of numbers, or an array.
        towards: Where the explanation is to point: a map, names of parts, an Explanation, or another image or named
            row, whose explanation is then the target. By default, where it points least.
        method: "gradient", "gradient_x_input", "smoothgrad" or "integrated_gradients", or one of them configured.
        background: As for `explain`. For a row, real rows, which also give each column's legal range.
        target: The class or output that is explained; by default the predicted one.
        size: The most that a number may move, as a share of its range: 8/255 for pictures, otherwise 0.05.
        bounds: For an array, the lowest and highest legal number; by default those of `x` and the background.
        tolerance: How far any probability may move. For a regressor, a share of its outputs' spread.
        softplus: The beta of the smoothing whose resistance is measured by a second search. "auto" takes the
            smoothest that still resembles the network, from 0.8 up. None skips that search.
        steps: Of each search; by default from 30 for a large network to 300 for a small one.
        seed: The same seed gives the same result.
    """
    rng = random_streams(seed)[0]
    _validate(size, tolerance, softplus, steps)
    handle = wrap(model)
    x = Path(x) if isinstance(x, str) and handle.input_kind == "image" else x
    with handle.session():
        parts = _cut(handle, x, background)
        name, chosen = _method(method, handle)
        question = Question(handle, parts, target)
        constraints, background_outputs = _make_constraints(question, x, size, bounds, rng)
        explainer = _Explainer(question, constraints, seed)
        original_elements = explainer.elements(chosen, constraints.start)
        target_map = make_target_map(
            towards, constraints, parts, original_elements, lambda other: explainer.other(chosen, other, background)
        )
        guard = AnswerGuard(question, tolerance, explainer.at(constraints.start).answer.outputs, background_outputs)
        steps = steps or int(np.clip(1e11 / question.cost, 30, 300))
        changed, curve = search(question, chosen, target_map, guard, steps, rng)
        unit_inputs = {"original": constraints.start, "changed": changed, "noise": constraints.noise_like(changed, rng)}
        maps = {"target": target_map.target, "original": target_map.map(original_elements)}
        maps |= {key: target_map.map(explainer.elements(chosen, unit_inputs[key])) for key in ("changed", "noise")}
        curves = {"changed": curve}
        notes = parts.notes + constraints.notes + question.answer.notes + explainer.notes(chosen)
        if softplus is not None and chosen.softplus is None:
            try:
                betas = _BETAS if isinstance(softplus, str) else (softplus,)
                smoothed, maps["smoothed original"] = explainer.smoothest(chosen, betas, target_map, maps["original"])
            except NoReluError:
                notes += ("The model runs no ReLU that softplus could replace, so that smoothing was not tried.",)
            else:
                maps["smoothed changed"] = target_map.map(explainer.elements(smoothed, changed))
                attacked, curves["smoothed attacked"] = search(question, smoothed, target_map, guard, steps, rng)
                maps["smoothed attacked"] = target_map.map(explainer.elements(smoothed, attacked))
                unit_inputs["smoothed attacked"] = attacked
                notes += explainer.notes(smoothed)[1:]
        answers = {key: explainer.at(unit_input).answer for key, unit_input in unit_inputs.items()}
        if not constraints.survives_saving(changed):
            notes += (
                "The pictures are what the model sees after preprocessing, which would resize or crop them again. "
                "To repeat the result, give the network the result's input array.",
            )
    readout = question.answer.readout
    readout = replace(readout, scale="probability") if question.answer.probabilities else readout
    space = constraints.space
    return Manipulation(
        original=np.asarray(space.input(constraints.start)[0]),
        input=np.asarray(space.input(changed)[0]),
        pictures={key: constraints.picture(values) for key, values in unit_inputs.items()} if space.is_picture else {},
        parts=() if space.is_picture else parts.labels,
        maps={key: Raster(values.astype(np.float32)) for key, values in maps.items()},
        changes={key: _change_sizes(values - constraints.start) for key, values in unit_inputs.items()},
        predictions={key: answer.prediction for key, answer in answers.items()},
        outputs={key: float(readout(answer.outputs)[0]) for key, answer in answers.items()},
        kept={key: guard.violation(answer.outputs) <= 1.001 for key, answer in answers.items()},
        curves=curves,
        towards=target_map.description,
        target=question.answer.target,
        scale=readout.scale,
        method=name,
        softplus=smoothed.softplus if "smoothed attacked" in maps else None,
        size=constraints.size,
        tolerance=tolerance,
        seed=int(seed),
        model=handle.name,
        notes=notes,
    )


def _validate(size: Any, tolerance: Any, softplus: Any, steps: Any) -> None:
    GradientMethod(softplus=None if softplus == "auto" else softplus)
    for name, share in (("size", 1 if size is None else size), ("tolerance", tolerance)):
        if isinstance(share, bool) or not isinstance(share, int | float | np.floating) or not 0 < share <= 1:
            raise InputError(f"{name} is a share above 0 and up to 1, such as 0.05, not {share!r}.")
    if steps is not None:
        whole_number("steps", steps, 2, MAX_STEPS)


def _unsuitable(model: Model) -> ModelError:
    return ModelError(
        f"Manipulation follows gradients in an image or in numbers, which {model.name} does not offer. Pass a torch "
        "module that takes floats, or an image classifier with its preprocessing. For a table model, use "
        "unmask.fooling; unmask.compare tests any model's explanations against random noise."
    )


def _cut(model: Model, x: Any, background: Any) -> Parts:
    inner = model.inner if isinstance(model, Preprocessed) else model
    if model.input_kind == "text" or isinstance(model, Generative) or isinstance(x, str) or not has_gradients(inner):
        raise _unsuitable(model)
    parts = make_parts(model, x, background, None if is_image(x) else "column")
    if not (has_gradients(model) and has_layers(model)):
        raise _unsuitable(model)
    return parts


def _method(method: Any, model: Model) -> tuple[str, Any]:
    name, chosen = candidates("gradient" if method == "auto" else method, (), model)[0]
    if name not in _METHODS or not isinstance(chosen, GradientMethod):
        raise InputError(
            f"The search cannot follow {name}. Choose from {listing(_METHODS)}; unmask.compare tests any method "
            "against random noise."
        )
    return name, chosen


def _make_constraints(
    question: Question, x: Any, size: float | None, bounds: Any, rng: np.random.Generator
) -> tuple[Constraints, np.ndarray | None]:
    """The constraints on the input, and the model's outputs for the background where there is one."""
    model, gradients = question.model, Gradients(question)
    if gradients.embedded:
        raise _unsuitable(model)
    if is_image(x):
        return image_constraints(model, x, size, bounds), None
    if question.references < 2:
        return array_constraints(question.parts, gradients.point, None, size, bounds), None
    baselines = gradients.baselines(question.draw_references(max(2, _BACKGROUND_CELLS // gradients.point.size), rng))
    sample = baselines[rng.permutation(len(baselines))[: min(256, max(2, question.batch_size()))]]
    with question.predictor.off_budget():
        outputs = question.predictor.outputs(sample, len(sample))
    finite = outputs[np.isfinite(outputs).all(axis=1)]
    return array_constraints(question.parts, gradients.point, baselines, size, bounds), finite


def _change_sizes(change: np.ndarray) -> tuple[float, float]:
    """The largest change, and the root mean square."""
    return float(np.abs(change).max()), float(np.sqrt(np.mean(change**2)))


class _Explainer:
    """Runs the methods of `explain` on the real network, each time with the same random numbers."""

    def __init__(self, question: Question, constraints: Constraints, seed: int) -> None:
        self._question, self._constraints, self._seed = question, constraints, seed

    def at(self, unit_input: np.ndarray) -> Question:
        """The original Question, moved to another input."""
        parts: Any = copy(self._question.parts)  # the same parts and baselines, around another input
        parts.original = lambda: self._constraints.space.input(unit_input)
        return Question(self._question.model, parts, self._question.answer.target)

    def elements(self, method: Any, unit_input: np.ndarray) -> np.ndarray:
        return method(self.at(unit_input), random_streams(self._seed)[0]).elements

    def notes(self, method: GradientMethod) -> tuple[str, ...]:
        return method.notes(method.gradients(self._question))

    def smoothest(
        self, method: Any, betas: tuple[float, ...], target_map: TargetMap, original_map: np.ndarray
    ) -> tuple[Any, np.ndarray]:
        """The method with the first beta that keeps the answer and much of the map, or the last; and its map."""
        for beta in betas:
            smoothed = replace(method, softplus=beta)
            if beta == betas[-1] or smoothed.gradients(self._question).keeps_answer():
                smoothed_map = target_map.map(self.elements(smoothed, self._constraints.start))
                if pearson(smoothed_map, original_map)[0] >= _MIN_CORRELATION:
                    break
        return smoothed, smoothed_map

    def other(self, method: Any, x: Any, background: Any) -> np.ndarray:
        """The explanation of another input, for use as a target."""
        model = self._question.model
        elements = method(Question(model, _cut(model, x, background)), random_streams(self._seed)[0]).elements
        return self._constraints.view.to_planes(elements).sum(axis=0) if self._constraints.view else elements
