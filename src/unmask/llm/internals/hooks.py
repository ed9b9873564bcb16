"""Temporary forward hooks that read or replace a model's activations.

`output_attentions` and `output_hidden_states` are never used: they leave hooks on the model for good.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from unmask.models.huggingface.causal_lm import LanguageModel


@dataclass(frozen=True)
class HookPoint:
    """A module's input or output."""

    module: Module
    is_input: bool = False


Cache = dict[HookPoint, Tensor]


@dataclass(frozen=True, eq=False)
class ModuleCall:
    """One call of a module. Its tensors are copies, as (positions, width)."""

    module: Module
    #: How many calls had ended when this one began, and its own place in that order.
    began: int
    ended: int
    input: Tensor | None
    output: Tensor | None
    #: The number of attention maps that it returned.
    heads: int

    def contains(self, other: "ModuleCall") -> bool:
        return self.began <= other.ended < self.ended


def _first_tensor(values: Any) -> Tensor | None:
    items = values if isinstance(values, tuple | list) else [values]
    return next((value for value in items if isinstance(value, Tensor) and value.is_floating_point()), None)


def attention_pattern(output: Any, tokens: int) -> Tensor | None:
    """The (batch, heads, tokens, tokens) attention weights that follow a module's main output."""
    others = output[1:] if isinstance(output, tuple | list) else ()
    return _first_tensor([item for item in others if isinstance(item, Tensor) and item.shape[2:] == (tokens, tokens)])


@contextmanager
def hooked(hooks: Iterable[tuple[HookPoint, Callable[[Tensor], Tensor | None]]]) -> Iterator[None]:
    """Call each hook on the activation at its point. A tensor that it returns replaces the activation."""
    with ExitStack() as stack:
        for point, hook in hooks:
            if point.is_input:
                stack.enter_context(point.module.register_forward_pre_hook(partial(_pre_hook, hook), with_kwargs=True))
            else:
                stack.enter_context(point.module.register_forward_hook(partial(_post_hook, hook)))
        yield


def _pre_hook(hook: Any, module: Module, args: Any, kwargs: dict[str, Any]) -> Any:
    values = _replace_first(hook, (*args, *kwargs.values()))
    return values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))


def _post_hook(hook: Any, module: Module, args: Any, output: Any) -> Any:
    return _replace_first(hook, output) if isinstance(output, tuple | list) else hook(output)


def _replace_first(hook: Any, values: Any) -> Any:
    old = _first_tensor(values)
    return values if (new := hook(old)) is None else type(values)(new if value is old else value for value in values)


def flatten_positions(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


@torch.no_grad()
def run_with_cache(model: LanguageModel, ids: Any, points: Iterable[HookPoint], last: int) -> tuple[Cache, Tensor]:
    """Return the activation at each point, and the logits, for the `last` positions."""
    cache: Cache = {}

    def keep(point: HookPoint, tensor: Tensor) -> None:
        cache[point] = flatten_positions(tensor)[-last:].clone()

    with hooked((point, partial(keep, point)) for point in dict.fromkeys(points)):
        return cache, model.run(ids[None], last).logits[0]


@torch.no_grad()
def trace_calls(model: LanguageModel, ids: Any) -> tuple[list[ModuleCall], Tensor]:
    """Every call of one pass, in the order in which they ended, and the last position's logits."""
    calls: list[ModuleCall] = []
    open_calls: list[tuple[int, Tensor | None]] = []

    def copy(values: Any) -> Tensor | None:
        tensor = _first_tensor(values)
        if tensor is None or not tensor.ndim or not tensor.numel():
            return None
        return flatten_positions(tensor).to("cpu", copy=True)

    def enter(module: Module, args: Any, kwargs: Any) -> None:
        open_calls.append((len(calls), copy((*args, *kwargs.values()))))

    def leave(module: Module, args: Any, output: Any) -> None:
        began, module_input = open_calls.pop()
        pattern = attention_pattern(output, len(ids))
        heads = 0 if pattern is None else pattern.shape[1]
        calls.append(ModuleCall(module, began, len(calls), module_input, copy(output), heads))

    with ExitStack() as hooks:
        for module in model.module.modules():
            hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(leave))
        return calls, model.run(ids[None]).logits[0, -1]


@contextmanager
def eager_attention(model: LanguageModel) -> Iterator[None]:
    """Fused attention never forms its weights. `set_attn_implementation` skips older families, so it is not used."""
    configs = [getattr(module, "config", None) for module in model.module.modules()]
    saved: list[Any] = [
        (config, config._attn_implementation) for config in configs if config and hasattr(config, "sub_configs")
    ]
    try:
        for config, _ in saved:
            config._attn_implementation_internal = "eager"
        yield
    finally:
        for config, implementation in saved:
            config._attn_implementation_internal = implementation
