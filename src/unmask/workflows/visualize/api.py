"""Find the input that a class or a unit responds to most."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Label, Model
from unmask.core.outputs import are_log_probabilities
from unmask.core.predictor import Predictor
from unmask.core.protocols import NeuralNetwork, capability, has_gradients, has_layers
from unmask.core.readout import Readout
from unmask.inputs.image.loading import is_image
from unmask.inputs.image.parameterization import Parameterization, image_parameterization, tensor_parameterization
from unmask.models.function import Preprocessed
from unmask.models.wrap import wrap
from unmask.numerics.image_parameterization import ParameterizedImage, random_warp
from unmask.workflows.questions import random_streams
from unmask.workflows.visualize.result import Visualization

STEPS, MAX_STEPS = 120, 100_000
_MIN_NOISE = 0.03
_MIN_COSINE = 0.8  # between the gradients in the two precisions; a ResNet-50 has about 0.9
_LOW_PRECISION_NOTE = "The search and its curve ran in bfloat16. The score is in full precision."


def visualize(
    model: Any,
    target: Label | None = None,
    layer: Any = None,
    unit: int | None = None,
    shape: int | tuple[int, ...] | None = None,
    example: Any = None,
    bounds: tuple[float, float] | None = None,
    steps: int = STEPS,
    seed: int = 0,
) -> Visualization:
    """Make an input that raises a class's score or a unit's activation: what the model looks for in general.

    Args:
        model: An image classifier with its preprocessing, or a torch module that takes floats.
        target: The class or output to raise.
        layer: In place of a target, a layer or its name in `named_modules()`.
        unit: The channel or neuron of that layer. Its mean over all positions is raised.
        shape: For a bare torch module, the shape of one input, without a batch axis.
        example: Or one input, which gives the shape and the bounds.
        bounds: For a bare torch module, the lowest and highest number of an input; by default -1 and 1.
        steps: Forward and backward passes.
        seed: The same seed gives the same result.
    """
    rng = random_streams(seed)[0]
    whole_number("steps", steps, 2, MAX_STEPS)
    if (layer is None) != (unit is None) or (layer is not None and target is not None):
        raise InputError("Pass either a target, or a layer together with the number of one of its units.")
    handle, layer_name = wrap(model), None
    if layer is not None and has_layers(handle):
        from unmask.models.torch.truncation import truncate_at

        handle, layer_name = truncate_at(handle, layer)
    elif layer is not None:
        raise ModelError(f"Only a torch module shows its layers, and {handle.name} is none. Pass a target.")
    predictor = Predictor(handle)
    with handle.session():
        space = _parameterization(handle, shape, example, bounds)
        blank = space.input(np.full(space.shape, 0.5))
        first = predictor.answer(blank, target)
        readout, scale = _objective(first.readout, first.outputs, target, unit)
        low_precision = _trust_low_precision(handle, space, readout, random_streams(seed)[1])
        with capability(handle, NeuralNetwork).low_precision() if low_precision else nullcontext():
            values, curve = _gradient_ascent(handle, space, readout, int(steps), rng)
        picture = np.rint(255 * values).astype(np.uint8) if space.is_picture else None
        best = space.input(values if picture is None else picture / 255)
        answer = predictor.answer(best, first.target)
    return Visualization(
        input=np.asarray(best[0]),
        picture=None if picture is None else np.moveaxis(picture, 0, -1).repeat(3 // len(picture), axis=2),
        target=answer.target if layer is None else None,
        layer=layer_name,
        unit=unit,
        score=float(readout(answer.outputs)[0]),
        start=float(readout(first.outputs)[0]),
        scale=scale,
        curve=curve,
        seed=int(seed),
        model=handle.name,
        prediction=answer.prediction,
        probabilities=answer.probabilities,
        notes=space.notes + answer.notes + ((_LOW_PRECISION_NOTE,) if low_precision else ()),
    )


def _parameterization(model: Model, shape: Any, example: Any, bounds: Any) -> Parameterization:
    paired = isinstance(model, Preprocessed)
    if model.input_kind == "text" or not has_gradients(model.inner if isinstance(model, Preprocessed) else model):
        raise ModelError(
            f"An input for {model.name} cannot be made by following gradients. Pass an image classifier with its "
            "preprocessing, or a torch module that takes floats."
        )
    if not (paired or is_image(example)):
        return tensor_parameterization(shape, example, bounds)
    if shape is not None or bounds is not None or not (example is None or is_image(example)):
        raise InputError(
            "The preprocessing settles the shape and the bounds. Leave them out, or pass the module alone."
        )
    return image_parameterization(model, example)


def _objective(readout: Readout, outputs: np.ndarray, target: Label | None, unit: int | None) -> tuple[Readout, str]:
    width = outputs.shape[1]
    if unit is not None:
        return replace(readout, index=whole_number("In that layer, unit", unit, 0, width - 1)), "activation"
    if target is None and width > 1:
        raise InputError(f"The model has {width:,} classes or outputs. Pass one as the target.")
    if readout.kind == "logits" and width > 2:  # the odds rise most easily by lowering rivals, which shows them
        return replace(readout, scale="margin"), "log-probability" if are_log_probabilities(outputs) else "logit"
    return readout, "log-odds" if readout.scale == "log-odds" else "output"


def _trust_low_precision(model: Model, space: Parameterization, readout: Readout, rng: np.random.Generator) -> bool:
    """Whether bfloat16 is faster, and its gradient at a random picture points the same way."""
    network = capability(model, NeuralNetwork)
    if not (space.is_picture and network.has_low_precision):
        return False
    probe = space.input(rng.random(space.shape))
    backward = call(model, network.differentiable, probe).backward
    full = call(model, backward, np.asarray(probe), readout.gradient)[1]
    try:
        with network.low_precision():
            low = call(model, backward, np.asarray(probe), readout.gradient)[1]
    except ModelError:  # an operation without a bfloat16 kernel
        return False
    return bool(np.vdot(full, low) > _MIN_COSINE * np.linalg.norm(full) * np.linalg.norm(low))


def _gradient_ascent(
    model: Model, space: Parameterization, readout: Readout, steps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The optimised input, scaled to [0, 1], and the score at each step."""
    image = ParameterizedImage(space.shape, space.is_picture, rng)
    scores = []
    moved = False
    noise = 0.0  # a rectified unit may be silent near the blank; then the search looks further out
    network = call(model, capability(model, NeuralNetwork).differentiable, space.input(image.values))
    for step in range(steps):
        progress.report("Searching", step, steps)
        values = image.values
        warp = random_warp(space.shape[1], space.shape[2], rng) if space.is_picture else None
        if noise > _MIN_NOISE:
            values = np.clip(values + noise * rng.standard_normal(values.shape), 0, 1)
        outputs, gradients = call(
            model, network.backward, np.asarray(space.input(_warped(values, warp))), readout.gradient
        )
        if not (np.isfinite(gradients).all() and np.isfinite(outputs).all()):
            raise ModelError(f"{model.name} gave NaN or infinity. Run it in float32, or pass narrower bounds.")
        image.ascend(_warped(space.gradient(gradients[0]), None if warp is None else warp.T), step / steps)
        scores.append(readout(outputs)[0])
        noise = noise / 2 if gradients.any() else min(noise + 2 * _MIN_NOISE, 1)
        moved = moved or bool(gradients.any())
    if not moved:
        raise ModelError(
            "The gradient was zero for every input tried. Choose another unit, or the layer before this one."
        )
    return image.values, np.array(scores)


def _warped(planes: np.ndarray, warp: Any) -> np.ndarray:
    return planes if warp is None else (warp @ planes.reshape(len(planes), -1).T).T.reshape(planes.shape)
