"""An image as the model sees it: the preprocessed array, and the mapping between its numbers and colours."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from unmask.core.calls import call, outputs_of
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model, Pixels
from unmask.core.predictor import Predictor
from unmask.core.protocols import ImagePreprocessing, Prompted, capability
from unmask.inputs.image.loading import converter, open_image, read_image

MAX_VIEW = 2048**2
_PROBE_SIDE, _REDUCED_SIDE = 512, 1024
_REPEATS = 10  # a flip at even odds goes unnoticed once in 500 times
_PROBES = ((0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (64, 128, 191), (204, 204, 204))


def model_view_of(model: Model, source: Any) -> "ModelView":
    takes_pil_images = model.runs_user_code and not isinstance(model, ImagePreprocessing)
    return ListModelView(model, source) if takes_pil_images else ModelView(model, source)


def _candidate_modes(source: Any) -> Iterator[tuple[Image.Image, tuple[str, ...]]]:
    """The image as it was given and then, for a model that fails on that, as a viewer shows it."""
    given, notes = read_image(source)
    yield given, notes
    shown, notes = open_image(source)
    for mode in dict.fromkeys([shown.mode, "RGB"]):
        if mode != given.mode:
            note = f"The model fails on the image in its own mode, {given.mode}, so it was given it in {mode}."
            yield shown.convert(mode), (*notes, note)


class ModelView:
    """`planes` is the array as (channels, height, width), whatever order the model takes it in."""

    def __init__(self, model: Model, source: Any) -> None:
        self._model = model
        #: Model calls that it took to find the form that the model takes.
        self.calls = 0
        self.photo, self.notes, self.array = self._find_accepted_form(source)
        #: Gives an RGB or grey image the form of the photo.
        self.convert = converter(self.photo)
        shape = self.array.shape
        self._channels_last = (
            len(shape) == 3 and shape[2] <= 4 and (shape[0] > shape[2] or isinstance(self, ListModelView))
        )
        if len(shape) not in (2, 3) or (len(shape) == 3 and not self._channels_last and shape[0] > 4):
            raise ModelError(
                f"The preprocessing turned one image into an array of shape {shape}. It must give (channels, height, "
                "width), (height, width, channels) or (height, width); move any later step into the model."
            )
        self.planes = self.to_planes(self.array)
        if self.planes[0].size > MAX_VIEW:
            raise InputError(f"The preprocessed image has shape {shape}; the limit is 2048 by 2048 pixels. Resize it.")
        if not np.isfinite(self.planes).all():
            raise ModelError("The preprocessing gave NaN or infinity for this image. Look for a division by zero.")
        self._ramps = self._preprocess_ramps()

    def _find_accepted_form(self, source: Any) -> tuple[Image.Image, tuple[str, ...], np.ndarray]:
        """Only the model can tell whether it takes the image's own mode, and whether a leading 1 is a batch axis."""
        failure: Exception | None = None
        for photo, notes in _candidate_modes(source):
            try:
                array = self._preprocess(photo)
            except ModelError as error:
                failure = error
                continue
            array = array[0] if array.ndim == 4 and len(array) == 1 else array
            forms = [array, array[0]] if array.ndim == 3 and len(array) == 1 else [array]
            if (photo.mode == "RGB" and len(forms) == 1) or isinstance(self._model, Prompted):
                return photo, notes, array
            for form in forms:
                self.calls += 1
                try:
                    outputs_of(self._model, self._model.predict, self._batch_of_two(photo, form), 2)
                except ModelError as error:
                    failure = error
                else:
                    return photo, notes, form
        raise failure or AssertionError

    def _preprocess(self, image: Image.Image) -> np.ndarray:
        with np.errstate(all="ignore"):  # standardising a flat colour divides by zero
            return call(self._model, capability(self._model, ImagePreprocessing).preprocess_image, image.copy())

    def _batch_of_two(self, photo: Image.Image, array: np.ndarray) -> Any:
        """A batch of two, because a convolution takes a lone (1, height, width) for one input."""
        return np.stack([array, array]).view(Pixels)

    def to_planes(self, array: np.ndarray) -> np.ndarray:
        """An array in the model's order of axes, as (channels, height, width)."""
        array = array.reshape(array.shape[-self.array.ndim :])
        return np.moveaxis(array, -1, 0) if self._channels_last else array.reshape(-1, *array.shape[-2:])

    def from_planes(self, planes: np.ndarray) -> np.ndarray:
        """(count, channels, height, width) in the model's order of axes."""
        return (np.moveaxis(planes, 1, -1) if self._channels_last else planes).reshape(len(planes), *self.array.shape)

    def batch(self, planes: np.ndarray, changed: np.ndarray | None = None) -> Any:
        """(count, channels, height, width) as the model takes it. `changed` marks each one's replaced pixels."""
        if self.array.dtype.kind != "f":
            limits = np.iinfo(self.array.dtype)
            planes = np.clip(np.rint(planes), limits.min, limits.max)
        return np.array(self.from_planes(planes), self.array.dtype, order="C").view(Pixels)

    def planes_of(self, image: Image.Image) -> np.ndarray:
        """The planes of another image: as it is if that gives the photo's channels, or else in the photo's mode."""
        with suppress(ModelError, ValueError):
            if len(planes := self._planes(image)) == len(self.planes) and planes.dtype == self.planes.dtype:
                return planes
        return self._planes(self.convert(open_image(image)[0]))

    def _planes(self, image: Image.Image) -> np.ndarray:
        return self.to_planes(self._preprocess(image))

    def flat(self, colour: Any) -> np.ndarray:
        """Each channel's number for a flat colour. It is read in the photo's middle, clear of any padding."""
        planes = self._planes(self.convert(Image.new("RGB", self._probe_size, colour)))
        inside = np.argwhere(np.abs(np.diff(self._ramps, axis=2)).sum(axis=0) > 0)
        row, column = np.median(inside, axis=0).astype(int) if len(inside) else np.array(planes.shape[1:]) // 2
        return planes[:, row, column].astype(float)

    @property
    def _probe_size(self) -> tuple[int, int]:
        step = max(1, min(self.photo.size) // max(_PROBE_SIDE, *self.planes.shape))
        return self.photo.width // step, self.photo.height // step

    def reduced_photo(self) -> Image.Image:
        """A smaller copy of a large photo, if that keeps the answer and nearly keeps the planes; else the photo."""
        if self._probe_size == self.photo.size:
            return self.photo
        reduced = self.photo.resize(self._probe_size)
        planes = self._planes(reduced).astype(float)
        if planes.shape != self.planes.shape or np.abs(planes - self.planes).mean() > 0.02 * self.planes.std():
            return self.photo
        self.calls += 2
        before, after = (Predictor(self._model).answer(self.batch(each[None])) for each in (self.planes, planes))
        return reduced if (before.prediction, before.target) == (after.prediction, after.target) else self.photo

    def places(self, size: tuple[int, int]) -> np.ndarray:
        """For each pixel of the photo at this size, its flat position in a plane, or -1 if it is cropped away.

        Resizing, cropping, padding and turning are an affine map, which is fitted to two preprocessed ramps.
        """
        height, width = self.planes.shape[1:]
        across, down = np.meshgrid(*((np.arange(length) + 0.5) / length for length in size))
        affine = np.array([[0, width], [height, 0], [0, 0]], float)
        if self.colours:
            probes = (Image.fromarray(np.rint(255 * a).astype(np.uint8)) for a in (across, down, 0 * down, down**0))
            x, y, black, white = (self._planes(self.convert(probe)).sum(axis=0, dtype=float) for probe in probes)
            inside = np.abs(white - black) >= 0.98 * np.abs(white - black).max()  # clear of any padding
            shares = np.column_stack([(plane - black)[inside] / (white - black)[inside] for plane in (x, y, white)])
            affine = np.linalg.lstsq(shares, np.argwhere(inside) + 0.5, rcond=None)[0]
        rows, columns = (np.floor(across * a + down * b + c).astype(int) for a, b, c in affine.T)
        return np.where((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width), rows * width + columns, -1)

    def _preprocess_ramps(self) -> np.ndarray:
        """The planes of a picture whose red grows to the right, green downwards and blue to the left."""
        down = Image.linear_gradient("L")
        probe = Image.merge("RGB", [down.rotate(90), down, down.rotate(-90)]).resize(self._probe_size)
        planes = self._planes(probe := self.convert(probe))
        if not all(np.array_equal(planes, self._planes(probe), equal_nan=True) for _ in range(_REPEATS - 1)):
            raise ModelError(
                "The preprocessing is random: it gives different arrays for the same image. Pass the one that is "
                "used for evaluation, without random crops, flips or noise."
            )
        return planes.astype(float)

    @cached_property
    def colours(self) -> tuple[np.ndarray, np.ndarray] | None:
        """(matrix, black) such that a pixel's numbers are matrix @ colour + black, if the preprocessing is so simple.

        A colour runs from 0 to 1, and has one entry for a model that sees only grey.
        """
        try:
            seen = np.array([self.flat(colour) for colour in _PROBES])
        except ModelError:
            return None
        black, matrix = seen[0], (seen[1:4] - seen[0]).T
        if not np.isfinite(seen).all() or not (reach := np.abs(matrix.sum(axis=1)).max()):
            return None
        if np.abs(np.array(_PROBES) / 255 @ matrix.T + black - seen).max() > 0.02 * reach:
            return None
        if np.linalg.matrix_rank(matrix, 0.02 * reach) < 3:
            matrix = matrix.sum(axis=1, keepdims=True)
        return matrix, black

    @cached_property
    def picture(self) -> np.ndarray:
        """(height, width, 3) bytes: the array turned back into colours."""
        return self.picture_of(self.array)

    def picture_of(self, item: Any) -> np.ndarray:
        """The same for one input of a batch."""
        pixels = np.moveaxis(self.to_planes(np.asarray(item)), 0, -1).astype(float)
        if self.colours:
            matrix, black = self.colours
            pixels = 255 * (pixels - black) @ np.linalg.pinv(matrix).T
        else:  # as after standardising each image by itself: give each channel the photo's mean and spread back
            rightwards = (self._ramps * np.linspace(-1, 1, self._ramps.shape[2])).sum(axis=(1, 2))
            coloured = len(rightwards) == 3 and Image.getmodebase(self.photo.mode) != "L" and np.ptp(rightwards) > 0
            pixels = pixels[..., np.argsort(-rightwards)] if coloured else pixels.mean(axis=2, keepdims=True)
            shown = open_image(self.photo)[0].resize(self._probe_size).convert("RGB" if coloured else "L")
            colours = np.atleast_3d(np.array(shown))
            pixels = (pixels - pixels.mean(axis=(0, 1))) / np.maximum(pixels.std(axis=(0, 1)), 1e-12)
            pixels = pixels * colours.std(axis=(0, 1)) + colours.mean(axis=(0, 1))
        return np.broadcast_to(np.clip(np.rint(pixels), 0, 255), (*pixels.shape[:2], 3)).astype(np.uint8)


class ListModelView(ModelView):
    """For a function of a list of PIL images. The planes are a reduced copy, in which the fills are worked out.

    The function gets the photo itself, in its own mode and size, with those fills pasted on it.
    """

    @staticmethod
    def _working_mode(image: Image.Image) -> str:
        """One whose numbers can be averaged."""
        return "I" if image.mode.startswith("I") else {"P": "RGB", "PA": "RGBA", "1": "L"}.get(image.mode, image.mode)

    def _preprocess(self, image: Image.Image) -> np.ndarray:
        reduced = image.convert(self._working_mode(image))
        reduced.thumbnail((_REDUCED_SIDE, _REDUCED_SIDE), Image.Resampling.LANCZOS)
        return np.asarray(reduced)

    def _batch_of_two(self, photo: Image.Image, array: np.ndarray) -> Any:
        return [photo.copy(), photo.copy()]

    def _image(self, array: np.ndarray) -> Image.Image:
        return Image.frombytes(self._working_mode(self.photo), array.shape[1::-1], array.tobytes())

    def batch(self, planes: np.ndarray, changed: np.ndarray | None = None) -> Any:
        changed = (planes != self.planes).any(axis=1) if changed is None else changed
        return [self.pasted(self.photo, *edit) for edit in zip(planes, changed, strict=True)]

    def pasted(self, photo: Image.Image, planes: np.ndarray, changed: np.ndarray) -> Image.Image:
        """A copy of the photo in which the `changed` pixels come from the planes, enlarged to its size."""
        photo = photo.copy()
        if changed.any():
            if (dtype := self.array.dtype).kind != "f":
                planes = np.clip(np.rint(planes), np.iinfo(dtype).min, np.iinfo(dtype).max)
            fill = self._image(np.moveaxis(planes, 0, -1).astype(dtype)).resize(photo.size, Image.Resampling.BILINEAR)
            if photo.mode == "P":
                fill = fill.quantize(palette=photo, dither=Image.Dither.NONE)
            mask = Image.fromarray(changed).resize(photo.size, Image.Resampling.NEAREST)
            photo.paste(fill.convert(photo.mode, dither=Image.Dither.NONE), mask=mask)
        return photo

    def picture_of(self, item: Any) -> np.ndarray:
        array = self._preprocess(item) if isinstance(item, Image.Image) else item
        return np.array(open_image(self._image(array))[0].convert("RGB"))
