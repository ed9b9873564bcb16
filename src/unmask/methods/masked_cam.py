"""Masked CAM: gradients of a network's late feature maps, taken on inputs from which parts are removed.

The gradient at the untouched input misses evidence that is redundant there. With about half of the parts removed it is
not redundant, and each place in a feature map then gives a first-order estimate of its own effect.
"""

from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError
from unmask.core.gradients import Gradients
from unmask.core.question import Question
from unmask.methods.background import sample_note
from unmask.methods.settings import at_least
from unmask.numerics.subsets import random_subsets

_RESOLUTIONS = 3


@dataclass(frozen=True)
class MaskedCAM:
    """Split the parts in two, and weigh the changes in the late feature maps by the gradients on both sides."""

    #: Each takes two passes forward and back.
    splits: int = 4

    def __post_init__(self) -> None:
        at_least(self, splits=1)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        from unmask.methods.feature_maps import FeatureMaps, maps_at

        question.budget.need(4)
        if question.model.input_kind == "graph" or (gradients := Gradients(question)).embedded:
            raise InputError('masked_cam is for images and arrays. Use "integrated_gradients".')
        references = question.draw_references(min(self.splits, (question.budget.left - 1) // 3), rng)
        splits = min(self.splits, (question.budget.left - 1 - len(references)) // 2)
        question.predictor.expect(1 + len(references) + 2 * splits)
        with FeatureMaps(False, None, _RESOLUTIONS) as maps:
            gradients.at(gradients.point[None], context=maps.watching)
        layers = maps.late()
        bases, empty = zip(
            *(maps_at(gradients, point, layers) for point in gradients.baselines(references)), strict=True
        )
        base = float(np.mean(bases))
        direction = 1 if question.output >= base else -1

        evidence, scores = np.zeros((1, *gradients.point.shape)), [base, question.output]
        for split, mask in enumerate(random_subsets(question.size, np.full(splits, question.size // 2), rng)):
            turn = split % len(references)
            points = gradients.masked(np.array([mask, ~mask]), references[[turn, turn]])
            (score, first), (other_score, second) = (maps_at(gradients, point, layers) for point in points)
            scores += [score, other_score]
            # +1 where the first input has what the second lacks, and -1 the other way round.
            side = np.sign(np.abs(points[1] - gradients.point) - np.abs(points[0] - gradients.point))
            for whole, nothing, one, other in zip(layers, empty[turn], first, second, strict=True):
                gradient = direction * (one.gradients + other.gradients)
                overall = (gradient * (whole.activations - nothing.activations)).sum(axis=0)
                between = (gradient * (one.activations - other.activations)).sum(axis=0)
                # The second is sharper, as it follows the parts' outlines, but its negative side is mostly noise.
                evidence += maps.upsample(whole, overall) + np.maximum(side * maps.upsample(whole, between), 0)

        elements = direction * _rescale(evidence, abs(question.output - base), float(np.ptp(scores)))
        grids = dict.fromkeys(" × ".join(map(str, layer.activations.shape[1:])) for layer in layers)
        return Attribution(
            gradients.pool(elements)[0],
            base=base,
            additive=True,
            settings={"splits": splits, "layers": len(layers), "grid": ", ".join(grids)},
            notes=sample_note(question, references, errors=False),
            elements=elements[0],
        )


def _rescale(evidence: np.ndarray, total: float, spread: float) -> np.ndarray:
    """Put evidence in the output's units, keeping its signs and order, so that it adds up to `total`.

    The negative part is its share of `spread`, the range of the outputs seen. The positive part makes up the total.
    """
    positive, negative = np.maximum(evidence, 0), np.maximum(-evidence, 0)
    if not positive.any():
        raise InputError('The feature maps hold no evidence for how the output moved. Use "shapley".')
    negative *= spread / np.abs(evidence).sum()
    return positive * (total + negative.sum()) / positive.sum() - negative
