"""Find a network's last feature maps or patch grids from the operations that it runs, and lay them over the input."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.errors import InputError
from unmask.core.gradients import Gradients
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
    #: The tensor's shape and layout, and how many operations ran before the one that made it.
    shape: torch.Size
    layout: Layout
    position: int


class FeatureMaps:
    """A context for one pass forward and back. `layer` is a module whose output to take in place of those found.

    With a number of `resolutions`, it finds the maps of that many grid sizes, counting back from the output.
    """

    def __init__(self, embedded: bool, layer: Any, resolutions: int | None = None) -> None:
        self._embedded, self._layer, self._resolutions = embedded, layer, resolutions
        self._position = -1  # of the latest operation
        self._sizes: set[torch.Size] = set()  # of the convolutions' maps
        self._coordinates = CoordinateTracker()
        self._ancestries: dict[Any, frozenset[Any]] = {None: frozenset()}  # by node in autograd's graph
        self._sequences: dict[tuple[int, ...], Tensor] = {}  # the latest shadow of each length
        self._covered: dict[Any, set[Any]] = defaultdict(set)  # by resolution: nodes that lead to a map that was taken
        self._maps: list[FeatureMap] = []
        self._hooks = ExitStack()

    def __enter__(self) -> "FeatureMaps":
        return self

    def __exit__(self, *error: object) -> None:
        self._hooks.close()  # the graph refers to this object, and must not be kept alive by it
        self._ancestries, self._covered = {}, {}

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
        self._position += 1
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
        record = partial(self._record, tensor.grad_fn, tensor.detach().clone(), kind, layout, shadows, self._position)
        self._hooks.callback(on_gradient(tensor, record).remove)
        return True

    def _record(
        self, node: Any, value: Tensor, kind: str, layout: Layout, shadows: list[Any], position: int, gradient: Tensor
    ) -> None:
        """The backward pass meets later maps first, so this takes the last of each branch whose places matter."""
        covered = self._covered[layout.grid if self._resolutions else None]
        grids = {taken.layout.grid for taken in self._maps} | {layout.grid}
        if node in covered or (self._resolutions and len(grids) > self._resolutions):
            return

        # A transformer that reads only its class token has no gradient in the last block's patches.
        inner = gradients = _to_grid(layout, gradient)
        if kind == "sequence of tokens":
            inner = inner[:, shadows[0][0].any(0).cpu().numpy()]
        if self._embedded and kind != "feature map" and inner.shape[1] > 2:
            inner = inner[:, 1:-1]  # a text's first and last tokens are the tokenizer's own
        if inner.any() or self._resolutions:  # a flat gradient here need not be flat at other points
            self._maps.append(
                FeatureMap(kind, _to_grid(layout, value), gradients, shadows, value.shape, layout, position)
            )
            # Only a part of what a transformer knows passes through each normalisation, so none covers the others.
            waiting = [] if self._resolutions and kind != "feature map" else [node]
            while waiting:
                if (node := waiting.pop()) is not None and node not in covered:
                    covered.add(node)
                    waiting += [source for source, _ in node.next_functions]

    def last(self) -> list[FeatureMap]:
        """After the backward pass: a map for each of the network's parallel branches, in the order that they ran."""
        if self._maps:
            return self._maps[::-1]
        if self._layer is not None:
            raise InputError("No gradient reaches the places in that layer. Choose an earlier one, or none.")
        raise InputError(
            "The network has no feature map or grid of patches that can be seen to lie over the input. "
            'If it is TorchScript, that hides its layers. Use "integrated_gradients" or "shapley".'
        )

    def late(self) -> list[FeatureMap]:
        """After the backward pass: at each resolution, the last feature maps, or the later half of the patch grids."""
        by_grid, chosen = defaultdict(list), []
        for feature_map in self.last():
            by_grid[feature_map.layout.grid].append(feature_map)
        for maps in by_grid.values():
            chosen += maps if all(one.kind == "feature map" for one in maps) else maps[len(maps) // 2 :]
        return chosen

    def upsample(self, feature_map: FeatureMap, coarse: np.ndarray) -> np.ndarray:
        """(1, *input's shape), with each place's score spread over the elements that lie under it."""
        spread = []
        for shadow in feature_map.shadows:
            if shadow is None:
                raise InputError(
                    "The network changes its input in a way that cannot be followed back, so its feature map does "
                    'not lie over the input. Use "integrated_gradients".'
                )
            mode = ("linear", "bilinear", "trilinear")[coarse.ndim - 1]
            fine = torch.nn.functional.interpolate(torch.from_numpy(coarse)[None, None], shadow.shape[2:], mode=mode)
            spread.append(self._tracker.to_input(shadow, fine * coarse.size / shadow.numel()).cpu().numpy())
        return np.mean(spread, axis=0)


def maps_at(gradients: Gradients, point: np.ndarray, maps: list[FeatureMap]) -> tuple[float, list[FeatureMap]]:
    """The score and the same maps at another point. They are found by position, which is quicker than tracking."""
    wanted, positions = {one.position: one for one in maps}, count()
    found: dict[int, FeatureMap] = {}

    def observe(operation: Operation) -> None:
        output = operation.outputs[0]
        if (known := wanted.get(next(positions))) is not None and output.shape == known.shape:
            activations = _to_grid(known.layout, output)
            found[known.position] = new = replace(known, activations=activations, gradients=np.zeros_like(activations))
            on_gradient(output, lambda gradient: np.copyto(new.gradients, _to_grid(known.layout, gradient)))

    score = gradients.at(point[None], context=after_each_operation(observe))[0][0]
    if len(found) < len(wanted):
        raise InputError('The network runs other layers once parts of its input are removed. Use "shapley".')
    return float(score), [found[one.position] for one in maps]


def _to_grid(layout: Layout, tensor: Tensor) -> np.ndarray:
    return layout.to_grid(tensor.detach().cpu().double().numpy())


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
