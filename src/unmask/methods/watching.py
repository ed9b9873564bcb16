"""See each operation that a torch network runs on its input, however its modules are arranged."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from unmask.core.model import Watch

#: Called with an operation's name (without the underscore of an in-place form), its arguments and its output.
Observer = Callable[[str, tuple[Any, ...], torch.Tensor], None]


class _Watcher(TorchFunctionMode):
    def __init__(self, observe: Observer) -> None:
        super().__init__()
        self._observe = observe

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = function(*args, **kwargs or {})
        if isinstance(output, torch.Tensor) and output.grad_fn is not None:
            self._observe(getattr(function, "__name__", "").rstrip("_"), (*args, *(kwargs or {}).values()), output)
        return output


def after_each_operation(observe: Observer) -> Watch:
    return lambda x: _Watcher(observe)
