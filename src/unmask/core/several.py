"""A batch for a model that takes several inputs."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Several:
    """A batch of each input. `names` is None for inputs that go by position."""

    batches: tuple[Any, ...]
    names: tuple[Any, ...] | None

    @classmethod
    def of(cls, inputs: Any) -> "Several":
        return cls(tuple(inputs.values()), tuple(inputs)) if isinstance(inputs, Mapping) else cls(tuple(inputs), None)

    def __len__(self) -> int:
        return len(self.batches[0])

    def __getitem__(self, rows: Any) -> "Several":
        return self.map(lambda batch: batch[rows])

    def map(self, function: Callable[[Any], Any]) -> "Several":
        return Several(tuple(map(function, self.batches)), self.names)

    def as_given(self) -> Any:
        return self.batches if self.names is None else dict(zip(self.names, self.batches, strict=True))

    def arguments(self, function: Callable[..., Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """An argument for each input or, where the function's signature wants that, one that holds them all."""
        spread = (self.batches, {}) if self.names is None else ((), self.as_given())
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):  # a traced module
            return spread
        if _binds(signature, *spread) or not _binds(signature, (None,), {}):
            return spread
        return (self.as_given(),), {}


def _binds(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True
