"""Put softplus in the place of a torch network's rectifiers, whether they are modules, functions or in place."""

from typing import Any

import torch
from torch.nn.functional import softplus
from torch.overrides import TorchFunctionMode

from unmask.methods.operation_hooks import Call, is_relu_clamp, without_checkpointing


class _ReplaceRectifiers(TorchFunctionMode):
    """Also a ForwardContext: called with a network's input, it gives the context in which to run the network."""

    #: How many rectifiers it has replaced.
    met = 0

    def __call__(self, points: Any) -> "_ReplaceRectifiers":
        return self

    def replace(self, z: torch.Tensor, leak: Any, cap: float | None) -> torch.Tensor:
        raise NotImplementedError

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with without_checkpointing():
            return self._run(Call(getattr(function, "__name__", ""), function, args, kwargs or {}))

    def _run(self, call: Call) -> Any:
        z = call.get(0, "input")
        shape = _leak_and_cap(call) if getattr(z, "requires_grad", False) else None
        if shape is None:
            return call()
        self.met += 1
        replaced = self.replace(z.clone(), *shape)
        return z.copy_(replaced) if call.name.endswith("_") or call.kwargs.get("inplace") else replaced


def _leak_and_cap(call: Call) -> tuple[Any, float | None] | None:
    """A rectifier's slope below zero, and where it levels off. None for any other operation."""
    name = call.name.rstrip("_")
    if name in ("relu", "relu6"):
        return 0, 6 if name == "relu6" else None
    if name == "leaky_relu":
        return call.get(1, "negative_slope", 0.01), None
    if name == "prelu":
        return call.get(1, "weight").reshape(-1, *[1] * (call.get(0, "input").ndim - 2)), None
    if name == "hardtanh" and call.get(1, "min_val") == 0:  # as nn.ReLU6 calls it
        return 0, call.get(2, "max_val", 1.0)
    return (0, None) if is_relu_clamp(name, call) else None


def _rectify(z: torch.Tensor, leak: Any, cap: float | None, ramp: Any) -> torch.Tensor:
    rising = ramp(z) if cap is None else ramp(z) - ramp(z - cap)
    return rising if isinstance(leak, int) and leak == 0 else leak * z + (1 - leak) * rising


class SoftplusRelu(_ReplaceRectifiers):
    """Each rectifier becomes ln(1 + exp(beta z)) / beta."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self._beta = beta

    def replace(self, z: torch.Tensor, leak: Any, cap: float | None) -> torch.Tensor:
        return _rectify(z, leak, cap, lambda x: softplus(x, self._beta))


class Curved(_ReplaceRectifiers):
    """Each rectifier keeps its value and its slope, and takes its second derivative from softplus.

    So the gradient is the real network's, and yet it can be differentiated. Softplus's beta is `sharpness` over the
    spread of the layer's own numbers, which suits layers of any scale.
    """

    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    def replace(self, z: torch.Tensor, leak: Any, cap: float | None) -> torch.Tensor:
        beta = self.sharpness / z.detach().std(correction=0).clamp(min=1e-6)
        return _rectify(z, leak, cap, lambda x: _Ramp.apply(x, beta))


class _Ramp(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, z: torch.Tensor, beta: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(z, beta)
        return z.relu()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient * _Step.apply(*context.saved_tensors), None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, z: torch.Tensor, beta: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(z, beta)
        return z.sign().relu_()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        z, beta = context.saved_tensors
        rise = (beta * z).sigmoid_()
        return (1 - rise).mul_(rise).mul_(beta).mul_(gradient), None
