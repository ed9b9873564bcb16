"""The map that an explanation is to be moved to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unmask.core.errors import InputError, listing
from unmask.core.parts import Parts
from unmask.core.schema import fold
from unmask.inputs.array.conversion import as_array
from unmask.inputs.image.loading import is_image
from unmask.inputs.image.parts import ImageParts
from unmask.inputs.image.region_names import region_number
from unmask.numerics.similarity import pearson
from unmask.report.words import name, series
from unmask.workflows.explain.result import Explanation
from unmask.workflows.manipulate.constraints import Constraints

_CORNERS = ("top left", "top right", "bottom left", "bottom right")


@dataclass(frozen=True)
class TargetMap:
    constraints: Constraints
    target: np.ndarray
    #: What the target is, to follow "towards".
    description: str

    @property
    def signed(self) -> bool:
        """Otherwise only the strength of the scores counts: where an explanation points, not which way."""
        return bool(self.target.min() < 0)

    def map(self, elements: np.ndarray) -> np.ndarray:
        scores = self.constraints.to_map(elements)
        return self.constraints.blur(scores if self.signed else np.abs(scores))

    def correlation(self, elements: np.ndarray) -> tuple[float, np.ndarray]:
        """An explanation's correlation with the target, and the gradient of that in its elements."""
        constraints = self.constraints
        score, ascent = pearson(self.map(elements), self.target)
        ascent = constraints.blur(ascent) * (1 if self.signed else np.sign(constraints.to_map(elements)))
        places = constraints.space.back(np.arange(elements.size).reshape(elements.shape))
        gradient = np.empty(elements.size)
        gradient[places] = ascent
        return score, gradient.reshape(elements.shape)


def make_target_map(
    towards: Any, constraints: Constraints, parts: Parts, elements: np.ndarray, explain: Callable[[Any], np.ndarray]
) -> TargetMap:
    """`elements` is the input's explanation, and `explain` gives that of another input."""
    scores = constraints.to_map(elements)
    if towards is None:
        target, description = _weakest(np.abs(scores), constraints, parts)
    elif isinstance(towards, str) or (isinstance(towards, list | tuple) and towards and isinstance(towards[0], str)):
        chosen = [_find(wanted, parts) for wanted in ([towards] if isinstance(towards, str) else towards)]
        marks = np.isin(np.arange(len(parts.labels)), chosen).astype(float)
        if constraints.view:
            target = parts.place(marks, None)["heatmap"] > 0
        else:
            target = constraints.to_map(marks.reshape(elements.shape))
        description = _names(chosen, parts)
    else:
        other = is_image(towards) or isinstance(towards, pd.DataFrame | pd.Series | dict)
        description = "another input's explanation" if other or isinstance(towards, Explanation) else "the given map"
        if isinstance(towards, Explanation):
            towards = towards.values if towards.heatmap is None else towards.heatmap
        target = _fit_to_map(explain(towards) if other else as_array(towards, "towards"), constraints, elements)
        target = constraints.blur(np.abs(target)) if constraints.space.is_picture else target
    target = target.astype(float)
    if not np.ptp(target):
        raise InputError("The target is the same everywhere, so it points at nothing. Pass another as towards.")
    return TargetMap(constraints, target, description)


def _weakest(strength: np.ndarray, constraints: Constraints, parts: Parts) -> tuple[np.ndarray, str]:
    """The place that the explanation cares least about."""
    if not constraints.space.is_picture:
        chosen = np.argsort(strength, kind="stable")[: max(1, len(strength) // 10)]
        return np.isin(np.arange(len(strength)), chosen), _names(chosen.tolist(), parts)
    down, right = (np.indices(strength.shape) + 0.5) / np.reshape(strength.shape, (2, 1, 1))
    spots = [np.exp(-((np.hypot(down - y, right - x) / 0.17) ** 4)) for y in (0.25, 0.75) for x in (0.25, 0.75)]
    corner = int(np.argmin([np.vdot(spot, strength) for spot in spots]))
    return spots[corner], f"a spot in the {_CORNERS[corner]}"


def _names(chosen: list[int], parts: Parts) -> str:
    names = [name(parts.labels[index]) for index in chosen[:3]]
    return series(names if len(chosen) <= 3 else [*names, f"{len(chosen) - 3:,} more"])


def _find(wanted: Any, parts: Parts) -> int:
    if wanted in parts.labels:
        return parts.labels.index(wanted)
    short = [
        f"region {region_number(label)}" if isinstance(parts, ImageParts) else label.partition(" (")[0]
        for label in parts.labels
    ]
    matches = [i for i, label in enumerate(parts.labels) if fold(wanted) in (fold(label), fold(short[i]))]
    if len(matches) != 1:
        raise InputError(f"towards names {listing([wanted])}, but the parts are {listing(parts.labels)}.")
    return matches[0]


def _fit_to_map(given: np.ndarray, constraints: Constraints, elements: np.ndarray) -> np.ndarray:
    given, shape = given.astype(float), constraints.space.shape[1:]
    if not np.isfinite(given).all():
        raise InputError("towards holds NaN or infinity. Pass a map of finite numbers.")
    if np.squeeze(given).shape in (np.squeeze(elements).shape, (elements.size,)):
        return constraints.to_map(given.reshape(elements.shape))
    if constraints.space.is_picture and given.ndim == 2:
        return np.asarray(Image.fromarray(given.astype(np.float32)).resize([*shape[::-1]], Image.Resampling.NEAREST))
    wanted = "a map of height by width" if constraints.space.is_picture else f"a map of shape {elements.shape}"
    raise InputError(f"towards has shape {given.shape}. Pass {wanted}, the names of parts, or an Explanation.")
