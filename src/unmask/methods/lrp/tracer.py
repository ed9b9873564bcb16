"""Watch every torch function that a forward pass calls, and give it its rule."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from unmask.core.errors import InputError
from unmask.methods.lrp import layers, nonlinear, operations, recurrent
from unmask.methods.lrp.boundaries import DetachedBranches, InputNormalisation
from unmask.methods.lrp.custom_gradients import Role, depends_on_input, with_backward
from unmask.methods.lrp.rules import Rules
from unmask.methods.operation_hooks import (
    Call,
    Operation,
    is_relu_clamp,
    map_tensors,
    on_gradient,
    tensors_in,
    without_checkpointing,
)

_RENEWED = ("AsStridedBackward", "CopySlices")  # autograd's own, for views of a tensor that changed in place
_ROUNDING = 1e-3


class Tracer(TorchFunctionMode):
    """A torch function mode that gives each call its LRP rule.

    State is kept for each call, by its node in autograd's graph, so a module may run any number of times.
    """

    def __init__(self, rules: Rules, embedded: bool = False) -> None:
        super().__init__()
        self._rules, self._embedded = rules, embedded
        self._roles: dict[Any, Role] = {}
        self._layers: dict[Any, layers.Layer] = {}
        self._received, self._passed, self._traffic = (defaultdict[str, float](float) for _ in range(3))
        self._delivered: list[Tensor] = []
        #: After the backward pass, the relevance that each branch without gradients got.
        self.cut: list[float] = []
        #: After the backward pass, the relevance at the network's outputs.
        self.total = 0.0
        #: Nodes that no watched call made.
        self.unseen: list[str] = []

    @contextmanager
    def watching(self, x: Tensor) -> Iterator[None]:
        self._input, self._last, self._roles = x, x, {x.grad_fn: Role.INPUT}
        # What is added to embeddings stands for positions, not for the text.
        self._normalisation = None if self._embedded else InputNormalisation(x, self._delivered)
        self._detached = DetachedBranches(self.cut)
        try:
            with self:
                yield
            if depends_on_input(self._last):
                on_gradient(self._last, partial(self._record_total, self._last.detach().clone()))
        finally:  # the graph refers to this object, and must not be kept alive by it
            del self._input, self._last, self._normalisation, self._detached
            self._roles, self._layers = {}, {}

    def _record_total(self, outputs: Tensor, gradient: Tensor) -> None:
        self.total = float((outputs.cpu().double() * gradient.cpu()).nan_to_num().sum())

    def mark_as_signal(self, tensor: Tensor) -> Tensor:
        """Register a tensor whose rule was applied elsewhere, so that it is not reported as unseen."""
        with torch._C.DisableTorchFunction():  # or asking for its node would count as meeting it
            self._roles[tensor.grad_fn] = Role.SIGNAL
        return tensor

    def losses(self) -> dict[str, float]:
        """After the backward pass: the relevance that each operation without a rule got, less what it passed on."""
        lost = {name: self._received[name] - self._passed[name] for name in self._traffic}
        return {name: amount for name, amount in lost.items() if abs(amount) > _ROUNDING * self._traffic[name]}

    def delivered(self) -> np.ndarray | float:
        """After the backward pass: the relevance that reached the input by another way than its gradient."""
        return sum(relevance.float().cpu().numpy() for relevance in self._delivered)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with without_checkpointing():
            result = self._run(function, args, kwargs or {})
            if (operation := Operation.of(function, args, kwargs or {}, result)).outputs:
                self._detached.follow(operation)
                if self._normalisation and depends_on_input(operation.outputs[0]):
                    self._normalisation.follow(operation)
        return result

    def _run(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, inputs = getattr(function, "__name__", ""), []
        if not torch.is_grad_enabled() or name == "__set__":
            return function(*args, **kwargs)

        def collect(tensor: Tensor) -> Tensor:
            if tensor.grad_fn is not None:
                inputs.append(tensor)
            return tensor.detach() if tensor.grad_fn is None and tensor.requires_grad else tensor

        call = Call(name, function, args, kwargs).map(collect)
        if not inputs:
            return call()
        roles = [self._role(tensor) for tensor in inputs]
        in_place = call.kwargs.get("inplace") or (name.endswith("_") and not name.endswith("__"))
        call = replace(call, name=name if name.endswith("__") else name.removesuffix("_"))
        if call.name in operations.MOVING or call.name in operations.PLAIN or call.name in operations.RECTIFIERS:
            result, role = call(), roles[0] if len(set(roles)) == 1 else Role.SIGNAL
            if call.name in operations.RECTIFIERS:
                role = Role.ACTIVATED
            elif role is Role.INPUT and call.name not in operations.MOVING:
                role = Role.SIGNAL
        elif in_place:
            result, role = self._in_place(call, roles)
        else:
            result, role = self._apply(call, roles)
        for tensor in tensors_in(call.args[0] if name == "__setitem__" else result):
            if tensor.grad_fn is not None:
                self._last = tensor
                self._roles.setdefault(tensor.grad_fn, role)
                if tensor._base is not None and tensor._base.grad_fn is not None:
                    self._roles.setdefault(tensor._base.grad_fn, Role.SIGNAL)
        return result

    def _role(self, tensor: Tensor) -> Role:
        node: Any = tensor.grad_fn
        if node not in self._roles:
            self._roles[node] = Role.SIGNAL
            renewed = tensor._base is not None and tensor._base.grad_fn in self._roles
            if not (renewed or any(word in node.name() for word in _RENEWED)):
                node.register_prehook(partial(self._record_unseen, node.name()))
        return self._roles[node]

    def _record_unseen(self, name: str, gradients: Any) -> None:
        if name not in self.unseen:
            self.unseen.append(name)

    def _in_place(self, call: Call, roles: list[Role]) -> tuple[Tensor, Role]:
        """Work on a copy, and write the result back."""
        target, function = call.args[0], call.function

        def on_copy(first: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            return function(first.clone(), *args, **kwargs)

        copy = target.clone()  # the rule may keep it for the backward pass
        if depends_on_input(target):
            self._roles[copy.grad_fn] = self._role(target)
        result, role = self._apply(replace(call, function=on_copy).put(0, "input", copy), roles)
        return target.copy_(result), role

    def _apply(self, call: Call, roles: list[Role]) -> tuple[Any, Role]:
        name, rules, alone = call.name, self._rules, len(roles) == 1
        first_alone = alone and depends_on_input(call.get(0, "input"))
        if name in operations.LAYERS and alone and depends_on_input(call.get(*operations.LAYERS[name][0])):
            rules.has_conv2d |= name == "conv2d"
            call = self._stop_at_normalised_input(call, *operations.LAYERS[name][0])
            return self._layer(layers.Layer.of(call, *operations.LAYERS[name])), Role.SIGNAL
        if name in operations.SUMS:
            if alone:
                return call(), Role.GATE if roles[0] in (Role.GATE, Role.BOUNDED) else Role.SIGNAL
            blend = rules.blend("sum") if name in ("add", "sub") and len(call.args) == 2 else None
            return layers.sum_rule(call, blend) if blend else call(), Role.SIGNAL
        if name in operations.PRODUCTS:
            role = roles[0] if len(set(roles)) == 1 and roles[0] is not Role.INPUT and "mul" in name else Role.SIGNAL
            result = (
                call() if alone else nonlinear.product(call, operations.PRODUCTS[name], self._role, rules.holds_gates)
            )
            return result, role
        if name in ("div", "true_divide") and depends_on_input(call.get(0, "input")):
            divisor = map_tensors(Tensor.detach, call.get(1, "other"))
            return call.put(1, "other", divisor)(), Role.SIGNAL if roles[0] is Role.INPUT else roles[0]
        if name in operations.ACTIVATIONS:
            return nonlinear.activation(call), operations.ACTIVATIONS[name]
        if first_alone and is_relu_clamp(name, call):
            return nonlinear.activation(call), Role.GATE if roles[0] is Role.GATE else Role.ACTIVATED
        if first_alone and (
            name in operations.WITH_CONSTANTS or (name == "pow" and _positive(call.get(1, "exponent")))
        ):
            return nonlinear.activation(call), Role.SIGNAL if roles[0] is Role.INPUT else roles[0]
        if name in operations.NORMS and first_alone:
            return self._norm(call), Role.SIGNAL
        return self._apply_composite(call)

    def _apply_composite(self, call: Call) -> tuple[Any, Role]:
        """Operations that stand for several."""
        name, rules = call.name, self._rules
        if name == "softmax":
            return call(), Role.ATTENTION
        if name == "scaled_dot_product_attention":
            return nonlinear.attention(call, rules.holds_gates()), Role.SIGNAL
        if name == "grid_sample" and depends_on_input(call.get(0, "input")):  # where to look is a gate
            return call.put(1, "grid", call.get(1, "grid").detach())(), Role.SIGNAL
        if name == "glu":
            signal, gate = call.get(0, "input").chunk(2, call.get(1, "dim", -1))
            return with_backward(
                call.value(), lambda gradient: [gradient], signal * gate.detach().sigmoid()
            ), Role.SIGNAL
        if name.removesuffix("_cell") in operations.RECURRENT:
            run = recurrent.one_step if name.endswith("_cell") else recurrent.all_steps
            return run(self._stop_at_normalised_input(call, 0, "input"), rules.epsilon), Role.SIGNAL
        if name in operations.COMPOSITE:
            with self:
                return replace(call, function=_without_dispatch(call.function))(), Role.SIGNAL
        return self._without_rule(call), Role.GATE if name in operations.SCALING else Role.SIGNAL

    def _stop_at_normalised_input(self, call: Call, position: int, name: str) -> Call:
        """A weighted layer's call. If it reads the input as the model normalised it, relevance stops there."""
        if not self._normalisation or (read := self._normalisation.read(call.get(position, name))) is None:
            return call
        self._roles[read.grad_fn] = Role.SIGNAL
        self._rules.used["measured from"] = "zero after the model's own normalisation"
        return call.put(position, name, read)

    def _layer(self, layer: layers.Layer) -> Tensor:
        box = self._rules.box
        if box and self._role(layer.input) is Role.INPUT:
            if (layer.input < box[0] - 1e-5).any() or (layer.input > box[1] + 1e-5).any():
                raise InputError(f"The input has values outside LRP's box of {box[0]:g} to {box[1]:g}. Widen it.")
            self._rules.used["rule for the first layer"] = f"box from {box[0]:g} to {box[1]:g}"
            result = layers.box_rule(layer, *box, partial(self._deliver, layer.input, self._input))
        elif blend := self._rules.blend(layer.kind):
            result = layers.blend_rule(layer, blend)
        else:
            return layer.output
        self._layers[result.grad_fn] = layer
        return result

    def _deliver(self, moved: Tensor, x: Tensor, relevance: Tensor) -> None:
        self._delivered += torch.autograd.grad(moved, x, relevance, retain_graph=True)

    def _norm(self, call: Call) -> Tensor:
        if call.name not in ("batch_norm", "instance_norm") or call.get(5, "training", call.get(5, "use_input_stats")):
            return nonlinear.norm(call)
        layer = self._layers.get(call.get(0, "input").grad_fn) if call.name == "batch_norm" else None
        return call() if layer is None else self._layer(layer.folded(call))

    def _without_rule(self, call: Call) -> Any:
        """Leave the ordinary gradient, and count the relevance that goes in and out."""
        if not any(map(depends_on_input, tensors_in(result := call()))):
            return result

        def count(totals: Any, value: Tensor, gradient: Tensor | None) -> None:
            if gradient is not None:
                relevance = (value.conj() * gradient).real.nan_to_num().cpu().double()  # a spectrum is complex
                totals[call.name] += float(relevance.sum())
                self._traffic[call.name] += float(relevance.abs().sum()) / relevance.numel() ** 0.5

        def counted(totals: Any, tensor: Tensor) -> Tensor:
            if depends_on_input(tensor):
                on_gradient(tensor, partial(count, totals, tensor.detach().clone()))
            return tensor

        result = call.map(
            lambda tensor: counted(self._passed, tensor.clone()) if depends_on_input(tensor) else tensor
        )()
        for tensor in tensors_in(result):
            counted(self._received, tensor)
        return result


def _positive(exponent: Any) -> bool:
    return bool((torch.as_tensor(exponent) > 0).all())


def _without_dispatch(function: Any) -> Callable[..., Any]:
    """A copy of a torch function that skips `__torch_function__` itself, so that the calls inside it are traced."""
    names = function.__globals__ | {"has_torch_function": lambda tensors: False}
    return FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
