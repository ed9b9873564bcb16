"""What in an image may go with a class: a region, the background, the overall colour, or a mark that moves about."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import ndimage

from unmask.inputs.dataset import Cue
from unmask.inputs.image.region_names import PLACES
from unmask.numerics.association import ValueRange, best_range

SMALLEST = 8  # cells a side
Item = Callable[[int], np.ndarray]
#: From an image and a donor of its size to the changed image.
Transfer = Callable[[np.ndarray, np.ndarray], np.ndarray]

_BORDER = np.pad(np.zeros((SMALLEST - 2, SMALLEST - 2), bool), 1, constant_values=True)
_REGIONS, _LARGEST_REGION, _LARGEST_MARK = 12, 0.25, 0.05
#: Positions in what `_measure` returns.
_CELLS, _BACKGROUND, _COLOUR, _SHADES = range(4)


def resized(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """By the nearest pixel, along the last two axes."""
    rows, columns = (np.arange(new) * old // new for old, new in zip(planes.shape[-2:], shape, strict=True))
    return planes if planes.shape[-2:] == shape else planes[..., rows[:, None], columns]


def pooled(planes: np.ndarray, side: int) -> np.ndarray:
    """(channels, side, side): the mean of each cell, where the cells are those that `resized` spreads out."""
    planes = resized(planes, tuple(max(length, side) for length in planes.shape[1:]))
    for axis in (1, 2):
        edges = -(-np.arange(side + 1) * planes.shape[axis] // side)
        planes = np.add.reduceat(planes, edges[:-1], axis) / np.expand_dims(np.diff(edges), (0, 3 - axis))
    return planes


def image_cues(item: Item, rows: np.ndarray, labels: np.ndarray, classes: int) -> list[Cue]:
    measure = cache(lambda row: _measure(item(row)))

    def table(measurement: int, chosen: np.ndarray) -> np.ndarray:
        return np.array([measure(row)[measurement] for row in chosen.tolist()])

    def ranges(measurement: int) -> list[ValueRange]:
        return [best_range(values, labels, classes) for values in table(measurement, rows).reshape(len(rows), -1).T]

    def cue(
        subject: str,
        words: str,
        measurement: int,
        index: int,
        best: ValueRange,
        transfer: Transfer,
        suspicion: str = "",
    ) -> Cue:
        def carried(chosen: np.ndarray) -> np.ndarray:
            return best.holds(np.array([measure(row)[measurement].flat[index] for row in chosen.tolist()]))

        def edit(chosen: np.ndarray, donors: np.ndarray) -> list[np.ndarray]:
            pairs = zip(map(item, chosen), map(item, donors), strict=True)
            return [transfer(image, resized(donor, image.shape[1:])) for image, donor in pairs]

        found = Cue(subject, words, best.label, best.strength, carried, edit, edit, suspicion, leaves_artifacts=True)
        return replace(found, superficial=measurement != _CELLS)

    def strongest(candidates: list[ValueRange]) -> tuple[int, ValueRange]:
        return max(enumerate(candidates), key=lambda pair: pair[1].strength)

    background = "the look of the background (whatever has the colours of the rim)"
    cues = [
        cue("background", background, _BACKGROUND, *strongest(ranges(_BACKGROUND)), _with_background, "the background"),
        cue("overall colour", "the overall colour or contrast", _COLOUR, *strongest(ranges(_COLOUR)), _recoloured),
    ]
    for index, best, area in _regions(table(_CELLS, rows), labels, ranges(_CELLS)):
        name, outer = _name(area), (area & _BORDER).sum() >= 0.5 * area.sum() and _BORDER.flat[index % _BORDER.size]
        suspicion = "the border" if outer else ""
        cues.append(cue(name, f"a pattern at the {name}", _CELLS, index, best, partial(_pasted, area), suspicion))
    shares = table(_SHADES, rows)
    marks = [(i, best) for i, best in enumerate(ranges(_SHADES)) if best.low > 0 and best.holds(shares[:, i]).any()]
    marks = [(i, best) for i, best in marks if np.median(shares[best.holds(shares[:, i]), i]) <= _LARGEST_MARK]
    marks = [(i, best) for i, best in marks if np.mean(shares[labels != best.label, i] > 0) < 0.5]
    for index, best in sorted(marks, key=lambda pair: -pair[1].strength)[:1]:
        same = (other for other in cues[2:] if np.mean(other.carried(rows) == best.holds(shares[:, index])) > 0.95)
        if not any(other.label == best.label and other.strength > 0.9 * best.strength for other in same):
            shade = "#" + "".join(f"{85 * level:02x}" for level in np.unravel_index(index, (4, 4, 4)))
            words = f"a small mark of about the colour {shade}"
            cues.append(cue(f"mark of colour {shade}", words, _SHADES, index, best, partial(_marked, index)))
    return cues


def _measure(image: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each cell's colour and roughness; the same for the rim; the whole image's colour; its share of each shade."""
    grey = image.mean(axis=0, keepdims=True)
    rough = np.abs(np.diff(grey, axis=1, append=grey[:, -1:])) + np.abs(np.diff(grey, axis=2, append=grey[..., -1:]))
    cells = pooled(np.concatenate([image, rough]), SMALLEST)
    border, colour = np.median(cells[:, _BORDER], axis=1), image.mean(axis=(1, 2))
    border = np.r_[border, border[:-1] - border[:-1].mean()]
    colour = np.r_[colour - colour.mean(), colour.mean(), grey.std()]
    shades = np.bincount(_shades(image).ravel(), minlength=64) / grey.size
    return cells.round(4), border.round(4), colour.round(4), shades


def _shades(image: np.ndarray) -> np.ndarray:
    levels = np.rint(3 * image.clip(0, 1)).astype(np.uint8)
    return 16 * levels[0] + 4 * levels[1] + levels[2] if len(image) >= 3 else 21 * levels[0]


def _regions(
    cells: np.ndarray, labels: np.ndarray, ranges: list[ValueRange]
) -> Iterator[tuple[int, ValueRange, np.ndarray]]:
    """From the cells most tied to a class, grow the areas that change along with them."""
    taken, flat, grown = np.zeros_like(_BORDER), cells.reshape(len(cells), -1), 0
    order = np.argsort(
        [-best.strength * (1.5 if _BORDER.flat[i % _BORDER.size] else 1) for i, best in enumerate(ranges)]
    )
    for index in order.tolist():
        best, seed = ranges[index], np.unravel_index(index % _BORDER.size, _BORDER.shape)
        if taken[seed] or best.strength <= 0 or grown == _REGIONS:
            continue
        carried, inside = best.holds(flat[:, index]), labels == best.label
        # Within the class, where possible: across classes, the object itself changes along with any cue.
        among = inside if min((carried & inside).sum(), (~carried & inside).sum()) >= 20 else np.ones_like(inside)
        centred, marks = flat[among] - flat[among].mean(axis=0), carried[among] - carried[among].mean()
        correlation = (
            (np.abs(marks @ centred) / (np.linalg.norm(centred, axis=0) + 1e-9)).reshape(-1, *_BORDER.shape).max(0)
        )
        components = ndimage.label((correlation >= 0.6 * correlation[seed]) & ~taken)[0]
        area = components == components[seed]
        taken |= area
        if area.mean() <= _LARGEST_REGION or (area & _BORDER).sum() >= 0.8 * area.sum():
            grown += 1
            yield index, best, area


def _name(area: np.ndarray) -> str:
    if (area & _BORDER).sum() > 0.6 * _BORDER.sum():
        return "border"
    row, column = (int(3 * (along.mean() + 0.5) / SMALLEST) for along in np.nonzero(area))
    place = PLACES[3 * row + column]
    if place == "centre":
        return place
    if (area & _BORDER).sum() < 0.4 * area.sum():
        return f"{place} of the middle"
    return place + (" corner" if " " in place else " edge")


def _pasted(area: np.ndarray, image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    return np.where(resized(area, image.shape[1:]), donor, image)


def _background(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, away from the middle, whose colour is usual on the rim; and the rim's median colour."""
    border = image[:, resized(_BORDER, image.shape[1:])]
    usual = np.median(border, axis=1)[:, None, None]
    reach = 0.03 + 4.5 * np.median(np.abs(border - usual[:, 0]), axis=1)[:, None, None]
    y, x = (np.linspace(-1, 1, length) for length in image.shape[1:])
    return (np.abs(image - usual) <= reach).all(axis=0) & (np.hypot(y[:, None], x) > 0.45), usual


def _with_background(image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    behind, usual = _background(donor)
    return np.where(_background(image)[0], np.where(behind, donor, usual), image)


def _recoloured(image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """The image's shapes, in the colours that the donor has at each brightness."""
    brightness, given = _brightness(image), _brightness(donor)
    slopes = (donor * (given - given.mean())).mean(axis=(1, 2), keepdims=True) / (given.var() or 1)
    return donor.mean(axis=(1, 2), keepdims=True) + slopes * (brightness - given.mean())


def _brightness(image: np.ndarray) -> np.ndarray:
    """(height, width), stretched to run from 0 to 1."""
    grey = image.mean(axis=0)
    return (grey - grey.min()) / (np.ptp(grey) or 1)


def _marked(shade: int, image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """The image without its own pixels of this shade, and with the donor's."""
    marked = _shades(image) == shade
    if marked.any() and not marked.all():
        nearest = ndimage.distance_transform_edt(marked, return_distances=False, return_indices=True)
        image = image[:, nearest[0], nearest[1]]
    return np.where(_shades(donor) == shade, donor, image)
