"""Read the checkpoints of TracIn, without running any file's code."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from unmask.core.errors import InputError, require

_STATE_KEYS = ("state_dict", "model_state_dict", "model")
_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")  # what DataParallel and torch.compile put before each name


def with_learning_rates(checkpoints: Any) -> list[tuple[Any, float]]:
    if not isinstance(checkpoints, list | tuple) or not checkpoints:
        raise InputError("checkpoints is a list of state dicts, modules or files, or of (checkpoint, learning rate).")
    pairs = [pair if isinstance(pair, tuple | list) else (pair, 1.0) for pair in checkpoints]
    if not all(len(pair) == 2 and isinstance(pair[1], int | float) and 0 < pair[1] < float("inf") for pair in pairs):
        raise InputError("A checkpoint's learning rate is a number above 0: (checkpoint, 0.001).")
    for source, _ in pairs:
        if isinstance(source, str | os.PathLike) and not Path(source).expanduser().exists():
            raise InputError(f"There is no checkpoint {str(source)!r}. Check the path.")
    return [(source, float(rate)) for source, rate in pairs]


def _read(path: Path) -> Any:
    files = sorted(path.glob("*model*.safetensors")) if path.is_dir() else [path]
    try:
        if path.is_dir() or path.suffix == ".safetensors":
            load = require("safetensors.torch", "torch").load_file
            return {name: tensor for file in files for name, tensor in load(file).items()}
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"The checkpoint {str(path)!r} is not a file of plain weights ({type(error).__name__}). Save it with "
            "torch.save(model.state_dict(), path), or as .safetensors."
        ) from error


def _adapter_names(module: torch.nn.Module) -> dict[str, str]:
    """The weights of a PEFT adapter, by the names in its files, which leave out the adapter's own."""
    adapter = getattr(module, "active_adapter", None)
    if not isinstance(adapter, str):
        return {}
    infix = re.compile(rf"(\.modules_to_save)?\.{re.escape(adapter)}(?=\.|$)")
    return {infix.sub("", name): name for name in module.state_dict() if infix.search(name)}


def load_checkpoint(module: torch.nn.Module, source: Any, position: int) -> None:
    state = _read(Path(source).expanduser()) if isinstance(source, str | os.PathLike) else source
    state = state.state_dict() if isinstance(state, torch.nn.Module) else state
    problem = "it is not a state dict"
    if isinstance(state, Mapping):
        state = next((state[key] for key in _STATE_KEYS if isinstance(state.get(key), Mapping)), state)
        known, adapted = module.state_dict().keys(), _adapter_names(module)
        state = {name if name in known else _PREFIXES.sub("", name): tensor for name, tensor in state.items()}
        adapter_only = any(name in adapted for name in state)  # the weights under an adapter are frozen, and not saved
        state = {adapted.get(name, name): tensor for name, tensor in state.items()}
        try:
            missing = module.load_state_dict(state, strict=False).missing_keys
            missing = [name for name in missing if not adapter_only or name in adapted.values()]
            current = module.state_dict()
            loaded = {current[name].data_ptr() for name in current if name in state}  # tied weights are saved once
            if not (lacking := [name for name in missing if current[name].data_ptr() not in loaded]):
                return
            problem = f"it lacks {lacking[0]!r}"
        except RuntimeError as error:
            problem = " ".join(str(error).split())[:200]
    raise InputError(
        f"Checkpoint {position} (counting from 0) does not fit the model: {problem}. Pass this model's own."
    )
