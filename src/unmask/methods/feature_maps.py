"""Find a network's last feature maps or patch grids from the operations that it runs, and lay them over the input."""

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
from unmask.methods.trail import Trail
from unmask.methods.watching import Operation, after_each_operation, on_gradient

_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
_PERMUTING = ("permute", "transpose", "movedim", "swapaxes", "get")
_ADDED_TOKENS = 8  # a class token and registers come before the patches
_TURNED = "turned"  # in a map's past: it was flipped or cropped, and no longer lies over the convolution's input


@dataclass(frozen=True, eq=False)
class _Entry:
    """A first convolution: where the input becomes a feature map."""

    grid: tuple[int, ...]
    #: The shadow of its input, and along a sequence also that of each place's window.
    shadow: Tensor | None
    windows: Tensor | None


@dataclass(frozen=True)
class Map:
    """Activations and gradients are (channels, *grid)."""

    kind: str
    activations: np.ndarray
    gradients: np.ndarray
    #: For each way from the input, the shadow that the map covers evenly: (1, channels, *places).
    shadows: list[Tensor | None]


class FeatureMaps:
    """A context for one pass forward and back. `layer` is a module whose output to take in place of those found."""

    def __init__(self, embedded: bool, layer: Any) -> None:
        self._embedded, self._layer = embedded, layer
        self._shapes: list[tuple[int, ...]] = []  # of each convolution's output
        self._pasts: dict[Any, frozenset[Any]] = {None: frozenset()}  # by node in autograd's graph
        self._sequences: dict[torch.Size, Tensor] = {}  # the latest shadow of each length
        self._covered: set[Any] = set()  # nodes that lead to a map that was taken
        self._found: list[Map] = []
        self._hooks = ExitStack()

    def __enter__(self) -> "FeatureMaps":
        return self

    def __exit__(self, *error: object) -> None:
        self._hooks.close()  # the graph refers to this object, and must not be kept alive by it
        self._pasts, self._covered = {}, set()

    @contextmanager
    def watching(self, x: Tensor) -> Iterator[None]:
        self._trail = Trail(x)
        with ExitStack() as stack:
            if self._layer is not None:
                stack.enter_context(self._layer.register_forward_hook(self._take))
            stack.enter_context(after_each_operation(self._see)(x))
            yield

    def _take(self, layer: Any, inputs: Any, output: Any) -> Any:
        first = output[0] if isinstance(output, tuple) else output
        copy = first.clone() if isinstance(first, Tensor) and first.requires_grad else None  # it may be overwritten
        if copy is None or not self._offer(copy, True):
            raise InputError(
                "That layer's output is not a feature map or a grid of patches that lies over the input. "
                "Choose another, or none."
            )
        return (copy, *output[1:]) if isinstance(output, tuple) else copy

    def _see(self, operation: Operation) -> None:
        name, output, source = operation.name, operation.outputs[0], operation.inputs[0]
        past, shadow = self._past(output.grad_fn), self._trail.shadow(source)
        if name in _CONVOLUTIONS:
            self._shapes.append(tuple(output.shape))
            first = shadow is not None or not past
            past = frozenset([_entry(operation, shadow)]) if first else past | {len(self._shapes)}
        elif past and tuple(source.shape) in self._shapes and _turns(name, source, output):
            past |= {_TURNED}
        self._pasts[output.grad_fn] = past
        self._trail.follow(operation)
        if output.ndim == 3 and (shadow := self._trail.shadow(output)) is not None:
            self._sequences[output.shape[:2]] = shadow
        if self._layer is None and name not in _PERMUTING:
            self._offer(output, name == "layer_norm")

    def _past(self, last: Any) -> frozenset[Any]:
        """The convolutions that lead to a node: an _Entry for a first one, a number for a later one."""
        waiting = [last]
        while waiting:
            node = waiting.pop()
            if node not in self._pasts:
                before = [own for own, _ in node.next_functions]
                if unknown := [own for own in before if own not in self._pasts]:
                    waiting += [node, *unknown]
                else:
                    self._pasts[node] = frozenset().union(*(self._pasts[own] for own in before))
        return self._pasts[last]

    def _offer(self, tensor: Tensor, may_be_tokens: bool) -> bool:
        shape, past = tuple(tensor.shape), self._past(tensor.grad_fn)
        if len(shape) < 3 or shape[0] != 1 or _TURNED in past:
            return False
        shadows: list[Tensor | None]
        if past:
            mapped = any(shape[2:] == own[2:] for own in self._shapes)
            tokens = self._token_grid(shape[1:-1]) if may_be_tokens and not mapped else None
            grid = tokens or (shape[2:] if mapped or (self._layer is not None and len(shape) > 3) else ())
            kind = "grid of patches" if tokens else "feature map"
            shadows = [_under(own, grid, len(past) == 1) for own in past if isinstance(own, _Entry)]
        elif may_be_tokens and len(shape) == 3 and (shadow := self._sequences.get(tensor.shape[:2])) is not None:
            kind, grid, shadows = "sequence of tokens", shape[1:2], [shadow.mT]
        else:
            return False
        if math.prod(grid) <= 1:
            return False
        weigh = partial(self._weigh, tensor.grad_fn, tensor.detach().clone(), kind, grid, shadows)
        self._hooks.callback(on_gradient(tensor, weigh).remove)
        return True

    def _token_grid(self, places: tuple[int, ...]) -> tuple[int, ...] | None:
        """Patches lie on the grid of a convolution, or on one made from that by merging neighbours."""
        for halvings in range(6):
            added = 0 if halvings or self._embedded else _ADDED_TOKENS
            for grid in (tuple(-(-length // 2**halvings) for length in own[2:]) for own in self._shapes[::-1]):
                if places == grid or (len(places) == 1 and 0 <= places[0] - math.prod(grid) <= added):
                    return grid
        return None

    def _weigh(self, node: Any, value: Tensor, kind: str, grid: Any, shadows: list[Any], gradient: Tensor) -> None:
        """The backward pass meets later maps first, so this takes the last of each branch whose places matter."""
        if node in self._covered:
            return

        def arranged(tensor: Tensor) -> np.ndarray:
            cells = tensor.detach()[0].to("cpu", torch.float64)
            cells = cells.flatten(1) if kind == "feature map" else cells.flatten(0, -2).T
            return cells[:, -math.prod(grid) :].reshape(-1, *grid).numpy()

        # A transformer that reads only its class token has no gradient in the last block's patches.
        inner = gradients = arranged(gradient)
        if kind == "sequence of tokens":
            inner = inner[:, shadows[0][0].any(0).cpu().numpy()]
        if self._embedded and kind != "feature map" and inner.shape[1] > 2:
            inner = inner[:, 1:-1]  # a text's first and last tokens are the tokenizer's own
        if inner.any():
            self._found.append(Map(kind, arranged(value), gradients, shadows))
            waiting = [node]
            while waiting:
                if (node := waiting.pop()) is not None and node not in self._covered:
                    self._covered.add(node)
                    waiting += [own for own, _ in node.next_functions]

    def last(self) -> list[Map]:
        """After the backward pass: a map for each of the network's parallel branches, in the order that they ran."""
        if self._found:
            return self._found[::-1]
        if self._layer is not None:
            raise InputError("No gradient reaches the places in that layer. Choose an earlier one, or none.")
        raise InputError('The network has no feature map or grid of patches to draw a map from. Use "lrp".')

    def enlarged(self, own: Map, coarse: np.ndarray) -> np.ndarray:
        """(1, *input's shape), with each place's score spread over the elements that lie under it."""
        spread = []
        for shadow in own.shadows:
            if shadow is None:
                raise InputError(
                    "The network changes its input in a way that cannot be followed back, so its feature map does "
                    'not lie over the input. Use "lrp".'
                )
            mode = ("linear", "bilinear", "trilinear")[coarse.ndim - 1]
            fine = torch.nn.functional.interpolate(torch.from_numpy(coarse)[None, None], shadow.shape[2:], mode=mode)
            spread.append(self._trail.back(shadow, fine * coarse.size / shadow.numel()).cpu().numpy())
        return np.mean(spread, axis=0)


def _entry(operation: Operation, shadow: Tensor | None) -> _Entry:
    grid, windows = tuple(operation.outputs[0].shape[2:]), None
    if shadow is not None and sum(length > 1 for length in grid) == 1:
        named = dict(zip(("input", "weight", "bias", "stride", "padding", "dilation"), operation.args, strict=False))
        named |= operation.kwargs
        named |= {"input": shadow.mean(1, keepdim=True), "bias": None, "groups": 1}
        windows = operation.function(**named | {"weight": shadow.new_ones(1, 1, *named["weight"].shape[2:])})
    return _Entry(grid, shadow, windows)


def _under(entry: _Entry, grid: tuple[int, ...], alone: bool) -> Tensor | None:
    """The shadow that lies under a map. `alone` says that no other convolution leads to it."""
    shadow = entry.windows if alone and entry.windows is not None and grid == entry.grid else entry.shadow
    if shadow is not None and len(grid) < len(entry.grid):  # a kernel as wide as its input leaves an axis of one
        spanned = [axis for axis, length in enumerate(entry.grid, 2) if length == 1]
        shadow = shadow.mean(spanned) if spanned else None
    return shadow if shadow is not None and shadow.ndim == 2 + len(grid) else None


def _turns(name: str, source: Tensor, output: Tensor) -> bool:
    """Whether an operation flips or transposes a feature map, or crops much of a picture's."""
    if name in ("flip", "fliplr", "rot90"):
        return True
    if output.ndim != source.ndim or source.ndim < 4 or min(source.shape[2:]) == 1:
        return False
    if name in _PERMUTING:
        return output.stride()[:2] == source.stride()[:2] and output.stride() != source.stride()
    cropped = name in ("getitem", "narrow") and output.stride() == source.stride()
    return cropped and any(4 * new < 3 * old for new, old in zip(output.shape[2:], source.shape[2:], strict=True))
