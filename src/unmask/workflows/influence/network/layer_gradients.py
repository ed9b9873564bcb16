"""Each example's gradient in a layer's weights, kept as the layer's inputs and the gradients of its outputs.

Hooks read both during one call and are then removed. No weight's `grad` or `requires_grad` is touched.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_ELEMENTS = 2**25  # of per-example gradients that exist at once

Calls = list[tuple[str, torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class LayerGradients:
    """One layer's gradient for each example: the sum over positions of `deltas` times `inputs`."""

    inputs: torch.Tensor  # (examples, groups, positions, in), with a 1 for the bias
    deltas: torch.Tensor  # (examples, groups, positions, out)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.deltas.shape[1], self.deltas.shape[3], self.inputs.shape[3]

    @property
    def is_rank_one(self) -> bool:
        """One position: each gradient is an outer product, which need never be formed."""
        return self.inputs.shape[1:3] == (1, 1)

    def pieces(self) -> Iterator["LayerGradients"]:
        step = max(1, _ELEMENTS // torch.Size(self.shape).numel())
        return map(LayerGradients, self.inputs.split(step), self.deltas.split(step))

    def gradients(self) -> torch.Tensor:
        """(examples, groups, out, in)"""
        return self.deltas.mT @ self.inputs

    def dots(self, directions: torch.Tensor) -> torch.Tensor:
        """(directions, examples): each gradient times each of (directions, groups, out, in)."""
        if not self.is_rank_one:
            return torch.cat([directions.flatten(1) @ piece.gradients().flatten(1).T for piece in self.pieces()], 1)
        inputs, deltas = self.inputs[:, 0, 0], self.deltas[:, 0, 0]
        chunks = directions[:, 0].split(max(1, 2**20 // deltas.numel()))
        return torch.cat(
            [((chunk.flatten(0, 1) @ inputs.T).view(len(chunk), -1, len(inputs)) * deltas.T).sum(1) for chunk in chunks]
        )

    def sums(self, weights: torch.Tensor) -> torch.Tensor:
        """(sums, groups, out, in): the gradients added up under each row of weights."""
        return torch.stack(
            [torch.einsum("bgto,bgti->goi", self.deltas * row.view(-1, 1, 1, 1), self.inputs) for row in weights]
        )

    def norms(self) -> torch.Tensor:
        """The squared length of each gradient."""
        if self.inputs.shape[2] < min(self.shape[1:]):
            return ((self.inputs @ self.inputs.mT) * (self.deltas @ self.deltas.mT)).sum((1, 2, 3))
        return torch.cat([piece.gradients().square().sum((1, 2, 3)) for piece in self.pieces()])


def is_supported(layer: nn.Module) -> bool:
    """GPT-2's Conv1D is a linear layer with its weights transposed, which makes no difference here."""
    return isinstance(layer, (nn.Linear, *_CONVOLUTIONS)) or (type(layer).__name__ == "Conv1D" and hasattr(layer, "nf"))


@contextmanager
def recording(layers: dict[str, nn.Module]) -> Iterator[Calls]:
    calls: Calls = []

    def hook(name: str, layer: nn.Module, arguments: Any, keywords: Any, output: torch.Tensor) -> torch.Tensor:
        output = output if output.requires_grad else output.detach().requires_grad_()
        inputs = next(iter([*arguments, *keywords.values()])).detach()
        frozen = not any(
            weight.requires_grad for weight in layer.parameters()
        )  # then the model may overwrite its input
        calls.append((name, inputs.clone() if frozen else inputs, output))
        return output.clone()  # which an in-place activation may overwrite

    with ExitStack() as stack:
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_hook(partial(hook, name), with_kwargs=True, prepend=True))
        yield calls


def backward_by_layer(
    layers: dict[str, nn.Module], calls: Calls, scores: torch.Tensor, score_gradient: torch.Tensor, size: int
) -> Iterator[tuple[str, LayerGradients]]:
    """The gradients in each layer that affects the scores. A layer that ran twice has the positions of both runs."""
    if not (calls and scores.requires_grad):
        return
    outputs = [output for _, _, output in calls]
    gradients = torch.autograd.grad(scores, outputs, score_gradient, retain_graph=True, allow_unused=True)
    runs: dict[str, list[tuple[torch.Tensor, torch.Tensor]]] = {}
    for (name, inputs, _), gradient in zip(calls, gradients, strict=True):
        if gradient is not None and gradient.numel():
            runs.setdefault(name, []).append((inputs, gradient))
    for name, pairs in runs.items():
        reshaped = [_by_position(layers[name], a.to(score_gradient), b.to(score_gradient), size) for a, b in pairs]
        yield (
            name,
            LayerGradients(
                *(reshaped[0] if len(reshaped) == 1 else (torch.cat(side, 2) for side in zip(*reshaped, strict=True)))
            ),
        )


def _by_position(
    layer: Any, inputs: torch.Tensor, deltas: torch.Tensor, size: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Reshape a layer's inputs and output gradients to (examples, groups, positions, width)."""
    groups = getattr(layer, "groups", 1)
    if isinstance(layer, _CONVOLUTIONS):
        axes = len(layer.kernel_size)
        inputs, deltas = (tensor if tensor.ndim == axes + 2 else tensor[None] for tensor in (inputs, deltas))
        mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
        inputs = nn.functional.pad(inputs, layer._reversed_padding_repeated_twice, mode)
        for axis, (kernel, stride, gap) in enumerate(zip(layer.kernel_size, layer.stride, layer.dilation, strict=True)):
            inputs = inputs.unfold(2 + axis, gap * (kernel - 1) + 1, stride)[..., ::gap]
        inputs, deltas = inputs.movedim(1, 1 + axes).flatten(1 + axes), deltas.movedim(1, -1)
    inputs, deltas = (
        tensor.reshape(size, -1, groups, tensor.shape[-1] // groups).transpose(1, 2) for tensor in (inputs, deltas)
    )
    return inputs if layer.bias is None else nn.functional.pad(inputs, (0, 1), value=1), deltas
