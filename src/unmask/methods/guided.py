"""Guided backpropagation (Springenberg et al. 2015)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError
from unmask.core.question import Question
from unmask.core.slopes import Slopes

_RECTIFIERS = {"relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish", "hardswish"}
_NOTE = "Guided backpropagation shows the edges that the lower layers see, and hardly depends on the class."


@dataclass(frozen=True)
class GuidedBackprop:
    """The gradient, with its negative parts dropped at every rectifier. Sharp, but a poor guide to the decision."""

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        from unmask.methods.watching import after_each_operation

        question.budget.need(2)  # one call is left for the base
        rectified = []

        def guide(name: str, inputs: Any, output: Any) -> None:
            relu6 = name == "hardtanh" and not (output < 0).any()  # as nn.ReLU6 calls it
            if name in _RECTIFIERS or relu6:
                rectified.append(output.register_hook(lambda gradient: gradient.clamp(min=0)))

        slopes = Slopes(question)
        gradient = slopes.at(slopes.point[None], watch=after_each_operation(guide))[1]
        if not rectified:
            raise InputError(f'guided_backprop needs ReLU or its like, and {question.model.name} has none. Use "lrp".')
        return replace(slopes.attribution(gradient * slopes.point if slopes.embedded else gradient), notes=(_NOTE,))
