"""Where relevance leaves the ordinary path: at a model's own normalisation, and at a branch without gradients."""

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from unmask.methods.input_tracking import REARRANGING, REDUCING, Trail
from unmask.methods.lrp import operations
from unmask.methods.lrp.calls import Call, live, steer
from unmask.methods.operation_hooks import Operation, on_gradient

_SHIFTING = {"add", "sub", "subtract", "rsub", "radd"}
_SCALING = {"mul", "multiply", "rmul", "div", "divide", "true_divide", "neg", *operations.WITH_CONSTANTS}
_JOINING = _SHIFTING | {"cat", "concat", "concatenate", "stack"}


class Entrance:
    """Follows the input through the steps that only move, scale and shift it.

    Gradient times input gives a black pixel nothing, although the first layer sees it as far from zero once the mean
    is taken off. So after a shift, relevance is read at that layer's input and carried back from there.
    """

    def __init__(self, x: Tensor, delivered: list[Tensor]) -> None:
        self._trail, self._delivered = Trail(x), delivered
        self._shifted = WeakIdKeyDictionary()

    def follow(self, operation: Operation) -> None:
        trail, name = self._trail, operation.name
        known = [tensor for tensor in operation.inputs if trail.shadow(tensor) is not None]
        if not known or not operation.outputs:
            return
        output, shifts = operation.outputs[0], name in _SHIFTING or name in operations.NORMS
        if name in REARRANGING:
            stays = name not in (*_JOINING, "setitem") or all(
                trail.shadow(own) is not None or own is output for own in operation.inputs if live(own)
            )
        elif name in REDUCING:  # over a picture's channels
            stays = output.ndim > 2 and output.shape[-2:] == known[0].shape[-2:]
        else:  # with constants, or with the input's own mean or spread
            whole = [own for own in operation.inputs if live(own) and own.numel() == output.numel()]
            stays = (shifts or name in _SCALING) and all(trail.shadow(own) is not None for own in whole)
            stays = stays and (len(whole) == 1 or name == "add")
            shifts = shifts and len(whole) == 1
        if not stays:
            trail.leave(operation)
            return
        trail.follow(operation)
        if shifts or any(tensor in self._shifted for tensor in known):
            for tensor in operation.outputs:
                self._shifted[tensor] = True
                if tensor is known[0] and tensor._base is not None:  # a channel, shifted in place
                    self._shifted[tensor._base] = True

    def read(self, tensor: Tensor) -> Tensor | None:
        """A stand-in for a weighted layer's input that takes its relevance. None where the gradient does as well."""
        if (shadow := self._trail.shadow(tensor)) is None or tensor not in self._shifted:
            return None
        value, trail, delivered = tensor.detach().clone(), self._trail, self._delivered

        def rule(gradient: Tensor) -> list[Tensor | None]:
            delivered.append(trail.back(shadow, gradient * value))
            return [torch.zeros_like(gradient)]

        return steer(value, rule, tensor)


class Cuts:
    """Follows what is made from the input under no_grad, by a detach or as an index, and counts its relevance."""

    def __init__(self, lost: list[float]) -> None:
        self._cut, self._lost = WeakIdKeyDictionary(), lost

    def follow(self, operation: Operation) -> None:
        name = operation.name
        if not operation.outputs or not (inputs := operation.inputs):
            return
        if (output := operation.outputs[0]).grad_fn is None:
            if name.endswith("_like") or name.startswith("new"):
                return
            sources = inputs[:1] if name == "to" or name.endswith("_as") else inputs
            if any(own.grad_fn is not None or own in self._cut for own in sources):
                self._cut.update((own, True) for own in operation.outputs if own.dtype != torch.bool)
        elif self._cut and name in _JOINING and any(own in self._cut and own.grad_fn is None for own in inputs):
            call = Call(name, operation.function, operation.args, operation.kwargs)
            part = call.map(lambda own: own.clone() if own in self._cut else torch.zeros_like(own)).value()
            lost = self._lost

            def count(gradient: Tensor) -> None:
                lost.append(float((gradient * part).nan_to_num().sum()))

            on_gradient(output, count)
