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
from unmask.workflows.influence.examples import Batch, Examples
from unmask.workflows.influence.network.forward import Fed, Feeder
from unmask.workflows.influence.network.layer_gradients import Trace, is_traceable, pull, recording

_ELEMENTS = 2**25  # of traces and scores in one batch
_ALL = "all weights"

Puller = Callable[[torch.Tensor], Iterator[tuple[str, Trace]]]


def learning(module: torch.nn.Module, patterns: Any) -> dict[str, torch.nn.Parameter]:
    """The weights that count: those asked for, else those that are not frozen, else all."""
    every = dict(module.named_parameters())
    if patterns is None:
        return {name: own for name, own in every.items() if own.requires_grad} or every
    chosen: dict[str, torch.nn.Parameter] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := {name: own for name, own in every.items() if fnmatchcase(name, f"{pattern}.*")}):
            names = dict.fromkeys(name.rpartition(".")[0] for name in reversed(every))
            raise InputError(f"No layer with weights is called {listing([pattern])}. The last are {listing(names)}.")
        chosen |= found
    return chosen


class ExampleGradients:
    """`flat` joins all weights into one layer, of whatever kind they are. It is for small networks."""

    def __init__(self, feeder: Feeder, train: Examples, patterns: Any, batch_size: int | None, flat: bool) -> None:
        self.feeder, self._flat, self._copy = feeder, flat, False
        module = feeder.network.module
        weights = learning(module, patterns)
        counted = {id(own) for own in weights.values()}
        vocabulary = getattr(module, "get_output_embeddings", lambda: None)() if feeder.writes else None
        self.layers = {
            name: layer
            for name, layer in module.named_modules()
            if is_traceable(layer) and layer is not vocabulary and any(id(own) in counted for own in layer.parameters())
        }
        self.shapes, elements = self._probe(train)
        covered = {id(own) for name in self.shapes for own in self.layers[name].parameters()}
        self.total = sum(own.numel() for own in weights.values())
        self.covered = sum(own.numel() for own in weights.values() if id(own) in covered)
        if flat and covered != counted:  # embeddings, norms and recurrent layers need autograd, on a copy
            self.feeder, self._copy = feeder.on(Network(Replica(module).module.requires_grad_(False))), True
            self._weights = [
                own.requires_grad_() for n, own in self.feeder.network.module.named_parameters() if n in weights
            ]
            self.covered = self.total
        elif not self.shapes:
            raise ModelError(
                f"No gradient reaches a linear or convolutional layer of {feeder.model.name}. Pass the plain torch "
                "module, not a scripted or quantised one, or pick a few thousand of its weights with layers=."
            )
        self.batch_size = batch_size or int(np.clip(_ELEMENTS // (elements + flat * self.total), 1, 512))
        if self._copy or (self.batch_size > 1 and not self._separable(train)):
            self.batch_size = 1
        self._layout = self.shapes
        self.shapes = {_ALL: (1, 1, self.covered)} if flat else self.shapes

    def _probe(self, train: Examples) -> tuple[dict[str, tuple[int, int, int]], int]:
        """The layers that are reached, and the numbers that the longest of a few examples needs."""
        shapes, elements = {}, 1
        for batch, _ in zip(train.batches(1), range(4), strict=False):
            fed, puller = self._by_hooks(batch)
            own = 4 * fed.scores.numel()
            for name, trace in puller(torch.ones_like(fed.scores)):
                shapes[name] = trace.shape
                own += trace.inputs.numel() + 3 * trace.slopes.numel()
            elements = max(elements, own)
        return shapes, elements

    def _separable(self, train: Examples) -> bool:
        """Whether a batch gives each example the gradient that it has alone.

        Time-first layers, routing to experts, and padding that the model reads all break that.
        """

        def norms(batch: Batch) -> torch.Tensor:
            fed, puller = self._by_hooks(batch)
            slope = self.feeder.loss.slope(fed.scores.detach(), fed.targets)
            found = {name: trace.norms() for name, trace in puller(slope)}
            return torch.stack([found.get(name, slope.new_zeros(fed.size)) for name in self.shapes], 1)

        alone = torch.cat([norms(batch) for batch, _ in zip(train.batches(1), range(5), strict=False)])
        with suppress(RuntimeError, ModelError):
            slack = max(1e-2, 20 * torch.finfo(self.feeder.network.dtype or torch.float32).eps)
            return bool(((norms(train.first(5)) - alone).abs() <= slack * alone + 1e-6 * alone.max()).all())
        return False

    def _by_hooks(self, batch: Batch) -> tuple[Fed, Puller]:
        with torch.enable_grad(), recording(self.layers) as calls:
            fed = self.feeder(batch)
        return fed, partial(pull, self.layers, calls, fed.scores, size=fed.size)

    def run(self, batch: Batch) -> tuple[Fed, Puller]:
        """The scores, and a function from slopes in them to traces."""
        if not self._flat:
            return self._by_hooks(batch)
        if self._copy:
            with torch.enable_grad():
                fed = self.feeder(batch)
        else:
            fed, layered = self._by_hooks(batch)

        def joined(slope: torch.Tensor) -> Iterator[tuple[str, Trace]]:
            if self._copy:
                parts = torch.autograd.grad(fed.scores, self._weights, slope, retain_graph=True, materialize_grads=True)
                rows = [own.to_dense().reshape(1, -1).to(slope) for own in parts]
            else:
                found = {name: trace.gradients().flatten(1) for name, trace in layered(slope)}
                rows = [
                    found.get(name, slope.new_zeros(fed.size, int(np.prod(own)))) for name, own in self._layout.items()
                ]
            yield _ALL, Trace(torch.cat(rows, 1)[:, None, None], slope.new_ones(fed.size, 1, 1, 1))

        return fed, joined

    def over(self, examples: Examples, stage: str, most: int = 2**30) -> Iterator[tuple[slice, Fed, Puller]]:
        done = 0
        for batch in examples.batches(min(self.batch_size, most)):
            progress.report(stage, done, examples.size)
            fed, puller = self.run(batch)
            yield slice(done, done + fed.size), fed, puller
            done += fed.size
