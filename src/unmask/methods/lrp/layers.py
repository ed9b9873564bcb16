"""Rules for weighted sums: dense layers, convolutions with the batch norm that follows them, and residual sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unmask.methods.lrp.custom_gradients import depends_on_input, safe_divide, with_backward
from unmask.methods.lrp.rules import Blend, Kind
from unmask.methods.operation_hooks import Call


@dataclass(frozen=True)
class Layer:
    """output = forward(input) + bias."""

    kind: Kind
    input: Tensor
    #: With its ordinary gradient. The model never gets this tensor, so it cannot change it in place.
    output: Tensor
    #: Applies the weights to another input; or, if its flag is set, their absolute values.
    forward: Callable[[Tensor, bool], Tensor]
    bias: Tensor
    #: The layer that this one was folded from.
    unfolded: "Layer | None" = None

    @cached_property
    def saved_input(self) -> Tensor:
        """A copy of the input, which the model may overwrite later."""
        return self.unfolded.saved_input if self.unfolded else self.input.detach().clone()

    @classmethod
    def of(cls, call: Call, x: tuple[int, str], w: tuple[int, str], b: tuple[int, str] | None) -> "Layer":
        """`x`, `w` and `b` are the places and names of the input, the weights and the bias among the arguments."""
        layer_input, weights, bias = call.get(*x), call.get(*w), call.get(*b) if b else None
        output = call()
        dtype = output.dtype  # under autocast it is not the weights', and the rules run outside that
        unbiased = call if b is None or bias is None else call.put(*b, torch.zeros_like(bias, dtype=dtype))
        kind: Kind = (
            "convolution" if "conv" in call.name else "head" if layer_input.shape[:-1].numel() == 1 else "dense layer"
        )
        if kind == "convolution" and bias is not None:
            bias = bias.view(-1, *[1] * (weights.ndim - 2))

        def forward(other: Tensor, absolute: bool) -> Tensor:
            return unbiased.put(*x, other.to(dtype)).put(*w, (weights.abs() if absolute else weights).to(dtype))()

        return cls(kind, layer_input, output, forward, weights.new_zeros(()) if bias is None else bias)

    def folded(self, norm: Call) -> "Layer":
        """This layer and a batch norm with fixed statistics, as one."""
        scale, shift = (norm.put(0, "input", torch.full_like(self._one_position(), level)).value() for level in (1, 0))
        scale -= shift

        def forward(other: Tensor, absolute: bool) -> Tensor:
            return self.forward(other, absolute) * (scale.abs() if absolute else scale)

        return Layer(
            self.kind, self.input, norm.put(0, "input", self.output)(), forward, self.bias * scale + shift, self
        )

    def _one_position(self) -> Tensor:
        return self.output.detach()[(slice(1), slice(None), *[slice(1)] * (self.output.ndim - 2))]


def _forward_and_transpose(layer: Layer, point: Tensor, absolute: bool) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The weights applied to a point, and their transpose as a function."""
    with torch.enable_grad():
        leaf = point.detach().requires_grad_()
        image = layer.forward(leaf, absolute)
    return image.detach(), lambda weights: torch.autograd.grad(image, leaf, weights)[0]


def _shares(blend: Blend, z: Tensor, sizes: Tensor, bias: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Each output's relevance over its denominator, and the same times its side. `sizes` is used up."""
    if blend.starts:
        # At the head, the target says which way is for it, whatever the output's sign. Below, the activation does.
        head = blend.starts()
        side = gradient.sign() if head else z.sign()
        denominator = sizes.add_(side * (z - bias)).clamp_(min=0)
        sided = (
            safe_divide(gradient.abs(), (gradient.abs() * denominator).sum())
            if head
            else safe_divide(z, denominator).mul_(gradient)
        )
        return side * sided, sided
    denominator = sizes.add_(bias.abs()).mul_(blend.sized).add_(z if blend.positive else z.abs())
    denominator = denominator.clamp_(min=0) if blend.positive else denominator
    sided = safe_divide(z, denominator.add_(blend.epsilon) if blend.epsilon else denominator).mul_(gradient)
    return sided if blend.positive else z.sign().mul_(sided), sided


def blend_rule(layer: Layer, blend: Blend) -> Tensor:
    """The epsilon, gamma and z+ rules. They cost one more pass each way, through the weights' absolute values."""
    z, x = layer.output.detach(), layer.saved_input if blend.sized else None

    def rule(gradient: Tensor) -> list[Tensor | None]:
        if x is None:
            return [_shares(blend, z, torch.zeros_like(z), layer.bias, gradient)[0], None]
        sizes, transpose = _forward_and_transpose(layer, x.abs(), True)
        share, sided = _shares(blend, z, sizes, layer.bias, gradient)
        return [share, transpose(sided).mul_(x.sign().mul_(blend.sized))]

    return with_backward(z.clone(), rule, layer.output, layer.input)


def box_rule(layer: Layer, low: float, high: float, deliver: Callable[[Tensor], None]) -> Tensor:
    """The box rule. Its relevance is not zero where the input is, so it goes to `deliver`, not into a gradient."""
    z, offset = layer.output.detach(), layer.input.detach() - (low + high) / 2

    def rule(gradient: Tensor) -> list[Tensor | None]:
        half_range = torch.full_like(offset, (high - low) / 2)
        (inner, transpose), (outer, transpose_absolute) = (
            _forward_and_transpose(layer, offset, False),
            _forward_and_transpose(layer, half_range, True),
        )
        share = gradient * safe_divide(z, inner + outer)
        deliver(offset * transpose(share) + half_range * transpose_absolute(share))
        return [torch.zeros_like(offset)]

    return with_backward(z.clone(), rule, layer.input)


def sum_rule(call: Call, blend: Blend) -> Tensor:
    """A sum of two branches, as a layer with weights of one."""
    a, b = call.args[:2]
    weight = call.kwargs.get("alpha", 1) * (-1 if call.name == "sub" else 1)
    value = call.value()
    z, terms = value.clone(), (a.detach().clone(), b.detach() * weight)

    def rule(gradient: Tensor) -> list[Tensor | None]:
        share, sided = _shares(blend, z, terms[0].abs() + terms[1].abs(), z.new_zeros(()), gradient)
        first, second = (torch.addcmul(share, sided, term.sign(), value=blend.sized) for term in terms)
        return [first.sum_to_size(terms[0].shape), second.mul_(weight).sum_to_size(terms[1].shape)]

    return with_backward(value, rule, a, b) if depends_on_input(a) and depends_on_input(b) else call()
