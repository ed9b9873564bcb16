"""Show an explanation's values on the picture that the model saw."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from unmask.inputs.image.region_names import region_number
from unmask.report.blocks import Arc, Mark, Picture
from unmask.report.pictures import mark_area
from unmask.report.words import label, number
from unmask.workflows.explain.narration import MOST_LISTED, Narrator

_OUTLINED, _NUMBERED, _BRIEF = 8, 16, 3
_BLUR = 0.012  # of the picture's longer side
_UNCLIPPED = 0.995
_GREY, _GREYED = 150, 0.88


class _Heat(NamedTuple):
    values: np.ndarray
    peak: float
    unit: str
    #: Sentences on how the map is coloured, and on where its scale ends.
    colouring: str
    scale_note: str


def picture(narrator: Narrator, brief: bool = False, shared: Mapping[str, float] | None = None) -> Picture:
    """The heat map over the picture. `shared` comes from `shared_scales`, for a map that stands beside others."""
    heat, peak, unit, colouring, scale_note = _heat(narrator)
    if peak and shared and unit in shared:
        scale_note = f"The scale is shared with the other maps of {unit}. This one alone would end at {number(peak)}."
        peak = shared[unit]
        if (strongest := float(np.abs(heat).max())) > peak:
            scale_note += f" The strongest pixels lie beyond its ends, up to {number(strongest)}."
    marks = dict(_marks(narrator, brief))
    description = "The picture as the model saw it"
    caption = f"{description}, after any resizing and cropping"
    caption += ", with the strongest regions numbered. " if marks else ". "
    caption += colouring + scale_note if peak else "No signal: every value is zero, so nothing is coloured."
    if narrator.pairs:
        caption += f" {narrator.pair_key}"
    pixels = np.asarray(narrator.e.picture)
    places, centre = {i: np.array([mark.x, mark.y]) for i, mark in marks.items()}, np.array(pixels.shape[1::-1]) / 2
    arcs = tuple(Arc.between(letter, places[i], places[j], centre) for letter, (i, j, _) in narrator.pairs.items())
    scale = peak, narrator.sides, unit
    return Picture(
        pixels, description, heat, *scale, tuple(marks.values()), arcs, title="In the picture", caption=caption
    )


def reduced_picture(narrator: Narrator, caption: str) -> Picture:
    """The picture, greyed except for the sufficient regions."""
    pixels, kept = np.asarray(narrator.e.picture), narrator.sufficient
    area = np.isin(np.asarray(narrator.e.regions), kept)
    marks = tuple(_mark(narrator, index) for index in kept) if len(kept) <= MOST_LISTED else ()
    description = "The picture, greyed except for the regions that are enough"
    return Picture(_greyed_outside(pixels, area), description, marks=marks, kept=area, caption=caption, half=True)


def explained_area(narrator: Narrator) -> Picture:
    """A detector's box or a segmenter's mask."""
    area = np.asarray(narrator.e.area) > 0
    description = f"The picture, greyed except for {narrator.label_name(narrator.e.target)}"
    pixels = _greyed_outside(np.asarray(narrator.e.picture), area)
    return Picture(pixels, description, kept=area, title="What is explained", caption=f"{description}.", half=True)


def _greyed_outside(pixels: np.ndarray, area: np.ndarray) -> np.ndarray:
    greyed = ((1 - _GREYED) * pixels.mean(axis=2, keepdims=True) + _GREYED * _GREY).astype(np.uint8)
    return np.where(area[..., None], pixels, greyed)


def shared_scales(narrators: Iterable[Narrator]) -> dict[str, float]:
    """Where the scale ends, for each unit that several maps have. With a scale each, a faint map would look strong."""
    by_unit = defaultdict(list)
    for heat in map(_heat, narrators):
        by_unit[heat.unit].append(heat.peak)
    return {unit: max(peaks) for unit, peaks in by_unit.items() if len(peaks) > 1}


def _heat(narrator: Narrator) -> _Heat:
    regions, heatmap = np.asarray(narrator.e.regions), np.asarray(narrator.e.heatmap)
    if not np.allclose(heatmap, (narrator.e.values / np.bincount(regions.ravel()))[regions], rtol=1e-5, atol=0):
        return _pixel_heat(heatmap * heatmap.size / 100, f"{narrator.axis} per 1% of the picture")
    colouring = "Each region is coloured by its own value. "
    if narrator.has_noisy_parts:
        colouring += "Those that could be noise are left blank. "
    values = (narrator.values * narrator.clear)[regions]
    return _Heat(values, narrator.peak, f"{narrator.axis} per region", colouring, "The scale ends at the strongest.")


def _pixel_heat(heatmap: np.ndarray, unit: str) -> _Heat:
    """Blur and clip a map, since neighbouring pixels swing between signs and a few dwarf the rest."""
    blur, colouring = _BLUR * max(heatmap.shape), "The scale's numbers are amounts per 1% of the picture. "
    if blur >= 1:
        heatmap = ndimage.gaussian_filter(heatmap, blur)
        colouring += f"Each pixel shows the average of those within about {2 * blur:.0f} pixels. "
    strongest, peak = float(np.abs(heatmap).max()), float(np.quantile(np.abs(heatmap), _UNCLIPPED))
    if not 0.01 * strongest < peak < 0.9 * strongest:
        return _Heat(heatmap, strongest, unit, colouring, "The scale ends at the strongest pixel.")
    beyond = f"The strongest {1 - _UNCLIPPED:.1%} lie beyond the scale's ends, up to {number(strongest)}."
    return _Heat(heatmap, peak, unit, colouring, beyond)


def _marks(narrator: Narrator, brief: bool) -> Iterator[tuple[int, Mark]]:
    """The regions that have a bar, and those that the sentences name."""
    mentioned, most = narrator.mentioned, _BRIEF if brief else _OUTLINED + (len(narrator.order) == _OUTLINED + 1)
    for rank, index in enumerate(narrator.order.tolist()):
        if index in mentioned or (rank < _NUMBERED and narrator.sizes[index]):
            yield index, _mark(narrator, index, minor=index not in mentioned and rank >= most)


def _mark(narrator: Narrator, index: int, minor: bool = False) -> Mark:
    text = label(region_number(narrator.e.parts[index]), 8)
    return mark_area(text, float(narrator.values[index]), np.asarray(narrator.e.regions) == index, minor)
