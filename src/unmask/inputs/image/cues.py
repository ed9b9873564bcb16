"""What in an image may go with a class: a region, the background, the overall colour, or a mark that moves about."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from scipy import ndimage

from unmask.inputs.dataset import Cue
from unmask.numerics.association import ValueRange, best_range

SMALLEST = 8  # cells a side
Item = Callable[[int], np.ndarray]
#: From an image and a donor of its size to the changed image.
Graft = Callable[[np.ndarray, np.ndarray], np.ndarray]

_RIM = np.pad(np.zeros((SMALLEST - 2, SMALLEST - 2), bool), 1, constant_values=True)
_PLACES = ("top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right")
_REGIONS, _LARGEST_REGION, _LARGEST_MARK = 12, 0.25, 0.05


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

    def table(kind: int, own: np.ndarray) -> np.ndarray:
        return np.array([measure(row)[kind] for row in own.tolist()])

    def ties(kind: int) -> list[ValueRange]:
        return [best_range(values, labels, classes) for values in table(kind, rows).reshape(len(rows), -1).T]

    def cue(subject: str, words: str, kind: int, index: int, tie: ValueRange, graft: Graft, suspicion: str = "") -> Cue:
        def carried(own: np.ndarray) -> np.ndarray:
            return tie.holds(np.array([measure(row)[kind].flat[index] for row in own.tolist()]))

        def edit(own: np.ndarray, donors: np.ndarray) -> list[np.ndarray]:
            pairs = zip(map(item, own), map(item, donors), strict=True)
            return [graft(image, resized(donor, image.shape[1:])) for image, donor in pairs]

        return Cue(subject, words, tie.label, tie.strength, carried, edit, edit, suspicion, leaves_artifacts=True)

    def strongest(found: list[ValueRange]) -> tuple[int, ValueRange]:
        return max(enumerate(found), key=lambda pair: pair[1].strength)

    background = "the look of the background (whatever has the colours of the rim)"
    cues = [
        cue("background", background, 1, *strongest(ties(1)), _backdrop, "the background"),
        cue("overall colour", "the overall colour or contrast", 2, *strongest(ties(2)), _recoloured),
    ]
    for index, tie, area in _regions(table(0, rows), labels, ties(0)):
        name, outer = _name(area), (area & _RIM).sum() >= 0.5 * area.sum() and _RIM.flat[index % _RIM.size]
        cues.append(
            cue(name, f"a pattern at the {name}", 0, index, tie, partial(_pasted, area), "the border" * int(outer))
        )
    shares = table(3, rows)
    marks = [(i, tie) for i, tie in enumerate(ties(3)) if tie.low > 0 and tie.holds(shares[:, i]).any()]
    marks = [(i, tie) for i, tie in marks if np.median(shares[tie.holds(shares[:, i]), i]) <= _LARGEST_MARK]
    marks = [(i, tie) for i, tie in marks if np.mean(shares[labels != tie.label, i] > 0) < 0.5]
    for index, tie in sorted(marks, key=lambda pair: -pair[1].strength)[:1]:
        same = (own for own in cues[2:] if np.mean(own.carried(rows) == tie.holds(shares[:, index])) > 0.95)
        if not any(own.label == tie.label and own.strength > 0.9 * tie.strength for own in same):
            shade = "#" + "".join(f"{85 * level:02x}" for level in np.unravel_index(index, (4, 4, 4)))
            words = f"a small mark of about the colour {shade}"
            cues.append(cue(f"mark of colour {shade}", words, 3, index, tie, partial(_marked, index)))
    return cues


def _measure(image: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each cell's colour and roughness; the same for the rim; the whole image's colour; its share of each shade."""
    grey = image.mean(axis=0, keepdims=True)
    rough = np.abs(np.diff(grey, axis=1, append=grey[:, -1:])) + np.abs(np.diff(grey, axis=2, append=grey[..., -1:]))
    cells = pooled(np.concatenate([image, rough]), SMALLEST)
    rim, colour = np.median(cells[:, _RIM], axis=1), image.mean(axis=(1, 2))
    rim, colour = np.r_[rim, rim[:-1] - rim[:-1].mean()], np.r_[colour - colour.mean(), colour.mean(), grey.std()]
    shades = np.bincount(_shades(image).ravel(), minlength=64) / grey.size
    return cells.round(4), rim.round(4), colour.round(4), shades


def _shades(image: np.ndarray) -> np.ndarray:
    levels = np.rint(3 * image.clip(0, 1)).astype(np.uint8)
    return 16 * levels[0] + 4 * levels[1] + levels[2] if len(image) >= 3 else 21 * levels[0]


def _regions(
    cells: np.ndarray, labels: np.ndarray, ties: list[ValueRange]
) -> Iterator[tuple[int, ValueRange, np.ndarray]]:
    """From the cells most tied to a class, grow the areas that change along with them."""
    taken, flat, grown = np.zeros_like(_RIM), cells.reshape(len(cells), -1), 0
    order = np.argsort([-tie.strength * (1.5 if _RIM.flat[i % _RIM.size] else 1) for i, tie in enumerate(ties)])
    for index in order.tolist():
        tie, seed = ties[index], np.unravel_index(index % _RIM.size, _RIM.shape)
        if taken[seed] or tie.strength <= 0 or grown == _REGIONS:
            continue
        carried, inside = tie.holds(flat[:, index]), labels == tie.label
        # Within the class, where possible: across classes, the object itself changes along with any cue.
        among = inside if min((carried & inside).sum(), (~carried & inside).sum()) >= 20 else np.ones_like(inside)
        centred, marks = flat[among] - flat[among].mean(axis=0), carried[among] - carried[among].mean()
        likeness = (np.abs(marks @ centred) / (np.linalg.norm(centred, axis=0) + 1e-9)).reshape(-1, *_RIM.shape).max(0)
        islands = ndimage.label((likeness >= 0.6 * likeness[seed]) & ~taken)[0]
        area = islands == islands[seed]
        taken |= area
        if area.mean() <= _LARGEST_REGION or (area & _RIM).sum() >= 0.8 * area.sum():
            grown += 1
            yield index, tie, area


def _name(area: np.ndarray) -> str:
    if (area & _RIM).sum() > 0.6 * _RIM.sum():
        return "border"
    row, column = (int(3 * (along.mean() + 0.5) / SMALLEST) for along in np.nonzero(area))
    place = _PLACES[3 * row + column]
    if place == "centre":
        return place
    if (area & _RIM).sum() < 0.4 * area.sum():
        return f"{place} of the middle"
    return place + (" corner" if " " in place else " edge")


def _pasted(area: np.ndarray, image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    return np.where(resized(area, image.shape[1:]), donor, image)


def _background(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, away from the middle, whose colour is usual on the rim; and the rim's median colour."""
    rim = image[:, resized(_RIM, image.shape[1:])]
    usual = np.median(rim, axis=1)[:, None, None]
    reach = 0.03 + 4.5 * np.median(np.abs(rim - usual[:, 0]), axis=1)[:, None, None]
    y, x = (np.linspace(-1, 1, length) for length in image.shape[1:])
    return (np.abs(image - usual) <= reach).all(axis=0) & (np.hypot(y[:, None], x) > 0.45), usual


def _backdrop(image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    behind, usual = _background(donor)
    return np.where(_background(image)[0], np.where(behind, donor, usual), image)


def _recoloured(image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """The image's shapes, in the colours that the donor has at each brightness."""
    own, theirs = (picture.mean(axis=0) for picture in (image, donor))
    own, theirs = ((grey - grey.min()) / (np.ptp(grey) or 1) for grey in (own, theirs))
    slopes = (donor * (theirs - theirs.mean())).mean(axis=(1, 2), keepdims=True) / (theirs.var() or 1)
    return donor.mean(axis=(1, 2), keepdims=True) + slopes * (own - theirs.mean())


def _marked(shade: int, image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """The image without its own pixels of this shade, and with the donor's."""
    own = _shades(image) == shade
    if own.any() and not own.all():
        nearest = ndimage.distance_transform_edt(own, return_distances=False, return_indices=True)
        image = image[:, nearest[0], nearest[1]]
    return np.where(_shades(donor) == shade, donor, image)
