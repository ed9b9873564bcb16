"""A network with some of its weights replaced by random ones, for the length of a block."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def scrambled(module: torch.nn.Module, share: float, rng: np.random.Generator) -> Iterator[int]:
    """Yields how many weight matrices were replaced: the last `share` of them. The real ones are never written to."""
    matrices = [weight for weight in module.parameters() if weight.ndim > 1 and weight.is_floating_point()]
    saved = [(weight, weight.data) for weight in matrices[-max(1, round(share * len(matrices))) :]]
    try:
        for weight, real in saved:
            noise = torch.from_numpy(rng.standard_normal(real.shape, dtype=np.float32))
            weight.data = noise.to(real) * real.float().square().mean().sqrt().to(real)
        yield len(saved)
    finally:
        for weight, real in saved:
            weight.data = real
