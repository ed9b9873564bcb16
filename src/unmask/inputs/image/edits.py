"""Edits of an image: each region is kept or filled in."""

from typing import Any

import numpy as np

from unmask.inputs.edits import KEPT, Edits
from unmask.inputs.image.parts import ImageParts


class ImageEdits(Edits):
    """Removing a region costs its share of the area."""

    form = "image"

    def __init__(self, parts: ImageParts, swaps: Any) -> None:
        super().__init__(parts, swaps)
        self._view, self._regions = parts.view, parts.describe()["regions"]
        self.costs = np.bincount(self._regions.ravel()) / self._regions.size

    def build(self, states: np.ndarray) -> Any:
        """Fills are rounded to 8-bit colours, so that the model answers the picture that the user gets."""
        batch, view = super().build(states), self._view
        if isinstance(batch, list) or view.colours is None:
            return batch
        matrix, black = view.colours
        images = np.array([view.to_planes(array) for array in np.asarray(batch)])
        decimals = 12 if images.dtype.kind == "f" else 0
        for planes, state, array in zip(images, states, batch, strict=True):
            removed = (state != KEPT)[self._regions]
            colours = view.picture_of(array)[removed][:, : matrix.shape[1]] / 255
            planes[:, removed] = (colours @ matrix.T + black).T.round(decimals)
        return view.batch(images)

    def edited_fields(self, state: np.ndarray) -> dict[str, Any]:
        return {"picture": self._view.picture_of(self.build(state[None])[0])}

    def original_fields(self) -> dict[str, Any]:
        return self.parts.describe()
