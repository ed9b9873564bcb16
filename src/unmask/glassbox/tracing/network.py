"""The steps of a torch network: its forward pass is recorded, and then worked through again layer by layer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from unmask.core.answer import Answer
from unmask.glassbox.tracing import arithmetic
from unmask.glassbox.tracing.arithmetic import Untraceable
from unmask.glassbox.tracing.result import Layer
from unmask.report.steps import Step

_RESHAPING = "flatten view reshape squeeze unsqueeze contiguous clone to float double dropout alpha_dropout"
_ACTIVATIONS = (
    "relu relu6 leaky_relu prelu elu selu celu gelu silu mish tanh hardtanh sigmoid hardsigmoid hardswish softplus "
    "softsign softmax log_softmax log_sigmoid threshold sign abs exp clamp batch_norm layer_norm"
)
_DESCRIPTIONS = dict.fromkeys(_RESHAPING.split(), "") | {name: name for name in _ACTIVATIONS.split()}
_DESCRIPTIONS |= dict.fromkeys(("add", "sub"), "a shift") | dict.fromkeys(("mul", "div", "truediv"), "a scaling")


@dataclass(frozen=True)
class _Call:
    name: str
    function: Callable[..., Any]
    #: Of the first argument, which carries the input.
    shape: torch.Size
    dtype: torch.dtype
    rest: tuple[Any, ...]
    keywords: dict[str, Any]


class _Recorder(TorchFunctionMode):
    """Records each torch call that depends on the input, until they stop forming a single chain."""

    def __init__(self, start: torch.Tensor) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self.activations, self.problem = [start], ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        inputs = [
            tensor for tensor in _tensors([*args, *kwargs.values()]) if any(tensor is seen for seen in self.activations)
        ]
        if inputs and _tensors([result]) and not self.problem:
            name = getattr(func, "__name__", "").strip("_")
            if name != "linear" and name not in _DESCRIPTIONS:
                self.problem = f"it uses {name}, and a trace knows only dense layers and their activations"
            elif len(inputs) > 1 or not args or args[0] is not self.activations[-1]:
                self.problem = "its layers branch or skip, and a trace follows a single chain"
            else:
                self.calls.append(_Call(name, func, args[0].shape, args[0].dtype, tuple(args[1:]), kwargs))
                self.activations.append(result)
        return result


def _tensors(items: Any) -> list[torch.Tensor]:
    nested = [tensor for item in items if isinstance(item, list | tuple) for tensor in _tensors(item)]
    return nested + [item for item in items if isinstance(item, torch.Tensor)]


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy().copy()


def trace_network(model: Any, batch: Any, answer: Answer) -> dict[str, Any]:
    arithmetic.check_size(model.weights())
    start = model.tensor(batch).detach().clone()
    values = _to_numpy(start).ravel()
    with torch.no_grad():
        with _Recorder(start) as recorder:
            model.module(start)
        if recorder.problem or not any(call.name == "linear" for call in recorder.calls):
            raise Untraceable(recorder.problem or "no dense layer of it could be followed")
        layers = [Layer(tuple(arithmetic.input_names(batch, len(values))), values)]
        for call in recorder.calls:
            if call.name == "linear":
                layers.append(_dense(call, layers[-1].values))
                continue
            layer_input = torch.tensor(layers[-1].values, dtype=call.dtype, device=start.device).reshape(call.shape)
            after = _to_numpy(call.function(layer_input, *call.rest, **call.keywords)).ravel()
            if after.shape != layers[-1].values.shape:
                raise Untraceable(f"its {call.name} changes the number of neurons")
            if _DESCRIPTIONS[call.name]:
                activation = ", then ".join(filter(None, [layers[-1].activation, _DESCRIPTIONS[call.name]]))
                layers[-1] = replace(layers[-1], values=after, activation=activation)
    layers[-1] = replace(layers[-1], names=tuple(arithmetic.output_names(answer, len(layers[-1].names))))
    rounding = max(1e-4, 4 * torch.finfo(model.dtype or torch.float32).eps)
    error = arithmetic.verify(layers[-1].values, answer.outputs, rounding * arithmetic.rounding_scale(layers))
    first = Step("Prepare the input", f"It passes through {layers[0].activation}. The values below are the result.")
    steps = [first] if layers[0].activation else []
    steps += arithmetic.neuron_steps(tuple(layers))
    steps += arithmetic.decision_steps(answer, layers[-1].names)
    return {"form": "network", "steps": steps, "error": error, "layers": layers}


def _dense(call: _Call, before: np.ndarray) -> Layer:
    arguments = dict(zip(("weight", "bias"), call.rest, strict=False)) | call.keywords
    weights = np.atleast_2d(_to_numpy(arguments["weight"]))
    if weights.shape[1] != len(before):
        raise Untraceable("it applies a layer at several positions, as to a series")
    biases = np.zeros(len(weights)) if arguments.get("bias") is None else _to_numpy(arguments["bias"])
    epsilon = min(torch.finfo(call.dtype).eps, torch.finfo(torch.float32).eps)
    sums = arithmetic.add_up(weights, before, biases, epsilon)
    return Layer(tuple(arithmetic.numbered("neuron ", len(sums))), sums, weights, biases, sums)
