"""Follow where each number of a feature map lies, while the network pools, reshapes, transposes and joins its maps.

A shape does not tell: 64 channels by 64 steps looks the same transposed. So each tensor has coordinates, which run from
0 to 1 along each axis of its first convolution's input. They are (axes, *shape), with length one where they do not
vary, and NaN for padding and class tokens.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from unmask.methods.input_tracking import MIXING, MOVING, RESHAPING, RESIZING
from unmask.methods.operation_hooks import Operation, names

CONVOLUTIONS = names("conv1d conv2d conv3d")
_RESAMPLING = RESIZING | CONVOLUTIONS | {f"{name}_with_indices" for name in RESIZING}
_RESAMPLING |= names(
    """conv_transpose1d conv_transpose2d conv_transpose3d max_unpool1d max_unpool2d max_unpool3d lp_pool1d lp_pool2d
    pixel_shuffle pixel_unshuffle"""
)
_REDUCING = names("sum mean amax amin max min std var logsumexp")
_ATTENDING = names("scaled_dot_product_attention multi_head_attention_forward")
#: They may move anything anywhere. The residual sum that usually follows brings the places back.
_SCRAMBLING = names("matmul rmatmul mm bmm addmm baddbmm einsum tensordot grid_sample as_strided")
_SLACK = 0.25  # the share of a side that a map may lack, or be off by
_DIGITS = 9


class Layout(NamedTuple):
    """How a tensor's elements are arranged on a spatial grid."""

    grid: tuple[int, ...]
    #: The tensor's axes along which the place changes. The others are channels.
    axes: tuple[int, ...]
    #: For each cell of the grid in turn, its position among those axes, flattened.
    order: np.ndarray

    def to_grid(self, array: np.ndarray) -> np.ndarray:
        """Rearrange an array of the tensor's shape as (channels, *grid)."""
        moved = np.moveaxis(array, self.axes, range(-len(self.axes), 0))
        cells = moved.reshape(-1, math.prod(array.shape[axis] for axis in self.axes))
        return cells[:, self.order].reshape(-1, *self.grid)


class CoordinateTracker:
    def __init__(self) -> None:
        self._known = WeakIdKeyDictionary()
        self._latest: dict[torch.Size, np.ndarray | None] = {}

    def begin(self, operation: Operation) -> None:
        """Start tracking at a first convolution, whose input spans the whole range."""
        shape, output = operation.inputs[0].shape, operation.outputs[0]
        sides = [np.linspace(0, 1, length) if length > 1 else [0.5] for length in shape[2:]]
        whole = np.array(np.meshgrid(*sides, indexing="ij"))[:, None, None]
        single = shape[0] == 1 and len(sides) == int(operation.name[4])
        self._record(output, _resampled(whole, operation) if single else None)

    def follow(self, operation: Operation) -> None:
        for output, coordinates in zip(operation.outputs, self._output_coordinates(operation), strict=False):
            self._record(output, coordinates)

    def layout(self, tensor: Tensor) -> Layout | None:
        """None unless each cell of a grid over the whole input occurs once."""
        if (coordinates := self._coordinates(tensor)) is None:
            return None
        cells = coordinates.reshape(len(coordinates), -1).round(_DIGITS)
        real = np.flatnonzero(~np.isnan(cells).any(axis=0))
        sides, ranks = zip(*(np.unique(coordinate[real], return_inverse=True) for coordinate in cells), strict=True)
        grid = tuple(map(len, sides))
        if len(real) <= 1 or math.prod(grid) != len(real) or not all(map(_spans, sides)):
            return None
        numbers, first = np.unique(np.ravel_multi_index(ranks, grid), return_index=True)
        axes = tuple(axis for axis, length in enumerate(coordinates.shape[1:]) if length > 1)
        return Layout(grid, axes, real[first]) if len(numbers) == len(real) else None

    def _record(self, tensor: Tensor, coordinates: np.ndarray | None) -> None:
        fits = coordinates is not None and _fits(coordinates, tensor.shape)
        self._known[tensor] = self._latest[tensor.shape] = coordinates if fits else None

    def _coordinates(self, tensor: Tensor) -> np.ndarray | None:
        if tensor in self._known or "Backward" not in (producer := type(tensor.grad_fn).__name__):
            return self._known.get(tensor)
        # Something out of sight made it: a compiled activation, an autograd function or a backward hook.
        return None if producer.startswith(("Transpose", "Permute")) else self._latest.get(tensor.shape)

    def _output_coordinates(self, operation: Operation) -> list[np.ndarray | None]:
        name, source, output = operation.name, operation.inputs[0], operation.outputs[0]
        known = [coordinates for tensor in operation.inputs if (coordinates := self._coordinates(tensor)) is not None]
        first, unknown = self._coordinates(source), [None] * len(operation.outputs)
        if not known or name in _SCRAMBLING or len({len(coordinates) for coordinates in known}) > 1:
            return [*unknown]
        if name in _RESAMPLING:
            return [None if first is None else _resampled(first, operation)]
        if name in MOVING or name in RESHAPING or name == "fold":
            return self._rerun(operation, len(known[0])) or [*unknown]
        if name in MIXING or name in _ATTENDING:
            return [None if first is None else _mean(first, (-1,)), *unknown[1:]]
        if name in _REDUCING and len(operation.inputs) == 1:
            dims = operation.get(1, "dim")
            if first is None or dims is None or isinstance(dims, bool):
                return [*unknown]
            axes = tuple(np.atleast_1d(dims) % source.ndim + 1)
            return [_mean(first, axes) if output.ndim == source.ndim else _mean(first, axes).squeeze(axes)]
        return [_finest([coordinates for coordinates in known if _fits(coordinates, output.shape)]), *unknown[1:]]

    def _rerun(self, operation: Operation, count: int) -> list[np.ndarray | None]:
        """Apply an operation that moves numbers to each of the `count` coordinates."""
        name = operation.name
        unknown = torch.tensor(np.nan, dtype=torch.float64, device="cpu")

        def coordinate(axis: int, value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(coordinate(axis, item) for item in value)
            if not isinstance(value, Tensor):
                return unknown
            coordinates = self._coordinates(value)
            spread = (
                (unknown if coordinates is None else torch.from_numpy(coordinates[axis, ...]))
                .clone()
                .expand(value.shape)
            )
            return spread.contiguous() if name == "setitem" else spread

        def on_cpu(tensor: Tensor) -> Tensor:
            return tensor.detach().cpu()

        def moved(axis: int) -> list[Tensor]:
            source = operation.inputs[0]
            if name in RESHAPING:
                return [coordinate(axis, source).reshape(operation.outputs[0].shape)]
            if name == "pad":
                return [torch.nn.functional.pad(coordinate(axis, source), operation.get(1, "pad"), value=np.nan)]
            outputs = operation.rerun(partial(coordinate, axis), on_cpu)
            if name == "fold":  # it adds up what overlaps
                overlaps = operation.rerun(lambda data: torch.ones_like(coordinate(axis, data)), on_cpu)
                return [outputs[0] / overlaps[0]]
            return outputs

        try:
            return [_collapse(torch.stack(axes).numpy()) for axes in zip(*map(moved, range(count)), strict=True)]
        except (RuntimeError, TypeError, IndexError):  # arguments in an unusual form: the places are lost
            return []


def _fits(coordinates: np.ndarray, shape: torch.Size) -> bool:
    return coordinates.ndim == len(shape) + 1 and all(
        a in (1, b) for a, b in zip(coordinates.shape[1:], shape, strict=True)
    )


def _spans(side: np.ndarray) -> bool:
    """Whether these coordinates cover most of one side of the input."""
    if len(side) == 1:
        return bool(abs(side[0] - 0.5) <= _SLACK)
    return bool(np.ptp(side) * len(side) / (len(side) - 1) >= 1 - _SLACK)


def _mean(coordinates: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(coordinates, axes, keepdims=True) / np.isfinite(coordinates).sum(axes, keepdims=True)


def _collapse(coordinates: np.ndarray) -> np.ndarray:
    """Shorten to length one each axis along which the coordinates do not vary."""
    for axis in range(1, coordinates.ndim):
        if coordinates.shape[axis] > 1:
            low, high = (end.reduce(coordinates, axis, keepdims=True) for end in (np.fmin, np.fmax))
            coordinates = coordinates if (high - low > 10**-_DIGITS).any() else low
    return coordinates


def _finest(operands: list[np.ndarray]) -> np.ndarray | None:
    """The places of the operand that tells most of them apart; none if another, as fine, disagrees."""
    if len(operands) < 2:
        return next(iter(operands), None)
    counts = [
        len(np.unique(np.tensordot(np.pi ** np.arange(len(operand)), operand, 1).round(_DIGITS)))
        for operand in operands
    ]
    finest = [operand for operand, count in zip(operands, counts, strict=True) if count == max(counts)]
    centred = [operand - _mean(operand, tuple(range(1, operand.ndim))) for operand in finest]
    return None if any((np.abs(operand - centred[0]) > _SLACK).any() for operand in centred[1:]) else finest[0]


def _resampled(coordinates: np.ndarray, operation: Operation) -> np.ndarray | None:
    """The output is stretched over the input, less the padding that a window uses up."""
    name, old, new = operation.name, operation.inputs[0].shape, operation.outputs[0].shape
    convolves, sides = name in CONVOLUTIONS, len(new) - 2
    if convolves:
        reach = (np.array(operation.get(1, "weight").shape[2:]) - 1) * operation.get(5, "dilation", 1)
    else:
        reach = np.subtract(operation.get(1, "kernel_size"), 1) if name[:8] in ("avg_pool", "max_pool") else 0
    if sides < np.size(reach) or coordinates.ndim != len(new) + 1:  # there is no batch axis
        return None
    coordinates = _mean(coordinates, (2,)) if name.startswith(("conv", "pixel")) or sides < 1 else coordinates
    for axis, window in enumerate(np.broadcast_to(reach, sides), 2):
        if coordinates.shape[axis + 1] == 1:
            continue
        coordinates = np.moveaxis(coordinates, axis + 1, -1)
        real = np.isfinite(coordinates).reshape(-1, old[axis]).any(axis=0)
        if real.sum() < max(old[axis] - window, 2):
            return None
        coordinates, last = coordinates[..., real], real.sum() - 1
        grown = max(new[axis] - last - 1, 0) / 2 * convolves  # a causal network cuts this off again
        at = np.linspace(-grown, last + grown, new[axis]) if new[axis] > 1 else np.array([last / 2])
        below = np.clip(at.astype(int), 0, last - 1)
        coordinates = coordinates[..., below] + (at - below) * np.diff(coordinates)[..., below]
        coordinates = np.moveaxis(coordinates, -1, axis + 1)
    return coordinates
