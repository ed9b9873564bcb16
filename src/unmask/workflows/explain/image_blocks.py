"""Show an explanation's values on the picture that the model saw."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from scipy import ndimage

from unmask.report.blocks import Mark, Picture
from unmask.report.words import label, number
from unmask.workflows.explain.narration import Reading

_OUTLINED, _NUMBERED, _BRIEF = 8, 16, 3
_BLUR = 0.012  # of the picture's longer side
_UNCLIPPED = 0.995


def picture(reading: Reading, brief: bool = False, shared: Mapping[str, float] | None = None) -> Picture:
    """`shared` comes from `shared_scales`, for a map that stands beside others."""
    pixels, regions = np.asarray(reading.e.picture), np.asarray(reading.e.regions)
    heat, peak, axis, how, ends = _heat(reading)
    if peak and shared and axis in shared:
        ends = f"The scale is shared with the other maps of {axis}. This one alone would end at {number(peak)}."
        peak, strongest = shared[axis], float(np.abs(heat).max())
        ends += f" The strongest pixels lie beyond its ends, up to {number(strongest)}." * (strongest > peak)
    marks = tuple(_marks(reading, regions, brief))
    caption = "The picture as the model saw it, after any resizing and cropping"
    caption += ", with the strongest regions numbered. " if marks else ". "
    caption += how + ends if peak else "No signal: every value is zero, so nothing is coloured."
    return Picture(
        pixels,
        "The picture as the model saw it",
        heat,
        peak,
        reading.sides,
        axis,
        marks,
        title="In the picture",
        caption=caption,
    )


def shared_scales(readings: Iterable[Reading]) -> dict[str, float]:
    """Where the scale ends, for each unit that several maps have. With a scale each, a faint map would look strong."""
    peaks = defaultdict(list)
    for _, peak, axis, _, _ in map(_heat, readings):
        peaks[axis].append(peak)
    return {axis: max(own) for axis, own in peaks.items() if len(own) > 1}


def _heat(reading: Reading) -> tuple[np.ndarray, float, str, str, str]:
    """The map, where its scale ends, its unit, and in words how it is coloured and where the scale ends."""
    e = reading.e
    regions, heatmap = np.asarray(e.regions), np.asarray(e.heatmap)
    if not np.allclose(heatmap, (e.values / np.bincount(regions.ravel()))[regions], rtol=1e-5, atol=0):
        heat, peak, how, ends = _readable(heatmap)
        return heat, peak, f"{reading.axis} per pixel", how, ends
    how = "Each region is coloured by its own value. "
    how += "Those that could be noise are left blank. " * (not reading.clear[reading.sizes > 0].all())
    heat = (reading.values * reading.clear)[regions]
    return heat, reading.peak, f"{reading.axis} per region", how, "The scale ends at the strongest."


def _readable(heatmap: np.ndarray) -> tuple[np.ndarray, float, str, str]:
    """Neighbouring pixels swing between signs, and a few dwarf the rest. Blurring and clipping keep the unit."""
    blur = _BLUR * max(heatmap.shape)
    heat = ndimage.gaussian_filter(heatmap, blur) if blur >= 1 else heatmap
    said = f"Each pixel shows the average of those within about {2 * blur:.0f} pixels. " * (blur >= 1)
    strongest, peak = float(np.abs(heat).max()), float(np.quantile(np.abs(heat), _UNCLIPPED))
    if not 0.01 * strongest < peak < 0.9 * strongest:
        return heat, strongest, said, "The scale ends at the strongest pixel."
    beyond = f"The strongest {1 - _UNCLIPPED:.1%} lie beyond the scale's ends, up to {number(strongest)}."
    return heat, peak, said, beyond


def _marks(reading: Reading, regions: np.ndarray, brief: bool) -> Iterator[Mark]:
    """The regions that have a bar, and those that the sentences name: the first three on each side."""
    ranked = reading.order[reading.sizes[reading.order] > 0]
    named = {index for sign in (1, -1) for index in reading.named[sign * reading.values[reading.named] > 0][:3]}
    for rank, index in enumerate(ranked):
        outlined = index in named or rank < (_BRIEF if brief else _OUTLINED + (len(reading.order) == _OUTLINED + 1))
        if outlined or rank < _NUMBERED:
            area = regions == index
            depth = ndimage.distance_transform_edt(np.pad(area, 1))[1:-1, 1:-1]
            y, x = np.argwhere(deepest := depth == depth.max())[deepest.sum() // 2] + 0.5
            text = label(reading.e.parts[index].removeprefix("region ").partition(" ")[0], 8)
            yield Mark(text, float(reading.values[index]), area, x, y, minor=not outlined)
