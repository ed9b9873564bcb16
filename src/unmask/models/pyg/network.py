"""A torch module or a function that reads graphs, as it is."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, combinations
from typing import Any

import numpy as np
import torch

from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError
from unmask.core.graph import End, Graph, MessagePassing, Variants
from unmask.core.protocols import Differentiable, GraphModel
from unmask.models.pyg.batching import Signature, join, read
from unmask.models.pyg.message_passing import GraphFunction, HookedMessagePassing
from unmask.models.pyg.numbering import find_numbering
from unmask.models.pyg.receptive_field import neighbourhood, outputs_agree
from unmask.models.pyg.runner import GraphRunner, message_passing_layers
from unmask.models.pyg.selection import Selection, select

_MAX_BATCHED_SIZE = 2**18  # nodes and edges of a graph that is a batch by itself
#: Layers that pass messages once for each relation or direction, and so reach one hop however often they do.
_PARALLEL_LAYERS = ("RGCNConv", "FiLMConv", "DirGNNConv")


def reads_graphs(module: torch.nn.Module) -> bool:
    """Whether the module takes a graph. One that holds its own graph, and takes only features, does not."""
    names = Signature(module.forward, "").names
    holds_graph = len(names) == 1 and names[0] in ("x", "input", "inputs", "features")
    return "edge_index" in names or (bool(message_passing_layers(module)) and not holds_graph)


class _FunctionModule(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


class GraphNetwork(GraphRunner, GraphModel):
    """Finds out by trial which fields, batching and neighbourhood a graph needs."""

    input_kind = "graph"
    has_low_precision = False
    _graphs_tried = 0

    @classmethod
    def of_function(cls, function: Callable[..., Any], name: str) -> "GraphNetwork":
        module = _FunctionModule(function)
        if isinstance(owner := getattr(function, "__self__", None), torch.nn.Module):
            module.owner = owner
        network = cls(module)
        network.name, network.has_gradients = name, bool(network.layers)
        return network

    def convert_graph(self, data: Any) -> Graph:
        return read(data, self.device, self.dtype)

    def read_graph(self, data: Any, ends: tuple[End, ...]) -> Graph:
        before, node = self._graphs_tried, ends[0] if ends else None
        if hasattr(data, "node_types") or len(ends) > 1 or isinstance(node, tuple):
            graph = self._read_selection(select(data, ends))
        else:
            graph = self._read_by_trial(data, node)
        return replace(graph, calls=self._graphs_tried - before)

    def _read_selection(self, selection: Selection) -> Graph:
        """The neighbourhood, if the model answers it as it does the whole graph: with its own nodes, or else all."""
        whole = replace(selection, renumber=False).flat_graph()
        self._checked_predict(Variants.whole(whole))
        for graph in (selection.flat_graph(), whole) if selection.ends else ():
            with suppress(ModelError):
                piece = neighbourhood(graph, self._checked_predict, lambda _: (0, 0), False)
                if graph is whole:
                    return piece
                if not piece.notes:
                    return self._test_batching(piece, self._checked_predict(Variants.whole(piece)))
        return whole

    def _read_by_trial(self, data: Any, node: int | None) -> Graph:
        if next(self._tensors(), None) is None:
            self._graph_device = getattr(getattr(data, "edge_index", None), "device", None)
        graph = self.convert_graph(data)
        if node is not None and node >= graph.size:
            raise InputError(f"There is no node {node:,}: the graph has {graph.size:,}, numbered from 0.")
        try:
            return self._calibrate(replace(graph, notes=self._signature.missing_field_notes(graph.edge_fields)), node)
        except ModelError:
            # Data sets come with attributes of edges that a model may have no weights for.
            optional = self._signature.optional(graph.edge_fields)
            for dropped in chain.from_iterable(combinations(optional, size + 1) for size in range(len(optional))):
                fields = {key: field for key, field in graph.edge_fields.items() if key not in dropped}
                note = f"{self.name} fails when it is given the graph's {' and '.join(dropped)}, so it ran without."
                with suppress(ModelError):
                    return self._calibrate(replace(graph, edge_fields=fields, notes=(note,)), node)
            raise

    def _calibrate(self, graph: Graph, node: int | None) -> Graph:
        if node is None:
            steps, _, alone = self._count_steps(graph)
            return find_numbering(self._test_batching(replace(graph, steps=steps), alone), self._checked_predict)
        backwards = any(layer.flow == "target_to_source" for layer in self.layers)
        graph = neighbourhood(
            replace(graph, focus=node),
            self._checked_predict,
            lambda subgraph: self._count_steps(subgraph)[:2],
            backwards,
        )
        return find_numbering(
            self._test_batching(graph, self._checked_predict(Variants.whole(graph))), self._checked_predict
        )

    def _checked_predict(self, variants: Variants) -> np.ndarray:
        self._graphs_tried += len(variants.nodes)
        return call(self, self.predict, variants)

    def _count_steps(self, graph: Graph) -> tuple[int, int, np.ndarray]:
        """The rounds of message passing, how many hops they reach at most, and the outputs."""
        steps: list[None] = []
        starts: list[int] = []
        parallel_steps: list[int] = []

        def leave(*_: Any) -> None:
            parallel_steps.append(max(len(steps) - starts.pop() - 1, 0))

        with ExitStack() as stack:
            for layer in self.layers:
                stack.enter_context(layer.register_propagate_forward_pre_hook(lambda *_: steps.append(None)))
            for layer in self.module.modules():
                if type(layer).__name__ in _PARALLEL_LAYERS:
                    stack.enter_context(layer.register_forward_pre_hook(lambda *_: starts.append(len(steps))))
                    stack.enter_context(layer.register_forward_hook(leave))
            outputs = self._checked_predict(Variants.whole(graph))
        return len(steps), len(steps) - sum(parallel_steps), outputs

    def _test_batching(self, graph: Graph, alone: np.ndarray) -> Graph:
        """A model may pool or normalise over all that it is given. Then it gets one graph at a time."""
        if graph.size + graph.edges.shape[1] > _MAX_BATCHED_SIZE:
            return graph
        pair = Variants.whole(replace(graph, batched=True), 2)
        pair.nodes[0, 1::2] = False
        pair.nodes[0, graph.focus or 0] = True
        pair.edges[0] = pair.nodes[0][graph.edges].all(axis=0)
        try:
            together = self._checked_predict(pair)
        except ModelError:
            together = None
        if together is not None and outputs_agree(alone, together[1:]):
            return pair.graph
        if graph.focus is None and alone.size == graph.size > 1:  # one number a node, or as many classes
            per_node = False
            with torch.no_grad(), suppress(RuntimeError, ValueError, IndexError):
                joined = join([pair], self.device)
                per_node = self._module_output(joined, {}).shape == (joined.size,)
            if per_node:
                raise self._node_level_error()
        return graph

    def message_passing(self, batches: Sequence[Variants]) -> MessagePassing:
        self._require_flat(batches[0])
        return HookedMessagePassing(self, batches)

    def differentiable(self, batch: Any) -> Differentiable:
        self._require_flat(batch)
        return GraphFunction(self, batch)

    def _require_flat(self, variants: Variants) -> None:
        if variants.graph.selection:
            raise ModelError('Links and graphs with types of nodes have no gradients. Use a method such as "shapley".')
