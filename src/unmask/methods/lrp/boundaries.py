"""Where relevance leaves the ordinary path: at a model's own normalisation, and at a branch without gradients."""

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from unmask.methods.input_tracking import REARRANGING, REDUCING, InputTracker
from unmask.methods.lrp import operations
from unmask.methods.lrp.custom_gradients import depends_on_input, with_backward
from unmask.methods.operation_hooks import Operation, on_gradient

_SHIFTING = {"add", "sub", "subtract", "rsub", "radd"}
_SCALING = {"mul", "multiply", "rmul", "div", "divide", "true_divide", "neg", *operations.WITH_CONSTANTS}
_JOINING = _SHIFTING | {"cat", "concat", "concatenate", "stack"}


class InputNormalisation:
    """Follows the input through the steps that only move, scale and shift it.

    Gradient times input gives a black pixel nothing, although the first layer sees it as far from zero once the mean
    is taken off. So after a shift, relevance is read at that layer's input and carried back from there.
    """

    def __init__(self, x: Tensor, delivered: list[Tensor]) -> None:
        self._tracker, self._delivered = InputTracker(x), delivered
        self._shifted = WeakIdKeyDictionary()

    def follow(self, operation: Operation) -> None:
        tracker, name = self._tracker, operation.name
        known = [tensor for tensor in operation.inputs if tracker.shadow(tensor) is not None]
        if not known or not operation.outputs:
            return
        output, shifts = operation.outputs[0], name in _SHIFTING or name in operations.NORMS
        if name in REARRANGING:
            stays = name not in (*_JOINING, "setitem") or all(
                tracker.shadow(tensor) is not None or tensor is output
                for tensor in operation.inputs
                if depends_on_input(tensor)
            )
        elif name in REDUCING:  # over a picture's channels
            stays = output.ndim > 2 and output.shape[-2:] == known[0].shape[-2:]
        else:  # with constants, or with the input's own mean or spread
            whole = [
                tensor for tensor in operation.inputs if depends_on_input(tensor) and tensor.numel() == output.numel()
            ]
            stays = (shifts or name in _SCALING) and all(tracker.shadow(tensor) is not None for tensor in whole)
            stays = stays and (len(whole) == 1 or name == "add")
            shifts = shifts and len(whole) == 1
        if not stays:
            tracker.forget(operation)
            return
        tracker.follow(operation)
        if shifts or any(tensor in self._shifted for tensor in known):
            for tensor in operation.outputs:
                self._shifted[tensor] = True
                if tensor is known[0] and tensor._base is not None:  # a channel, shifted in place
                    self._shifted[tensor._base] = True

    def read(self, tensor: Tensor) -> Tensor | None:
        """A stand-in for a weighted layer's input that takes its relevance. None where the gradient does as well."""
        if (shadow := self._tracker.shadow(tensor)) is None or tensor not in self._shifted:
            return None
        value, tracker, delivered = tensor.detach().clone(), self._tracker, self._delivered

        def rule(gradient: Tensor) -> list[Tensor | None]:
            delivered.append(tracker.to_input(shadow, gradient * value))
            return [torch.zeros_like(gradient)]

        return with_backward(value, rule, tensor)


class DetachedBranches:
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
            if any(tensor.grad_fn is not None or tensor in self._cut for tensor in sources):
                self._cut.update((tensor, True) for tensor in operation.outputs if tensor.dtype != torch.bool)
        elif (
            self._cut and name in _JOINING and any(tensor in self._cut and tensor.grad_fn is None for tensor in inputs)
        ):
            part = operation.map(
                lambda tensor: tensor.clone() if tensor in self._cut else torch.zeros_like(tensor)
            ).value()
            lost = self._lost

            def count(gradient: Tensor) -> None:
                lost.append(float((gradient * part).nan_to_num().sum()))

            on_gradient(output, count)
