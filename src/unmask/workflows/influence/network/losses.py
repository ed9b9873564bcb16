"""A network's loss, from (rows, outputs) scores. Rows are examples, or a language model's predicted tokens."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

_MOST_COLUMNS, _DRAWS = 16, 4


@dataclass(frozen=True)
class Loss:
    #: "softmax" takes class positions as its targets; "sigmoid" and "squared" take a number for each output.
    kind: str
    #: The model gives probabilities, not logits.
    probabilities: bool = False

    @property
    def name(self) -> str:
        return "squared error" if self.kind == "squared" else "log loss"

    def scores(self, outputs: torch.Tensor) -> torch.Tensor:
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        if not self.probabilities:
            return outputs
        return outputs.clamp(min=1e-30).log() if self.kind == "softmax" else torch.logit(outputs, 1e-7)

    def value(self, z: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.kind == "softmax":  # from the margin, which keeps the digits of a confident answer
            others = z.scatter(1, y[:, None], -torch.inf).logsumexp(1)
            return functional.softplus(others - z.gather(1, y[:, None])[:, 0])
        if self.kind == "sigmoid":
            return (y * functional.softplus(-z) + (1 - y) * functional.softplus(z)).sum(1)
        return ((z - y) ** 2).sum(1)

    def gradient(self, z: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.kind == "softmax":
            others = z.softmax(1).scatter(1, y[:, None], 0)
            return others.scatter(1, y[:, None], -others.sum(1, keepdim=True))
        return (1 - y) * z.sigmoid() - y * (-z).sigmoid() if self.kind == "sigmoid" else 2 * (z - y)

    def hessian_roots(self, z: torch.Tensor, rng: np.random.Generator, exact: bool) -> Iterator[torch.Tensor]:
        """Gradients whose outer products add up to the loss's second derivative: exactly, or in expectation.

        Random signs through its square root have less variance than sampled labels, which for a confident model
        nearly always give a gradient of zero.
        """
        if self.kind == "softmax" and z.shape[1] == 2:  # two classes have one free direction, so one gradient is exact
            signs = torch.from_numpy(rng.choice([-1.0, 1.0], (len(z), 1))).to(z)
            yield z.softmax(1).sqrt().prod(1, keepdim=True) * torch.cat([signs, -signs], 1)
            return
        if exact and z.shape[1] <= _MOST_COLUMNS:
            directions = iter(torch.eye(z.shape[1]).to(z)[:, None].expand(-1, len(z), -1))
        else:
            draws = _DRAWS if exact else 1
            coins = (rng.random(tuple(z.shape), np.float32) < 0.5 for _ in range(draws))
            directions = ((2 * torch.from_numpy(coin).to(z) - 1) / draws**0.5 for coin in coins)
        for direction in directions:
            if self.kind == "softmax":
                weighted = (p := z.softmax(1)).sqrt() * direction
                yield weighted - p * weighted.sum(1, keepdim=True)
            else:
                yield direction * ((z.sigmoid() * (-z).sigmoid()).sqrt() if self.kind == "sigmoid" else 2**0.5)
