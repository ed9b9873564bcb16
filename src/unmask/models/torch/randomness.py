"""Intercept torch's random draws in this thread alone, so that the global generator is neither used nor rewound."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch.utils import _python_dispatch as dispatch

from unmask.core.errors import ModelError

#: Arguments that turn an operation's randomness off when they are zero or False.
_SWITCHES = ("dropout_p", "dropout", "train", "training")


class RandomnessInterceptor(dispatch.TorchDispatchMode):
    """Inside it, draws that name no generator come from a private one with this seed. Without a seed, they raise."""

    supports_higher_order_operators = True

    def __init__(self, seed: int | None = None) -> None:
        super().__init__()
        self._generator = None if seed is None else torch.Generator().manual_seed(int(seed))
        self.attempted = False

    # The inherited methods also save and restore flags that all threads share.
    def __enter__(self) -> Self:
        dispatch._push_mode(self)
        return self

    def __exit__(self, *_: object) -> None:
        dispatch._pop_mode()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which saves importing it

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or a compiled function that ran inside would never be compiled again

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in getattr(operation, "tags", ()):
            return operation(*args, **kwargs)
        declared = operation._schema.arguments
        given = {argument.name: argument.default_value for argument in declared}
        given |= dict(zip(given, args, strict=False)) | kwargs
        if given.get("generator") is not None or any(given.get(name) == 0 for name in _SWITCHES):
            return operation(*args, **kwargs)
        self.attempted = True
        if self._generator is None:
            raise RuntimeError(f"{operation} draws random numbers.")
        return operation.overloadpacket(*args, **kwargs | {"generator": self._generator})


@contextmanager
def refusing_draws(name: str) -> Iterator[None]:
    """Stop a forward pass at its first draw. TorchScript and the model's own code may replace the error on its way."""
    with RandomnessInterceptor() as draws:
        try:
            yield
        finally:
            if draws.attempted:
                raise ModelError(
                    f"{name} draws random numbers even in eval mode, so it has no single answer to explain. "
                    "Look for F.dropout without training=self.training."
                ) from None
