"""An intercepted call, and the ways to change its gradient while its value stays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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


def live(value: Any) -> bool:
    """Whether it depends on the input. The tracer detaches all else."""
    return isinstance(value, Tensor) and value.requires_grad


@dataclass(frozen=True)
class Call:
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def get(self, place: int, name: str, default: Any = None) -> Any:
        return self.args[place] if place < len(self.args) else self.kwargs.get(name, default)

    def put(self, place: int, name: str, value: Any) -> "Call":
        if place < len(self.args):
            return replace(self, args=(*self.args[:place], value, *self.args[place + 1 :]))
        return replace(self, kwargs=self.kwargs | {name: value})

    def map(self, change: Callable[[Tensor], Any]) -> "Call":
        kwargs = {key: tensors_mapped(change, value) for key, value in self.kwargs.items()}
        return Call(self.name, self.function, tensors_mapped(change, self.args), kwargs)

    def value(self) -> Any:
        with torch.no_grad():
            return self()


def tensors_mapped(change: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    return type(value)(tensors_mapped(change, item) for item in value) if type(value) in (list, tuple) else value


class _Steered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: list[Tensor], rule: Callable[[Tensor], Any], *inputs: Tensor) -> Tensor:
        ctx.rule = rule
        return value[0].detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return None, None, *ctx.rule(gradient)


def steer(value: Tensor, rule: Callable[[Tensor], Sequence[Tensor | None]], *inputs: Tensor) -> Tensor:
    """`value`, whose gradient `rule` turns into one for each of the inputs."""
    return _Steered.apply([value], rule, *inputs)


def stand_in(value: Tensor, surrogate: Tensor) -> Tensor:
    """`value`, with the gradient of another way to compute it."""
    return steer(value, lambda gradient: [gradient], surrogate)


def scaled(tensor: Tensor, share: float | Tensor) -> Tensor:
    return steer(tensor, lambda gradient: [gradient * share], tensor) if live(tensor) else tensor


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """Zero where the bottom is."""
    return (top / bottom).nan_to_num_(0, 0, 0)
