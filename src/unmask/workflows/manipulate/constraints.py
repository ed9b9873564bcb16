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
class Room:
    """A canvas is the input as shares of its legal range, so all its numbers lie between 0 and 1."""

    easel: Parameterization
    start: np.ndarray
    #: The most that any number may move, and the steps that each moves in; 0 where it may take any value.
    size: float
    grain: np.ndarray
    #: False for a number that must stay as it is.
    free: np.ndarray
    notes: tuple[str, ...]
    #: For an image file: what the model sees of it.
    view: ModelView | None = None

    @property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest legal change."""
        down, up = (
            self.free * self._whole(np.clip(space, 0, self.size), lambda steps: np.floor(steps + 1e-3))
            for space in (self.start, 1 - self.start)
        )
        return -down, up

    def _whole(self, change: np.ndarray, rounding: Any) -> np.ndarray:
        return np.where(self.grain, rounding(change / np.where(self.grain, self.grain, 1)) * self.grain, change)

    def changed(self, change: np.ndarray) -> np.ndarray:
        """The canvas after a change that lies within the limits."""
        return self.start + self._whole(change, np.rint)

    def noise_like(self, canvas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A canvas with the same changes, in random places and directions."""
        low, high = self.limits
        noise, movable = np.zeros_like(self.start), low < high
        noise[movable] = rng.permutation((canvas - self.start)[movable]) * rng.choice([-1, 1], movable.sum())
        return self.changed(
            np.clip(np.where(np.abs(noise) > np.where(noise > 0, high, -low), -noise, noise), low, high)
        )

    def picture(self, canvas: np.ndarray) -> Raster:
        return Raster(np.moveaxis(np.rint(255 * canvas).astype(np.uint8), 0, -1).repeat(3 // len(canvas), axis=2))

    def survives_saving(self, canvas: np.ndarray) -> bool:
        """Whether the picture, put through the preprocessing again, gives the model the same numbers."""
        if self.view is None:
            return True
        seen, meant = self.view.see(Image.fromarray(self.picture(canvas))), self.easel.back(self.easel.input(canvas)[0])
        return seen.shape == meant.shape and np.abs(seen - meant).max() < 0.002 * np.abs(self.easel.matrix).max()

    def lay_out(self, elements: np.ndarray) -> np.ndarray:
        """Scores in the shape of the model's input, as one a pixel, or else as a flat list."""
        return self.easel.back(elements).sum(axis=0)

    def blur(self, values: np.ndarray) -> np.ndarray:
        """The blur is a symmetric matrix, so it also carries gradients back."""
        width = _BLUR * max(values.shape)
        return gaussian_filter(values, width) if self.easel.is_picture and width >= 1 else values


def image_room(model: Model, x: Any, size: float | None, bounds: Any) -> Room:
    if bounds is not None:
        raise InputError("An image's pixels run from 0 to 255, so bounds does not apply. Leave it out.")
    easel, view = image_parameterization(model, x), model_view_of(model, x)
    start = np.moveaxis(view.picture, -1, 0)[: easel.shape[0]] / 255
    return _vetted(Room(easel, start, size or _PICTURE_SIZE, np.array(1 / 255), np.array(True), (), view))


def number_room(parts: Parts, point: np.ndarray, others: np.ndarray | None, size: float | None, bounds: Any) -> Room:
    """`others` is the background, in the shape of `point` with one more axis."""
    if point.size > MAX_ELEMENTS:
        raise InputError(f"The input has {point.size:,} numbers; the limit is {MAX_ELEMENTS:,}.")
    known = np.concatenate([point[None]] + ([] if others is None else [others])).astype(float)
    if parts.is_row and bounds is None:
        return _vetted(_row_room(known, size or _OTHER_SIZE))
    low, high = known.min(), known.max()
    levels = _is_whole(255 * known) and low >= 0 and high <= 1
    if bounds is None and not (levels or low < high):
        raise InputError("Every number of the input is the same, so its legal range is unknown. Pass bounds.")
    ends = bounds if bounds is not None else (0, 1) if levels else (low, high)
    easel = tensor_parameterization(point.shape, None, ends)
    reach = easel.matrix[0, 0]
    start = (easel.back(known[0]) - easel.black[0]) / reach
    if start.min() < -1e-6 or start.max() > 1 + 1e-6:
        raise InputError(f"The input runs from {point.min():g} to {point.max():g}, outside bounds. Widen them.")
    grain = 0.0
    if easel.is_picture and (levels or (_is_whole(known) and reach > 1)):
        grain = (1 / 255 if levels else 1) / reach
    size = size or (_PICTURE_SIZE if easel.is_picture else _OTHER_SIZE)
    return _vetted(Room(easel, start, size, np.array(grain), np.array(True), easel.notes))


def _row_room(known: np.ndarray, size: float) -> Room:
    """Each column has a range of its own, and one of whole numbers stays whole."""
    if len(known) < 3:
        raise InputError("A row's legal range comes from real data. Pass rows of it as the background, or bounds.")
    low, reach = np.nanmin(known, axis=0), np.nanmax(known, axis=0) - np.nanmin(known, axis=0)
    whole, unit = (known == np.rint(known)).all(axis=0), np.where(reach, reach, 1)
    # A column with two values is a yes or a no, however it has been scaled.
    free = (reach > 0) & ~((known == low) | (known == np.nanmax(known, axis=0))).all(axis=0)

    def batch(canvas: np.ndarray) -> np.ndarray:
        values = low + canvas * unit
        return np.where(whole, np.rint(values), values)

    easel = _ColumnEasel((1, len(low)), np.eye(1), np.zeros(1), batch, lambda values: values.reshape(1, -1), (), unit)
    note = "Each column stayed in its range in the background. Whole numbers stayed whole, and a yes or no stayed put."
    return Room(easel, ((known[0] - low) / unit)[None], size, whole / unit, free, (note,))


@dataclass(frozen=True)
class _ColumnEasel(Parameterization):
    units: Any = 1

    def gradient(self, gradient: np.ndarray) -> np.ndarray:
        return self.back(gradient) * self.units


def _is_whole(values: np.ndarray) -> bool:
    return bool(np.abs(values - np.rint(values)).max() < 1e-3)


def _vetted(room: Room) -> Room:
    if not np.any(np.subtract(*room.limits)):
        raise InputError(
            f"No number of the input can move by a legal step within {room.size:.2g} of its range. Pass a larger size."
        )
    return room
