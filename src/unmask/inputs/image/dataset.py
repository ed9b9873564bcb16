"""Images, as the arrays that the model sees. Each is kept as (channels, height, width)."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unmask.core import progress
from unmask.core.errors import InputError
from unmask.core.model import Model, Pixels
from unmask.inputs.array.conversion import as_array
from unmask.inputs.dataset import Cue, Dataset, Preview, Removal
from unmask.inputs.image.cues import SMALLEST, image_cues, pooled, resized
from unmask.inputs.image.loading import is_image, open_image, read_image
from unmask.inputs.image.model_view import ListModelView, model_view_of
from unmask.inputs.image.region_names import PLACES
from unmask.numerics.near_duplicates import near_duplicate_images

_MEMORY = 2**29  # bytes of inputs that are kept at once, and as much again of training inputs
_MIN_CALLS = 1500
_MAX_COMPARED, _THUMBNAIL, _SHOWN = 60_000, 16, 192


class _Items(list[np.ndarray]):
    """Items that know which rows they were made from."""

    def __init__(self, make: Callable[..., Any], rows: np.ndarray, *more: np.ndarray) -> None:
        super().__init__(make(rows, *more))
        self.rows = rows

    def copy(self) -> "_Items":
        return _Items(lambda _: self, self.rows)


class ImageDataset(Dataset):
    """`load` gives a row's planes in the model's numbers. An item has them scaled: 0 is black and 1 is white.

    `pack` makes the model's batch from a stack of planes, and the rows that they were made from.
    """

    unit, max_calls = "image", 12_000
    sliced_by_class = True
    removal = "that ninth of the picture is filled with its mean colour"

    def __init__(
        self,
        load: Callable[[int], np.ndarray],
        pack: Callable[[np.ndarray, np.ndarray], Any],
        sizes: tuple[int, int],
        ends: tuple[Any, Any],
    ) -> None:
        self._read, self.planes, self._pack = load, cache(load), pack
        self.size, self._total = sizes
        self._black, white = (np.reshape(end, (-1, 1, 1)).astype(np.float32) for end in ends)
        self._range = np.where(white == self._black, 1, white - self._black)
        first = self.planes(0)
        self._dtype = first.dtype
        self.max_rows = int(np.clip(_MEMORY // first.nbytes, 100, 3000))
        self.batch_size = int(np.clip(2**22 // first.size, 1, 256))

    def __len__(self) -> int:
        return self._total

    def item(self, row: int) -> np.ndarray:
        return (self.planes(int(row)) - self._black) / self._range

    def take(self, rows: np.ndarray) -> list[np.ndarray]:
        return _Items(partial(map, self.item), rows)

    def batches(self, items: Any) -> Iterator[tuple[np.ndarray, Any]]:
        by_shape = defaultdict(list)
        for place, item in enumerate(items):
            by_shape[item.shape].append(place)
        for places in by_shape.values():
            planes = np.stack([items[place] for place in places]) * self._range + self._black
            if self._dtype.kind in "iu":
                planes = np.clip(np.rint(planes), np.iinfo(self._dtype).min, np.iinfo(self._dtype).max)
            planes = (planes > 0.5 if self._dtype.kind == "b" else planes).astype(self._dtype)
            yield np.array(places), self._pack(planes, np.asarray(items.rows)[places])

    def cues(self, rows: np.ndarray, labels: np.ndarray, classes: int) -> list[Cue]:
        cues = image_cues(self.item, rows, labels, classes)
        return [replace(cue, remove=partial(_Items, cue.remove), plant=partial(_Items, cue.plant)) for cue in cues]

    def perturbations(self, rng: np.random.Generator) -> dict[str, Callable[[np.ndarray], Any]]:
        def noisy(rows: np.ndarray) -> list[np.ndarray]:
            return [
                np.clip(x + rng.normal(0, 0.01, x.shape), min(x.min(), 0), max(x.max(), 1)) for x in self.take(rows)
            ]

        def shifted(rows: np.ndarray) -> list[np.ndarray]:
            return [np.concatenate([x[..., :1], x[..., :-1]], axis=-1) for x in self.take(rows)]

        small = self.planes(0).shape[-1] < 64  # there, one pixel is no small step
        edits = {"faint noise (1% of the range)": noisy} | ({} if small else {"a shift of one pixel": shifted})
        return {name: partial(_Items, edit) for name, edit in edits.items()}

    def attributes(self) -> pd.DataFrame:
        def measure(row: int) -> dict[str, float]:
            colours = self.item(row)[:3]
            grey = colours.mean(axis=0)
            return {
                "brightness": grey.mean(),
                "contrast": grey.std(),
                "sharpness": np.mean([np.abs(np.diff(grey, axis=axis)).mean() for axis in (0, 1)]),
                "saturation": np.ptp(colours, axis=0).mean(),
            }

        return pd.DataFrame(map(measure, range(self.size)), dtype=float)

    def removals(self, rows: np.ndarray) -> dict[str, Removal]:
        def flattened(place: int, rows: np.ndarray, donors: np.ndarray) -> Iterator[np.ndarray]:
            for item in map(self.item, rows):
                area = resized(np.arange(9).reshape(3, 3) == place, item.shape[1:])
                yield np.where(area, item[:, area].mean(axis=1)[:, None, None], item)

        return {f"the {name}": Removal(partial(_Items, partial(flattened, i))) for i, name in enumerate(PLACES)}

    def near_duplicates(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        inputs = np.sort(rng.permutation(self.size)[: self.max_rows])
        others = self.size + np.sort(rng.permutation(len(self) - self.size)[:_MAX_COMPARED])
        if len(others) < len(self) - self.size:
            self.notes += (f"Only {_MAX_COMPARED:,} of the training images were searched for duplicates.",)
        thumbnails = []
        for done, row in enumerate([*inputs, *others]):
            progress.report("Comparing images", done, len(inputs) + len(others))
            thumbnails.append(pooled((self._read(row) - self._black) / self._range, _THUMBNAIL).mean(axis=0))
        matches = near_duplicate_images(np.array(thumbnails[: len(inputs)]), np.array(thumbnails[len(inputs) :]))
        return inputs, np.where(matches < 0, -1, others[matches]), 0.0

    def features(self, rows: np.ndarray) -> tuple[Any, str]:
        cells = np.array([pooled(self.item(row), SMALLEST).ravel() for row in rows], float)
        return (cells - cells.mean(axis=0)) / (cells.std() or 1), f"a thumbnail of {SMALLEST} by {SMALLEST} pixels"

    def show(self, first: list[np.ndarray], second: list[np.ndarray] | None = None) -> Preview:
        height, width = first[0].shape[1:]
        shape = tuple(max(1, round(side * _SHOWN / max(height, width))) for side in (height, width))
        panels = []
        for item in first + (second or []):
            planes = resized(item[:3] if len(item) >= 3 else item[:1].repeat(3, axis=0), shape)
            panels += [np.moveaxis(planes, 0, -1), np.ones((shape[0], 6, 3))]
        side_by_side = np.rint(255 * np.hstack(panels[:-1]).clip(0, 1)).astype(np.uint8)
        return "as it is", "changed" if second else "", side_by_side


def image_dataset(model: Model, sources: list[Any], size: int, rng: np.random.Generator) -> ImageDataset:
    if wrong := [source for source in sources if not (is_image(source) or isinstance(source, str))]:
        raise InputError(f"Among the images is a {type(wrong[0]).__name__}. Pass PIL images or their paths throughout.")

    def opened(row: int) -> Image.Image:
        return read_image(Path(sources[row]) if isinstance(sources[row], str) else sources[row])[0]

    # One photo settles whether all are read in colour, so it must not be a stray grey one.
    coloured = (photo for photo in map(opened, rng.permutation(size)[:50]) if photo.mode == "RGB")
    view = model_view_of(model, next(coloured, None) or opened(0))
    ends = (view.flat("black"), view.flat("white")) if view.colours else (view.planes.min(), view.planes.max())
    channels_last = view.array.shape != view.planes.shape

    def pasted(view: ListModelView, row: int, planes: np.ndarray) -> Image.Image:
        if (photo := opened(row)).mode != view.photo.mode:  # a function may stack its batch
            photo = view.convert(open_image(photo)[0])
        return view.pasted(photo, planes, (planes != dataset.planes(row)).any(axis=0))

    def pack(planes: np.ndarray, rows: np.ndarray) -> Any:
        if isinstance(view, ListModelView):
            return [pasted(view, *edit) for edit in zip(rows.tolist(), planes, strict=True)]
        arranged = planes[:, 0] if view.array.ndim == 2 else np.moveaxis(planes, 1, -1) if channels_last else planes
        return np.ascontiguousarray(arranged).view(Pixels)

    dataset = ImageDataset(lambda row: view.planes_of(opened(row)), pack, (size, len(sources)), ends)
    if isinstance(view, ListModelView):  # each call reads a photo of the full size
        reduction = view.photo.width * view.photo.height / view.planes[0].size
        dataset.max_calls = max(_MIN_CALLS, int(dataset.max_calls / reduction))
    return dataset


def tensor_dataset(inputs: Any, train: Any) -> ImageDataset:
    example = inputs[0]
    shape = as_array(example, "An input").shape
    channels_last = len(shape) == 3 and shape[2] <= 4 < shape[0]
    planes = (shape[2], *shape[:2]) if channels_last else (1, *shape)[-3:]
    if len(shape) > 3 or planes[0] > 4 or min(planes[1:]) < SMALLEST:
        raise InputError(
            f"An input of shape {shape} is not an image of at least {SMALLEST} by {SMALLEST} pixels with up to 4 "
            "channels. An audit takes a table, texts or images; pass other arrays flattened, as rows of a table."
        )

    def load(row: int) -> np.ndarray:
        array = as_array(inputs[row] if row < len(inputs) else train[row - len(inputs)], "An input")
        if array.shape != shape or not np.isfinite(array).all():
            raise InputError(f"The images must all have the shape {shape} and finite numbers. Fix those that do not.")
        return np.moveaxis(array, -1, 0) if channels_last else array.reshape(planes)

    def pack(batch: np.ndarray, rows: np.ndarray) -> Any:
        batch = np.ascontiguousarray(np.moveaxis(batch, 1, -1) if channels_last else batch).reshape(len(batch), *shape)
        return example.new_tensor(batch) if hasattr(example, "new_tensor") else batch

    ends = np.array(
        [(planes.min(), planes.max()) for planes in map(load, np.linspace(0, len(inputs) - 1, 200).astype(int))]
    )
    return ImageDataset(load, pack, (len(inputs), len(inputs) + len(train)), (ends.min(), ends.max()))
