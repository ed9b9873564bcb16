"""The pixels and outlines of a Picture, which every renderer shares."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

from unmask.report import scales
from unmask.report.blocks import Mark, Picture

#: The middle of the colour scale, on light and dark paper alike.
ZERO = "#f4f5f7"
#: How much of the grey picture the heat map covers until the reader moves the slider.
COVER = 0.75
_LOSSLESS_SIDE = 512


def heat_colours(block: Picture) -> np.ndarray:
    """(height, width, 3) bytes. The scale is linear, and stops at the peak."""
    shares = np.asarray(block.heat) / (block.peak or 1)
    stops = np.array([ImageColor.getrgb(colour) for colour in (scales.NEGATIVE, ZERO, scales.POSITIVE)])
    return np.stack([np.interp(shares, (-1, 0, 1), channel) for channel in stops.T], axis=-1).round().astype(np.uint8)


def overlaid(block: Picture) -> np.ndarray:
    """The heat map over the picture, which is made grey so that its own colours are not read as values."""
    grey = block.pixels @ np.array([0.2126, 0.7152, 0.0722])
    return (COVER * heat_colours(block) + (1 - COVER) * grey[..., None]).round().astype(np.uint8)


def data_uri(pixels: np.ndarray) -> str:
    form, buffer = "png" if max(pixels.shape) <= _LOSSLESS_SIDE else "jpeg", io.BytesIO()
    Image.fromarray(pixels).save(buffer, form, quality=92, subsampling=0)
    return f"data:image/{form};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def edges(area: np.ndarray) -> np.ndarray:
    """(count, 2, 2): the ends, as x and y, of the straight lines around an area."""
    lines = []
    for vertical in (False, True):
        border = np.diff(np.pad(area.T if vertical else area, 1), axis=0)
        across, along = np.nonzero(np.diff(border, axis=1))  # each run's start, then its end
        lines.append(np.stack([across, along] if vertical else [along, across], axis=-1).reshape(-1, 2, 2))
    return np.concatenate(lines)


def mark_area(text: str, value: float, area: np.ndarray, minor: bool = False) -> Mark:
    """A mark whose text stands as far inside its area as it can."""
    from scipy import ndimage

    depth = ndimage.distance_transform_edt(np.pad(area, 1))[1:-1, 1:-1]
    deepest = np.argwhere(depth == depth.max())
    y, x = deepest[len(deepest) // 2] + 0.5
    return Mark(text, value, area, x, y, minor)


def outline(area: np.ndarray) -> str:
    """The edges as an SVG path."""
    return "".join(f"M{x} {y}L{to_x} {to_y}" for (x, y), (to_x, to_y) in edges(area).tolist())
