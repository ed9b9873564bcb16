"""Run a graph network on variants of graphs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError
from unmask.core.graph import Graph, Variants
from unmask.models.pyg.batching import GraphBatch, Signature, join
from unmask.models.torch.network import Network

_GATHERING = 3e4  # multiply-adds that take as long as moving one node or edge through one layer
_ONE_CALL = 1e8


def message_passing_layers(module: torch.nn.Module) -> list[Any]:
    return [layer for layer in module.modules() if hasattr(layer, "register_propagate_forward_pre_hook")]


class GraphRunner(Network):
    """`predict` takes Variants, and runs them as one graph where the model allows that."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__(module)
        self._signature = Signature(module.forward, self.name)
        #: Where the last graph lay, which is all that a function shows of its device.
        self._graph_device: torch.device | None = None

    @property
    def layers(self) -> list[Any]:
        return message_passing_layers(self.module)

    @property
    def device(self) -> torch.device:
        return self._graph_device or super().device

    @contextmanager
    def session(self) -> Iterator[None]:
        """A layer that caches its graph would ignore every deletion, so the replica's cache is dropped."""
        with super().session():
            for layer in self.layers:
                vars(layer).update({key: None for key in vars(layer) if key.startswith("_cached")})
                if "cached" in vars(layer):
                    layer.cached = False
            yield

    def _node_level_error(self) -> InputError:
        return InputError(f"{self.name} gives an answer for each node. Choose one with unmask.Node(data, index).")

    def _module_output(self, joined: GraphBatch, changed: dict[str, Any]) -> torch.Tensor:
        args, kwargs = self._signature.arguments(joined, joined.fields | changed)
        output = self.scores_in(self.call_module(*args, **kwargs))
        return output if isinstance(output, torch.Tensor) else torch.as_tensor(np.asarray(output, dtype=float))

    def run(self, joined: GraphBatch, changed: dict[str, Any]) -> torch.Tensor:
        """(graphs, outputs), with the `changed` fields in place of the batch's own."""
        output = self._module_output(joined, changed)
        if joined.focus is not None:
            if output.shape[:1] != (joined.size,) and joined.size > 1:
                raise ModelError(
                    f"{self.name} returned shape {tuple(output.shape)} for {joined.size:,} nodes, so it has no answer "
                    "for each node. To explain its answer for the graph, pass the Data itself."
                )
            return output.reshape(joined.size, -1)[joined.focus.to(output.device)]
        if joined.count == 1 and output.ndim > 1 and len(output) == joined.size > 1:
            raise self._node_level_error()
        if joined.count > 1 and output.shape[:1] != (joined.count,):
            raise ModelError(f"{self.name} returned shape {tuple(output.shape)} for {joined.count} graphs.")
        return output.reshape(joined.count, -1)

    def joined_batches(self, batches: Sequence[Variants]) -> list[GraphBatch]:
        if all(variants.graph.batched for variants in batches):
            return [join(batches, self.device)]
        return [join([variants[row : row + 1]], self.device) for variants in batches for row in range(len(variants))]

    def _selected(self, variants: Variants) -> torch.Tensor:
        selection = variants.graph.selection
        output = selection.answer(self.module, self.call_module, *selection.rebuild(variants))
        return torch.as_tensor(self.scores_in(output)).reshape(len(variants), -1)

    def forward(self, batch: Any) -> torch.Tensor:
        if batch.graph.selection:
            step = len(batch) if batch.graph.batched else 1
            return torch.cat([self._selected(batch[row : row + step]) for row in range(0, len(batch), step)])
        filled = batch.nodes.any(axis=1) | batch.graph.numbered_nodes
        rows = [self.run(joined, {}) for joined in self.joined_batches([batch[filled]])] if filled.any() else []
        if filled.all():
            return torch.cat(rows)
        outputs = torch.cat([self._empty(batch.graph), *rows])
        return outputs[torch.from_numpy(filled * filled.cumsum())]

    def _empty(self, graph: Graph) -> torch.Tensor:
        """The answer for a graph without nodes or, from a model that has none, for one node of zeros."""
        pair = Variants.whole(graph, 2)
        pair.nodes[0], pair.edges[0] = False, False
        try:  # pooling counts the graphs from the last node, so a whole one follows
            if (output := self.run(self.joined_batches([pair])[0], {})[:1]).isfinite().all() and output.numel():
                return output
        except (RuntimeError, ValueError, IndexError):
            pass
        pair.nodes[0, 0] = True
        lone = join([pair[:1]], self.device)
        return self.run(lone, {"x": torch.zeros_like(lone.fields["x"])} if "x" in lone.fields else {})

    def cost(self, batch: Any) -> float:
        graph = batch.graph
        moving = _GATHERING * max(graph.steps, 1) * (graph.size + graph.edges.shape[1])
        overhead = 0 if graph.batched else _ONE_CALL
        return float(self.weights() * graph.size + moving + overhead)
