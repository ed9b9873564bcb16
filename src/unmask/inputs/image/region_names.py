"""Name an image's regions by what a reader can see: their colour and their place."""

import colorsys
import re
from collections.abc import Iterable

import numpy as np

PLACES = ("top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right")
#: Where each hue ends, in degrees.
_HUES = {14: "red", 42: "orange", 66: "yellow", 165: "green", 190: "turquoise", 255: "blue", 295: "purple", 342: "pink"}
_GREYS = {0.14: "black", 0.36: "dark grey", 0.64: "grey", 0.84: "light grey"}


def region_names(picture: np.ndarray, regions: np.ndarray, numbers: Iterable[int]) -> tuple[str, ...]:
    """As in "the orange patch at the top left (24)". The number is the one that is drawn on the picture."""
    by_region = picture.reshape(-1, 3)[np.argsort(regions, axis=None)]
    areas = np.split(by_region, np.cumsum(np.bincount(regions.ravel()))[:-1])
    return tuple(
        f"the {colour_name(*np.median(pixels, axis=0) / 255)} patch at the {place} ({number})"
        for pixels, place, number in zip(areas, region_places(regions), numbers, strict=True)
    )


def region_number(name: str) -> str:
    """The number in a region's name, which in results of format 1 reads "region 24 (top left)"."""
    return found[1] if (found := re.search(r"(?:^region |\()(-?\d+)", name)) else name


def region_centres(regions: np.ndarray) -> np.ndarray:
    """(regions, 2): each one's centre, as a row and a column."""
    sums = [np.bincount(regions.ravel(), along.ravel() + 0.5) for along in np.indices(regions.shape)]
    return np.column_stack(sums) / np.bincount(regions.ravel())[:, None]


def region_places(regions: np.ndarray) -> list[str]:
    """The ninth of the picture in which each region's centre lies."""
    rows, columns = (3 * region_centres(regions) / regions.shape).astype(int).T
    return [PLACES[place] for place in 3 * rows + columns]


def colour_name(red: float, green: float, blue: float) -> str:
    """The everyday word for a colour whose channels run from 0 to 1."""
    turn, saturation, value = colorsys.rgb_to_hsv(red, green, blue)
    if saturation < 0.15 or saturation * value < 0.07:
        return next((name for end, name in _GREYS.items() if value < end), "white")
    hue = next((name for end, name in _HUES.items() if 360 * turn < end), "red")
    if hue in ("orange", "yellow") and saturation < 0.4 and value > 0.6:
        return "beige"
    if (hue == "orange" and value < 0.72) or (hue == "red" and saturation < 0.45 and value < 0.6):
        hue = "brown"
    elif hue == "yellow" and value < 0.62:
        hue = "olive"
    elif hue == "pink" and value < 0.6:
        hue = "purple"
    elif hue == "red" and saturation < 0.45:
        hue = "pink"
    if value < 0.36:
        return f"dark {hue}"
    return f"light {hue}" if saturation < 0.4 and value > 0.75 else hue
