"""Layer-wise relevance propagation (Bach et al. 2015), on the operations that a network runs.

The forward values stay as they are and only the gradient changes, so relevance is gradient times input. LRP is under
patent: all of it is in this folder, and nothing but the table of methods depends on it.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError, listing
from unmask.core.question import Question
from unmask.methods.lrp.rules import Rules
from unmask.methods.settings import at_least


@dataclass(frozen=True)
class LRP:
    """Hand the output back through the network, each operation sharing what it gets among its inputs.

    One pass forward and one back. The values are measured from an input of zeros, whatever the background. If the
    model normalises its own input, they are measured from zero after that.
    """

    #: For layers with weights. "auto" is gamma in a network that convolves pictures, and otherwise epsilon.
    rule: Literal["auto", "epsilon", "gamma", "z+"] = "auto"
    gamma: float = 0.25
    #: Added to the size of each layer's output before dividing by it. Above zero, it absorbs weak relevance.
    epsilon: float = 0.0
    #: The lowest and highest value that the input can take, to use the box rule on the first layer.
    box: tuple[float, float] | None = None
    #: "cp" holds attention weights and gates fixed, and conserves. "attnlrp" gives them half, and does not.
    attention: Literal["auto", "attnlrp", "cp"] = "auto"

    def __post_init__(self) -> None:
        at_least(self, gamma=0, epsilon=0)
        for name, choices in ("rule", ("auto", "epsilon", "gamma", "z+")), ("attention", ("auto", "attnlrp", "cp")):
            if getattr(self, name) not in choices:
                raise InputError(f"LRP's {name} is one of {listing(choices)}, not {getattr(self, name)!r}.")
        if self.box is not None and not (np.shape(self.box) == (2,) and self.box[0] < self.box[1]):
            raise InputError(f"LRP's box is the input's lowest and highest value, such as (0, 1), not {self.box!r}.")

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        from unmask.methods.lrp.propagation import propagate

        return propagate(question, Rules(self.rule, self.gamma, self.epsilon, self.box, self.attention))


@dataclass(frozen=True)
class ExcitationBackprop:
    """The chance that a walk from the target, along positive contributions only, ends in each part (Zhang et al. 2018).

    It is the z+ rule with no share for biases. The values are shares: none is negative, and they add up to one.
    """

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        from unmask.methods.lrp.propagation import propagate

        attribution = propagate(question, Rules("z+", 0, 0, None, "cp", excitation=True))
        total = attribution.values.sum()
        if not total:
            return replace(
                attribution, notes=(*attribution.notes, "No positive evidence for the target reaches the input.")
            )
        note = "The values are shares of the evidence for the target, and add up to one."
        elements = None if attribution.elements is None else attribution.elements / total
        return replace(
            attribution, values=attribution.values / total, elements=elements, notes=(*attribution.notes, note)
        )
