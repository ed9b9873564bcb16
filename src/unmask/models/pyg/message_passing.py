"""A graph network's gradients: in its nodes' features, and in the strength of its edges. Only hooks are used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.errors import ModelError
from unmask.core.graph import Step, Variants
from unmask.models.pyg.batching import Union, join
from unmask.models.pyg.runner import GraphRunner
from unmask.models.torch.differentiable import InputFunction

_NO_EDGES = 'Use a method that deletes edges, such as "shapley".'
_ATTENDING = ("GATConv", "GATv2Conv")
#: Layers that add loops and then normalise by the weighted degree, and the arguments of their forward.
_WEIGHED: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("GCNConv", "SGConv", "SSGConv", "APPNP", "MixHopConv"), ("x", "edge_index", "edge_weight")
)
_WEIGHED["GCN2Conv"] = "x", "x_0", "edge_index", "edge_weight"


def _takes_weights(layer: Any) -> bool:
    plain = getattr(layer, "normalize", True) and not getattr(layer, "improved", False)
    return type(layer).__name__ in _WEIGHED and layer.add_self_loops and plain


def _reshared(strengths: Tensor, weights: Tensor | None, receivers: Tensor, size: int) -> Tensor:
    """Factors for the terms of weighted means, by which what one loses goes to the others, until none is left."""
    strengths = strengths[:, None]  # (messages, 1); the weights are (messages, heads)
    weights = torch.ones_like(strengths) if weights is None else weights.clamp(min=1e-9)
    none = strengths.new_ones(size, 1).scatter_reduce(0, receivers[:, None], 1 - strengths, "prod")
    whole, left = (
        own.new_zeros(size, own.shape[1]).index_add(0, receivers, own) for own in (weights, weights * strengths)
    )
    return strengths * ((1 - none) * whole / (left + 1e-15)).index_select(0, receivers)


class HookedMessagePassing:
    """Implements core.graph.Passing."""

    def __init__(self, network: GraphRunner, batches: Sequence[Variants]) -> None:
        self._network, self._first = network, batches[0][:1]
        self._unions = network.unions(batches)
        self.layers = network.layers
        self.convolutions = [own for own in self.layers if type(own).__name__ == "GCNConv"]
        kinds = torch.nn.Embedding | torch.nn.EmbeddingBag
        self._tables = [own for own in network.module.modules() if isinstance(own, kinds)]
        self._matched: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    @contextmanager
    def _looking_up(self, change: Callable[[int, Tensor], Tensor | None]) -> Iterator[None]:
        turns = count()
        with ExitStack() as stack:
            for table in self._tables:
                stack.enter_context(table.register_forward_hook(lambda _, __, rows: change(next(turns), rows)))
            yield

    def _lookups(self, union: Union) -> dict[int, Tensor]:
        found: dict[int, Tensor] = {}
        if self._tables:
            with torch.no_grad(), self._looking_up(lambda turn, rows: found.update({turn: rows.clone()})):
                self._network.run(union, {})
        return found

    @cached_property
    def _sources(self) -> list[dict[Any, Tensor]]:
        """For each union, the tensors with a row a node that the network starts from: by field, or look-up's turn."""
        bare = self._first[[0]]
        bare.edges[:] = False  # so that no look-up for the edges has as many rows
        lookups = self._lookups(join([bare], self._network.device))
        turns = [turn for turn, rows in lookups.items() if rows.ndim > 1 and len(rows) == bare.graph.size]
        sources: list[dict[Any, Tensor]] = []
        for union in self._unions:
            x = union.fields.get("x")
            sources.append({"x": x} if x is not None and x.is_floating_point() else {})
            sources[-1] |= {turn: rows for turn, rows in self._lookups(union).items() if turn in turns}
        if not sources[0]:
            raise ModelError(
                "The graph has no float features in x, and no nn.Embedding looks its nodes up, so there is nothing "
                'to take a gradient in. Use a method such as "shapley".'
            )
        return sources

    @property
    def features(self) -> Tensor:
        return torch.cat([torch.cat([t.reshape(len(t), -1) for t in own.values()], 1) for own in self._sources])

    def __call__(self, features: Tensor | None = None, strengths: Tensor | None = None, mute: bool = False) -> Tensor:
        outputs, node, edge = [], 0, 0
        for place, union in enumerate(self._unions):
            edges = union.fields["edge_index"].shape[1]
            given: dict[Any, Tensor] = {}
            with ExitStack() as stack:
                if features is not None:
                    sources = self._sources[place]
                    columns = features[node : node + union.size].split([t[0].numel() for t in sources.values()], 1)
                    for (key, like), own in zip(sources.items(), columns, strict=True):
                        given[key] = own.reshape(like.shape).clone()
                    stack.enter_context(self._looking_up(given.get))
                if strengths is not None and edges:
                    stack.enter_context(self._weakened(place, strengths[edge : edge + edges], mute))
                x = given.get("x", union.fields["x"].clone() if "x" in union.fields else None)
                outputs.append(self._network.run(union, {} if x is None else {"x": x}))
            node, edge = node + union.size, edge + edges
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
            attention = inputs[0].get("alpha") if type(layer).__name__ in _ATTENDING else None
            if type(layer).__name__ == "TransformerConv":
                attention = getattr(layer, "_alpha", None)
            return change(Step(layer, running[layer], layer.node_dim % sent.ndim, attention), sent)

        with ExitStack() as stack:
            for layer in self.layers:
                stack.enter_context(layer.register_propagate_forward_pre_hook(before))
                stack.enter_context(layer.register_message_forward_hook(after))
            yield

    def _match(self, place: int, ends: Tensor) -> Tensor:
        """Each message's place among the union's edges, or the place after the last for one that a layer added."""
        union, key = self._unions[place], (place, ends.shape[1])
        if key not in self._matched or not torch.equal(self._matched[key][0], ends):
            edges = union.fields["edge_index"]
            if torch.equal(edges, ends):
                found = torch.arange(edges.shape[1], device=edges.device)
            else:
                both = torch.cat([edges, edges.flip(0)], 1)  # a model may turn edges round; their own way comes first
                known, order = (both[0] * union.size + both[1]).sort(stable=True)
                wanted = ends[0] * union.size + ends[1]
                at = torch.searchsorted(known, wanted).clamp(max=len(known) - 1)
                if ((known[at] != wanted) & (ends[0] != ends[1])).any():
                    raise ModelError(f"{self._network.name} rewires the graph between its layers. {_NO_EDGES}")
                found = torch.where(known[at] == wanted, order[at] % edges.shape[1], edges.shape[1])
            self._matched[key] = ends, found
        return self._matched[key][1]

    @contextmanager
    def _weakened(self, place: int, strengths: Tensor, mute: bool) -> Iterator[None]:
        """Unless it is only muted, an edge fades as by deletion: it counts less in degrees, means and attention."""
        if not self._first.graph.steps:
            raise ModelError(
                f"{self._network.name} runs no MessagePassing layer, so edges have no gradient. {_NO_EDGES}"
            )
        padded = torch.cat([strengths, strengths.new_ones(1)])
        weighed = [own for own in self.layers if _takes_weights(own) and not mute]

        def of(layer: Any, ends: Tensor) -> Tensor:
            own = padded.index_select(0, self._match(place, ends))
            restores = getattr(layer, "add_self_loops", False)  # a loop that is deleted comes back
            return own.masked_fill(ends[0] == ends[1], 1) if restores else own

        def weigh(layer: Any, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[tuple[()], dict[str, Any]]:
            named = dict(zip(_WEIGHED[type(layer).__name__], args, strict=False)) | named
            own, given = of(layer, named["edge_index"]), named.get("edge_weight")
            return (), named | {"edge_weight": own if given is None else own * given.view(-1)}

        def weaken(step: Step, sent: Tensor) -> Tensor:
            if step.layer in weighed:
                return sent
            own = of(step.layer, step.ends)
            if not mute and (step.attention is not None or type(step.layer.aggr_module).__name__ == "MeanAggregation"):
                own = _reshared(own, step.attention, step.ends[1], self._unions[place].size)
            shape = *[1] * step.axis, *own.shape, *[1] * (sent.ndim - step.axis - own.ndim)
            return sent * own.view(shape).to(sent.dtype)

        with ExitStack() as stack:
            for layer in weighed:
                stack.enter_context(layer.register_forward_pre_hook(weigh, with_kwargs=True))
            stack.enter_context(self.messages(weaken))
            yield


class GraphFunction(InputFunction):
    """The point is the edges' strengths, all ones, or the (nodes, features) that the network starts from."""

    def __init__(self, network: GraphRunner, original: Variants) -> None:
        self._network, self._original = network, original
        self._passings: dict[int, HookedMessagePassing] = {}
        graph = original.graph
        if original.by_edge:
            start = torch.ones(graph.edges.shape[1], device=network.device, dtype=network.dtype)
        else:
            start = self._passing(1).features
        super().__init__(self._run, network.tensor, start[None])
        blank, named = np.zeros_like(self.point), "features of zero on the same edges"
        if original.by_edge:
            named = "edges that are faded out"
        if original.fixed is not None:
            blank[original.fixed] = self.point[original.fixed]
        self.baseline = blank, named
        # To a node, its features are like an embedding: their gradients have no direction in common.
        self.embedded = not original.by_edge and original.fixed is not None

    def _passing(self, copies: int) -> HookedMessagePassing:
        if copies not in self._passings:
            self._passings[copies] = HookedMessagePassing(self._network, [Variants.whole(self._original.graph, copies)])
        return self._passings[copies]

    def backward(self, points: np.ndarray, slope: Any, watch: Any = None) -> tuple[np.ndarray, np.ndarray]:
        if not self._original.by_edge:
            self._passing(len(points)).features  # noqa: B018  (its trial runs must not be watched)
        return super().backward(points, slope, watch)

    def _run(self, points: Tensor) -> Tensor:
        passing, flat = self._passing(len(points)), points.flatten(0, 1)
        return passing(strengths=flat) if self._original.by_edge else passing(flat)
