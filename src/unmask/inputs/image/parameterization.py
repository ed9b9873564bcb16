"""Map an optimised image or vector in [0, 1], the canvas, to the model's input, and gradients back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.inputs.array.conversion import as_array
from unmask.inputs.image.model_view import model_view_of

MAX_ELEMENTS = 3 * 2048**2
_SMALLEST_PICTURE = 16


@dataclass(frozen=True)
class Parameterization:
    #: The canvas's shape: (channels, height, width) for a picture, otherwise (1, elements).
    shape: tuple[int, ...]
    #: Along the first axis, the model's numbers are matrix @ canvas + black.
    matrix: np.ndarray
    black: np.ndarray
    #: From those numbers to a batch of one, and from one input's gradient back to their layout.
    batch: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]
    notes: tuple[str, ...] = ()

    @property
    def is_picture(self) -> bool:
        return len(self.shape) == 3

    def input(self, canvas: np.ndarray) -> np.ndarray:
        return self.batch((np.tensordot(self.matrix, canvas, 1).T + self.black).T)

    def gradient(self, gradient: np.ndarray) -> np.ndarray:
        return np.tensordot(self.matrix.T, self.back(gradient), 1)


def image_parameterization(model: Model, example: Any) -> Parameterization:
    """For a model with preprocessing. The example gives the size, where the preprocessing does not fix one."""
    view = model_view_of(model, Image.linear_gradient("L").convert("RGB") if example is None else example)
    if not view.colours:
        raise ModelError(
            "This preprocessing has no fixed numbers for a colour, so no picture can be made for it. Pass the torch "
            "module alone, with a preprocessed image as the example."
        )
    matrix, black = view.colours
    note = "The picture is what the model sees after preprocessing. Resizing or cropping it again changes its score."
    shape = (matrix.shape[1], *view.planes.shape[1:])
    return Parameterization(shape, matrix, black, lambda planes: view.batch(planes[None]), view.to_planes, (note,))


def tensor_parameterization(shape: Any, example: Any, bounds: Any) -> Parameterization:
    if example is not None:
        array = as_array(example, "The example")
        array = array[0] if array.ndim in (2, 4) and len(array) == 1 else array
        shape = array.shape if shape is None else shape
        bounds = (array.min(), array.max()) if bounds is None and array.min() != array.max() else bounds
    lengths, ends = np.atleast_1d(shape), np.asarray((-1, 1) if bounds is None else bounds)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.min() < 1:
        raise InputError("Pass the shape of one input, such as (1, 28, 28), or an example of one.")
    if np.prod(lengths, dtype=float) > MAX_ELEMENTS:
        raise InputError(f"An input of shape {shape} is too large; the limit is {MAX_ELEMENTS:,} elements.")
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not (np.isfinite(ends).all() and ends[0] < ends[1]):
        raise InputError(f"bounds is the lowest and the highest number of an input, such as (0, 1), not {bounds!r}.")
    shape, (low, high) = tuple(lengths.tolist()), ends.astype(float)
    last = len(shape) == 3 and shape[2] in (1, 3) and shape[0] > 3
    planes = (shape[2], *shape[:2]) if last else (1, *shape)[-3:] if len(shape) <= 3 else shape
    if len(planes) != 3 or planes[0] not in (1, 3) or min(planes[1:]) < _SMALLEST_PICTURE:
        planes, last = (1, int(np.prod(shape))), False
    return Parameterization(
        planes,
        (high - low) * np.eye(planes[0]),
        np.full(planes[0], low),
        lambda values: (np.moveaxis(values, 0, -1) if last else values).reshape(1, *shape).astype(np.float32, "C"),
        lambda gradient: (np.moveaxis(gradient, -1, 0) if last else gradient).reshape(planes),
        (f"Every number of the input was kept between {low:g} and {high:g}.",),
    )
