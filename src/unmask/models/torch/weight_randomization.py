"""A replica with some of its weights replaced by random ones, for the length of a block."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from unmask.models.torch.replica import counterpart


class _ReplicaWeights(TorchFunctionMode):
    """A user's method may reach their own network by any route. In this thread it then meets the replica's weights."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(torch.nn.Parameter, counterpart, (args, kwargs or {}))
        return function(*args, **kwargs)


@contextmanager
def randomized_weights(
    module: torch.nn.Module, share: float, rng: np.random.Generator, everywhere: bool
) -> Iterator[None]:
    """Replace the last `share` of the weight matrices. `everywhere` is for code that does not run the replica."""
    matrices = [weight for weight in module.parameters() if weight.ndim > 1 and weight.is_floating_point()]
    saved = [(weight, weight.data) for weight in matrices[-max(1, round(share * len(matrices))) :]]
    try:
        for weight, real in saved:
            noise = torch.from_numpy(rng.standard_normal(real.shape, dtype=np.float32))
            weight.data = noise.to(real) * real.float().square().mean().sqrt().to(real)
        with _ReplicaWeights() if everywhere else nullcontext():
            yield
    finally:
        for weight, real in saved:
            weight.data = real
