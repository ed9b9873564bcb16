"""A graph network's gradients: in its nodes' features, and in the strength of its edges. Only hooks are used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.errors import ModelError
from unmask.core.graph import Step, Variants
from unmask.models.pyg.batching import GraphBatch, join
from unmask.models.pyg.runner import GraphRunner
from unmask.models.torch.differentiable import InputFunction
from unmask.models.torch.hooks import forward_hooks

_NO_EDGES = 'Use a method that deletes edges, such as "shapley".'
_ATTENTION_LAYERS = ("GATConv", "GATv2Conv")
#: Layers that add loops and then normalise by the weighted degree, and the arguments of their forward.
_WEIGHTED_LAYERS: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("GCNConv", "SGConv", "SSGConv", "APPNP", "MixHopConv"), ("x", "edge_index", "edge_weight")
)
_WEIGHTED_LAYERS["GCN2Conv"] = "x", "x_0", "edge_index", "edge_weight"


def _takes_weights(layer: Any) -> bool:
    plain = getattr(layer, "normalize", True) and not getattr(layer, "improved", False)
    return type(layer).__name__ in _WEIGHTED_LAYERS and layer.add_self_loops and plain


def _renormalised(strengths: Tensor, weights: Tensor | None, receivers: Tensor, size: int) -> Tensor:
    """Message factors that renormalise a weighted mean: what one message loses, the others gain."""
    strengths = strengths[:, None]  # (messages, 1); the weights are (messages, heads)
    weights = torch.ones_like(strengths) if weights is None else weights.clamp(min=1e-9)
    none = strengths.new_ones(size, 1).scatter_reduce(0, receivers[:, None], 1 - strengths, "prod")
    whole, left = (
        terms.new_zeros(size, terms.shape[1]).index_add(0, receivers, terms) for terms in (weights, weights * strengths)
    )
    return strengths * ((1 - none) * whole / (left + 1e-15)).index_select(0, receivers)


class HookedMessagePassing:
    """Implements core.graph.MessagePassing."""

    def __init__(self, network: GraphRunner, batches: Sequence[Variants]) -> None:
        self._network, self._first = network, batches[0][:1]
        self._joined = network.joined_batches(batches)
        self.layers = network.layers
        self.convolutions = [layer for layer in self.layers if type(layer).__name__ == "GCNConv"]
        kinds = torch.nn.Embedding | torch.nn.EmbeddingBag
        self._tables = [layer for layer in network.module.modules() if isinstance(layer, kinds)]
        self._matched: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def _hooked_lookups(self, change: Callable[[int, Tensor], Tensor | None]) -> AbstractContextManager[None]:
        """Pass each embedding look-up, with its order in the forward pass, through `change`."""
        orders = count()
        return forward_hooks(self._tables, lambda _, __, rows: change(next(orders), rows))

    def _lookups(self, joined: GraphBatch) -> dict[int, Tensor]:
        lookups: dict[int, Tensor] = {}
        if self._tables:
            with torch.no_grad(), self._hooked_lookups(lambda order, rows: lookups.update({order: rows.clone()})):
                self._network.run(joined, {})
        return lookups

    @cached_property
    def _sources(self) -> list[dict[Any, Tensor]]:
        """For each batch, the tensors with a row a node that the network starts from: by field, or look-up order."""
        edgeless = self._first[[0]]
        edgeless.edges[:] = False  # so that no look-up for the edges has as many rows
        lookups = self._lookups(join([edgeless], self._network.device))
        node_lookups = [order for order, rows in lookups.items() if rows.ndim > 1 and len(rows) == edgeless.graph.size]
        sources: list[dict[Any, Tensor]] = []
        for joined in self._joined:
            x = joined.fields.get("x")
            sources.append({"x": x} if x is not None and x.is_floating_point() else {})
            sources[-1] |= {order: rows for order, rows in self._lookups(joined).items() if order in node_lookups}
        if not sources[0]:
            raise ModelError(
                "The graph has no float features in x, and no nn.Embedding looks its nodes up, so there is nothing "
                'to take a gradient in. Use a method such as "shapley".'
            )
        return sources

    @property
    def features(self) -> Tensor:
        return torch.cat(
            [torch.cat([field.reshape(len(field), -1) for field in sources.values()], 1) for sources in self._sources]
        )

    def __call__(self, features: Tensor | None = None, strengths: Tensor | None = None, mute: bool = False) -> Tensor:
        outputs, node, edge = [], 0, 0
        for place, joined in enumerate(self._joined):
            edges = joined.fields["edge_index"].shape[1]
            given: dict[Any, Tensor] = {}
            with ExitStack() as stack:
                if features is not None:
                    sources = self._sources[place]
                    columns = features[node : node + joined.size].split(
                        [source[0].numel() for source in sources.values()], 1
                    )
                    for (key, like), values in zip(sources.items(), columns, strict=True):
                        given[key] = values.reshape(like.shape).clone()
                    stack.enter_context(self._hooked_lookups(given.get))
                if strengths is not None and edges:
                    stack.enter_context(self._scaled_edges(place, strengths[edge : edge + edges], mute))
                x = given.get("x", joined.fields["x"].clone() if "x" in joined.fields else None)
                outputs.append(self._network.run(joined, {} if x is None else {"x": x}))
            node, edge = node + joined.size, edge + edges
        return torch.cat(outputs)

    @contextmanager
    def messages(self, change: Callable[[Step, Tensor], Tensor]) -> Iterator[None]:
        running: dict[Any, Any] = {}

        def before(layer: Any, inputs: tuple[Any, ...]) -> None:
            edges = inputs[0]
            if not isinstance(edges, Tensor) or edges.layout != torch.strided or layer.decomposed_layers > 1:
                raise ModelError(f"{type(layer).__name__} does not send a message along each edge here. {_NO_EDGES}")
            running[layer] = edges.flip(0) if layer.flow == "target_to_source" else edges

        def after(layer: Any, inputs: Any, sent: Tensor) -> Tensor:
            attention = inputs[0].get("alpha") if type(layer).__name__ in _ATTENTION_LAYERS else None
            if type(layer).__name__ == "TransformerConv":
                attention = getattr(layer, "_alpha", None)
            return change(Step(layer, running[layer], layer.node_dim % sent.ndim, attention), sent)

        with ExitStack() as stack:
            for layer in self.layers:
                stack.enter_context(layer.register_propagate_forward_pre_hook(before))
                stack.enter_context(layer.register_message_forward_hook(after))
            yield

    def _edge_positions(self, place: int, ends: Tensor) -> Tensor:
        """Each message's place among the batch's edges, or the place after the last for one that a layer added."""
        joined, key = self._joined[place], (place, ends.shape[1])
        if key not in self._matched or not torch.equal(self._matched[key][0], ends):
            edges = joined.fields["edge_index"]
            if torch.equal(edges, ends):
                positions = torch.arange(edges.shape[1], device=edges.device)
            else:
                both = torch.cat([edges, edges.flip(0)], 1)  # a model may turn edges round; their own way comes first
                known, order = (both[0] * joined.size + both[1]).sort(stable=True)
                wanted = ends[0] * joined.size + ends[1]
                at = torch.searchsorted(known, wanted).clamp(max=len(known) - 1)
                if ((known[at] != wanted) & (ends[0] != ends[1])).any():
                    raise ModelError(f"{self._network.name} rewires the graph between its layers. {_NO_EDGES}")
                positions = torch.where(known[at] == wanted, order[at] % edges.shape[1], edges.shape[1])
            self._matched[key] = ends, positions
        return self._matched[key][1]

    @contextmanager
    def _scaled_edges(self, place: int, strengths: Tensor, mute: bool) -> Iterator[None]:
        """Unless it is only muted, an edge fades as by deletion: it counts less in degrees, means and attention."""
        if not self._first.graph.steps:
            raise ModelError(
                f"{self._network.name} runs no MessagePassing layer, so edges have no gradient. {_NO_EDGES}"
            )
        padded = torch.cat([strengths, strengths.new_ones(1)])
        weighted = [layer for layer in self.layers if _takes_weights(layer) and not mute]

        def strengths_of(layer: Any, ends: Tensor) -> Tensor:
            factors = padded.index_select(0, self._edge_positions(place, ends))
            restores = getattr(layer, "add_self_loops", False)  # a loop that is deleted comes back
            return factors.masked_fill(ends[0] == ends[1], 1) if restores else factors

        def pass_weights(layer: Any, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[tuple[()], dict[str, Any]]:
            named = dict(zip(_WEIGHTED_LAYERS[type(layer).__name__], args, strict=False)) | named
            factors, given = strengths_of(layer, named["edge_index"]), named.get("edge_weight")
            return (), named | {"edge_weight": factors if given is None else factors * given.view(-1)}

        def scale_messages(step: Step, sent: Tensor) -> Tensor:
            if step.layer in weighted:
                return sent
            factors = strengths_of(step.layer, step.ends)
            if not mute and (step.attention is not None or type(step.layer.aggr_module).__name__ == "MeanAggregation"):
                factors = _renormalised(factors, step.attention, step.ends[1], self._joined[place].size)
            shape = *[1] * step.axis, *factors.shape, *[1] * (sent.ndim - step.axis - factors.ndim)
            return sent * factors.view(shape).to(sent.dtype)

        with ExitStack() as stack:
            for layer in weighted:
                stack.enter_context(layer.register_forward_pre_hook(pass_weights, with_kwargs=True))
            stack.enter_context(self.messages(scale_messages))
            yield


class GraphFunction(InputFunction):
    """The point is the edges' strengths, all ones, or the (nodes, features) that the network starts from."""

    def __init__(self, network: GraphRunner, original: Variants) -> None:
        self._network, self._variants = network, original
        self._functions: dict[int, HookedMessagePassing] = {}
        graph = original.graph
        if original.by_edge:
            start = torch.ones(graph.edges.shape[1], device=network.device, dtype=network.dtype)
        else:
            start = self._function_for(1).features
        super().__init__(self._run, network.tensor, start[None])
        blank, named = np.zeros_like(self.point), "features of zero on the same edges"
        if original.by_edge:
            named = "edges that are faded out"
        if original.fixed is not None:
            blank[original.fixed] = self.point[original.fixed]
        self.baseline = blank, named
        # To a node, its features are like an embedding: their gradients have no direction in common.
        self.embedded = not original.by_edge and original.fixed is not None

    def _function_for(self, copies: int) -> HookedMessagePassing:
        if copies not in self._functions:
            self._functions[copies] = HookedMessagePassing(
                self._network, [Variants.whole(self._variants.graph, copies)]
            )
        return self._functions[copies]

    def backward(self, points: np.ndarray, output_gradient: Any, context: Any = None) -> tuple[np.ndarray, np.ndarray]:
        if not self._variants.by_edge:
            self._function_for(len(points)).features  # noqa: B018  (its trial runs must stay outside the context)
        return super().backward(points, output_gradient, context)

    def _run(self, points: Tensor) -> Tensor:
        function, flat = self._function_for(len(points)), points.flatten(0, 1)
        return function(strengths=flat) if self._variants.by_edge else function(flat)
