"""Train the gallery's networks, and leave torch's global random state as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded() -> Iterator[None]:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


def fit(network: torch.nn.Module, loss: Callable[[], torch.Tensor], steps: int, rate: float = 0.01) -> None:
    optimizer = torch.optim.Adam(network.train().parameters(), rate)
    for _ in range(steps):
        loss().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    network.eval()
