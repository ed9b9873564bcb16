"""A torch module's gradients in several inputs, whose points are laid end to end."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from unmask.core.several import Several
from unmask.models.torch.differentiable import EmbeddingFunction, Forward, InputFunction


class SeveralFunction(InputFunction):
    """Inputs of floats enter as they are, and inputs of ids by their embeddings."""

    def __init__(self, forward: Forward, to_tensor: Forward, batch: Several, tables: list[torch.nn.Embedding]) -> None:
        self._inputs = inputs = batch.map(to_tensor)

        def with_others_fixed(position: int, probe: torch.Tensor) -> torch.Tensor:
            tensors = [*inputs[[0] * len(probe)].batches]
            tensors[position] = probe
            return forward(Several(tuple(tensors), inputs.names))

        self._functions = [
            InputFunction(forward, to_tensor, tensor)
            if tensor.is_floating_point()
            else EmbeddingFunction(partial(with_others_fixed, position), to_tensor, tensor, tables, False, False)
            for position, tensor in enumerate(inputs.batches)
        ]
        self.embedded = any(function.embedded for function in self._functions)
        widths = [function.point.shape[-1] if function.embedded else 1 for function in self._functions]
        each = np.repeat(widths, [tensor.numel() for tensor in inputs.batches])
        self.spans = np.column_stack([each.cumsum() - each, each.cumsum()])
        flat = torch.cat([function._original.reshape(1, -1) for function in self._functions], 1)
        super().__init__(forward, to_tensor, flat[..., None] if self.embedded else flat)

    def to_points(self, batch: Any) -> np.ndarray:
        points = (function.to_points(own) for function, own in zip(self._functions, batch.batches, strict=True))
        return np.hstack([own.reshape(len(batch), -1) for own in points]).reshape(len(batch), *self.point.shape)

    def _run(self, points: torch.Tensor) -> torch.Tensor:
        pieces = points.flatten(1).split([function.point.size for function in self._functions], 1)
        with ExitStack() as stack:
            tensors = tuple(
                stack.enter_context(function.feeding(piece.reshape(len(points), *function.point.shape).clone()))
                for function, piece in zip(self._functions, pieces, strict=True)
            )
            return self._forward(Several(tensors, self._inputs.names))
