"""The roles of tensors, and ways to change a tensor's gradient while its value stays the same."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor


class Role(Enum):
    """What a tensor is to a product that it enters."""

    SIGNAL = auto()
    INPUT = auto()  # the input itself, only moved about
    ACTIVATED = auto()
    BOUNDED = auto()  # such as tanh, which a constant shifts into a gate
    GATE = auto()  # scales a signal, and takes none of its relevance
    ATTENTION = auto()


def depends_on_input(value: Any) -> bool:
    """Whether it depends on the input. The tracer detaches all else."""
    return isinstance(value, Tensor) and value.requires_grad


class _CustomBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: list[Tensor], rule: Callable[[Tensor], Any], *inputs: Tensor) -> Tensor:
        ctx.rule = rule
        return value[0].detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return None, None, *ctx.rule(gradient)


def with_backward(value: Tensor, rule: Callable[[Tensor], Sequence[Tensor | None]], *inputs: Tensor) -> Tensor:
    """`value`, whose gradient `rule` turns into one for each of the inputs."""
    return _CustomBackward.apply([value], rule, *inputs)


def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """`value`, with the gradient of `surrogate`, which is another way to compute it."""
    return with_backward(value, lambda gradient: [gradient], surrogate)


def scale_gradient(tensor: Tensor, share: float | Tensor) -> Tensor:
    return with_backward(tensor, lambda gradient: [gradient * share], tensor) if depends_on_input(tensor) else tensor


def safe_divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, or zero where the denominator is zero."""
    return (numerator / denominator).nan_to_num_(0, 0, 0)
