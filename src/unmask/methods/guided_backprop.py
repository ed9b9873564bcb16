"""Guided backpropagation (Springenberg et al. 2015)."""

from dataclasses import dataclass, replace

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError
from unmask.core.gradients import Gradients
from unmask.core.question import Question

_RECTIFIERS = {"relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish", "hardswish"}
#: They rectify if they leave nothing negative, as in nn.ReLU6 and x.clamp(min=0), and a weighted layer came before.
_BOUNDS = {"hardtanh", "clamp", "clip", "clamp_min", "maximum", "max", "threshold"}
_WEIGHTED = ("conv", "linear", "matmul", "mm", "addmm", "einsum")
_NOTE = "Guided backpropagation shows the edges that the lower layers see, and hardly depends on the class."


@dataclass(frozen=True)
class GuidedBackprop:
    """The gradient, with its negative parts dropped at every rectifier. Sharp, but a poor guide to the decision."""

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        from unmask.methods.operation_hooks import Operation, after_each_operation, on_gradient

        question.budget.need(2)  # one call is left for the base
        rectified, layers = [], []

        def guide(operation: Operation) -> None:
            name, output = operation.name, operation.outputs[0]
            if name.startswith(_WEIGHTED):
                layers.append(name)
            bounds = name in _BOUNDS and layers and output.shape == operation.inputs[0].shape
            if name in _RECTIFIERS or (bounds and not (output < 0).any()):
                rectified.append(on_gradient(output, lambda gradient: gradient.clamp(min=0)))

        gradients = Gradients(question)
        gradient = gradients.at(gradients.point[None], context=after_each_operation(guide))[1]
        if not rectified:
            raise InputError(
                f"guided_backprop needs ReLU or its like, and {question.model.name} shows none. "
                'Use "lrp", or "integrated_gradients" for TorchScript, which hides its layers.'
            )
        gradients.refuse_unreachable()
        return replace(
            gradients.attribution(gradient * gradients.point if gradients.embedded else gradient), notes=(_NOTE,)
        )
