"""A network cut short at one of its layers, whose units are then its outputs."""

from contextlib import suppress
from copy import copy
from typing import Any

import torch

from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.models.function import Preprocessed, unwrap
from unmask.models.torch.network import Network

_UNITS_LAST = (torch.nn.Linear, torch.nn.RNNBase, torch.nn.MultiheadAttention)


def truncate_at(model: Model, layer: Any) -> tuple[Model, str]:
    """The model up to a layer, and that layer's name."""
    if isinstance(model, Preprocessed):
        truncated = copy(model)
        truncated.inner, name = truncate_at(model.inner, layer)
        truncated.output, truncated.labels = "raw", None
        return truncated, name
    if not isinstance(model, Network):
        raise ModelError(f"{model.name} has no layers. Pass the torch module itself.")
    last = model.layer(layer)
    return _TruncatedNetwork(model.module, last), next(
        name for name, other in model.module.named_modules() if other is last
    )


class _LayerReached(Exception):
    """Ends a forward pass."""


class _TruncatedNetwork(Network):
    """Each unit's mean over all positions, the first time that the layer runs."""

    def __init__(self, module: torch.nn.Module, layer: torch.nn.Module) -> None:
        super().__init__(module)
        self._source_layer, self.output, self.labels = layer, "raw", None

    @property
    def _layer(self) -> torch.nn.Module:
        return self.counterpart(self._source_layer)

    def forward(self, batch: Any) -> torch.Tensor:
        outputs = []

        def stop(layer: Any, arguments: Any, output: Any) -> None:
            outputs.append(unwrap(output))
            raise _LayerReached

        with self._layer.register_forward_hook(stop), suppress(_LayerReached):
            super().forward(batch)
        if not outputs or not isinstance(output := outputs[0], torch.Tensor) or output.ndim < 2:
            raise ModelError("That layer never runs, or gives no tensor of activations. Choose a layer inside it.")
        if self._units_last(output.shape):
            output = output.movedim(-1, 1)
        if output.ndim == 3 and len(output) != len(next(iter(batch.values())) if isinstance(batch, dict) else batch):
            output = output.transpose(0, 2)  # time came first
        return output.reshape(*output.shape[:2], -1).mean(dim=2)

    def _units_last(self, shape: torch.Size) -> bool:
        """Convolutions put their channels first; attention and recurrent layers put them last."""
        if isinstance(self._layer, _UNITS_LAST):
            return True
        if len(shape) == 3:
            convolves = any(isinstance(layer, torch.nn.Conv1d) for layer in self.module.modules())
            return not convolves or any(isinstance(layer, _UNITS_LAST) for layer in self._layer.modules())
        stated = getattr(self._layer, "out_channels", getattr(self._layer, "num_features", None))
        return len(shape) == 4 and stated is None and shape[1] == shape[2] != shape[3]
