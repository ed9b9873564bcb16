"""A torch module without its wrappers, and ready to answer for a while."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import nn


def bare(module: nn.Module) -> nn.Module:
    """What DataParallel, its distributed form or torch.compile wraps. They hide its labels and its arguments."""
    while not (module._forward_hooks or module._forward_pre_hooks):
        if type(module) in (nn.DataParallel, nn.parallel.DistributedDataParallel):
            module = module.get_submodule("module")
        elif "_orig_mod" in module._modules.keys():  # noqa: SIM118 (a scripted module's is no dict)
            module = module.get_submodule("_orig_mod")
        else:
            break
    return module


@contextmanager
def evaluating(module: nn.Module, device: torch.device) -> Iterator[None]:
    """Eval mode, and afterwards everything as it was."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", message=".*nested tensors is in prototype")
        warnings.filterwarnings("ignore", message="None of the inputs have requires_grad=True")
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            # Each batch size would be compiled anew, and so would the rules that watch the operations.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if hasattr(module, "training"):  # a frozen TorchScript module has no mode
            stack.callback(_set_modes, [(own, own.training) for own in module.modules()])
            _set_modes([(module, False)])
        for own in module.modules():
            stack.callback(_restorer(own))
        yield


def _set_modes(modes: list[tuple[nn.Module, bool]]) -> None:
    for place, (module, mode) in enumerate(modes):
        if not place or module.training != mode:
            with suppress(NotImplementedError):  # an exported program has only the mode that it was exported in
                module.train(mode)  # some layers do more than set a flag: LoRA's merge their weights in eval
    for module, mode in modes:
        module.training = mode


def _holds_tensors(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or (type(value) is tuple and any(map(_holds_tensors, value)))


def _restorer(module: nn.Module) -> Callable[[], None]:
    """Undoes what a forward pass leaves on one layer: statistics, a hidden state, or a cache and its noted length."""
    buffers, attributes = dict(module._buffers.items()), dict(vars(module))
    values = [
        (own, own.detach().clone()) for own in buffers.values() if own is not None and own.layout == torch.strided
    ]

    def restore() -> None:
        now = vars(module)
        changed = [name for name, value in now.items() if name not in attributes or value is not attributes[name]]
        moved = [name for name, own in module._buffers.items() if own is not buffers.get(name)]
        held = [name for name in changed if _holds_tensors(now[name]) or _holds_tensors(attributes.get(name))]
        for name in moved:
            if name in buffers:
                module._buffers[name] = buffers[name]
            else:
                delattr(module, name)
        if moved or held:
            for name in held:
                del now[name]
            now.update(attributes)
        for buffer, saved in values:
            if not buffer.is_meta and not torch.equal(buffer, saved):
                buffer.data.copy_(saved)

    return restore
