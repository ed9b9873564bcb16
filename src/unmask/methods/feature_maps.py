"""Find a network's last feature maps or patch grids from the operations that it runs, and lay them over the input."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.errors import InputError
from unmask.methods.input_tracking import Trail
from unmask.methods.operation_hooks import Operation, after_each_operation, on_gradient
from unmask.methods.spatial_layout import CONVOLUTIONS, Layout, Places

_PERMUTING = ("permute", "transpose", "movedim", "swapaxes", "get")
_LATER = "later"  # in a map's past: a convolution that is not a first one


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
        self._sizes: set[torch.Size] = set()  # of the convolutions' maps
        self._places = Places()
        self._pasts: dict[Any, frozenset[Any]] = {None: frozenset()}  # by node in autograd's graph
        self._sequences: dict[tuple[int, ...], Tensor] = {}  # the latest shadow of each length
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
        if name in CONVOLUTIONS:
            self._sizes.add(output.shape[2:])
            if output.shape[-1] > source.shape[-1] and past:  # a causal network cuts it back to this
                self._sizes.add(source.shape[2:])
        if name in CONVOLUTIONS and (shadow is not None or not past):
            past = frozenset([_entry(operation, shadow)])
            self._places.begin(operation)
        else:
            past |= {_LATER} if name in CONVOLUTIONS else set()
            self._places.follow(operation)
        self._pasts[output.grad_fn] = past
        self._trail.follow(operation)
        if output.ndim == 3 and (shadow := self._trail.shadow(output)) is not None:
            self._sequences[output.shape[:2]] = shadow
        if self._layer is None and name not in _PERMUTING:
            self._offer(output, name == "layer_norm")

    def _past(self, last: Any) -> frozenset[Any]:
        """The convolutions that lead to a node: an _Entry for each first one, and _LATER."""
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
        shape, past = tensor.shape, self._past(tensor.grad_fn)
        mapped = shape[2:] in self._sizes
        if len(shape) < 3 or not (mapped or may_be_tokens):
            return False
        shadows: list[Tensor | None]
        if past and (layout := self._places.layout(tensor)):
            if not (mapped := min(layout.axes) > 1) and not may_be_tokens:
                return False
            kind = "feature map" if mapped else "grid of patches"
            shadows = [_under(own, layout.grid, len(past) == 1) for own in past if isinstance(own, _Entry)]
        elif may_be_tokens and len(shape) == 3 and (self._embedded or not past):
            if shape[0] != 1 or shape[1] == 1 or (shadow := self._sequences.get(shape[:2])) is None:
                return False
            kind, layout, shadows = "sequence of tokens", Layout((shape[1],), (1,), np.arange(shape[1])), [shadow.mT]
        else:
            return False
        weigh = partial(self._weigh, tensor.grad_fn, tensor.detach().clone(), kind, layout, shadows)
        self._hooks.callback(on_gradient(tensor, weigh).remove)
        return True

    def _weigh(self, node: Any, value: Tensor, kind: str, layout: Layout, shadows: list[Any], gradient: Tensor) -> None:
        """The backward pass meets later maps first, so this takes the last of each branch whose places matter."""
        if node in self._covered:
            return

        def arranged(tensor: Tensor) -> np.ndarray:
            return layout.arranged(tensor.detach().cpu().double().numpy())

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
        raise InputError(
            "The network has no feature map or grid of patches that can be seen to lie over the input. "
            'Use "lrp", or "integrated_gradients" for TorchScript, which hides its layers.'
        )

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
    return shadow if shadow is not None and shadow.ndim == 2 + len(grid) else None
