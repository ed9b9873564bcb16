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
from unmask.inputs.array.parts import as_array
from unmask.inputs.image.loading import is_image
from unmask.numerics.similarity import pearson
from unmask.report.words import name, series
from unmask.workflows.explain.result import Explanation
from unmask.workflows.manipulate.constraints import Room

_CORNERS = ("top left", "top right", "bottom left", "bottom right")


@dataclass(frozen=True)
class Aim:
    room: Room
    target: np.ndarray
    #: What the target is, to follow "towards".
    words: str

    @property
    def signed(self) -> bool:
        """Otherwise only the strength of the scores counts: where an explanation points, not which way."""
        return bool(self.target.min() < 0)

    def map(self, elements: np.ndarray) -> np.ndarray:
        scores = self.room.lay_out(elements)
        return self.room.blur(scores if self.signed else np.abs(scores))

    def likeness(self, elements: np.ndarray) -> tuple[float, np.ndarray]:
        """An explanation's correlation with the target, and the gradient of that in its elements."""
        room = self.room
        score, rise = pearson(self.map(elements), self.target)
        rise = room.blur(rise) * (1 if self.signed else np.sign(room.lay_out(elements)))
        places = room.easel.back(np.arange(elements.size).reshape(elements.shape))
        gradient = np.empty(elements.size)
        gradient[places] = rise
        return score, gradient.reshape(elements.shape)


def take_aim(towards: Any, room: Room, parts: Parts, own: np.ndarray, explain: Callable[[Any], np.ndarray]) -> Aim:
    """`own` is the input's explanation, and `explain` gives that of another input."""
    scores = room.lay_out(own)
    if towards is None:
        target, words = _weakest(np.abs(scores), room, parts)
    elif isinstance(towards, str) or (isinstance(towards, list | tuple) and towards and isinstance(towards[0], str)):
        chosen = [_find(wanted, parts) for wanted in ([towards] if isinstance(towards, str) else towards)]
        marks = np.isin(np.arange(len(parts.labels)), chosen).astype(float)
        target = parts.place(marks, None)["heatmap"] > 0 if room.view else room.lay_out(marks.reshape(own.shape))
        words = _names(chosen, parts)
    else:
        other = is_image(towards) or isinstance(towards, pd.DataFrame | pd.Series | dict)
        words = "another input's explanation" if other or isinstance(towards, Explanation) else "the given map"
        if isinstance(towards, Explanation):
            towards = towards.values if towards.heatmap is None else towards.heatmap
        target = _fitted(explain(towards) if other else as_array(towards, "towards"), room, own)
        target = room.blur(np.abs(target)) if room.easel.is_picture else target
    if not np.ptp(target := target.astype(float)):
        raise InputError("The target is the same everywhere, so it points at nothing. Pass another as towards.")
    return Aim(room, target, words)


def _weakest(strength: np.ndarray, room: Room, parts: Parts) -> tuple[np.ndarray, str]:
    """The place that the explanation cares least about."""
    if not room.easel.is_picture:
        chosen = np.argsort(strength, kind="stable")[: max(1, len(strength) // 10)]
        return np.isin(np.arange(len(strength)), chosen), _names(chosen.tolist(), parts)
    down, right = (np.indices(strength.shape) + 0.5) / np.reshape(strength.shape, (2, 1, 1))
    spots = [np.exp(-((np.hypot(down - y, right - x) / 0.17) ** 4)) for y in (0.25, 0.75) for x in (0.25, 0.75)]
    corner = int(np.argmin([np.vdot(spot, strength) for spot in spots]))
    return spots[corner], f"a spot in the {_CORNERS[corner]}"


def _names(chosen: list[int], parts: Parts) -> str:
    more = [f"{len(chosen) - 3:,} more"] * (len(chosen) > 3)
    return series([name(parts.labels[index]) for index in chosen[:3]] + more)


def _find(wanted: Any, parts: Parts) -> int:
    if wanted in parts.labels:
        return parts.labels.index(wanted)
    found = [i for i, own in enumerate(parts.labels) if fold(wanted) in (fold(own), fold(own.partition(" (")[0]))]
    if len(found) != 1:
        raise InputError(f"towards names {listing([wanted])}, but the parts are {listing(parts.labels)}.")
    return found[0]


def _fitted(given: np.ndarray, room: Room, own: np.ndarray) -> np.ndarray:
    given, shape = given.astype(float), room.easel.shape[1:]
    if not np.isfinite(given).all():
        raise InputError("towards holds NaN or infinity. Pass a map of finite numbers.")
    if np.squeeze(given).shape in (np.squeeze(own).shape, (own.size,)):
        return room.lay_out(given.reshape(own.shape))
    if room.easel.is_picture and given.ndim == 2:
        return np.asarray(Image.fromarray(given.astype(np.float32)).resize([*shape[::-1]], Image.Resampling.NEAREST))
    wanted = "a map of height by width" if room.easel.is_picture else f"a map of shape {own.shape}"
    raise InputError(f"towards has shape {given.shape}. Pass {wanted}, the names of parts, or an Explanation.")
