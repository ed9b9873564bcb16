"""Follow where the input's numbers go while a network crops, pads, rotates, resizes and scales them.

Each tracked tensor has a shadow: an input of ones, after the same moves and none of the arithmetic. The shadow's
vector-Jacobian product then carries scores back to the input, whatever the arithmetic did to their size and sign.
"""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from unmask.methods.operation_hooks import Operation, map_tensors, names

#: They give the numbers a new shape, in the same order.
RESHAPING = names("view view_as reshape reshape_as flatten unflatten squeeze unsqueeze")
#: They move the numbers of their first argument, and are run again on its shadow.
MOVING = names(
    """get getitem setitem permute transpose t movedim moveaxis swapaxes swapdims expand expand_as broadcast_to repeat
    tile repeat_interleave split chunk unbind narrow select index_select gather flip fliplr flipud rot90 roll unfold
    pad cat concat concatenate stack pixel_shuffle pixel_unshuffle grid_sample"""
)
REDUCING = frozenset({"sum", "mean"})
RESIZING = frozenset(
    ["interpolate", *(f"{a}{b}_pool{n}d" for a in ("", "adaptive_") for b in ("avg", "max") for n in (1, 2, 3))]
)
_COPYING = names(
    """clone contiguous to type type_as float double half bfloat16 cpu cuda requires_grad dropout dropout1d dropout2d
    dropout3d alpha_dropout"""
)
#: They do no arithmetic but averaging.
REARRANGING = RESHAPING | MOVING | RESIZING | _COPYING
#: Beside those that torch calls pointwise, they leave each number in its place.
_ELEMENTWISE = names(
    """rsub radd rmul rdiv rtruediv true_divide divide multiply subtract where masked_fill prelu hardswish layer_norm
    rms_norm group_norm instance_norm batch_norm normalize"""
)
#: They mix the last axis, and keep the others.
MIXING = names("linear lstm gru rnn_tanh rnn_relu")


@cache
def _pointwise(name: str) -> bool:
    forms = getattr(torch.ops.aten, name, None) if name else None
    return any(torch.Tag.pointwise in getattr(forms, form).tags for form in getattr(forms, "overloads", list)())


class InputTracker:
    """Holds the shadow of each tensor that can be traced back to the input `x`."""

    def __init__(self, x: Tensor) -> None:
        self._ones = x.new_ones(x.shape, dtype=torch.promote_types(x.dtype, torch.float32)).requires_grad_()
        self._shadows = WeakIdKeyDictionary({x: self._ones})

    def shadow(self, tensor: Any) -> Tensor | None:
        """None for a tensor whose places cannot be traced to the input's."""
        return self._shadows.get(tensor) if isinstance(tensor, Tensor) else None

    def to_input(self, shadow: Tensor, scores: Tensor) -> Tensor:
        """Hand each score to the input's numbers that lie under it. Padding has none, and its scores are dropped."""
        shares = torch.where(shadow != 0, scores.to(shadow) / shadow.detach(), 0)
        return torch.autograd.grad(shadow, self._ones, shares, retain_graph=True)[0]

    def forget(self, operation: Operation) -> None:
        for output in operation.outputs:
            self._shadows.pop(output, None)

    def follow(self, operation: Operation) -> None:
        known = [shadow for tensor in operation.inputs if (shadow := self.shadow(tensor)) is not None]
        shadows = self._output_shadows(operation, known) if known else []
        self.forget(operation)
        for output, shadow in zip(operation.outputs, shadows, strict=False):
            if shadow.shape == output.shape and shadow.requires_grad:
                self._shadows[output] = shadow

    def _output_shadows(self, operation: Operation, known: list[Tensor]) -> list[Tensor]:
        name, shape, first = operation.name, operation.outputs[0].shape, self.shadow(operation.inputs[0])
        if name in MOVING or name in REDUCING:
            return self._rerun(operation)
        if name in RESHAPING:
            return [first.reshape(shape)] if first is not None and first.numel() == shape.numel() else []
        if name in RESIZING:
            fits = first is not None and first.ndim > 2 and first.shape[:2] == shape[:2]
            return [torch.nn.functional.interpolate(known[0], shape[2:], mode="area")] if fits else []
        if name in MIXING:
            fits = first is not None and first.ndim > 2 and first.shape[:-1] == shape[:-1]
            return [known[0].mean(-1, keepdim=True).expand(shape)] if fits else []
        if name in _COPYING:
            return [] if first is None else [first]
        if name in _ELEMENTWISE or _pointwise(name):
            # A smaller operand, such as the input's mean, says nothing of places.
            largest = max(tensor.numel() for tensor in operation.inputs)
            whole = {
                id(shadow): shadow for shadow in known if shadow.numel() == largest or shadow.shape[2:] == shape[2:]
            }
            spread = [shadow if shadow.shape == shape else shadow.expand(shape) for shadow in whole.values()]
            return [torch.stack(spread).mean(0)] if len(spread) > 1 else spread
        return []

    def _rerun(self, operation: Operation) -> list[Tensor]:
        def to_shadow(tensor: Tensor) -> Tensor:
            shadow = self.shadow(tensor)
            return self._ones.new_zeros(tensor.shape) if shadow is None else shadow.clone()

        def to_constant(tensor: Tensor) -> Tensor:
            return tensor.detach().to(self._ones.dtype) if tensor.is_floating_point() else tensor

        try:
            return operation.rerun(partial(map_tensors, to_shadow), to_constant)
        except (RuntimeError, TypeError, IndexError):  # arguments in an unusual form: tracking ends here
            return []
