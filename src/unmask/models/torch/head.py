"""What a torch module's last layer shows about its outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from unmask.core.model import Label, Output
from unmask.models.torch.randomness import Draws

_SQUASHING = ("sigmoid", "hardsigmoid", "clamp", "hardtanh")


def configured_output(module: torch.nn.Module) -> tuple[Output | None, tuple[Label, ...] | None]:
    """The kind of output and the labels that a Hugging Face or timm configuration states."""
    config = getattr(module, "config", None)
    classifies = any("Classification" in cls.__name__ for cls in type(module).__mro__)
    if classifies and (names := getattr(config, "id2label", None)):
        labels = tuple(names[i] for i in range(len(names))) if len(names) > 1 else None
        problem = getattr(config, "problem_type", None)
        if problem == "regression" or labels is None:
            return "raw", labels
        return "multi-label" if problem == "multi_label_classification" else "logits", labels
    classes = getattr(module, "pretrained_cfg", {}).get("num_classes", 0)
    return "logits" if classes > 1 and classes == getattr(module, "num_classes", None) else None, None


def score_position(module: torch.nn.Module, items: tuple[Any, ...]) -> int:
    """Which item of a tuple holds the scores: the first, unless that is what the last linear layer reads or gets."""
    layers = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    widths = [item.shape[-1] if isinstance(item, torch.Tensor) and item.ndim > 1 else None for item in items]
    if not layers or widths[0] == layers[-1].out_features or widths.count(layers[-1].out_features) != 1:
        return 0
    features = widths[0] in [layer.in_features for layer in layers[1:] or layers]
    return widths.index(layers[-1].out_features) if features else 0


def ends_in_sigmoid(predict: Callable[[Any], Any], batch: Any) -> bool:
    """Whether the outputs are what the last squashing operation of a pass gave."""
    with _LastSquash() as watcher:
        outputs = np.asarray(predict(batch), dtype=float)
    return watcher.result is not None and bool(np.isin(outputs, watcher.result.detach().cpu().double().numpy()).all())


class _LastSquash(Draws):
    result: torch.Tensor | None = None

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_dispatch__(operation, types, args, kwargs)
        if operation.__name__.partition(".")[0].rstrip("_") in _SQUASHING:
            self.result = result
        return result
