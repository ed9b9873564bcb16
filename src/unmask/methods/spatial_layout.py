"""Follow where each number of a feature map lies, while the network pools, reshapes, turns and joins its maps.

A shape does not tell: 64 channels by 64 steps looks the same transposed. So each tensor has coordinates, which run from
0 to 1 along each axis of its first convolution's input. They are (axes, *shape), with length one where they do not
vary, and NaN for padding and class tokens.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from unmask.methods.input_tracking import MIXING, MOVING, RESHAPING, RESIZING
from unmask.methods.operation_hooks import Operation, names, tensors_in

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
    """How a tensor is a map."""

    grid: tuple[int, ...]
    #: The tensor's axes along which the place changes. The others are channels.
    axes: tuple[int, ...]
    #: For each cell of the grid in turn, its position among those axes, flattened.
    order: np.ndarray

    def arranged(self, array: np.ndarray) -> np.ndarray:
        """(channels, *grid)."""
        moved = np.moveaxis(array, self.axes, range(-len(self.axes), 0))
        cells = moved.reshape(-1, math.prod(array.shape[axis] for axis in self.axes))
        return cells[:, self.order].reshape(-1, *self.grid)


class Places:
    def __init__(self) -> None:
        self._known = WeakIdKeyDictionary()
        self._latest: dict[torch.Size, np.ndarray | None] = {}

    def begin(self, operation: Operation) -> None:
        """A first convolution's input spans the whole."""
        shape, output = operation.inputs[0].shape, operation.outputs[0]
        sides = [np.linspace(0, 1, length) if length > 1 else [0.5] for length in shape[2:]]
        whole = np.array(np.meshgrid(*sides, indexing="ij"))[:, None, None]
        single = shape[0] == 1 and len(sides) == int(operation.name[4])
        self._note(output, _resampled(whole, operation) if single else None)

    def follow(self, operation: Operation) -> None:
        for output, places in zip(operation.outputs, self._after(operation), strict=False):
            self._note(output, places)

    def layout(self, tensor: Tensor) -> Layout | None:
        """None unless each cell of a grid over the whole input occurs once."""
        if (places := self._of(tensor)) is None:
            return None
        cells = places.reshape(len(places), -1).round(_DIGITS)
        real = np.flatnonzero(~np.isnan(cells).any(axis=0))
        sides, ranks = zip(*(np.unique(own[real], return_inverse=True) for own in cells), strict=True)
        grid = tuple(map(len, sides))
        if len(real) <= 1 or math.prod(grid) != len(real) or not all(map(_spans, sides)):
            return None
        numbers, first = np.unique(np.ravel_multi_index(ranks, grid), return_index=True)
        axes = tuple(axis for axis, length in enumerate(places.shape[1:]) if length > 1)
        return Layout(grid, axes, real[first]) if len(numbers) == len(real) else None

    def _note(self, tensor: Tensor, places: np.ndarray | None) -> None:
        fits = places is not None and _fits(places, tensor.shape)
        self._known[tensor] = self._latest[tensor.shape] = places if fits else None

    def _of(self, tensor: Tensor) -> np.ndarray | None:
        if tensor in self._known or "Backward" not in (maker := type(tensor.grad_fn).__name__):
            return self._known.get(tensor)
        # Something out of sight made it: a compiled activation, an autograd function or a backward hook.
        return None if maker.startswith(("Transpose", "Permute")) else self._latest.get(tensor.shape)

    def _after(self, operation: Operation) -> list[np.ndarray | None]:
        name, source, output = operation.name, operation.inputs[0], operation.outputs[0]
        known = [places for tensor in operation.inputs if (places := self._of(tensor)) is not None]
        first, unknown = self._of(source), [None] * len(operation.outputs)
        if not known or name in _SCRAMBLING or len({len(places) for places in known}) > 1:
            return [*unknown]
        if name in _RESAMPLING:
            return [None if first is None else _resampled(first, operation)]
        if name in MOVING or name in RESHAPING or name == "fold":
            return self._again(operation, len(known[0])) or [*unknown]
        if name in MIXING or name in _ATTENDING:
            return [None if first is None else _mean(first, (-1,)), *unknown[1:]]
        if name in _REDUCING and len(operation.inputs) == 1:
            dims = _argument(operation, 1, "dim")
            if first is None or dims is None or isinstance(dims, bool):
                return [*unknown]
            axes = tuple(np.atleast_1d(dims) % source.ndim + 1)
            return [_mean(first, axes) if output.ndim == source.ndim else _mean(first, axes).squeeze(axes)]
        return [_finest([places for places in known if _fits(places, output.shape)]), *unknown[1:]]

    def _again(self, operation: Operation, count: int) -> list[np.ndarray | None]:
        """Make the same move with each coordinate."""
        name, values = operation.name, [*operation.args, *operation.kwargs.values()]
        nowhere = torch.tensor(np.nan, dtype=torch.float64, device="cpu")

        def swapped(value: Any, axis: int | None) -> Any:
            if type(value) in (list, tuple):
                return type(value)(swapped(item, axis) for item in value)
            if axis is None:
                return value.detach().cpu() if isinstance(value, Tensor) else value
            if not isinstance(value, Tensor):
                return nowhere
            own = (nowhere if (places := self._of(value)) is None else torch.from_numpy(places[axis, ...])).clone()
            return own.expand(value.shape).contiguous() if name == "setitem" else own.expand(value.shape)

        def run(own: list[Any]) -> Any:
            given = len(operation.args)
            return operation.function(*own[:given], **dict(zip(operation.kwargs, own[given:], strict=True)))

        def moved(axis: int) -> list[Tensor]:
            own = [swapped(v, axis if i == 0 or (name, i) == ("setitem", 2) else None) for i, v in enumerate(values)]
            if name in RESHAPING:
                return [own[0].reshape(operation.outputs[0].shape)]
            if name == "pad":
                return [torch.nn.functional.pad(own[0], _argument(operation, 1, "pad"), value=np.nan)]
            result = run(own)
            if name == "fold":  # it adds up what overlaps
                result = result / run([torch.ones_like(own[0]), *own[1:]])
            return tensors_in(own[0] if name == "setitem" else result)

        try:
            return [_shrunk(torch.stack(own).numpy()) for own in zip(*map(moved, range(count)), strict=True)]
        except (RuntimeError, TypeError, IndexError):  # arguments in an unusual form: the places are lost
            return []


def _argument(operation: Operation, place: int, name: str, default: Any = None) -> Any:
    return operation.args[place] if place < len(operation.args) else operation.kwargs.get(name, default)


def _fits(places: np.ndarray, shape: torch.Size) -> bool:
    return places.ndim == len(shape) + 1 and all(a in (1, b) for a, b in zip(places.shape[1:], shape, strict=True))


def _spans(side: np.ndarray) -> bool:
    if len(side) == 1:
        return bool(abs(side[0] - 0.5) <= _SLACK)
    return bool(np.ptp(side) * len(side) / (len(side) - 1) >= 1 - _SLACK)


def _mean(places: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(places, axes, keepdims=True) / np.isfinite(places).sum(axes, keepdims=True)


def _shrunk(places: np.ndarray) -> np.ndarray:
    for axis in range(1, places.ndim):
        if places.shape[axis] > 1:
            low, high = (end.reduce(places, axis, keepdims=True) for end in (np.fmin, np.fmax))
            places = places if (high - low > 10**-_DIGITS).any() else low
    return places


def _finest(operands: list[np.ndarray]) -> np.ndarray | None:
    """The places of the operand that tells most of them apart; none if another, as fine, disagrees."""
    if len(operands) < 2:
        return next(iter(operands), None)
    counts = [len(np.unique(np.tensordot(np.pi ** np.arange(len(own)), own, 1).round(_DIGITS))) for own in operands]
    finest = [own for own, count in zip(operands, counts, strict=True) if count == max(counts)]
    centred = [own - _mean(own, tuple(range(1, own.ndim))) for own in finest]
    return None if any((np.abs(own - centred[0]) > _SLACK).any() for own in centred[1:]) else finest[0]


def _resampled(places: np.ndarray, operation: Operation) -> np.ndarray | None:
    """The output is stretched over the input, less the padding that a window uses up."""
    name, old, new = operation.name, operation.inputs[0].shape, operation.outputs[0].shape
    convolves, sides = name in CONVOLUTIONS, len(new) - 2
    if convolves:
        reach = (np.array(_argument(operation, 1, "weight").shape[2:]) - 1) * _argument(operation, 5, "dilation", 1)
    else:
        reach = np.subtract(_argument(operation, 1, "kernel_size"), 1) if name[:8] in ("avg_pool", "max_pool") else 0
    if sides < np.size(reach) or places.ndim != len(new) + 1:  # there is no batch axis
        return None
    places = _mean(places, (2,)) if name.startswith(("conv", "pixel")) or sides < 1 else places
    for axis, window in enumerate(np.broadcast_to(reach, sides), 2):
        if places.shape[axis + 1] == 1:
            continue
        places = np.moveaxis(places, axis + 1, -1)
        real = np.isfinite(places).reshape(-1, old[axis]).any(axis=0)
        if real.sum() < max(old[axis] - window, 2):
            return None
        places, last = places[..., real], real.sum() - 1
        grown = max(new[axis] - last - 1, 0) / 2 * convolves  # a causal network cuts this off again
        at = np.linspace(-grown, last + grown, new[axis]) if new[axis] > 1 else np.array([last / 2])
        below = np.clip(at.astype(int), 0, last - 1)
        places = places[..., below] + (at - below) * np.diff(places)[..., below]
        places = np.moveaxis(places, -1, axis + 1)
    return places
