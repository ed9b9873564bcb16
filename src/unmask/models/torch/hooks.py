"""Add a hook to several layers for the length of a block."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn


@contextmanager
def forward_hooks(layers: Iterable[nn.Module], hook: Callable[..., Any], with_kwargs: bool = False) -> Iterator[None]:
    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(hook, with_kwargs=with_kwargs))
        yield
