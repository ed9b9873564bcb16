"""Class activation maps: where, in a late layer that still has places, the evidence for the target lies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError
from unmask.core.question import Question
from unmask.core.slopes import Slopes


@dataclass(frozen=True)
class GradCAM:
    """Weigh each channel by its mean gradient, and keep the positive part of the sum (Selvaraju et al. 2017)."""

    #: A module, or its name. By default the last feature map or patch grid that the output depends on.
    layer: Any = None

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        return _mapped(question, self.layer, linear=False)


@dataclass(frozen=True)
class CAM:
    """Each place's signed part in the output of a network that ends by averaging over places (Zhou et al. 2016)."""

    layer: Any = None

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        return _mapped(question, self.layer, linear=True)


def _mapped(question: Question, layer: Any, linear: bool) -> Attribution:
    from unmask.methods.feature_maps import FeatureMaps

    question.budget.need(2)  # one call is left for the base
    slopes = Slopes(question)
    maps = FeatureMaps(slopes.embedded, None if layer is None else question.model.layer(layer))
    slopes.at(slopes.point[None], watch=maps.watching)
    name, activations, gradients = maps.last()  # (channels, *grid)
    places = tuple(range(1, gradients.ndim))
    weights = gradients.mean(axis=places, keepdims=True)
    if linear and np.abs(gradients - weights).max() > 0.02 * np.abs(gradients).max():
        raise InputError(
            f"cam needs a network that ends by averaging its feature maps, and {question.model.name} does not. "
            'Use "grad_cam".'
        )
    coarse = (weights * activations).sum(axis=0)
    notes: tuple[str, ...] = ()
    if not linear and not (coarse := np.maximum(coarse, 0)).any():
        notes = ("Grad-CAM shows only evidence for the target, and found none in this layer.",)
    settings = {"layer": layer if isinstance(layer, str) else name, "grid": " × ".join(map(str, coarse.shape))}
    return replace(slopes.attribution(maps.enlarged(coarse)), settings=settings, notes=notes)
