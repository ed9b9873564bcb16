"""Find a network's last feature map or patch grid from the operations that it runs, and lay it over the input."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.errors import InputError
from unmask.methods.watching import after_each_operation

_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
_ADDED_TOKENS = 8  # a class token and registers come before the patches
_MOST = 200  # of the last candidates, whose gradients are looked at


@dataclass
class _Candidate:
    name: str
    tensor: Tensor
    grid: tuple[int, ...]
    channels_last: bool
    gradient: Tensor | None = None

    def arranged(self, tensor: Tensor) -> np.ndarray:
        """(channels, *grid)"""
        cells = tensor.detach()[0].to("cpu", torch.float64)
        cells = cells.flatten(0, -2).T if self.channels_last else cells.flatten(1)
        return cells[:, -math.prod(self.grid) :].reshape(-1, *self.grid).numpy()


class FeatureMaps:
    """`layer` is a module whose output to take in place of the one that would be found."""

    def __init__(self, embedded: bool, layer: Any) -> None:
        self._embedded, self._layer = embedded, layer
        self._grids: list[tuple[int, ...]] = []  # of each convolution's output
        self._first_input: tuple[int, ...] = ()
        self._candidates: list[_Candidate] = []

    @contextmanager
    def watching(self, x: Tensor) -> Iterator[None]:
        self._shape = tuple(x.shape[1:])
        with ExitStack() as stack:
            if self._layer is not None:
                stack.enter_context(self._layer.register_forward_hook(self._take))
            stack.enter_context(after_each_operation(self._see)(x))
            yield
        self._candidates = self._candidates[-_MOST:]
        for candidate in self._candidates:
            candidate.tensor.register_hook(partial(setattr, candidate, "gradient"))

    def _take(self, layer: Any, inputs: Any, output: Any) -> Any:
        first = output[0] if isinstance(output, tuple) else output
        if not (isinstance(first, Tensor) and first.requires_grad and self._offer(type(layer).__name__, first, True)):
            raise InputError("That layer's output is not a feature map or a grid of patches. Choose another, or none.")
        copy = first.clone()  # a later step may overwrite it
        return (copy, *output[1:]) if isinstance(output, tuple) else copy

    def _see(self, name: str, inputs: tuple[Any, ...], output: Tensor) -> None:
        if name in _CONVOLUTIONS:
            self._first_input = self._first_input or tuple(inputs[0].shape[1:])
            self._grids.append(tuple(output.shape[2:]))
        if self._layer is None and name not in ("permute", "transpose", "movedim"):
            self._offer(f"the last {name} that counts", output, name == "layer_norm")

    def _offer(self, name: str, tensor: Tensor, may_be_tokens: bool) -> bool:
        shape = tuple(tensor.shape)
        mapped = shape[2:] in self._grids or (self._layer is not None and len(shape) > 3 and bool(self._grids))
        tokens = self._token_grid(shape[1:-1]) if may_be_tokens and shape[2:] not in self._grids else None
        grid = tokens or (shape[2:] if mapped else ())
        if math.prod(grid) > 1 and shape[0] == 1:
            self._candidates.append(_Candidate(name, tensor, grid, tokens is not None))
            return True
        return False

    def _token_grid(self, places: tuple[int, ...]) -> tuple[int, ...] | None:
        """Patches lie on the grid of a convolution, or on one made from that by merging neighbours."""
        if not self._grids:
            return places if len(self._shape) == 2 and places == self._shape[:1] else None
        for halvings in range(6):
            for grid in (tuple(-(-length // 2**halvings) for length in own) for own in self._grids[::-1]):
                if places == grid or (len(places) == 1 and 0 <= places[0] - math.prod(grid) <= self._added(halvings)):
                    return grid
        return None

    def _added(self, halvings: int) -> int:
        return 0 if halvings or self._embedded else _ADDED_TOKENS

    def last(self) -> tuple[str, np.ndarray, np.ndarray]:
        """After the backward pass: the name, activations and gradients of the last map whose places matter."""
        for own in reversed(self._candidates):
            # A transformer that reads only its class token has no gradient in the last block's patches.
            if own.gradient is not None and (gradient := own.arranged(own.gradient))[:, self._inner(own)].any():
                return own.name, own.arranged(own.tensor), gradient
        if self._layer is not None:
            raise InputError("No gradient reaches the places in that layer. Choose an earlier one, or none.")
        raise InputError('The network has no feature map or grid of patches to draw a map from. Use "lrp".')

    def _inner(self, own: _Candidate) -> slice:
        """A text's first and last tokens are the tokenizer's own."""
        return slice(1, -1) if self._embedded and own.grid[0] > 2 else slice(None)

    def enlarged(self, coarse: np.ndarray) -> np.ndarray:
        """(1, *input's shape), with each place's score spread over the elements that lie under it."""
        shape, channel = self._shape, None
        if len(shape) == coarse.ndim + 1:
            last = self._embedded or not self._first_input or shape[0] != self._first_input[0]
            channel = len(shape) - 1 if last else 0
        size = tuple(length for axis, length in enumerate(shape) if axis != channel)
        if len(size) == 1 < coarse.ndim and math.prod(self._first_input) == size[0]:  # a picture that came flat
            size = self._first_input[1:]
            fine = np.broadcast_to(_resized(coarse, size), self._first_input).reshape(shape)
        elif len(size) == coarse.ndim:
            fine = _resized(coarse, size) if channel is None else np.expand_dims(_resized(coarse, size), channel)
        else:
            raise InputError(f'A map of shape {coarse.shape} does not lie over an input of shape {shape}. Use "lrp".')
        return np.broadcast_to(fine * coarse.size / math.prod(shape), shape)[None]


def _resized(coarse: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    mode = ("linear", "bilinear", "trilinear")[coarse.ndim - 1]
    return torch.nn.functional.interpolate(torch.from_numpy(coarse)[None, None], size, mode=mode)[0, 0].numpy()
