"""Put softplus in the place of a torch network's rectifiers, whether they are modules, functions or in place."""

from typing import Any

import torch
from torch.nn.functional import softplus
from torch.overrides import TorchFunctionMode

from unmask.methods.operation_hooks import stored


class _Rectifiers(TorchFunctionMode):
    """Also a Watch: called with a network's input, it gives the context in which to run the network."""

    #: How many rectifiers it has replaced.
    met = 0

    def __call__(self, points: Any) -> "_Rectifiers":
        return self

    def replace(self, z: torch.Tensor, leak: Any, cap: float | None) -> torch.Tensor:
        raise NotImplementedError

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with stored():
            return self._run(function, args, kwargs or {})

    def _run(self, function: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(function, "__name__", "")
        z: Any = args[0] if args else kwargs.get("input")
        shape = _shape(name.rstrip("_"), z, args[1:], kwargs) if getattr(z, "requires_grad", False) else None
        if shape is None:
            return function(*args, **kwargs)
        self.met += 1
        if name.endswith("_") or kwargs.get("inplace"):
            return z.copy_(self.replace(z.clone(), *shape))
        return self.replace(z.clone(), *shape)


def _shape(name: str, z: Any, rest: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, float | None] | None:
    """A rectifier's slope below zero, and where it levels off. None for any other operation."""

    def argument(position: int, keyword: str, default: Any = None) -> Any:
        return rest[position] if len(rest) > position else named.get(keyword, default)

    if name in ("relu", "relu6"):
        return 0, 6 if name == "relu6" else None
    if name == "leaky_relu":
        return argument(0, "negative_slope", 0.01), None
    if name == "prelu":
        return argument(0, "weight").reshape(-1, *[1] * (z.ndim - 2)), None
    if name == "hardtanh" and argument(0, "min_val") == 0:  # as nn.ReLU6 calls it
        return 0, argument(1, "max_val", 1.0)
    if name in ("clamp", "clip", "clamp_min") and argument(1, "max") is None:
        return (0, None) if isinstance(floor := argument(0, "min"), int | float) and floor == 0 else None
    return None


def _rectify(z: torch.Tensor, leak: Any, cap: float | None, ramp: Any) -> torch.Tensor:
    rising = ramp(z) if cap is None else ramp(z) - ramp(z - cap)
    return rising if isinstance(leak, int) and leak == 0 else leak * z + (1 - leak) * rising


class SoftplusRelu(_Rectifiers):
    """Each rectifier becomes ln(1 + exp(beta z)) / beta."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self._beta = beta

    def replace(self, z: torch.Tensor, leak: Any, cap: float | None) -> torch.Tensor:
        return _rectify(z, leak, cap, lambda own: softplus(own, self._beta))


class Curved(_Rectifiers):
    """Each rectifier keeps its value and its slope, and takes its second derivative from softplus.

    So the gradient is the real network's, and yet it can be differentiated. Softplus's beta is `sharpness` over the
    spread of the layer's own numbers, which suits layers of any scale.
    """

    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    def replace(self, z: torch.Tensor, leak: Any, cap: float | None) -> torch.Tensor:
        beta = self.sharpness / z.detach().std(correction=0).clamp(min=1e-6)
        return _rectify(z, leak, cap, lambda own: _Ramp.apply(own, beta))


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
