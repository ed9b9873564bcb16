"""What a torch module's last layer shows about its outputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from unmask.core.model import Label, Output
from unmask.models.libraries import without_adapter
from unmask.models.torch.randomness import RandomnessInterceptor

_SQUASHING = ("sigmoid", "hardsigmoid", "log_sigmoid_forward", "reciprocal", "clamp", "hardtanh")
_LINEAR_OR_SOFTMAX = ("addmm", "mm", "mv", "addmv", "bmm", "linear", "convolution", "softmax", "log_softmax")


def configured_output(module: torch.nn.Module) -> tuple[Output | None, tuple[Label, ...] | None]:
    """The kind of output and the labels that a Hugging Face or timm configuration states."""
    config = getattr(module, "config", None)
    classifies = any(
        "Classification" in cls.__name__ for part in (module, without_adapter(module)) for cls in type(part).__mro__
    )
    if classifies and (names := getattr(config, "id2label", None)):
        labels = tuple(names[i] for i in range(len(names))) if len(names) > 1 else None
        problem = getattr(config, "problem_type", None)
        if problem == "regression" or labels is None:
            return "raw", labels
        return "multi-label" if problem == "multi_label_classification" else "logits", labels
    classes = getattr(module, "pretrained_cfg", {}).get("num_classes", 0)
    return "logits" if classes > 1 and classes == getattr(module, "num_classes", None) else None, None


def score_position(module: torch.nn.Module, items: tuple[Any, ...], classes: int | None) -> int | None:
    """Which item of a tuple holds the scores. It is the first, unless a linear layer maps its width to another's.

    Then it may hold features, and only the number of `classes` can tell. None if it does not.
    """
    widths = [item.shape[-1] if isinstance(item, torch.Tensor) and item.ndim > 1 else None for item in items]
    if classes is not None and classes in widths:
        return widths.index(classes)
    layers = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    next_widths = {layer.out_features for layer in layers[1:] or layers if layer.in_features == widths[0]}
    last_layer_fits = layers and layers[-1].out_features in widths[1:] and widths[0] != layers[-1].out_features
    return None if (next_widths - {widths[0]}) & set(widths[1:]) or (next_widths and last_layer_fits) else 0


def ends_in_sigmoid(predict: Callable[[Any], Any], batch: Any) -> bool:
    """Whether a sigmoid or a clamp lies between the last weights and the outputs."""
    with _SquashTracker() as tracker:
        predict(batch)
    return tracker.last_is_squashed


class _SquashTracker(RandomnessInterceptor):
    """Marks each tensor that comes from a weight layer, and whether it has been squashed since."""

    def __init__(self) -> None:
        super().__init__()
        self._squashed, self.last_is_squashed = WeakIdKeyDictionary(), False

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_dispatch__(operation, types, args, kwargs)
        name = operation.__name__.partition(".")[0].strip("_")
        marks = [self._squashed[leaf] for leaf in tree_leaves(args) if torch.is_tensor(leaf) and leaf in self._squashed]
        if marks or name in _LINEAR_OR_SOFTMAX:
            self.last_is_squashed = name not in _LINEAR_OR_SOFTMAX and (name in _SQUASHING or any(marks))
            for leaf in filter(torch.is_tensor, tree_leaves(result)):
                self._squashed[leaf] = self.last_is_squashed
        return result
