"""Class activation maps: where, in a late layer that still has places, the evidence for the target lies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.errors import InputError
from unmask.core.gradients import Gradients
from unmask.core.protocols import NeuralNetwork, capability
from unmask.core.question import Question


@dataclass(frozen=True)
class GradCAM:
    """Weigh each channel by its mean gradient, and keep the positive part of the sum (Selvaraju et al. 2017)."""

    #: A module, or its name. By default the last feature map or patch grid that the output depends on.
    layer: Any = None

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        return _activation_map(question, self.layer, linear=False)


@dataclass(frozen=True)
class CAM:
    """Each place's signed part in the output of a network that ends by averaging over places (Zhou et al. 2016)."""

    layer: Any = None

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        return _activation_map(question, self.layer, linear=True)


def _activation_map(question: Question, layer: Any, linear: bool) -> Attribution:
    from unmask.methods.feature_maps import FeatureMaps

    question.budget.need(2)  # one call is left for the base
    if question.model.input_kind == "graph":
        from unmask.methods.graph.cam import node_map

        return call(question.model, node_map, question, layer, linear)
    gradients = Gradients(question)
    module = None if layer is None else capability(question.model, NeuralNetwork).layer(layer)
    with FeatureMaps(gradients.embedded, module) as maps:
        gradients.at(gradients.point[None], context=maps.watching)
    branches, fine = maps.last(), np.zeros((1, *gradients.point.shape))
    for branch in branches:
        weights = branch.gradients.mean(axis=tuple(range(1, branch.gradients.ndim)), keepdims=True)
        if linear and np.abs(branch.gradients - weights).max() > 0.02 * np.abs(branch.gradients).max():
            raise InputError(
                f"cam needs a network that ends by averaging its feature maps, and {question.model.name} does not. "
                'Use "grad_cam".'
            )
        coarse = (weights * branch.activations).sum(axis=0)
        fine += maps.upsample(branch, coarse if linear else np.maximum(coarse, 0))
    notes: tuple[str, ...] = ()
    if not linear and not fine.any():
        notes = ("Grad-CAM shows only evidence for the target, and found none in this layer.",)
    if layer is None:
        layer = f"the last {branches[-1].kind}"
        if len(branches) > 1:
            layer += f" of each of {len(branches)} branches"
    grids = dict.fromkeys(" × ".join(map(str, branch.activations.shape[1:])) for branch in branches)
    settings = {"layer": layer if isinstance(layer, str) else type(layer).__name__, "grid": ", ".join(grids)}
    return replace(gradients.attribution(fine), settings=settings, notes=notes)
