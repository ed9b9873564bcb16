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
from unmask.methods.input_tracking import InputTracker
from unmask.methods.operation_hooks import Operation, after_each_operation, fold_graph, on_gradient
from unmask.methods.spatial_layout import CONVOLUTIONS, CoordinateTracker, Layout

_PERMUTING = ("permute", "transpose", "movedim", "swapaxes", "get")
_LATER = "later"  # in a map's ancestry: a convolution that is not a first one


@dataclass(frozen=True, eq=False)
class _FirstConvolution:
    """A first convolution: where the input becomes a feature map."""

    grid: tuple[int, ...]
    #: The shadow of its input, and along a sequence also that of each place's window.
    shadow: Tensor | None
    windows: Tensor | None


@dataclass(frozen=True)
class FeatureMap:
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
        self._coordinates = CoordinateTracker()
        self._ancestries: dict[Any, frozenset[Any]] = {None: frozenset()}  # by node in autograd's graph
        self._sequences: dict[tuple[int, ...], Tensor] = {}  # the latest shadow of each length
        self._covered: set[Any] = set()  # nodes that lead to a map that was taken
        self._maps: list[FeatureMap] = []
        self._hooks = ExitStack()

    def __enter__(self) -> "FeatureMaps":
        return self

    def __exit__(self, *error: object) -> None:
        self._hooks.close()  # the graph refers to this object, and must not be kept alive by it
        self._ancestries, self._covered = {}, set()

    @contextmanager
    def watching(self, x: Tensor) -> Iterator[None]:
        self._tracker = InputTracker(x)
        with ExitStack() as stack:
            if self._layer is not None:
                stack.enter_context(self._layer.register_forward_hook(self._use_layer_output))
            stack.enter_context(after_each_operation(self._observe)(x))
            yield

    def _use_layer_output(self, layer: Any, inputs: Any, output: Any) -> Any:
        first = output[0] if isinstance(output, tuple) else output
        copy = first.clone() if isinstance(first, Tensor) and first.requires_grad else None  # it may be overwritten
        if copy is None or not self._add_candidate(copy, True):
            raise InputError(
                "That layer's output is not a feature map or a grid of patches that lies over the input. "
                "Choose another, or none."
            )
        return (copy, *output[1:]) if isinstance(output, tuple) else copy

    def _observe(self, operation: Operation) -> None:
        name, output, source = operation.name, operation.outputs[0], operation.inputs[0]
        ancestry, shadow = self._ancestry(output.grad_fn), self._tracker.shadow(source)
        if name in CONVOLUTIONS:
            self._sizes.add(output.shape[2:])
            if output.shape[-1] > source.shape[-1] and ancestry:  # a causal network cuts it back to this
                self._sizes.add(source.shape[2:])
        if name in CONVOLUTIONS and (shadow is not None or not ancestry):
            ancestry = frozenset([_first_convolution(operation, shadow)])
            self._coordinates.begin(operation)
        else:
            ancestry |= {_LATER} if name in CONVOLUTIONS else set()
            self._coordinates.follow(operation)
        self._ancestries[output.grad_fn] = ancestry
        self._tracker.follow(operation)
        if output.ndim == 3 and (shadow := self._tracker.shadow(output)) is not None:
            self._sequences[output.shape[:2]] = shadow
        if self._layer is None and name not in _PERMUTING:
            self._add_candidate(output, name == "layer_norm")

    def _ancestry(self, last: Any) -> frozenset[Any]:
        """The convolutions that lead to a node: a _FirstConvolution for each first one, and _LATER."""
        return fold_graph(last, self._ancestries, lambda ancestries: frozenset().union(*ancestries))

    def _add_candidate(self, tensor: Tensor, may_be_tokens: bool) -> bool:
        """If the tensor is a spatial map, hook its gradient and return True."""
        shape, ancestry = tensor.shape, self._ancestry(tensor.grad_fn)
        mapped = shape[2:] in self._sizes
        if len(shape) < 3 or not (mapped or may_be_tokens):
            return False
        shadows: list[Tensor | None]
        if ancestry and (layout := self._coordinates.layout(tensor)):
            if not (mapped := min(layout.axes) > 1) and not may_be_tokens:
                return False
            kind = "feature map" if mapped else "grid of patches"
            shadows = [
                _shadow_under(first, layout.grid, len(ancestry) == 1)
                for first in ancestry
                if isinstance(first, _FirstConvolution)
            ]
        elif may_be_tokens and len(shape) == 3 and (self._embedded or not ancestry):
            if shape[0] != 1 or shape[1] == 1 or (shadow := self._sequences.get(shape[:2])) is None:
                return False
            kind, layout, shadows = "sequence of tokens", Layout((shape[1],), (1,), np.arange(shape[1])), [shadow.mT]
        else:
            return False
        record = partial(self._record, tensor.grad_fn, tensor.detach().clone(), kind, layout, shadows)
        self._hooks.callback(on_gradient(tensor, record).remove)
        return True

    def _record(
        self, node: Any, value: Tensor, kind: str, layout: Layout, shadows: list[Any], gradient: Tensor
    ) -> None:
        """The backward pass meets later maps first, so this takes the last of each branch whose places matter."""
        if node in self._covered:
            return

        def to_grid(tensor: Tensor) -> np.ndarray:
            return layout.to_grid(tensor.detach().cpu().double().numpy())

        # A transformer that reads only its class token has no gradient in the last block's patches.
        inner = gradients = to_grid(gradient)
        if kind == "sequence of tokens":
            inner = inner[:, shadows[0][0].any(0).cpu().numpy()]
        if self._embedded and kind != "feature map" and inner.shape[1] > 2:
            inner = inner[:, 1:-1]  # a text's first and last tokens are the tokenizer's own
        if inner.any():
            self._maps.append(FeatureMap(kind, to_grid(value), gradients, shadows))
            waiting = [node]
            while waiting:
                if (node := waiting.pop()) is not None and node not in self._covered:
                    self._covered.add(node)
                    waiting += [source for source, _ in node.next_functions]

    def last(self) -> list[FeatureMap]:
        """After the backward pass: a map for each of the network's parallel branches, in the order that they ran."""
        if self._maps:
            return self._maps[::-1]
        if self._layer is not None:
            raise InputError("No gradient reaches the places in that layer. Choose an earlier one, or none.")
        raise InputError(
            "The network has no feature map or grid of patches that can be seen to lie over the input. "
            'Use "lrp", or "integrated_gradients" for TorchScript, which hides its layers.'
        )

    def upsample(self, feature_map: FeatureMap, coarse: np.ndarray) -> np.ndarray:
        """(1, *input's shape), with each place's score spread over the elements that lie under it."""
        spread = []
        for shadow in feature_map.shadows:
            if shadow is None:
                raise InputError(
                    "The network changes its input in a way that cannot be followed back, so its feature map does "
                    'not lie over the input. Use "lrp".'
                )
            mode = ("linear", "bilinear", "trilinear")[coarse.ndim - 1]
            fine = torch.nn.functional.interpolate(torch.from_numpy(coarse)[None, None], shadow.shape[2:], mode=mode)
            spread.append(self._tracker.to_input(shadow, fine * coarse.size / shadow.numel()).cpu().numpy())
        return np.mean(spread, axis=0)


def _first_convolution(operation: Operation, shadow: Tensor | None) -> _FirstConvolution:
    grid, windows = tuple(operation.outputs[0].shape[2:]), None
    if shadow is not None and sum(length > 1 for length in grid) == 1:
        named = dict(zip(("input", "weight", "bias", "stride", "padding", "dilation"), operation.args, strict=False))
        named |= operation.kwargs
        named |= {"input": shadow.mean(1, keepdim=True), "bias": None, "groups": 1}
        windows = operation.function(**named | {"weight": shadow.new_ones(1, 1, *named["weight"].shape[2:])})
    return _FirstConvolution(grid, shadow, windows)


def _shadow_under(first: _FirstConvolution, grid: tuple[int, ...], alone: bool) -> Tensor | None:
    """The shadow that lies under a map. `alone` says that no other convolution leads to it."""
    shadow = first.windows if alone and first.windows is not None and grid == first.grid else first.shadow
    return shadow if shadow is not None and shadow.ndim == 2 + len(grid) else None
