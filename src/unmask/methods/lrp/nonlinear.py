"""Rules for activations, norms, products and attention (Ali et al. 2022; Achtibat et al. 2024)."""

from collections.abc import Callable

import torch
from torch import Tensor

from unmask.methods.lrp.custom_gradients import (
    Role,
    depends_on_input,
    safe_divide,
    scale_gradient,
    with_backward,
    with_gradient_of,
)
from unmask.methods.operation_hooks import Call

_NEAR_ZERO = 1e-3


def activation(call: Call) -> Tensor:
    """Relevance passes unchanged. What the function gives for zero is a bias, and stays behind."""
    x, value = call.get(0, "input"), call.value()
    point, result = x.detach(), value
    if (at_zero := call.put(0, "input", x.new_zeros(())).value()).any():
        point = torch.where(point.abs() < _NEAR_ZERO, _NEAR_ZERO, point.to(torch.promote_types(x.dtype, torch.float32)))
        result, at_zero = (call.put(0, "input", argument).value() for argument in (point, point.new_zeros(())))
        result -= at_zero
    slope = safe_divide(result, point).to(value.dtype)
    return with_backward(value, lambda gradient: [gradient * slope], x)


def _standardised(x: Tensor, dims: tuple[int, ...], eps: float, centre: bool = True) -> Tensor:
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    x = x - x.mean(dims, keepdim=True) if centre else x
    return x * (x.detach().square().mean(dims, keepdim=True) + eps).rsqrt()


def norm(call: Call) -> Tensor:
    """The divisor counts as a constant, which leaves a linear map."""
    x, value = call.get(0, "input"), call.value()
    trailing, by_channel = tuple(range(2, x.ndim)), (-1, *[1] * (x.ndim - 2))
    if call.name == "normalize":
        length = x.detach().norm(call.get(1, "p", 2.0), call.get(2, "dim", 1), keepdim=True)
        plain, weight = x / length.clamp(min=call.get(3, "eps", 1e-12)), None
    elif call.name == "local_response_norm":
        plain, weight = x, safe_divide(value, x.detach())
    elif call.name in ("layer_norm", "rms_norm"):
        shape, centre = call.get(1, "normalized_shape"), call.name == "layer_norm"
        eps = call.get(4, "eps", 1e-5) if centre else call.get(3, "eps") or torch.finfo(x.dtype).eps
        dims = tuple(range(-1 if isinstance(shape, int) else -len(shape), 0))
        plain, weight = _standardised(x, dims, eps, centre), call.get(2, "weight")
    else:
        if call.name == "group_norm":
            groups = x.reshape(len(x), call.get(1, "num_groups"), -1)
            plain, weight = _standardised(groups, (2,), call.get(4, "eps", 1e-5)).view(x.shape), call.get(2, "weight")
        else:  # an instance or batch norm that measures its own input
            dims = trailing if call.name == "instance_norm" else (0, *trailing)
            plain, weight = _standardised(x, dims, call.get(7, "eps", 1e-5)), call.get(3, "weight")
        weight = None if weight is None else weight.view(by_channel)
    return with_gradient_of(value, (plain if weight is None else plain * weight).to(value.dtype))


def product(call: Call, skip: int, role_of: Callable[[Tensor], Role], holds_gates: Callable[[], bool]) -> Tensor:
    """A gate takes no relevance, and signals share it equally. The first `skip` arguments are added, not multiplied."""
    added, factors = call.args[:skip], Call(call.name, call.function, call.args[skip:], call.kwargs)
    roles: list[Role] = []
    factors.map(lambda tensor: roles.append(role_of(tensor)) if depends_on_input(tensor) else None)
    held = {Role.GATE}
    if Role.ATTENTION in roles and holds_gates():
        held.add(Role.ATTENTION)
    elif Role.ACTIVATED in roles and call.name == "mul" and Role.GATE not in roles and holds_gates():
        held.add(Role.ACTIVATED)
    if not (signals := sum(role not in held for role in roles)):
        held, signals = set(), len(roles)

    def prepared(tensor: Tensor) -> Tensor:
        if not depends_on_input(tensor) or role_of(tensor) in held:
            return tensor.detach()
        return tensor if signals == 1 else scale_gradient(tensor, 1 / signals)

    factors = factors.map(prepared)
    return call.function(*added, *factors.args, **factors.kwargs)


def attention(call: Call, holds_gates: bool) -> Tensor:
    """Fused attention: the same shares as the two products that it stands for."""
    shares = {"query": 0.25, "key": 0.25, "value": 0.5, "attn_mask": 0.5}
    for place, (name, share) in enumerate(shares.items()):
        if depends_on_input(tensor := call.get(place, name)) and not (holds_gates and name == "value"):
            call = call.put(place, name, tensor.detach() if holds_gates else scale_gradient(tensor, share))
    return call()
