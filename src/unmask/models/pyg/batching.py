"""From PyG's Data to a Graph, and from variants of graphs to the arguments that a model's forward takes."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError, listing, require
from unmask.core.graph import Graph, Variants

_STRUCTURAL_FIELDS = ("edge_index", "batch", "ptr", "num_nodes")
_SYNONYMS = {"edge_weight": "edge_attr", "edge_attr": "edge_weight", "batch_index": "batch", "batch_idx": "batch"}
#: What a forward with **kwargs gets, if the graph has it.
_EDGE_FIELDS = ("edge_attr", "edge_weight", "edge_type")
_COUNT_PARAMETERS = ("batch_size", "num_graphs")


def read(data: Any, device: torch.device, dtype: torch.dtype | None) -> Graph:
    if not hasattr(data, "edge_subgraph") or hasattr(data, "node_types"):
        raise InputError(f"A {type(data).__name__} is not a graph with one kind of node. Pass a torch_geometric Data.")
    fields = data.to_dict()
    if (batch := fields.get("batch")) is not None and len(batch) and batch.max() > 0:
        raise InputError("This is a batch of several graphs. Pass one, or pass them all to unmask.explain_many.")
    if "adj_t" in fields and "edge_index" not in fields:
        raise InputError("The graph holds a sparse adj_t. Pass it with an edge_index, without ToSparseTensor.")
    size, given = data.num_nodes or 0, fields.get("edge_index")
    edges = np.zeros((2, 0), int) if given is None or not np.prod(given.shape) else torch.as_tensor(given).cpu().numpy()
    if not size:
        raise InputError("The graph has no nodes, so there is nothing to explain.")
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        raise InputError(f"edge_index must be whole numbers of shape (2, edges), not {edges.dtype} {edges.shape}.")
    if edges.size and not 0 <= edges.min() <= edges.max() < size:
        raise InputError(f"edge_index names nodes {edges.min()} to {edges.max()}, but the graph has {size:,} nodes.")
    by_node, by_edge, others = {}, {}, {}
    for key, value in fields.items():
        if key in _STRUCTURAL_FIELDS:
            continue
        length = None
        if isinstance(value, torch.Tensor):
            value = value.detach().to(device, dtype if value.is_floating_point() else None)
            value = value.to_dense() if value.layout != torch.strided else value
            value = value.clone() if value.is_inference() else value
            pairs = "index" in key and value.ndim == 2 and len(value) == 2  # as edge_label_index: a column a link
            length = len(value) if value.ndim and not pairs else None
        if length == edges.shape[1] and ("edge" in key or key == "weight" or (length != size and length != 1)):
            by_edge[key] = value
        elif length == size:
            by_node[key] = value
        else:
            others[key] = value
    return Graph(
        np.arange(size), edges.astype(np.int64, copy=False), np.arange(edges.shape[1]), by_node, by_edge, others
    )


@dataclass(frozen=True)
class GraphBatch:
    """The disjoint union of graphs, as a PyG Batch holds it."""

    fields: dict[str, Any]
    count: int
    size: int
    #: Each graph's explained node; None for whole graphs.
    focus: torch.Tensor | None


def join(batches: Sequence[Variants], device: torch.device) -> GraphBatch:
    """All the variants as one graph. Its tensors are new ones, which the model may overwrite."""
    pieces: list[dict[str, Any]] = []
    count, size, focus = 0, 0, []
    for variants in batches:
        graph, present = variants.graph, variants.nodes | variants.graph.numbered_nodes
        (copy, node), (edge_copy, edge) = np.nonzero(present), np.nonzero(variants.edges)
        places = present.cumsum().reshape(present.shape) + (size - 1)
        piece = {"edge_index": places[edge_copy, graph.edges[:, edge]], "batch": copy + count}
        piece = {key: torch.from_numpy(np.ascontiguousarray(value)).to(device) for key, value in piece.items()}
        for fields, kept in (graph.node_fields, node), (graph.edge_fields, edge):
            rows = torch.from_numpy(kept).to(device)
            piece |= {key: value.index_select(0, rows) for key, value in fields.items()}
        for key, value in graph.other_fields.items():
            if isinstance(value, torch.Tensor) and value.shape[:1] in ((), (1,)):
                piece[key] = torch.atleast_1d(value).repeat_interleave(len(variants), 0)
        if graph.numbered_nodes and "x" in graph.node_fields and piece["x"].is_floating_point():
            piece["x"][torch.from_numpy(~variants.nodes.ravel()).to(device)] = 0
        if variants.columns is not None:
            piece["x"] = piece["x"] * torch.from_numpy(variants.columns[copy]).to(device).view(piece["x"].shape)
        if graph.focus is not None:
            focus.append(places[:, graph.focus])
        pieces.append(piece)
        count, size = count + len(variants), size + len(node)
    fields = dict(batches[0].graph.other_fields) | pieces[0]
    if len(pieces) > 1:
        shared = set(pieces[0]).intersection(*pieces)
        fields |= {key: torch.cat([piece[key] for piece in pieces], 1 if key == "edge_index" else 0) for key in shared}
    fields["ptr"] = torch.searchsorted(fields["batch"], torch.arange(count + 1, device=device))
    return GraphBatch(fields, count, size, torch.from_numpy(np.concatenate(focus)).to(device) if focus else None)


class Signature:
    """Matches a graph's fields to the parameters of a forward: by name, and x and edge_index also by place."""

    def __init__(self, forward: Callable[..., Any], name: str) -> None:
        self._name = name
        try:
            parameters = list(inspect.signature(forward).parameters.values())
        except (ValueError, TypeError):  # a traced module
            parameters = []
        self._named = [
            parameter
            for parameter in parameters
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        self.names = [parameter.name for parameter in self._named]
        needed = [parameter for parameter in self._named if parameter.default is parameter.empty]
        self._takes_data = len(needed) <= 1 <= len(self.names) and "edge_index" not in self.names
        self._unnamed = _EDGE_FIELDS if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters) else ()

    def optional(self, fields: Collection[str]) -> list[str]:
        """Those of the edges' usual fields that the forward gets without asking for them."""
        named = {parameter.name: parameter.default is not parameter.empty for parameter in self._named}
        passed = [name for name in _EDGE_FIELDS if name in fields and named.get(name, name in self._unnamed)]
        return [] if self._takes_data else passed

    def missing_field_notes(self, fields: Collection[str]) -> tuple[str, ...]:
        """Notes on optional parameters that stay empty, though the graph may hold their values under the other name."""
        return tuple(
            f"{self._name} ran without {parameter.name}, as the graph has only {other}. If the model is meant to get "
            f"that, set data.{parameter.name} = data.{other}."
            for parameter in self._named
            if parameter.name in _EDGE_FIELDS
            and parameter.name not in fields
            and parameter.default is not parameter.empty
            for other in (_SYNONYMS.get(parameter.name), "weight")
            if other in fields and other not in self.names
        )

    def arguments(self, joined: GraphBatch, fields: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self._takes_data:
            batch = require("torch_geometric.data", "graph").Batch(**fields)
            if "x" not in fields:
                batch.num_nodes = joined.size
            return (batch,), {}
        keywords = {name: fields[name] for name in self._unnamed if name in fields}
        if not self._named:
            return (fields.get("x"), fields["edge_index"]), keywords
        for place, parameter in enumerate(self._named):
            name, needed = parameter.name, parameter.default is parameter.empty
            if name in fields:
                keywords[name] = fields[name]
            elif name in _COUNT_PARAMETERS and needed:
                keywords[name] = joined.count
            elif needed and name in _SYNONYMS:
                keywords[name] = fields.get(_SYNONYMS[name])
            elif needed and place < 2 and (usual := ("x", "edge_index")[place]) not in set(self.names) - {name}:
                keywords[name] = fields.get(usual)
            elif needed:
                raise ModelError(
                    f"The forward of {self._name} needs {name!r}, and the graph has only {listing(fields, 12)}. "
                    f"Set data.{name}, or wrap the model in a module whose forward takes the Data."
                )
        leading = [
            keywords.pop(parameter.name)
            for parameter in self._named
            if parameter.kind is parameter.POSITIONAL_ONLY and parameter.name in keywords
        ]
        return tuple(leading), keywords
