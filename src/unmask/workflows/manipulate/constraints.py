"""How far an input may be changed, and how its explanation is laid out as a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from unmask.core.errors import InputError
from unmask.core.fields import Raster
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.image.model_view import ModelView, model_view_of
from unmask.inputs.image.parameterization import (
    MAX_ELEMENTS,
    Parameterization,
    image_parameterization,
    tensor_parameterization,
)

_PICTURE_SIZE, _OTHER_SIZE = 8 / 255, 0.05
_BLUR = 0.012  # of the longer side, as on an explanation's page


@dataclass(frozen=True)
class Constraints:
    """The legal changes to a `unit_input`: the input as shares of its range, so that all lie between 0 and 1."""

    space: Parameterization
    start: np.ndarray
    #: The most that any number may move, and the steps that each moves in; 0 where it may take any value.
    size: float
    step_size: np.ndarray
    #: False for a number that must stay as it is.
    free: np.ndarray
    notes: tuple[str, ...]
    #: For an image file: what the model sees of it.
    view: ModelView | None = None

    def __post_init__(self) -> None:
        if not np.any(np.subtract(*self.limits)):
            raise InputError(
                f"No number of the input can move by a legal step within {self.size:.2g} of its range. "
                "Pass a larger size."
            )

    @property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest legal change."""
        down, up = (
            self.free * self._quantize(np.clip(space, 0, self.size), lambda steps: np.floor(steps + 1e-3))
            for space in (self.start, 1 - self.start)
        )
        return -down, up

    def _quantize(self, change: np.ndarray, rounding: Any) -> np.ndarray:
        step = np.where(self.step_size, self.step_size, 1)
        return np.where(self.step_size, rounding(change / step) * step, change)

    def changed(self, change: np.ndarray) -> np.ndarray:
        """The input after a change that lies within the limits."""
        return self.start + self._quantize(change, np.rint)

    def noise_like(self, unit_input: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An input with the same changes, in random places and directions."""
        low, high = self.limits
        noise, movable = np.zeros_like(self.start), low < high
        noise[movable] = rng.permutation((unit_input - self.start)[movable]) * rng.choice([-1, 1], movable.sum())
        blocked = np.abs(noise) > np.where(noise > 0, high, -low)
        return self.changed(np.clip(np.where(blocked, -noise, noise), low, high))

    def picture(self, unit_input: np.ndarray) -> Raster:
        pixels = np.moveaxis(np.rint(255 * unit_input).astype(np.uint8), 0, -1)
        return Raster(pixels.repeat(3 // len(unit_input), axis=2))

    def survives_saving(self, unit_input: np.ndarray) -> bool:
        """Whether the picture, put through the preprocessing again, gives the model the same numbers."""
        if self.view is None:
            return True
        seen = self.view.planes_of(Image.fromarray(self.picture(unit_input)))
        meant = self.space.back(self.space.input(unit_input)[0])
        return seen.shape == meant.shape and np.abs(seen - meant).max() < 0.002 * np.abs(self.space.matrix).max()

    def to_map(self, elements: np.ndarray) -> np.ndarray:
        """Scores in the shape of the model's input, as one a pixel, or else as a flat list."""
        return self.space.back(elements).sum(axis=0)

    def blur(self, values: np.ndarray) -> np.ndarray:
        """The blur is a symmetric matrix, so it also carries gradients back."""
        width = _BLUR * max(values.shape)
        return gaussian_filter(values, width) if self.space.is_picture and width >= 1 else values


def image_constraints(model: Model, x: Any, size: float | None, bounds: Any) -> Constraints:
    if bounds is not None:
        raise InputError("An image's pixels run from 0 to 255, so bounds does not apply. Leave it out.")
    space, view = image_parameterization(model, x), model_view_of(model, x)
    start = np.moveaxis(view.picture, -1, 0)[: space.shape[0]] / 255
    return Constraints(space, start, size or _PICTURE_SIZE, np.array(1 / 255), np.array(True), (), view)


def array_constraints(
    parts: Parts, point: np.ndarray, background: np.ndarray | None, size: float | None, bounds: Any
) -> Constraints:
    """`background` has the shape of `point` with one more axis."""
    if point.size > MAX_ELEMENTS:
        raise InputError(f"The input has {point.size:,} numbers; the limit is {MAX_ELEMENTS:,}.")
    observed = np.concatenate([point[None]] + ([] if background is None else [background])).astype(float)
    if parts.is_row and bounds is None:
        return _row_constraints(observed, size or _OTHER_SIZE)
    low, high = observed.min(), observed.max()
    levels = _is_whole(255 * observed) and low >= 0 and high <= 1
    if bounds is None and not (levels or low < high):
        raise InputError("Every number of the input is the same, so its legal range is unknown. Pass bounds.")
    ends = bounds if bounds is not None else (0, 1) if levels else (low, high)
    space = tensor_parameterization(point.shape, None, ends)
    span = space.matrix[0, 0]
    start = (space.back(observed[0]) - space.black[0]) / span
    if start.min() < -1e-6 or start.max() > 1 + 1e-6:
        raise InputError(f"The input runs from {point.min():g} to {point.max():g}, outside bounds. Widen them.")
    step_size = 0.0
    if space.is_picture and (levels or (_is_whole(observed) and span > 1)):
        step_size = (1 / 255 if levels else 1) / span
    size = size or (_PICTURE_SIZE if space.is_picture else _OTHER_SIZE)
    return Constraints(space, start, size, np.array(step_size), np.array(True), space.notes)


def _row_constraints(observed: np.ndarray, size: float) -> Constraints:
    """Each column has a range of its own, and one of whole numbers stays whole."""
    if len(observed) < 3:
        raise InputError("A row's legal range comes from real data. Pass rows of it as the background, or bounds.")
    low, span = np.nanmin(observed, axis=0), np.nanmax(observed, axis=0) - np.nanmin(observed, axis=0)
    whole, unit = (observed == np.rint(observed)).all(axis=0), np.where(span, span, 1)
    # A column with two values is a yes or a no, however it has been scaled.
    free = (span > 0) & ~((observed == low) | (observed == np.nanmax(observed, axis=0))).all(axis=0)

    def batch(unit_input: np.ndarray) -> np.ndarray:
        values = low + unit_input * unit
        return np.where(whole, np.rint(values), values)

    space = _ColumnParameterization(
        (1, len(low)), np.eye(1), np.zeros(1), batch, lambda values: values.reshape(1, -1), (), unit
    )
    note = "Each column stayed in its range in the background. Whole numbers stayed whole, and a yes or no stayed put."
    return Constraints(space, ((observed[0] - low) / unit)[None], size, whole / unit, free, (note,))


@dataclass(frozen=True)
class _ColumnParameterization(Parameterization):
    units: Any = 1

    def gradient(self, gradient: np.ndarray) -> np.ndarray:
        return self.back(gradient) * self.units


def _is_whole(values: np.ndarray) -> bool:
    return bool(np.abs(values - np.rint(values)).max() < 1e-3)
