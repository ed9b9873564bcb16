"""Read and change what passes through a model's modules, and leave nothing behind.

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
class Site:
    """The tensor that enters a module, or the one that leaves it."""

    module: Module
    entering: bool = False


@dataclass(frozen=True, eq=False)
class Call:
    """One call of a module. Its tensors are copies, as (positions, width)."""

    module: Module
    #: How many calls had ended when this one began, and its own place in that order.
    began: int
    ended: int
    taken: Tensor | None
    given: Tensor | None
    #: The number of attention maps that it returned.
    heads: int

    def holds(self, other: "Call") -> bool:
        return self.began <= other.ended < self.ended


def first(values: Any) -> Tensor | None:
    listed = values if isinstance(values, tuple | list) else [values]
    return next((own for own in listed if isinstance(own, Tensor) and own.is_floating_point()), None)


def maps(output: Any, tokens: int) -> Tensor | None:
    """The (batch, heads, tokens, tokens) attention weights that follow a module's main output."""
    others = output[1:] if isinstance(output, tuple | list) else ()
    return first([own for own in others if isinstance(own, Tensor) and own.shape[2:] == (tokens, tokens)])


@contextmanager
def tapped(changes: Iterable[tuple[Site, Callable[[Tensor], Tensor | None]]]) -> Iterator[None]:
    """Pass each site's tensor to its function, which may return another to stand in for it."""
    with ExitStack() as hooks:
        for site, change in changes:
            if site.entering:
                hooks.enter_context(site.module.register_forward_pre_hook(partial(_enter, change), with_kwargs=True))
            else:
                hooks.enter_context(site.module.register_forward_hook(partial(_leave, change)))
        yield


def _enter(change: Any, module: Module, args: Any, named: dict[str, Any]) -> Any:
    values = _swap(change, (*args, *named.values()))
    return values[: len(args)], dict(zip(named, values[len(args) :], strict=True))


def _leave(change: Any, module: Module, args: Any, output: Any) -> Any:
    return _swap(change, output) if isinstance(output, tuple | list) else change(output)


def _swap(change: Any, values: Any) -> Any:
    old = first(values)
    return values if (new := change(old)) is None else type(values)(new if own is old else own for own in values)


def rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


@torch.no_grad()
def read(model: LanguageModel, ids: Any, sites: Iterable[Site], last: int) -> tuple[dict[Site, Tensor], Tensor]:
    """Each site's tensor and the model's logits, at the last few positions."""
    found: dict[Site, Tensor] = {}

    def keep(site: Site, tensor: Tensor) -> None:
        found[site] = rows(tensor)[-last:].clone()

    with tapped((site, partial(keep, site)) for site in dict.fromkeys(sites)):
        return found, model.run(ids[None], last).logits[0]


@torch.no_grad()
def trace(model: LanguageModel, ids: Any) -> tuple[list[Call], Tensor]:
    """Every call of one pass, in the order in which they ended, and the last position's logits."""
    calls: list[Call] = []
    begun: list[tuple[int, Tensor | None]] = []

    def copy(values: Any) -> Tensor | None:
        tensor = first(values)
        return None if tensor is None or not tensor.ndim or not tensor.numel() else rows(tensor).to("cpu", copy=True)

    def enter(module: Module, args: Any, named: Any) -> None:
        begun.append((len(calls), copy((*args, *named.values()))))

    def leave(module: Module, args: Any, output: Any) -> None:
        (began, taken), weights = begun.pop(), maps(output, len(ids))
        calls.append(Call(module, began, len(calls), taken, copy(output), 0 if weights is None else weights.shape[1]))

    with ExitStack() as hooks:
        for module in model.module.modules():
            hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(leave))
        return calls, model.run(ids[None]).logits[0, -1]


@contextmanager
def eager(model: LanguageModel) -> Iterator[None]:
    """Fused attention never forms its weights. `set_attn_implementation` skips older families, so it is not used."""
    configs = [getattr(module, "config", None) for module in model.module.modules()]
    saved: list[Any] = [(own, own._attn_implementation) for own in configs if own and hasattr(own, "sub_configs")]
    try:
        for config, _ in saved:
            config._attn_implementation_internal = "eager"
        yield
    finally:
        for config, kind in saved:
            config._attn_implementation_internal = kind
