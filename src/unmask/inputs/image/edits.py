"""Edits of an image: each region is kept or filled in, on the photo itself."""

from typing import Any

import numpy as np
from PIL import ExifTags, Image

from unmask.inputs.edits import KEPT, Edits
from unmask.inputs.image.loading import photo_from_pixels
from unmask.inputs.image.model_view import ListModelView
from unmask.inputs.image.parts import ImageParts


class ImageEdits(Edits):
    """Removing a region costs its share of the area.

    Each edited photo is preprocessed anew, so that the model answers the very image that the user gets.
    """

    form = "image"

    def __init__(self, parts: ImageParts, swaps: Any) -> None:
        super().__init__(parts, swaps)
        self._view, self._regions = parts.view, parts.describe()["regions"]
        self.costs = np.bincount(self._regions.ravel()) / self._regions.size
        orientation = self._view.photo.getexif().get(ExifTags.Base.Orientation)
        self._orientation = orientation if isinstance(orientation, int) else None
        if not isinstance(self._view, ListModelView):
            photo = self._view.reduced_photo()
            self._pixels, self._places = _pixels(photo), self._view.places(photo.size)
            self._owners = np.append(self._regions, len(parts.labels))[self._places]  # the last is cropped away
            parts.cost, parts.calls = parts.cost + 500 * self._places.size, self._view.calls

    def build(self, states: np.ndarray) -> Any:
        photos = self._photos(states)
        if isinstance(self._view, ListModelView):
            return photos
        return self._view.batch(np.stack([self._view.planes_of(photo) for photo in photos]))

    def _photos(self, states: np.ndarray) -> list[Image.Image]:
        batch, view = super().build(states), self._view
        if isinstance(batch, list):
            return batch
        photos = []
        for state, array in zip(states, batch, strict=True):
            fill = Image.fromarray(view.picture_of(array))
            deep = view.photo.mode.startswith(("I", "F"))
            colours = np.asarray(view.convert(fill) if deep else fill.convert(_array_mode(view.photo)))
            pixels, removed = self._pixels.copy(), np.append(state != KEPT, False)[self._owners]
            pixels[removed] = colours.reshape(-1, *pixels.shape[2:])[self._places[removed]]
            photos.append(photo_from_pixels(pixels, self._orientation))
        return photos

    def edited_fields(self, state: np.ndarray) -> dict[str, Any]:
        return {
            "picture": self._view.picture_of(self.build(state[None])[0]),
            "photo": _pixels(self._photos(state[None])[0]),
            "orientation": self._orientation,
        }

    def original_fields(self) -> dict[str, Any]:
        return self.parts.describe()


def _array_mode(photo: Image.Image) -> str:
    """The nearest 8-bit mode that an array stands for. A palette and CMYK have none."""
    base = "L" if Image.getmodebase(photo.mode) == "L" else "RGB"
    return f"{base}A" if photo.has_transparency_data else base


def _pixels(photo: Image.Image) -> np.ndarray:
    if not photo.mode.startswith(("I", "F")):
        return np.asarray(photo.convert(_array_mode(photo)))
    values = np.asarray(photo)
    return values.astype(np.uint16 if photo.mode != "F" and values.min() >= 0 and values.max() < 2**16 else np.float32)
