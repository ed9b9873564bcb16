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
class Trace:
    inputs: torch.Tensor  # (examples, groups, positions, in), with a 1 for the bias
    slopes: torch.Tensor  # (examples, groups, positions, out)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.slopes.shape[1], self.slopes.shape[3], self.inputs.shape[3]

    @property
    def simple(self) -> bool:
        """One position: each gradient is an outer product, which need never be formed."""
        return self.inputs.shape[1:3] == (1, 1)

    def pieces(self) -> Iterator["Trace"]:
        step = max(1, _ELEMENTS // torch.Size(self.shape).numel())
        return map(Trace, self.inputs.split(step), self.slopes.split(step))

    def gradients(self) -> torch.Tensor:
        """(examples, groups, out, in)"""
        return self.slopes.mT @ self.inputs

    def dots(self, directions: torch.Tensor) -> torch.Tensor:
        """(directions, examples): each gradient times each of (directions, groups, out, in)."""
        if not self.simple:
            return torch.cat([directions.flatten(1) @ own.gradients().flatten(1).T for own in self.pieces()], 1)
        inputs, slopes = self.inputs[:, 0, 0], self.slopes[:, 0, 0]
        chunks = directions[:, 0].split(max(1, 2**20 // slopes.numel()))
        return torch.cat(
            [((own.flatten(0, 1) @ inputs.T).view(len(own), -1, len(inputs)) * slopes.T).sum(1) for own in chunks]
        )

    def sums(self, weights: torch.Tensor) -> torch.Tensor:
        """(sums, groups, out, in): the gradients added up under each row of weights."""
        return torch.stack(
            [torch.einsum("bgto,bgti->goi", self.slopes * own.view(-1, 1, 1, 1), self.inputs) for own in weights]
        )

    def norms(self) -> torch.Tensor:
        """The squared length of each gradient."""
        if self.inputs.shape[2] < min(self.shape[1:]):
            return ((self.inputs @ self.inputs.mT) * (self.slopes @ self.slopes.mT)).sum((1, 2, 3))
        return torch.cat([own.gradients().square().sum((1, 2, 3)) for own in self.pieces()])


def is_traceable(layer: nn.Module) -> bool:
    """GPT-2's Conv1D is a linear layer with its weights transposed, which a trace does not look at."""
    return isinstance(layer, (nn.Linear, *_CONVOLUTIONS)) or (type(layer).__name__ == "Conv1D" and hasattr(layer, "nf"))


@contextmanager
def recording(layers: dict[str, nn.Module]) -> Iterator[Calls]:
    calls: Calls = []

    def hook(name: str, layer: nn.Module, arguments: Any, keywords: Any, output: torch.Tensor) -> torch.Tensor:
        output = output if output.requires_grad else output.detach().requires_grad_()
        given = next(iter([*arguments, *keywords.values()])).detach()
        frozen = not any(own.requires_grad for own in layer.parameters())  # then the model may overwrite its input
        calls.append((name, given.clone() if frozen else given, output))
        return output.clone()  # which an in-place activation may overwrite

    with ExitStack() as stack:
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_hook(partial(hook, name), with_kwargs=True, prepend=True))
        yield calls


def pull(
    layers: dict[str, nn.Module], calls: Calls, scores: torch.Tensor, slope: torch.Tensor, size: int
) -> Iterator[tuple[str, Trace]]:
    """The trace of each layer that bears on the scores. A layer that ran twice has the positions of both runs."""
    if not (calls and scores.requires_grad):
        return
    slopes = torch.autograd.grad(scores, [own for _, _, own in calls], slope, retain_graph=True, allow_unused=True)
    runs: dict[str, list[tuple[torch.Tensor, torch.Tensor]]] = {}
    for (name, given, _), own in zip(calls, slopes, strict=True):
        if own is not None and own.numel():
            runs.setdefault(name, []).append((given, own))
    for name, pairs in runs.items():
        laid = [_lay_out(layers[name], given.to(slope), own.to(slope), size) for given, own in pairs]
        yield name, Trace(*(laid[0] if len(laid) == 1 else (torch.cat(own, 2) for own in zip(*laid, strict=True))))


def _lay_out(layer: Any, inputs: torch.Tensor, slopes: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    groups = getattr(layer, "groups", 1)
    if isinstance(layer, _CONVOLUTIONS):
        axes = len(layer.kernel_size)
        inputs, slopes = (own if own.ndim == axes + 2 else own[None] for own in (inputs, slopes))
        mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
        inputs = nn.functional.pad(inputs, layer._reversed_padding_repeated_twice, mode)
        for axis, (kernel, stride, gap) in enumerate(zip(layer.kernel_size, layer.stride, layer.dilation, strict=True)):
            inputs = inputs.unfold(2 + axis, gap * (kernel - 1) + 1, stride)[..., ::gap]
        inputs, slopes = inputs.movedim(1, 1 + axes).flatten(1 + axes), slopes.movedim(1, -1)
    inputs, slopes = (
        own.reshape(size, -1, groups, own.shape[-1] // groups).transpose(1, 2) for own in (inputs, slopes)
    )
    return inputs if layer.bias is None else nn.functional.pad(inputs, (0, 1), value=1), slopes
