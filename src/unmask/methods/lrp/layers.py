"""Rules for weighted sums: dense layers, convolutions with the batch norm that follows them, and residual sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unmask.methods.lrp.calls import Call, live, ratio, steer
from unmask.methods.lrp.rules import Blend, Kind


@dataclass(frozen=True)
class Layer:
    """output = through(input) + bias."""

    kind: Kind
    input: Tensor
    #: With its ordinary gradient. The model never gets this tensor, so it cannot change it in place.
    output: Tensor
    #: Applies the weights to another input; or, if told to, their absolute values.
    through: Callable[[Tensor, bool], Tensor]
    bias: Tensor
    #: The layer that this one was folded from.
    unfolded: "Layer | None" = None

    @cached_property
    def kept(self) -> Tensor:
        """A copy of the input, which the model may overwrite later."""
        return self.unfolded.kept if self.unfolded else self.input.detach().clone()

    @classmethod
    def of(cls, call: Call, x: tuple[int, str], w: tuple[int, str], b: tuple[int, str] | None) -> "Layer":
        """`x`, `w` and `b` are the places and names of the input, the weights and the bias among the arguments."""
        own, weights, bias = call.get(*x), call.get(*w), call.get(*b) if b else None
        dtype = (output := call()).dtype  # under autocast it is not the weights', and the rules run outside that
        unbiased = call if b is None or bias is None else call.put(*b, torch.zeros_like(bias, dtype=dtype))
        kind: Kind = "convolution" if "conv" in call.name else "head" if own.shape[:-1].numel() == 1 else "dense layer"
        if kind == "convolution" and bias is not None:
            bias = bias.view(-1, *[1] * (weights.ndim - 2))

        def through(other: Tensor, absolute: bool) -> Tensor:
            return unbiased.put(*x, other.to(dtype)).put(*w, (weights.abs() if absolute else weights).to(dtype))()

        return cls(kind, own, output, through, weights.new_zeros(()) if bias is None else bias)

    def folded(self, norm: Call) -> "Layer":
        """This layer and a batch norm with fixed statistics, as one."""
        scale, shift = (norm.put(0, "input", torch.full_like(self._corner(), level)).value() for level in (1, 0))
        scale -= shift

        def through(other: Tensor, absolute: bool) -> Tensor:
            return self.through(other, absolute) * (scale.abs() if absolute else scale)

        return Layer(
            self.kind, self.input, norm.put(0, "input", self.output)(), through, self.bias * scale + shift, self
        )

    def _corner(self) -> Tensor:
        return self.output.detach()[(slice(1), slice(None), *[slice(1)] * (self.output.ndim - 2))]


def _pulled(layer: Layer, point: Tensor, absolute: bool) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The weights applied to a point, and their transpose as a function."""
    with torch.enable_grad():
        leaf = point.detach().requires_grad_()
        image = layer.through(leaf, absolute)
    return image.detach(), lambda weights: torch.autograd.grad(image, leaf, weights)[0]


def _shares(blend: Blend, z: Tensor, sizes: Tensor, bias: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Each output's relevance over its denominator, and the same times its side. `sizes` is used up."""
    if blend.starts:
        # At the head, the target says which way is for it, whatever the output's sign. Below, the activation does.
        side = gradient.sign() if (head := blend.starts()) else z.sign()
        bottom = sizes.add_(side * (z - bias)).clamp_(min=0)
        sided = ratio(gradient.abs(), (gradient.abs() * bottom).sum()) if head else ratio(z, bottom).mul_(gradient)
        return side * sided, sided
    bottom = sizes.add_(bias.abs()).mul_(blend.sized).add_(z if blend.positive else z.abs())
    bottom = bottom.clamp_(min=0) if blend.positive else bottom
    sided = ratio(z, bottom.add_(blend.epsilon) if blend.epsilon else bottom).mul_(gradient)
    return sided if blend.positive else z.sign().mul_(sided), sided


def blended(layer: Layer, blend: Blend) -> Tensor:
    """The epsilon, gamma and z+ rules. They cost one more pass each way, through the weights' absolute values."""
    z, x = layer.output.detach(), layer.kept if blend.sized else None

    def rule(gradient: Tensor) -> list[Tensor | None]:
        if x is None:
            return [_shares(blend, z, torch.zeros_like(z), layer.bias, gradient)[0], None]
        sizes, back = _pulled(layer, x.abs(), True)
        share, sided = _shares(blend, z, sizes, layer.bias, gradient)
        return [share, back(sided).mul_(x.sign().mul_(blend.sized))]

    return steer(z.clone(), rule, layer.output, layer.input)


def boxed(layer: Layer, low: float, high: float, deliver: Callable[[Tensor], None]) -> Tensor:
    """The box rule. Its relevance is not zero where the input is, so it goes to `deliver`, not into a gradient."""
    z, offset = layer.output.detach(), layer.input.detach() - (low + high) / 2

    def rule(gradient: Tensor) -> list[Tensor | None]:
        reach = torch.full_like(offset, (high - low) / 2)
        (inner, back), (outer, back_absolute) = _pulled(layer, offset, False), _pulled(layer, reach, True)
        share = gradient * ratio(z, inner + outer)
        deliver(offset * back(share) + reach * back_absolute(share))
        return [torch.zeros_like(offset)]

    return steer(z.clone(), rule, layer.input)


def summed(call: Call, blend: Blend) -> Tensor:
    """A sum of two branches, as a layer with weights of one."""
    a, b = call.args[:2]
    weight = call.kwargs.get("alpha", 1) * (-1 if call.name == "sub" else 1)
    value = call.value()
    z, terms = value.clone(), (a.detach().clone(), b.detach() * weight)

    def rule(gradient: Tensor) -> list[Tensor | None]:
        share, sided = _shares(blend, z, terms[0].abs() + terms[1].abs(), z.new_zeros(()), gradient)
        first, second = (torch.addcmul(share, sided, term.sign(), value=blend.sized) for term in terms)
        return [first.sum_to_size(terms[0].shape), second.mul_(weight).sum_to_size(terms[1].shape)]

    return steer(value, rule, a, b) if live(a) and live(b) else call()
