"""An image, in regions. They lie on the preprocessed array, so they line up with what the model saw."""

from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts, pool_groups
from unmask.core.protocols import Prompted
from unmask.inputs.image.loading import as_image, is_image, is_photo_array, read_image
from unmask.inputs.image.model_view import ListModelView, ModelView, model_view_of
from unmask.inputs.image.region_names import region_centres, region_names
from unmask.numerics.superpixels import grid_shape, patches, superpixels

REGIONS = 50
MAX_REGIONS = 4096
MAX_BACKGROUND = 2**28  # numbers in all the background's arrays


class ImageParts(Parts):
    """`parts` is a number of regions, "grid", a grid's (rows, columns), or an array that numbers the segments."""

    unit = "region"
    gradient_method = "masked_cam"

    def __init__(self, model: Model, x: Any, background: Any, parts: Any) -> None:
        self.view = view = model_view_of(model, x)
        self.notes = view.notes
        self.calls = view.calls
        if not (isinstance(view, ListModelView) or view.colours):
            self.notes += ("The preprocessing cannot be undone exactly, so the picture's colours are approximate.",)
        numbers, owners = np.unique(_segments(view.picture, parts), return_inverse=True)
        if len(numbers) > MAX_REGIONS:
            raise InputError(f"That makes {len(numbers):,} regions; the limit is {MAX_REGIONS:,}.")
        self._regions: np.ndarray = owners.reshape(view.planes.shape[1:])
        self._areas = np.bincount(owners.ravel())
        names = numbers if np.ndim(parts) >= 2 else range(1, len(numbers) + 1)
        self.labels = region_names(view.picture, self._regions, names)
        self._fills, self.removal = _fills(view, background)
        self.references = 1 if self._fills is None else len(self._fills)
        self.cost, self.elements = 1e6 + 1e3 * view.planes.size, view.planes.size
        if isinstance(model, Prompted):
            self.prompt = self.original()
        if isinstance(view, ListModelView):  # each call also makes a photo of the full size
            self.cost += 500 * (view.photo.width * view.photo.height - view.planes[0].size)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each region's centre, as a row and a column."""
        return region_centres(self._regions)

    def original(self) -> Any:
        return self.view.batch(self.view.planes[None])

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        from unmask.numerics.inpainting import inpaint  # every kind of input imports this file, but needs no numba

        planes = self.view.planes
        built = np.empty((len(masks), *planes.shape), np.promote_types(planes.dtype, np.float32))
        for row, (mask, reference) in enumerate(zip(masks, references, strict=True)):
            kept = mask[self._regions]
            built[row] = np.where(
                kept, planes, inpaint(planes, kept) if self._fills is None else self._fills[reference]
            )
        return self.view.batch(built, ~masks[:, self._regions])

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        pixels = np.array([self._per_pixel(row).ravel() for row in scores])
        return pool_groups(pixels, self._regions.ravel(), len(self.labels))

    def _per_pixel(self, elements: np.ndarray) -> np.ndarray:
        return self.view.to_planes(elements.reshape(self.view.array.shape)).sum(axis=0, dtype=float)

    def pool_map(self, heatmap: np.ndarray) -> np.ndarray:
        """Sum another tool's scores, one for each pixel or for each number of a pixel, into the regions."""
        shape: tuple[int, ...] = self._regions.shape
        if heatmap.ndim == 4 and len(heatmap) == 1:
            heatmap = heatmap[0]
        if heatmap.ndim == 3 and shape in (heatmap.shape[1:], heatmap.shape[:2]):
            heatmap = heatmap.sum(axis=0 if heatmap.shape[1:] == shape else 2)
        if heatmap.shape != shape:
            raise InputError(
                f"The heat map has shape {heatmap.shape}, but the model sees {shape[0]} by {shape[1]} pixels "
                "(height by width). Pass a map of that size, laid over the preprocessed image, or a number a region."
            )
        return np.bincount(self._regions.ravel(), heatmap.ravel())

    def describe(self) -> dict[str, Any]:
        return {"picture": self.view.picture, "regions": self._regions.astype(np.uint16)}

    def place(self, values: np.ndarray, elements: np.ndarray | None) -> dict[str, Any]:
        heatmap = (values / self._areas)[self._regions] if elements is None else self._per_pixel(elements)
        return {"heatmap": heatmap.astype(np.float32)}


def _segments(picture: np.ndarray, parts: Any) -> np.ndarray:
    shape = picture.shape[:2]
    if isinstance(parts, str) and parts == "grid":
        return patches(shape, *grid_shape(shape, REGIONS))
    if parts is None or (isinstance(parts, str) and parts == "region"):
        return superpixels(picture, REGIONS)
    given = np.asarray(parts.cpu() if hasattr(parts, "detach") else parts)
    if given.dtype.kind in "iu" and given.shape in ((), (2,)) and given.min() > 0:
        if (count := np.prod(given, dtype=float)) > MAX_REGIONS:
            raise InputError(f"That makes {count:,.0f} regions; the limit is {MAX_REGIONS:,}.")
        return patches(shape, *given.tolist()) if given.ndim else superpixels(picture, int(given))
    if given.dtype.kind in "biu" and given.shape in (shape, (1, *shape)):
        return given.reshape(shape).astype(int)
    raise InputError(
        f'For an image, parts is a number of regions, "grid", a grid\'s (rows, columns), or an array of shape {shape}, '
        "the size at which the model sees it, that gives each pixel's region as a whole number."
    )


def _fills(view: ModelView, background: Any) -> tuple[np.ndarray | None, str]:
    """What fills a removed region, as (references, channels, height, width), and that in words."""
    if background is None:
        return None, "filled in from its surroundings"
    stacked = isinstance(background, np.ndarray) and background.ndim > 2 and not is_photo_array(background)
    images = list(background) if isinstance(background, list | tuple) or stacked else [background]
    images = [as_image(image) if is_photo_array(image) else image for image in images]
    if images and all(map(is_image, images)):
        if len(images) > (most := MAX_BACKGROUND // view.planes.size):
            raise InputError(f"The background has {len(images):,} images; the limit at this size is {most:,}.")
        fills = np.array([_like(view, read_image(image)[0]) for image in images])
        return fills, f"filled in from the background {'images' if len(images) > 1 else 'image'}"
    colour = _colour(background)
    if not view.colours:
        raise InputError(
            "This preprocessing has no fixed numbers for a colour. Pass images as the background, or none."
        )
    name = background if isinstance(background, str) else "#{:02x}{:02x}{:02x}".format(*colour)
    return view.flat(colour)[None, :, None, None], f"painted {name}"


def _like(view: ModelView, image: Image.Image) -> np.ndarray:
    planes = view.planes_of(image)
    return planes if planes.shape == view.planes.shape else view.planes_of(image.resize(view.photo.size))


def _colour(given: Any) -> tuple[int, ...]:
    try:
        colour = np.broadcast_to(ImageColor.getrgb(given) if isinstance(given, str) else given, 3)
        if colour.dtype.kind in "iu" and colour.min() >= 0 and colour.max() <= 255:
            return tuple(colour.tolist())
    except ValueError:
        pass
    raise InputError(
        'For an image, the background is a colour ("grey", "#808080", or whole numbers from 0 to 255), an image, an '
        f"image's Path, or a list of images. It is not {str(given)[:60]!r}."
    )
