"""Which rule each operation gets. The choice rests on the operations seen so far, never on a class's name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["convolution", "dense layer", "head", "sum"]


@dataclass(frozen=True)
class Blend:
    """An input's share of an output is in proportion to `a * w + sized * side * |a * w|`.

    `side` is the output's sign, or 1 if `positive`. `sized` is 0 for epsilon, gamma / (2 + gamma) for gamma, and 1
    for z+.
    """

    sized: float
    epsilon: float
    positive: bool = False
    #: For excitation backprop, in which biases take no share: whether the backward pass is at its first layer.
    starts: Callable[[], bool] | None = None


@dataclass
class Rules:
    rule: str
    gamma: float
    epsilon: float
    box: tuple[float, float] | None
    attention: str
    excitation: bool = False
    #: Set once a two-dimensional convolution has run.
    has_conv2d: bool = False
    #: The choices that were made, for the result's settings.
    used: dict[str, Any] = field(default_factory=dict)
    _started: bool = False

    def blend(self, kind: Kind) -> Blend | None:
        """None where the ordinary gradient is the rule."""
        rule, gamma = self.rule, self.gamma
        if rule == "auto":
            gamma *= _IMAGE_GAMMAS[kind] if self.has_conv2d else 0
            rule = "gamma" if gamma else "epsilon"
        self.used[f"rule for a {kind}"] = f"gamma {gamma:g}" if rule == "gamma" else rule
        if self.excitation:
            return Blend(1, 0, starts=self._starts)
        if rule == "z+":
            return Blend(1, 2 * self.epsilon, positive=True)
        if rule == "gamma" and gamma:
            return Blend(gamma / (2 + gamma), self.epsilon / (1 + gamma / 2))
        return Blend(0, self.epsilon) if self.epsilon else None

    def _starts(self) -> bool:
        first, self._started = not self._started, True
        return first

    def holds_gates(self) -> bool:
        """Whether attention weights and the activated branch of a gated layer count as constants."""
        self.used["attention"] = (
            ("cp" if self.has_conv2d else "attnlrp") if self.attention == "auto" else self.attention
        )
        return self.used["attention"] == "cp"


#: In a network that convolves pictures, each kind of layer's multiple of gamma. The head gets none, which keeps
#: the classes apart.
_IMAGE_GAMMAS: dict[Kind, float] = {"convolution": 4, "dense layer": 1, "head": 0, "sum": 4}
