"""One answer of a model of a `HeteroData` or of links. Variants are rebuilt as the user's own kind of graph.

Such a graph is read as a flat one, with its nodes numbered type after type, as `to_homogeneous` does.
"""

import inspect
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError, listing, require
from unmask.core.graph import End, Graph, Variants

_LINKS = "edge_label_index"


@dataclass(frozen=True, eq=False)
class Selection:
    data: Any
    #: The node, or the two ends of the link, as a type and an index. A `Data` has the one type None.
    ends: tuple[tuple[Any, int], ...]
    #: Whether the model gets only the nodes of a piece, renumbered. Otherwise it gets all, and the piece's edges.
    renumber: bool = True

    @property
    def typed(self) -> bool:
        return hasattr(self.data, "node_types")

    @property
    def spans(self) -> dict[Any, range]:
        """Each type's nodes in the flat graph."""
        sizes = (
            {kind: self.data[kind].num_nodes for kind in self.data.node_types}
            if self.typed
            else {None: self.data.num_nodes}
        )
        stops = np.cumsum([size or 0 for size in sizes.values()]).tolist()
        return dict(zip(sizes, map(range, [0, *stops], stops), strict=False))

    @property
    def relations(self) -> dict[Any, torch.Tensor]:
        return self.data.collect("edge_index", True) if self.typed else {(None, None, None): self.data.edge_index}

    def flat_graph(self) -> Graph:
        spans = self.spans
        shifted = [
            np.add(e.cpu().numpy(), [[spans[r[0]].start], [spans[r[2]].start]]) for r, e in self.relations.items()
        ]
        edges, sizes = np.hstack([np.zeros((2, 0), int), *shifted]), list(map(len, spans.values()))
        fields = {
            "node_type": np.repeat(np.arange(len(sizes)), sizes),
            "node_number": np.concatenate(list(map(np.arange, sizes))),
        }
        seeds = tuple(spans[kind][index] for kind, index in self.ends)
        names = [f"{'node' if kind is None else kind} {index}" for kind, index in self.ends]
        return Graph(
            np.arange(sum(sizes)),
            edges,
            np.arange(edges.shape[1]),
            fields if self.typed else {},
            {},
            {},
            focus=seeds[0] if seeds else None,
            numbered_nodes=True,
            selection=self,
            seeds=seeds,
            subject=f"the link from {names[0]} to {names[1]}" if names[1:] else "".join(names),
        )

    def rebuild(self, variants: Variants) -> tuple[Any, np.ndarray]:
        """The variants as the user's kind of graph, several as one Batch; and the (ends, variants) indices in it."""
        graph, count = variants.graph, len(variants)
        starts = np.cumsum([0, *(edges.shape[1] for edges in self.relations.values())])
        columns = list(map(slice, *(np.searchsorted(graph.edge_ids, bounds) for bounds in (starts[:-1], starts[1:]))))
        present = variants.edges.max(axis=0)
        kept = [graph.edge_ids[own][present[own]] - start for own, start in zip(columns, starts, strict=False)]
        data = self._edge_subgraph(self.data, kept)
        if not self.renumber:
            return copy(data).apply(torch.clone), np.array([index for _, index in self.ends], int)[:, None]
        nodes = {
            kind: graph.ids[(graph.ids >= s.start) & (graph.ids < s.stop)] - s.start for kind, s in self.spans.items()
        }
        subsets = {kind: torch.from_numpy(own) for kind, own in nodes.items()}
        data = data.subgraph(subsets if self.typed else subsets[None])
        if count > 1:
            copies = require("torch_geometric.data", "graph").Batch.from_data_list([data] * count)
            data = self._edge_subgraph(
                copies, [np.flatnonzero(variants.edges[:, own][:, present[own]]) for own in columns]
            )
        places = [
            np.searchsorted(nodes[kind], index) + len(nodes[kind]) * np.arange(count) for kind, index in self.ends
        ]
        return data, np.array(places)

    def _edge_subgraph(self, data: Any, kept: list[np.ndarray]) -> Any:
        """`kept` has the positions of each relation's edges."""
        relations = zip(self.relations.items(), kept, strict=True)
        subsets = {relation: edges.new_tensor(own).long() for (relation, edges), own in relations}
        return data.edge_subgraph(subsets if self.typed else subsets[None, None, None])

    def answer(self, module: Any, call: Callable[..., Any], data: Any, places: np.ndarray) -> Any:
        """The module's own output for the selected graph, or for the selected node or link of each variant."""
        if len(places) < 2:
            output = call(*self._arguments(module.forward, data, None))
            if not len(places):
                return output
            if self.typed and isinstance(output, dict):
                output = output.get(self.ends[0][0])
            if getattr(output, "shape", ())[:1] != (data[self.ends[0][0]].num_nodes,):
                raise ModelError(f"The model gives no answer for each node of the type {self.ends[0][0]!r}.")
            return output[places[0]]
        link = next(iter(self.relations.values())).new_tensor(places)
        if hasattr(module, "encode") and hasattr(module, "decode"):
            output = module.decode(module.encode(*self._arguments(module.encode, data, None)), link)
        else:
            output = call(*self._arguments(module.forward, data, link))
        if not isinstance(output, torch.Tensor) or len(torch.atleast_1d(output)) != link.shape[1]:
            raise ModelError(
                f"The model gives no score for the one link. Pass one that takes {_LINKS}, or has encode and decode."
            )
        return output

    def _arguments(self, function: Callable[..., Any], data: Any, link: torch.Tensor | None) -> list[Any]:
        """By name, or else x, edge_index and the links by place. A lone parameter gets the graph."""
        listed = inspect.signature(function).parameters.values()
        parameters = [p for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD or p.kind is p.POSITIONAL_ONLY]
        if len(parameters) == 1:
            for store in self._link_stores(data) if link is not None else ():
                store[_LINKS] = link
            return [data]

        def field(name: str) -> Any:
            if name == _LINKS:
                return link
            return (data.collect(name, True) or None) if self.typed else getattr(data, name, None)

        usual = ("x", "edge_index", _LINKS)
        arguments = [] if parameters else [field("x"), field("edge_index")]
        for place, parameter in enumerate(parameters):
            value, needed = field(parameter.name.removesuffix("_dict")), parameter.default is parameter.empty
            value = field(usual[place]) if value is None and needed and place < len(usual) else value
            if value is None and needed:
                raise ModelError(
                    f"The model needs {parameter.name!r}. Wrap it in a module whose forward takes the graph."
                )
            arguments.append(parameter.default if value is None else value)
        return arguments

    def _link_stores(self, data: Any) -> list[Any]:
        if not self.typed:
            return [data]
        return [data[r] for r in data.edge_types if (r[0], r[2]) == (self.ends[0][0], self.ends[1][0])]


def select(data: Any, ends: tuple[End, ...]) -> Selection:
    selection = Selection(data, tuple(end if isinstance(end, tuple) else (None, end) for end in ends))
    for kind, index in selection.ends:
        if kind not in (spans := selection.spans):
            form = f"as (type, index), with a type among {listing(spans)}" if selection.typed else "by its index alone"
            raise InputError(f"Name a node of this graph {form}.")
        if index >= len(spans[kind]):
            raise InputError(
                f"There is no {kind or 'node'} {index:,}: the graph has {len(spans[kind]):,}, numbered from 0."
            )
    return selection
