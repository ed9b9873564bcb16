"""Stream each example's gradients out of a network."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np
import torch

from unmask.core import progress
from unmask.core.errors import InputError, ModelError, listing
from unmask.models.torch.network import Network
from unmask.models.torch.replica import Replica
from unmask.workflows.influence.batches import Batch
from unmask.workflows.influence.examples import Examples
from unmask.workflows.influence.network.forward import ForwardPass, Outputs
from unmask.workflows.influence.network.layer_gradients import (
    LayerGradients,
    backward_by_layer,
    is_supported,
    recording,
)

_ELEMENTS = 2**25  # of gradients and scores in one batch
_ALL = "all weights"

Backward = Callable[[torch.Tensor], Iterator[tuple[str, LayerGradients]]]


def trainable_weights(module: torch.nn.Module, patterns: Any) -> dict[str, torch.nn.Parameter]:
    """The weights that count: those asked for, else those that are not frozen, else all."""
    weights = dict(module.named_parameters())
    if patterns is None:
        return {name: weight for name, weight in weights.items() if weight.requires_grad} or weights
    chosen: dict[str, torch.nn.Parameter] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (matches := {name: weight for name, weight in weights.items() if fnmatchcase(name, f"{pattern}.*")}):
            names = dict.fromkeys(name.rpartition(".")[0] for name in reversed(weights))
            raise InputError(f"No layer with weights is called {listing([pattern])}. The last are {listing(names)}.")
        chosen |= matches
    return chosen


class ExampleGradients:
    """`flat` joins all weights into one layer, of whatever kind they are. It is for small networks."""

    def __init__(
        self, forward: ForwardPass, train: Examples, patterns: Any, batch_size: int | None, flat: bool
    ) -> None:
        self.forward, self._flat, self._uses_autograd = forward, flat, False
        module = forward.network.module
        weights = trainable_weights(module, patterns)
        counted = {id(weight) for weight in weights.values()}
        vocabulary = getattr(module, "get_output_embeddings", lambda: None)() if forward.is_causal_lm else None
        self.layers = {
            name: layer
            for name, layer in module.named_modules()
            if is_supported(layer)
            and layer is not vocabulary
            and any(id(weight) in counted for weight in layer.parameters())
        }
        self.shapes, elements = self._probe(train)
        covered = {id(weight) for name in self.shapes for weight in self.layers[name].parameters()}
        self.total = sum(weight.numel() for weight in weights.values())
        self.covered = sum(weight.numel() for weight in weights.values() if id(weight) in covered)
        if flat and covered != counted:  # embeddings, norms and recurrent layers need autograd, on a copy
            self.forward, self._uses_autograd = forward.on(Network(Replica(module).module.requires_grad_(False))), True
            self._weights = [
                weight.requires_grad_() for n, weight in self.forward.network.module.named_parameters() if n in weights
            ]
            self.covered = self.total
        elif not self.shapes:
            raise ModelError(
                f"No gradient reaches a linear or convolutional layer of {forward.model.name}. Pass the plain torch "
                "module, not a scripted or quantised one, or pick a few thousand of its weights with layers=."
            )
        self.batch_size = batch_size or int(np.clip(_ELEMENTS // (elements + flat * self.total), 1, 512))
        if self._uses_autograd or (self.batch_size > 1 and not self._is_batch_independent(train)):
            self.batch_size = 1
        self._layout = self.shapes
        self.shapes = {_ALL: (1, 1, self.covered)} if flat else self.shapes

    def _probe(self, train: Examples) -> tuple[dict[str, tuple[int, int, int]], int]:
        """The layers that are reached, and the numbers that the longest of a few examples needs."""
        shapes, elements = {}, 1
        for batch, _ in zip(train.batches(1), range(4), strict=False):
            outputs, backward = self._by_hooks(batch)
            needed = 4 * outputs.scores.numel()
            for name, grads in backward(torch.ones_like(outputs.scores)):
                shapes[name] = grads.shape
                needed += grads.inputs.numel() + 3 * grads.deltas.numel()
            elements = max(elements, needed)
        return shapes, elements

    def _is_batch_independent(self, train: Examples) -> bool:
        """Whether a batch gives each example the gradient that it has alone.

        Time-first layers, routing to experts, and padding that the model reads all break that.
        """

        def norms(batch: Batch) -> torch.Tensor:
            outputs, backward = self._by_hooks(batch)
            score_gradient = self.forward.loss.gradient(outputs.scores.detach(), outputs.targets)
            by_layer = {name: grads.norms() for name, grads in backward(score_gradient)}
            return torch.stack([by_layer.get(name, score_gradient.new_zeros(outputs.size)) for name in self.shapes], 1)

        alone = torch.cat([norms(batch) for batch, _ in zip(train.batches(1), range(5), strict=False)])
        with suppress(RuntimeError, ModelError):
            slack = max(1e-2, 20 * torch.finfo(self.forward.network.dtype or torch.float32).eps)
            return bool(((norms(train.first(5)) - alone).abs() <= slack * alone + 1e-6 * alone.max()).all())
        return False

    def _by_hooks(self, batch: Batch) -> tuple[Outputs, Backward]:
        with torch.enable_grad(), recording(self.layers) as calls:
            outputs = self.forward(batch)
        return outputs, partial(backward_by_layer, self.layers, calls, outputs.scores, size=outputs.size)

    def run(self, batch: Batch) -> tuple[Outputs, Backward]:
        """The scores, and a function from a gradient in them to each layer's gradients."""
        if not self._flat:
            return self._by_hooks(batch)
        if self._uses_autograd:
            with torch.enable_grad():
                outputs = self.forward(batch)
        else:
            outputs, by_hooks = self._by_hooks(batch)

        def joined(score_gradient: torch.Tensor) -> Iterator[tuple[str, LayerGradients]]:
            if self._uses_autograd:
                parts = torch.autograd.grad(
                    outputs.scores, self._weights, score_gradient, retain_graph=True, materialize_grads=True
                )
                rows = [part.to_dense().reshape(1, -1).to(score_gradient) for part in parts]
            else:
                by_layer = {name: grads.gradients().flatten(1) for name, grads in by_hooks(score_gradient)}
                rows = [
                    by_layer.get(name, score_gradient.new_zeros(outputs.size, int(np.prod(shape))))
                    for name, shape in self._layout.items()
                ]
            yield (
                _ALL,
                LayerGradients(torch.cat(rows, 1)[:, None, None], score_gradient.new_ones(outputs.size, 1, 1, 1)),
            )

        return outputs, joined

    def over(self, examples: Examples, stage: str, max_batch: int = 2**30) -> Iterator[tuple[slice, Outputs, Backward]]:
        done = 0
        for batch in examples.batches(min(self.batch_size, max_batch)):
            progress.report(stage, done, examples.size)
            outputs, backward = self.run(batch)
            yield slice(done, done + outputs.size), outputs, backward
            done += outputs.size
