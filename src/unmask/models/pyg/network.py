"""A torch module or a function that reads graphs, as it is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, combinations
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError
from unmask.core.graph import Graph, Passing, Variants
from unmask.core.model import Surface, call
from unmask.models.pyg.batching import Signature, Union, join, read
from unmask.models.pyg.message_passing import GraphSurface, MessagePassing
from unmask.models.pyg.numbering import find_numbering
from unmask.models.pyg.receptive_field import agree, neighbourhood
from unmask.models.torch.network import Network

_GATHERING = 3e4  # multiply-adds that take as long as moving one node or edge through one layer
_ONE_CALL = 1e8
_ALONE = 2**18  # nodes and edges of a graph that is a batch by itself
#: Layers that pass messages once for each relation or direction, and so reach one hop however often they do.
_SIDE_BY_SIDE = ("RGCNConv", "FiLMConv", "DirGNNConv")


def passing_layers(module: torch.nn.Module) -> list[Any]:
    return [own for own in module.modules() if hasattr(own, "register_propagate_forward_pre_hook")]


def reads_graphs(module: torch.nn.Module) -> bool:
    """One that holds its own graph, and takes only features, reads tensors."""
    names = Signature(module.forward, "").names
    holds_graph = len(names) == 1 and names[0] in ("x", "input", "inputs", "features")
    return "edge_index" in names or (bool(passing_layers(module)) and not holds_graph)


class _Holder(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


class GraphNetwork(Network):
    """`predict` takes Variants, and runs them as one graph where the model allows that."""

    reads_graphs = True
    has_rough_pass = False

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__(module)
        self._signature = Signature(module.forward, self.name)
        #: Where the last graph lay, which is all that a function shows of its device.
        self._place: torch.device | None = None

    @classmethod
    def of_function(cls, function: Callable[..., Any], name: str) -> "GraphNetwork":
        holder = _Holder(function)
        if isinstance(owner := getattr(function, "__self__", None), torch.nn.Module):
            holder.owner = owner
        own = cls(holder)
        own.name, own.differentiable = name, bool(own.layers)
        return own

    @property
    def layers(self) -> list[Any]:
        return passing_layers(self.module)

    @property
    def device(self) -> torch.device:
        return self._place or super().device

    @contextmanager
    def session(self) -> Iterator[None]:
        """A layer that caches its graph would ignore every deletion, so the replica's cache is dropped."""
        with super().session():
            for layer in self.layers:
                vars(layer).update({key: None for key in vars(layer) if key.startswith("_cached")})
                if "cached" in vars(layer):
                    layer.cached = False
            yield

    def read_graph(self, data: Any, node: int | None) -> Graph:
        if next(self._tensors(), None) is None:
            self._place = getattr(getattr(data, "edge_index", None), "device", None)
        graph = read(data, self.device, self.dtype)
        if node is not None and node >= graph.size:
            raise InputError(f"There is no node {node:,}: the graph has {graph.size:,}, numbered from 0.")
        try:
            return self._settle(replace(graph, notes=self._signature.missed(graph.edge_fields)), node)
        except ModelError:
            # Data sets come with attributes of edges that a model may have no weights for.
            optional = self._signature.optional(graph.edge_fields)
            for left in chain.from_iterable(combinations(optional, size + 1) for size in range(len(optional))):
                fields = {key: own for key, own in graph.edge_fields.items() if key not in left}
                note = f"{self.name} fails when it is given the graph's {' and '.join(left)}, so it ran without."
                with suppress(ModelError):
                    return self._settle(replace(graph, edge_fields=fields, notes=(note,)), node)
            raise

    def _settle(self, graph: Graph, node: int | None) -> Graph:
        if node is None:
            steps, _, alone = self._try(graph)
            return find_numbering(self._settle_batching(replace(graph, steps=steps), alone), self._ask)
        backwards = any(layer.flow == "target_to_source" for layer in self.layers)
        graph = neighbourhood(replace(graph, focus=node), self._ask, lambda own: self._try(own)[:2], backwards)
        return find_numbering(self._settle_batching(graph, self._ask(Variants.whole(graph))), self._ask)

    def _ask(self, variants: Variants) -> np.ndarray:
        return call(self, self.predict, variants)

    def _try(self, graph: Graph) -> tuple[int, int, np.ndarray]:
        """The rounds of message passing, how many hops they reach at most, and the outputs."""
        steps: list[None] = []
        starts: list[int] = []
        spared: list[int] = []

        def leave(*_: Any) -> None:
            spared.append(max(len(steps) - starts.pop() - 1, 0))

        with ExitStack() as stack:
            for layer in self.layers:
                stack.enter_context(layer.register_propagate_forward_pre_hook(lambda *_: steps.append(None)))
            for layer in self.module.modules():
                if type(layer).__name__ in _SIDE_BY_SIDE:
                    stack.enter_context(layer.register_forward_pre_hook(lambda *_: starts.append(len(steps))))
                    stack.enter_context(layer.register_forward_hook(leave))
            outputs = self._ask(Variants.whole(graph))
        return len(steps), len(steps) - sum(spared), outputs

    def _settle_batching(self, graph: Graph, alone: np.ndarray) -> Graph:
        """A model may pool or normalise over all that it is given. Then it gets one graph at a time."""
        if graph.size + graph.edges.shape[1] > _ALONE:
            return graph
        pair = Variants.whole(replace(graph, batched=True), 2)
        pair.nodes[0, 1::2] = False
        pair.nodes[0, graph.focus or 0] = True
        pair.edges[0] = pair.nodes[0][graph.edges].all(axis=0)
        try:
            together = self._ask(pair)
        except ModelError:
            together = None
        if together is not None and agree(alone, together[1:]):
            return pair.graph
        if graph.focus is None and alone.size == graph.size > 1:  # one number a node, or as many classes
            with torch.no_grad(), suppress(RuntimeError, ValueError, IndexError):
                if self._raw(union := join([pair], self.device), {}).shape == (union.size,):
                    together = alone
            if together is alone:
                raise self._about_nodes()
        return graph

    def _about_nodes(self) -> InputError:
        return InputError(f"{self.name} gives an answer for each node. Choose one with unmask.Node(data, index).")

    def _raw(self, union: Union, changed: dict[str, Any]) -> torch.Tensor:
        args, kwargs = self._signature.arguments(union, union.fields | changed)
        output = self.scores_in(self.call_module(*args, **kwargs))
        return output if isinstance(output, torch.Tensor) else torch.as_tensor(np.asarray(output, dtype=float))

    def run(self, union: Union, changed: dict[str, Any]) -> torch.Tensor:
        """(graphs, outputs), with the `changed` fields in place of the union's own."""
        output = self._raw(union, changed)
        if union.focus is not None:
            if output.shape[:1] != (union.size,) and union.size > 1:
                raise ModelError(
                    f"{self.name} returned shape {tuple(output.shape)} for {union.size:,} nodes, so it has no answer "
                    "for each node. To explain its answer for the graph, pass the Data itself."
                )
            return output.reshape(union.size, -1)[union.focus.to(output.device)]
        if union.count == 1 and output.ndim > 1 and len(output) == union.size > 1:
            raise self._about_nodes()
        if union.count > 1 and output.shape[:1] != (union.count,):
            raise ModelError(f"{self.name} returned shape {tuple(output.shape)} for {union.count} graphs.")
        return output.reshape(union.count, -1)

    def unions(self, batches: Sequence[Variants]) -> list[Union]:
        if all(own.graph.batched for own in batches):
            return [join(batches, self.device)]
        return [join([own[row : row + 1]], self.device) for own in batches for row in range(len(own))]

    def forward(self, batch: Any) -> torch.Tensor:
        filled = batch.nodes.any(axis=1) | batch.graph.numbered_nodes
        rows = [self.run(union, {}) for union in self.unions([batch[filled]])] if filled.any() else []
        if filled.all():
            return torch.cat(rows)
        outputs = torch.cat([self._empty(batch.graph), *rows])
        return outputs[torch.from_numpy(filled * filled.cumsum())]

    def _empty(self, graph: Graph) -> torch.Tensor:
        """The answer for a graph without nodes or, from a model that has none, for one node of zeros."""
        pair = Variants.whole(graph, 2)
        pair.nodes[0], pair.edges[0] = False, False
        try:  # pooling counts the graphs from the last node, so a whole one follows
            if (output := self.run(self.unions([pair])[0], {})[:1]).isfinite().all() and output.numel():
                return output
        except (RuntimeError, ValueError, IndexError):
            pass
        pair.nodes[0, 0] = True
        lone = join([pair[:1]], self.device)
        return self.run(lone, {"x": torch.zeros_like(lone.fields["x"])} if "x" in lone.fields else {})

    def cost(self, batch: Any) -> float:
        graph = batch.graph
        moving = _GATHERING * max(graph.steps, 1) * (graph.size + graph.edges.shape[1])
        return float(self.weights() * graph.size + moving + _ONE_CALL * (not graph.batched))

    def passing(self, batches: Sequence[Variants]) -> Passing:
        return MessagePassing(self, batches)

    def surface(self, batch: Any) -> Surface:
        return GraphSurface(self, batch)
