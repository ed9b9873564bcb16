"""See each operation that a torch network runs on its input, however its modules are arranged."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from unmask.core.protocols import ForwardContext


class Operation(NamedTuple):
    #: Without underscores at its ends, so an in-place form has its plain form's name.
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The tensors that it made, or wrote to.
    outputs: list[Tensor]

    @classmethod
    def of(cls, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> "Operation":
        name = getattr(function, "__name__", "").strip("_")
        return cls(name, function, args, kwargs, tensors_in(args[0] if name == "setitem" else result))

    @property
    def inputs(self) -> list[Tensor]:
        return tensors_in([*self.args, *self.kwargs.values()])


def names(words: str) -> frozenset[str]:
    return frozenset(words.split())


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def stored() -> AbstractContextManager[object]:
    """Keep an operation's tensors, even under activation checkpointing, which would make them again unwatched."""
    hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: None)(False)
    return torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda own: own) if hooks else nullcontext()


class _Watcher(TorchFunctionMode):
    def __init__(self, observe: Callable[[Operation], None]) -> None:
        super().__init__()
        self._observe = observe

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with stored():
            result = function(*args, **kwargs or {})
            operation = Operation.of(function, args, kwargs or {}, result)
            if operation.outputs and operation.outputs[0].grad_fn is not None:
                self._observe(operation)
        return result


def after_each_operation(observe: Callable[[Operation], None]) -> ForwardContext:
    return lambda x: _Watcher(observe)


def on_gradient(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Any:
    """Call `hook` with the gradient of the tensor as it is now, which it may replace. Returns a removable handle.

    The hook goes on the node in autograd's graph: Tensor.register_hook can crash on a tensor that changed in place.
    """
    place = tensor.output_nr

    def before(gradients: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if gradients[place] is None or (changed := hook(gradients[place])) is None:
            return None
        return *gradients[:place], changed, *gradients[place + 1 :]

    node: Any = tensor.grad_fn
    return node.register_prehook(before)
