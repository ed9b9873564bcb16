"""See each operation that a torch network runs on its input, however its modules are arranged."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from unmask.core.protocols import ForwardContext

T = TypeVar("T")


@dataclass
class Call:
    """An intercepted call of a torch function, which can be changed and run again."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def get(self, position: int, name: str, default: Any = None) -> Any:
        """An argument, whether it was passed by position or by name."""
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def put(self, position: int, name: str, value: Any) -> "Call":
        """A copy with one argument replaced."""
        if position < len(self.args):
            return replace(self, args=(*self.args[:position], value, *self.args[position + 1 :]))
        return replace(self, kwargs=self.kwargs | {name: value})

    def map(self, change: Callable[[Tensor], Any]) -> "Call":
        """A copy with `change` applied to each tensor among the arguments."""
        kwargs = {key: map_tensors(change, value) for key, value in self.kwargs.items()}
        return Call(self.name, self.function, map_tensors(change, self.args), kwargs)

    def value(self) -> Any:
        """The result, without a gradient."""
        with torch.no_grad():
            return self()


@dataclass
class Operation(Call):
    """A call that has run. Its name has no underscores at its ends, so an in-place form has its plain form's name."""

    #: The tensors that it made, or wrote to.
    outputs: list[Tensor]

    @classmethod
    def of(cls, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> "Operation":
        name = getattr(function, "__name__", "").strip("_")
        return cls(name, function, args, kwargs, tensors_in(args[0] if name == "setitem" else result))

    @property
    def inputs(self) -> list[Tensor]:
        return tensors_in([*self.args, *self.kwargs.values()])

    def rerun(self, change_data: Callable[[Any], Any], change_rest: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """The outputs of an operation that moves numbers, run on other data.

        `change_data` replaces the arguments that hold the numbers, and `change_rest` other tensors, such as indices.
        """
        data = (0, 2) if self.name == "setitem" else (0,)
        values = [
            change_data(value) if position in data else map_tensors(change_rest, value)
            for position, value in enumerate([*self.args, *self.kwargs.values()])
        ]
        count = len(self.args)
        result = self.function(*values[:count], **dict(zip(self.kwargs, values[count:], strict=True)))
        return tensors_in(values[0] if self.name == "setitem" else result)


def names(words: str) -> frozenset[str]:
    return frozenset(words.split())


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    return type(value)(map_tensors(change, item) for item in value) if type(value) in (list, tuple) else value


def is_relu_clamp(name: str, call: Call) -> bool:
    """Whether the call is a clamp from zero upwards, which is a ReLU by another name."""
    if name not in ("clamp", "clip", "clamp_min"):
        return False
    low = call.get(1, "min")
    return isinstance(low, int | float) and low == 0 and call.get(2, "max") is None


def fold_graph(last: Any, results: dict[Any, T], combine: Callable[[list[T]], T]) -> T:
    """Give each node of autograd's graph that leads to `last` a result, combined from those of its sources.

    `results` holds what is known already, including an entry for None, and is filled in.
    """
    waiting = [last]
    while waiting:
        node = waiting.pop()
        if node not in results:
            sources = [source for source, _ in node.next_functions]
            if unknown := [source for source in sources if source not in results]:
                waiting += [node, *unknown]
            else:
                results[node] = combine([results[source] for source in sources])
    return results[last]


def without_checkpointing() -> AbstractContextManager[object]:
    """Keep an operation's tensors, even under activation checkpointing, which would recompute them unobserved."""
    hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: None)(False)
    return torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor) if hooks else nullcontext()


class _ObservingMode(TorchFunctionMode):
    def __init__(self, observe: Callable[[Operation], None]) -> None:
        super().__init__()
        self._observe = observe

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with without_checkpointing():
            result = function(*args, **kwargs or {})
            operation = Operation.of(function, args, kwargs or {}, result)
            if operation.outputs and operation.outputs[0].grad_fn is not None:
                self._observe(operation)
        return result


def after_each_operation(observe: Callable[[Operation], None]) -> ForwardContext:
    return lambda x: _ObservingMode(observe)


def on_gradient(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Any:
    """Call `hook` with the gradient of the tensor as it is now, which it may replace. Returns a removable handle.

    The hook goes on the node in autograd's graph: Tensor.register_hook can crash on a tensor that changed in place.
    """
    index = tensor.output_nr

    def before(gradients: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if gradients[index] is None or (changed := hook(gradients[index])) is None:
            return None
        return *gradients[:index], changed, *gradients[index + 1 :]

    node: Any = tensor.grad_fn
    return node.register_prehook(before)
